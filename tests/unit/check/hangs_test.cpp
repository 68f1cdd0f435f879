#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

using Hangs = KernelTest;

std::string wait_for(int value, const std::string& meanwhile = "") {
  return "WAIT: " + meanwhile + "ld.volatile.global.u32 %r0, [%out]; setp.ne.u32 %p0, %r0, " + std::to_string(value) +
         "; @%p0 bra WAIT;";
}

std::string signalled_by(int thread, const std::string& waiter) {
  return "setp.eq.u32 %p7, %r31, " + std::to_string(thread) + "; @%p7 bra SIGNAL;" + waiter +
         "ret;\nSIGNAL: st.volatile.global.u32 [%out], 1;";
}

const std::string kGridBarrier = "red.global.add.u32 [%out], 1;" + wait_for(8);

TEST_F(Hangs, AnyLaneOrWarpOfABlockMayBeWaitedFor) {
  for (const int thread : {0, 31, 63}) EXPECT_THAT(run(signalled_by(thread, wait_for(1)), 1, 64), IsEmpty());
}

TEST_F(Hangs, NoOtherBlockMayBeWaitedFor) {
  for (const int block : {0, 1}) {
    EXPECT_THAT(run(signalled_by(block, wait_for(1)), 2, 1), ElementsAre("waits-for-unstarted-block"));
    EXPECT_EQ(device.findings.at(0).facts["signaller"], "(" + std::to_string(block) + ",0,0)");
    EXPECT_EQ(result.failure, Failure::none);
  }
}

TEST_F(Hangs, ACooperativeLaunchStartsEveryBlock) {
  EXPECT_THAT(run(kGridBarrier, 8, 1), ElementsAre("waits-for-unstarted-block"));
  shape.cooperative = true;
  EXPECT_THAT(run(kGridBarrier, 8, 1), IsEmpty());
}

TEST_F(Hangs, RunProvesHangsOnAllWorkers) {
  device.settings.mode = Mode::run;
  EXPECT_THAT(run(kGridBarrier, 8, 1), IsEmpty());
  EXPECT_THAT(run(kGridBarrier, 7, 1), ElementsAre("wait-never-ends"));
  EXPECT_EQ(result.failure, Failure::hang);
  device.settings.resident_blocks = 4;
  EXPECT_THAT(run(kGridBarrier, 8, 1), ElementsAre("waits-for-unstarted-block"));
}

TEST_F(Hangs, BackOffDoesNotHideOne) {
  const std::string back_off = R"(
    add.u32 %r1, %r1, 1; mov.u64 %d0, %globaltimer; setp.lt.u64 %p1, %d0, 1000000; @%p1 bra AWAKE; nanosleep.u32 %r1;
    AWAKE: mov.u32 %r2, 0; DELAY: add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 3; @%p2 bra DELAY; red.global.add.u32 [%out+4], 1;)";
  EXPECT_THAT(run("mov.u32 %r1, 0;" + wait_for(1, back_off) + "st.global.u32 [%out+8], %r1;", 1, 1),
              ElementsAre("livelock"));
}

TEST_F(Hangs, AWaitWithATimeLimitEnds) {
  EXPECT_THAT(run("mov.u32 %r1, 0;" + wait_for(1, "add.u32 %r1, %r1, 1; setp.eq.u32 %p1, %r1, 20000; @%p1 ret;"), 2, 1),
              IsEmpty());
  EXPECT_THAT(run(wait_for(1, "mov.u64 %d0, %clock64; setp.gt.u64 %p1, %d0, 10000000; @%p1 ret;"), 2, 1), IsEmpty());
  EXPECT_THAT(device.gaps, IsEmpty());
}

TEST_F(Hangs, AnOuterLoopsCounterIsProgress) {
  EXPECT_THAT(run(R"(mov.u32 %r0, 0;
    OUTER: mov.u32 %r1, 0;
    INNER: add.u32 %r1, %r1, 1; setp.lt.u32 %p0, %r1, 2; @%p0 bra INNER;
    bar.sync 0; add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 200000; @%p1 bra OUTER;)",
                  1, 33),
              IsEmpty());
}

TEST_F(Hangs, ALoopThatChangesNothing) {
  EXPECT_THAT(run("L: bra L;", 1, 1), ElementsAre("endless-loop"));
  EXPECT_THAT(run("L: bar.sync 0; bra L;", 1, 64), ElementsAre("endless-loop"));
}

TEST_F(Hangs, ALivelockThatNeedsUnevenSteps) {
  EXPECT_THAT(run(R"(setp.eq.u32 %p1, %t, 1; @%p1 bra SECOND;
    FIRST: atom.global.exch.b32 %r0, [%out], 1; setp.eq.u32 %p0, %r0, 2; @%p0 bra FIRST; ret;
    SECOND: st.volatile.global.u32 [%out], 2; ld.volatile.global.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 1; @%p0 bra SECOND;)",
                  1, 2),
              ElementsAre("livelock"));
}

TEST_F(Hangs, AStaleReadIsNoHang) {
  for (device.settings.seed = 0; device.settings.seed < 20; ++device.settings.seed) {
    EXPECT_THAT(run(R"(atom.global.add.u32 %r1, [%out+4], 1;
      WAIT: ld.volatile.global.u32 %r0, [%out]; setp.ne.u32 %p0, %r0, %r1; @%p0 bra WAIT;
      add.u32 %r1, %r1, 1; st.volatile.global.u32 [%out], %r1;)",
                    5, 2),
                IsEmpty());
  }
}

TEST_F(Hangs, ALockInALockstepWarp) {
  const std::string lock =
      "L: atom.global.cas.b32 %r0, [%out], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra L; atom.global.exch.b32 %r0, "
      "[%out], 0;";
  EXPECT_THAT(run(lock, 2, 32), IsEmpty());
  device.settings.lockstep_width = 32;
  EXPECT_THAT(run(lock, 2, 32), ElementsAre("lockstep-starvation"));
}

TEST_F(Hangs, ASuspendedLaunchGoesOnAndIsReported) {
  out = device.allocate(4);
  Launcher launcher(device.settings, device);
  const auto job = launcher.start(device.prepare(kernel_with(wait_for(1)), {}, {out, 0}));
  EXPECT_FALSE(job->advance());
  device.memory.find(out)->bytes[0] = std::byte{1};
  EXPECT_TRUE(job->advance());
  EXPECT_THAT(device.causes(), ElementsAre("waits-for-later-work"));
}

TEST_F(Hangs, AnotherStreamsSignalMayNeverCome) {
  out = device.upload<uint32_t>({1});
  Launcher launcher(device.settings, device);
  EXPECT_TRUE(launcher.start(device.prepare(kernel_with(wait_for(1)), {}, {out, 0}), {{out, 0, 4}})->advance());
  EXPECT_THAT(device.causes(), ElementsAre("waits-for-other-stream"));
  EXPECT_THAT(words(1), ElementsAre(1));
}

}  // namespace
}  // namespace heddle::testing
