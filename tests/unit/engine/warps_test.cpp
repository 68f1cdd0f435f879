#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

using Warps = KernelTest;

const std::string kStore = "st.global.u32 [%d15], %r0;";

TEST_F(Warps, ShufflesRespectTheirSegments) {
  run("shfl.sync.down.b32 %r0, %t, 1, 0x1c1f, -1;" + kStore, 1, 8);
  EXPECT_THAT(words(8), ElementsAre(1, 2, 3, 3, 5, 6, 7, 7));
  run("shfl.sync.up.b32 %r0|%p0, %t, 2, 0x1c00, -1; @!%p0 mov.u32 %r0, 9;" + kStore, 1, 8);
  EXPECT_THAT(words(8), ElementsAre(9, 9, 0, 1, 9, 9, 4, 5));
  run("shfl.sync.bfly.b32 %r0, %t, 3, 31, -1;" + kStore, 1, 4);
  EXPECT_THAT(words(4), ElementsAre(3, 2, 1, 0));
  run("shfl.sync.idx.b32 %r0, %t, 1, 0x1e1f, -1;" + kStore, 1, 4);
  EXPECT_THAT(words(4), ElementsAre(1, 1, 3, 3));
}

TEST_F(Warps, VoteMatchAndReduce) {
  run("setp.gt.u32 %p0, %t, 1; vote.sync.ballot.b32 %r0, !%p0, -1;" + kStore, 1, 4);
  EXPECT_THAT(words(4), Each(3));
  run("and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, -1;" + kStore, 1, 4);
  EXPECT_THAT(words(4), ElementsAre(5, 10, 5, 10));
  run("setp.lt.u32 %p0, %t, 2; selp.b32 %r1, 3, 12, %p0; redux.sync.add.u32 %r0, %t, %r1;" + kStore, 1, 4);
  EXPECT_THAT(words(4), ElementsAre(1, 1, 5, 5));
}

TEST_F(Warps, LanesPairAcrossInstructions) {
  EXPECT_THAT(run(R"(setp.eq.u32 %p0, %t, 0; @%p0 bra A;
    shfl.sync.idx.b32 %r0, 11, 0, 31, 3; bra END;
    A: shfl.sync.idx.b32 %r0, 22, 1, 31, 3;
    END:)" + kStore,
                  1, 2),
              IsEmpty());
  EXPECT_THAT(words(2), ElementsAre(11, 22));
  EXPECT_THAT(warnings(), ElementsAre("paired-across-instructions"));
}

TEST_F(Warps, BadMasks) {
  EXPECT_THAT(run("bar.warp.sync 1;", 1, 2), ElementsAre("lane-not-in-mask"));
  EXPECT_THAT(run("setp.eq.u32 %p0, %t, 0; @%p0 bar.warp.sync 3; bar.sync 0;", 1, 2),
              ElementsAre("barrier-deadlock", "named-lane-never-joins"));
  EXPECT_THAT(run("setp.eq.u32 %p0, %t, 0; @!%p0 ret; bar.warp.sync 3;", 1, 2), IsEmpty());
}

TEST_F(Warps, BarrierReductionCountsTheSurvivors) {
  EXPECT_THAT(
      run("setp.ge.u32 %p0, %t, 50; @%p0 ret; setp.ge.u32 %p1, %t, 10; bar.red.popc.u32 %r0, 0, %p1;" + kStore, 1, 96),
      IsEmpty());
  EXPECT_THAT(words(50), Each(40));
}

TEST_F(Warps, MisusedBarriers) {
  const auto split_at = [](int thread, const std::string& low, const std::string& high) {
    return "setp.lt.u32 %p0, %t, " + std::to_string(thread) + "; @%p0 bra LOW;\n" + high + " ret;\nLOW: " + low;
  };
  EXPECT_THAT(run(split_at(16, "bar.sync 0;", "bar.sync 0;"), 1, 32), ElementsAre("divergent-barrier"));
  EXPECT_THAT(run(split_at(32, "bar.sync 0;", "bar.sync 0;"), 1, 64), ElementsAre("mismatched-barriers"));
  EXPECT_THAT(run(split_at(16, "barrier.sync 0;", "barrier.sync 0;"), 1, 64), IsEmpty());
  EXPECT_THAT(run(split_at(32, "bar.sync 1, 64;", "bar.arrive 1, 64;"), 1, 64), IsEmpty());
  EXPECT_THAT(run(split_at(32, "bar.sync 1, 64;", "bar.sync 1, 96;"), 1, 64), ElementsAre("counts-disagree"));
  EXPECT_THAT(run(split_at(32, "bar.arrive 1, 64; bar.arrive 1, 64;", "bar.sync 1, 64;"), 1, 64),
              ElementsAre("arrives-twice"));
  EXPECT_THAT(run("bar.sync 1, 96;", 1, 64), ElementsAre("barrier-deadlock", "barrier-never-fills"));
  EXPECT_THAT(run("bar.sync 1, 48;", 1, 64), ElementsAre("bad-barrier-operand"));
}

TEST_F(Warps, SkippingABarrierAndCarryingOnIsAWarning) {
  EXPECT_THAT(run("setp.lt.u32 %p0, %t, 32; @%p0 bra END; bar.sync 0; END: st.global.u32 [%d15], 1;", 1, 64),
              IsEmpty());
  EXPECT_THAT(warnings(), ElementsAre("barrier-skipped"));
}

}  // namespace
}  // namespace heddle::testing
