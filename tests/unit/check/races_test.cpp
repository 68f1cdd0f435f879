#include "session/wire.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

class Races : public KernelTest {
 protected:
  /// The first thread runs `first` and the last runs `second`. A load into %r0 is then used.
  static std::string two(const std::string& first, const std::string& second) {
    return "mov.u32 %r0, 0; mov.u32 %r29, %nctaid.x; mul.lo.u32 %r29, %r29, %r30; sub.u32 %r29, %r29, 1;"
           "setp.eq.u32 %p6, %r31, 0; setp.eq.u32 %p7, %r31, %r29; @%p7 bra SECOND; @!%p6 bra END;\n" +
           first + " bra END;\nSECOND: " + second + "\nEND: st.global.u32 [%d15+64], %r0;";
  }

  /// Block 0 writes data and a flag; block 1 reads the data if it sees the flag.
  std::vector<std::string> message(const std::string& send, const std::string& receive, const std::string& data = "") {
    return run(two("st" + data + ".global.u32 [%out], 1;" + send,
                   receive + "setp.eq.u32 %p0, %r1, 1; @%p0 ld" + data + ".global.u32 %r0, [%out];"),
               2, 1);
  }

  const std::string write = "st.global.u32 [%out], 1;\n";
  const std::string read = "ld.global.u32 %r0, [%out];\n";
  const std::string signal = "atom.global.exch.b32 %r2, [%out+4], 1;";
  const std::string look = "ld.relaxed.gpu.global.u32 %r1, [%out+4];";
};

TEST_F(Races, TheCauseNamesWhatIsMissing) {
  EXPECT_THAT(run(two(write, read), 1, 2), ElementsAre("missing-syncwarp"));
  EXPECT_THAT(run(two(read, write), 1, 64), ElementsAre("missing-barrier"));
  EXPECT_THAT(run(two(write, read), 2, 1), ElementsAre("unordered-blocks"));
  EXPECT_THAT(run("st.global.u32 [%out], %t;", 1, 2), ElementsAre("lanes-write-one-address"));
  EXPECT_THAT(run(two(write, "bar.sync 0;" + read), 1, 2), ElementsAre("exit-before-barrier"));
}

TEST_F(Races, BothValuesAreShown) {
  for (const std::string& kernel : {two(read, write), two(write, read)}) {
    run(kernel, 2, 1);
    EXPECT_EQ(device.findings.at(0).facts["read_before"], "0");
    EXPECT_EQ(device.findings.at(0).facts["stored"], "1");
  }
}

TEST_F(Races, ArriveOrdersOnlyTheProducersPast) {
  const auto warps = [](const std::string& first, const std::string& second) {
    return "mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 0; setp.ge.u32 %p1, %t, 32; @%p1 bra SECOND;" + first +
           "ret; SECOND:" + second + "st.global.u32 [%d15+64], %r0;";
  };
  EXPECT_THAT(run(warps("@%p0 " + write + "bar.arrive 1, 64;", "bar.sync 1, 64;" + read), 1, 64), IsEmpty());
  EXPECT_THAT(run(warps("bar.arrive 1, 64; @%p0 " + write, "bar.sync 1, 64;" + read), 1, 64),
              ElementsAre("missing-barrier"));
}

TEST_F(Races, ALoadThatOnlyALateBlockUsesIsFound) {
  // Each block reads the word of the block before it.
  const auto used_by = [&](const std::string& block) {
    return run(
        "red.global.add.u32 [%out+2048], 1; st.global.u32 [%d15+4], 1; ld.global.u32 %r0, [%d15];"
        "setp.eq.u32 %p0, %b, " +
            block + "; selp.u32 %r1, %r0, 0, %p0; st.global.u32 [%d15+1024], %r1;",
        64, 1);
  };
  EXPECT_THAT(used_by("50"), ElementsAre("unordered-blocks"));
  EXPECT_THAT(used_by("99"), IsEmpty());
}

TEST_F(Races, OneInEveryThreadDoesNotHideAnotherInTheLast) {
  const std::string everywhere = "ld.global.u32 %r0, [%out]; add.u32 %r0, %r0, %r31;\nst.global.u32 [%out], %r0;\n";
  const auto pairs = [&](const std::string& last) {
    run(everywhere + "setp.eq.u32 %p0, %r31, 16383;\n" + last, 256, 64);
    std::set<std::pair<uint32_t, uint32_t>> lines;
    for (const Finding& it : device.findings) lines.insert(std::minmax(it.sites[0].ptx_line, it.sites[1].ptx_line));
    return lines.size();
  };
  EXPECT_EQ(pairs(""), 2U);
  EXPECT_EQ(pairs("@%p0 st.global.u32 [%out], 7;"), 4U);
}

