#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

class PendingSums : public KernelTest {
 protected:
  static constexpr uint32_t kBlocks = 512, kThreads = 64;

  PendingSums() {
    device.settings.jit = JitUse::always;
    device.settings.jobs = 4;
  }
};

TEST_F(PendingSums, AllArrive) {
  EXPECT_THAT(run("and.b32 %r0, %r31, 3; mad.wide.u32 %d0, %r0, 4, %out; sub.u32 %r1, %r0, 1;"
                  "red.global.add.u32 [%d0], %r1; red.global.add.u32 [%d0], 1;",
                  kBlocks, kThreads),
              IsEmpty());
  constexpr uint32_t kEach = kBlocks * kThreads / 4;
  EXPECT_THAT(words(4), ElementsAre(0, kEach, 2 * kEach, 3 * kEach));
}

TEST_F(PendingSums, AreSeenByABlockThatReadsItsOwnCounter) {
  // Only later blocks look, so that the sums have been kept back by then.
  EXPECT_THAT(run("mad.wide.u32 %d0, %b, 4, %out; red.global.add.u32 [%d0], 1; bar.sync 0; setp.lt.u32 %p0, %b, 300;"
                  "@%p0 exit; ld.global.u32 %r0, [%d0]; setp.ne.u32 %p0, %r0, 64; @%p0 trap;",
                  kBlocks, kThreads),
              IsEmpty());
  EXPECT_THAT(words(kBlocks), Each(kThreads));
}

}  // namespace
}  // namespace heddle::testing
