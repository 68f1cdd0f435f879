// Accesses that the screen leaves unrecorded, and the races that this must not hide.
#include "screen/fast_path.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

class QuietAccesses : public KernelTest {
 protected:
  /// Whether each load is quiet, in order.
  std::vector<bool> quiet(const std::string& body) {
    const Launch launch = device.prepare(kernel_with(places + body, tile), {}, {0, 0});
    std::vector<bool> loads;
    for (const Instruction& instruction : launch.kernel->code) {
      if (instruction.op == Op::load) loads.push_back(screen::is_quiet_in_shared(*launch.kernel, instruction.pc));
    }
    return loads;
  }
  std::vector<std::string> errors(const std::string& body) { return run(places + body, 1, 64, tile); }

  const std::string tile = ".shared .align 4 .b8 tile[256];";
  // %r1 is the thread's own word and %r2 that of a thread in the other warp, which %p0 tells apart.
  const std::string places =
      "mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0; xor.b32 %r2, %t, 32; mad.lo.u32 %r2, %r2, 4, %r0;"
      "setp.lt.u32 %p0, %t, 32;";
  const std::string write = "st.shared.u32 [%r1], %t;";
  const std::string read = "ld.shared.u32 %r3, [%r2]; mad.wide.u32 %d0, %t, 4, %out; st.global.u32 [%d0], %r3;";
  const std::string barrier = "bar.sync 0;";
};

TEST_F(QuietAccesses, NeedBarriersBetweenThemAndEveryStore) {
  const std::string again = "add.u32 %r4, %r4, 1; setp.lt.u32 %p1, %r4, 3; @%p1 bra LOOP;";
  EXPECT_THAT(quiet(write + barrier + read), ElementsAre(true));
  EXPECT_THAT(quiet(write + barrier + read + write), ElementsAre(false));
  EXPECT_THAT(quiet("mov.u32 %r4, 0; LOOP:" + write + barrier + read + barrier + again), ElementsAre(true));
  EXPECT_THAT(quiet("mov.u32 %r4, 0; LOOP:" + write + barrier + read + again), ElementsAre(false));
  EXPECT_THAT(quiet(write + "bar.sync 1, 32;" + read), ElementsAre(false));
}

TEST_F(QuietAccesses, DoNotHideAReadBeforeAnExit) {
  EXPECT_THAT(errors(write + barrier + read + "@%p0 exit;" + barrier + write), ElementsAre("exit-before-barrier"));
}

TEST_F(QuietAccesses, DoNotHideAWriteBeforeAnExit) {
  const std::string body = write + "@%p0 exit;" + barrier + read;
  EXPECT_THAT(quiet(body), ElementsAre(true));
  EXPECT_THAT(errors(body), ElementsAre("exit-before-barrier"));
}

TEST_F(QuietAccesses, DoNotHideAStoreBehindAnotherBarrierInstruction) {
  const std::string body = write + "@%p0 bra OTHER; barrier.sync 0;" + read + "exit; OTHER: barrier.sync 0;" + write;
  EXPECT_THAT(quiet(body), ElementsAre(true));
  EXPECT_THAT(errors(body), ElementsAre("missing-barrier"));
}

TEST_F(QuietAccesses, IncludeAtomicsOfOneSizeThatMeetNothingElse) {
  const std::string add = "red.shared.add.u32 [%r0], 1;";
  const auto is_quiet = [&](const std::string& body) {
    const Launch launch = device.prepare(kernel_with(places + body, tile), {}, {0, 0});
    const auto atomic = std::ranges::find(launch.kernel->code, Op::atomic, &Instruction::op);
    return screen::is_quiet_in_shared(*launch.kernel, atomic->pc);
  };
  EXPECT_TRUE(is_quiet(write + barrier + add + add + barrier + read));
  EXPECT_FALSE(is_quiet(write + barrier + add + read));
  EXPECT_FALSE(is_quiet(write + add));
  EXPECT_FALSE(is_quiet(write + barrier + add + "red.shared.add.u64 [%r0], 1;"));

  const std::string after_an_exit = write + barrier + read + "@%p0 exit;" + barrier + "red.shared.add.u32 [%r1], 1;";
  EXPECT_TRUE(is_quiet(after_an_exit));
  EXPECT_THAT(errors(after_an_exit), ElementsAre("plain-against-atomic"));
}

class OverwrittenLoads : public KernelTest {
 protected:
  bool is_overwritten(const std::string& rest) {
    const Launch launch = device.prepare(kernel_with(load + rest), {}, {0, 0});
    return screen::is_overwritten(*launch.kernel,
                                  std::ranges::find(launch.kernel->code, Op::load, &Instruction::op)->pc);
  }

  const std::string load = "mad.wide.u32 %d0, %t, 4, %out; setp.lt.u32 %p0, %t, 5; ld.global.u32 %r0, [%d0];";
  const std::string store = "st.global.u32 [%d0], %r0;";
};

TEST_F(OverwrittenLoads, NeedAStoreToTheirBytesOnEveryPath) {
  EXPECT_TRUE(is_overwritten(store));
  EXPECT_TRUE(is_overwritten("LOOP: shr.u32 %r0, %r0, 1; setp.gt.u32 %p1, %r0, 9; @%p1 bra LOOP;" + store));
  EXPECT_FALSE(is_overwritten("@%p0 " + store));
  EXPECT_FALSE(is_overwritten("@%p0 bra DONE;" + store + "DONE: st.global.u32 [%in], %r0;"));
  EXPECT_FALSE(is_overwritten("@%p0 exit;" + store));
  EXPECT_FALSE(is_overwritten("@%p0 add.u64 %d0, %d0, 4;" + store));
  EXPECT_FALSE(is_overwritten("st.global.u16 [%d0], %r0;"));
}

TEST_F(OverwrittenLoads, DoNotHideARaceThatTheirStoreDoesNotHave) {
  // The barrier orders the other thread's store before this one's, but not with its load.
  EXPECT_THAT(
      run("xor.b32 %r1, %t, 32; mad.wide.u32 %d1, %r1, 4, %out; st.global.u32 [%d1], 1;" + load + "bar.sync 0;" + store,
          1, 64),
      ElementsAre("missing-barrier"));
}

}  // namespace
}  // namespace heddle::testing