TEST_F(Races, OneBetweenBlocksIsShownRatherThanOneWithin) {
  run("setp.ne.u32 %p0, %t, 0; @%p0 ld.relaxed.gpu.global.u32 %r1, [%out+4]; st.global.u32 [%out], %r31;"
      "atom.global.add.u32 %r1, [%out+4], 1; st.global.u32 [%d15+64], %r1;",
      40, 2);
  ASSERT_FALSE(device.findings.empty());
  EXPECT_TRUE(spans_blocks(device.findings[0]));
}

TEST_F(Races, MessagePassingNeedsBothHalves) {
  EXPECT_THAT(message("membar.gl;" + signal, look + "membar.gl;"), IsEmpty());
  EXPECT_THAT(message("st.release.gpu.global.u32 [%out+4], 1;", "ld.acquire.gpu.global.u32 %r1, [%out+4];"), IsEmpty());
  EXPECT_THAT(message("membar.gl;" + signal, look), ElementsAre("missing-acquire"));
  EXPECT_THAT(message(signal, look + "membar.gl;"), ElementsAre("missing-release"));
  EXPECT_THAT(message(signal, look), ElementsAre("missing-fences"));
  EXPECT_THAT(message("membar.cta;" + signal, look + "membar.gl;"), ElementsAre("narrow-release"));
  EXPECT_THAT(message("membar.gl;" + signal, look + "membar.cta;"), ElementsAre("narrow-acquire"));
}

TEST_F(Races, AFailedCompareAndSwapReleasesNothing) {
  EXPECT_THAT(message(signal + "atom.release.gpu.global.cas.b32 %r3, [%out+4], 7, 8;", look + "membar.gl;"),
              ElementsAre("missing-release"));
}

TEST_F(Races, VolatileData) {
  EXPECT_THAT(message(signal, look, ".volatile"), ElementsAre("missing-fences"));
  EXPECT_THAT(message("membar.gl;" + signal, look, ".volatile"), IsEmpty());
  EXPECT_THAT(warnings(), ElementsAre("volatile-without-acquire"));
  EXPECT_THAT(run(two("st.volatile.global.u32 [%out], 1;",
                      "L: ld.volatile.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra L;"),
                  1, 2),
              IsEmpty());
}

TEST_F(Races, ALookBackPollsButAScanDoesNot) {
  const auto reader = [](const std::string& step) {
    return two("st.volatile.global.u32 [%out], 1; st.volatile.global.u32 [%out+4], 2;",
               "mov.u64 %d0, %out; L: ld.volatile.global.u32 %r0, [%d0];" + step +
                   "setp.lt.u64 %p1, %d0, %d15; setp.ne.and.u32 %p0, %r0, 2, %p1; @%p0 bra L;");
  };
  EXPECT_THAT(run(reader("setp.eq.u32 %p2, %r0, 0; @%p2 bra STAY; add.u64 %d0, %d0, 4; STAY:"), 1, 8), IsEmpty());
  EXPECT_THAT(run(reader("mad.wide.u32 %d0, %r0, 4, %d0;"), 1, 8), IsEmpty());
  EXPECT_THAT(run(reader("add.u64 %d0, %d0, 4;"), 1, 8), ElementsAre("missing-syncwarp"));
}

TEST_F(Races, TheLastToCountMayResetTheCounter) {
  const std::string count = "atom.global.add.u32 %r0, [%out], 1; setp.eq.u32 %p0, %r0, ";
  EXPECT_THAT(run(count + "127; @%p0 st.global.u32 [%out], 0;", 4, 32), IsEmpty());
  EXPECT_THAT(run(count + "126; @%p0 st.global.u32 [%out], 0;", 4, 32), ElementsAre("plain-against-atomic"));
}

TEST_F(Races, FencesBeforeABarrierAreForcedBeforeTheReadersFence) {
  const auto body = [&](const std::string& fence) {
    return "setp.eq.u32 %p1, %b, 1; @%p1 bra READER; st.global.u32 [%d15+64], 1;" + fence +
           "bar.sync 0; setp.eq.u32 %p0, %t, 0; @%p0 " + signal + "ret; READER:" + look +
           "setp.ne.u32 %p0, %r1, 1; @%p0 ret;" + fence + "ld.global.u32 %r0, [%out+68]; st.global.u32 [%d15+64], %r0;";
  };
  EXPECT_THAT(run(body("fence.sc.gpu;"), 2, 2), IsEmpty());
  EXPECT_THAT(run(body("fence.acq_rel.gpu;"), 2, 2), ElementsAre("missing-release"));
}

TEST_F(Races, DekkerNeedsSequentialConsistency) {
  const auto body = [](const std::string& fence) {
    return "mad.wide.u32 %d0, %b, 4, %out; xor.b32 %r1, %b, 1; mad.wide.u32 %d1, %r1, 4, %out; "
           "st.relaxed.gpu.global.u32 [%d0], 1;" +
           fence + "ld.relaxed.gpu.global.u32 %r2, [%d1]; setp.eq.u32 %p0, %r2, 0; @%p0 st.global.u32 [%out+8], %d0;";
  };
  EXPECT_THAT(run(body("fence.sc.gpu;"), 2, 1), IsEmpty());
  EXPECT_THAT(run(body("fence.acq_rel.gpu;"), 2, 1), ElementsAre("unordered-blocks"));
}

TEST_F(Races, StrongAccessesMustMatch) {
  EXPECT_THAT(run("red.cta.global.add.u32 [%out], 1;", 1, 64), IsEmpty());
  EXPECT_THAT(run("red.cta.global.add.u32 [%out], 1;", 2, 1), ElementsAre("narrow-atomic"));
  EXPECT_THAT(run(two("red.global.add.u32 [%out], 1;", "st.relaxed.gpu.global.u16 [%out], 1;"), 2, 1),
              ElementsAre("mixed-size"));
}

TEST_F(Races, NoOrderHelpsANonCoherentLoad) {
  EXPECT_THAT(run(write + "ld.global.nc.u32 %r0, [%out]; st.global.u32 [%out+4], %r0;", 1, 1),
              ElementsAre("non-coherent-load"));
  EXPECT_THAT(run("ld.global.nc.u32 %r0, [%d15]; st.global.u32 [%d15], %r0;", 2, 64), IsEmpty());
}

TEST_F(Races, EqualValuesAreAWarningUnlessAnotherCameBetween) {
  EXPECT_THAT(run(write, 4, 64), IsEmpty());
  EXPECT_THAT(warnings(), ElementsAre("same-value-writes"));
  EXPECT_THAT(run(two("st.global.u32 [%out], 2;\n" + write, write), 2, 1), ElementsAre("unordered-blocks"));
}

TEST_F(Races, ARacyLoadCountsOnlyIfItsValueIsUsed) {
  const auto select = [&](int thread) {
    return read + "setp.eq.u32 %p0, %t, " + std::to_string(thread) + "; selp.b32 %r0, %r0, 0, %p0;";
  };
  EXPECT_THAT(run(two(write, select(5)), 2, 1), IsEmpty());
  EXPECT_THAT(run(two(select(5), write), 2, 1), IsEmpty());
  EXPECT_THAT(run(two(select(0), write), 2, 1), ElementsAre("unordered-blocks"));
  EXPECT_THAT(run(two("ld.global.v2.u32 {%r1, %r0}, [%out];", write), 2, 1), IsEmpty());
}

TEST_F(Races, AShuffleOrdersNoMemory) {
  const std::string shuffle = "shfl.sync.idx.b32 %r5, %t, 0, 31, 3;";
  const std::string roles = "mov.u32 %r0, 0; setp.eq.u32 %p0, %t, 0;";
  const std::string use = "st.global.u32 [%d15+64], %r0;";
  EXPECT_THAT(run(roles + "@%p0 " + write + shuffle + "@!%p0 " + read + use, 1, 2),
              ElementsAre("shuffle-is-no-barrier"));
  EXPECT_THAT(run(roles + "@%p0 " + read + shuffle + "@!%p0 " + write + use, 1, 2), IsEmpty());
  EXPECT_THAT(warnings(), ElementsAre("ordered-by-shuffle"));
}

TEST_F(Races, TheActiveMaskNeedNotHoldEveryLane) {
  EXPECT_THAT(run("st.global.u32 [%d15], %t; activemask.b32 %r1; bar.warp.sync %r1;\n" + read +
                      "st.global.u32 [%d15+512], %r0;",
                  1, 32),
              ElementsAre("missing-syncwarp"));
}

TEST_F(Races, LockstepOrdersLanesThatRejoined) {
  device.settings.lockstep_width = 32;
  EXPECT_THAT(run("setp.ne.u32 %p0, %t, 0; @%p0 bra JOIN;" + write + "JOIN: setp.ne.u32 %p1, %t, 1; @%p1 bra END;" +
                      read + "st.global.u32 [%out+4], %r0; END:",
                  1, 2),
              IsEmpty());
  EXPECT_THAT(run(two(write, read), 1, 2), ElementsAre("missing-syncwarp"));
}

TEST_F(Races, FindingsDoNotDependOnTheNumberOfWorkers) {
  const auto summary = [&](unsigned jobs) {
    device.settings.jobs = jobs;
    run(R"(mov.u32 %r1, 0;
      L: mad.lo.u32 %r2, %r31, 7, %r1; and.b32 %r2, %r2, 1023; mad.wide.u32 %d0, %r2, 4, %out;
      ld.global.u32 %r0, [%d0];
      add.u32 %r0, %r0, 1; st.global.u32 [%d0], %r0;
      add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 9; @%p0 bra L;)",
        32, 64);
    std::vector<std::tuple<std::string, uint64_t, uint32_t, uint32_t>> seen;
    for (const Finding& it : device.findings)
      seen.emplace_back(it.cause.text(), it.count, it.sites[1].threads->block.x, it.sites[1].threads->lanes);
    return std::pair(seen, words(kWords));
  };
  const auto alone = summary(1);
  EXPECT_FALSE(alone.first.empty());
  EXPECT_EQ(summary(8), alone);
}

}  // namespace
}  // namespace heddle::testing
