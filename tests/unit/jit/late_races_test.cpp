// Compiled code spares the checks what repeats or cannot matter. Here the race is in the last block alone, after the
// others have taught it what is usual.
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

class LateRaces : public KernelTest {
 protected:
  static constexpr uint32_t kBlocks = 12;

  LateRaces() {
    device.settings.jit = JitUse::always;
    device.settings.jobs = 1;
  }

  /// %p7 holds in block `odd_one`; %r1 is the thread's own word, which starts out written.
  std::vector<std::string> errors(const std::string& body, uint32_t odd_one) {
    return run("setp.eq.u32 %p7, %b, " + std::to_string(odd_one) +
                   "; mov.u32 %r0, tile; mad.lo.u32 %r1, %t, 4, %r0; st.shared.u32 [%r1], %t; bar.sync 0;" + body +
                   "st.global.u32 [%d15], %r3;",
               kBlocks, 64, ".shared .align 4 .b8 tile[1024];");
  }
  void expect_only_late(const std::string& body, const std::string& cause) {
    EXPECT_THAT(errors(body, kBlocks), IsEmpty());
    EXPECT_THAT(errors(body, kBlocks - 1), ElementsAre(cause));
  }
};

TEST_F(LateRaces, AmongStoresThatTheDataChooses) {
  // Each block has other storing lanes in the first warp, and the second warp reads the last of its words.
  expect_only_late(
      "mov.u32 %r3, 0; setp.ge.u32 %p0, %t, 32; @%p0 ld.shared.u32 %r3, [tile+124];"
      "selp.u32 %r2, 31, %b, %p7; setp.eq.u32 %p1, %t, %r2; @%p1 st.shared.u32 [%r1], 7; bar.sync 0;",
      "missing-barrier");
}

TEST_F(LateRaces, WhereEachBlocksStoresAreFineButNotAllOfThemTogether) {
  // Even blocks store to word 0 from thread 0, odd ones from thread 32, and the odd one out from both.
  expect_only_late(
      "ld.shared.u32 %r3, [tile+4]; and.b32 %r2, %b, 1; shl.b32 %r2, %r2, 5; setp.eq.u32 %p0, %t, %r2;"
      "setp.eq.and.u32 %p1, %t, 0, %p7; or.pred %p0, %p0, %p1; @%p0 st.shared.u32 [tile], %t; bar.sync 0;",
      "missing-barrier");
}

TEST_F(LateRaces, WhereASyncwarpIsLeftOut) {
  expect_only_late(
      "st.shared.u32 [%r1], %b; @!%p7 bar.warp.sync -1; xor.b32 %r2, %t, 1; mad.lo.u32 %r2, %r2, 4, %r0;"
      "ld.shared.u32 %r3, [%r2];",
      "missing-syncwarp");
}

TEST_F(LateRaces, WhereASyncwarpMoves) {
  expect_only_late(
      "@%p7 bar.warp.sync -1; st.shared.u32 [%r1], %b; @!%p7 bar.warp.sync -1; xor.b32 %r2, %t, 1;"
      "mad.lo.u32 %r2, %r2, 4, %r0; ld.shared.u32 %r3, [%r2];",
      "missing-syncwarp");
}

TEST_F(LateRaces, InAScatter) {
  expect_only_late(
      "selp.u32 %r2, 63, 67, %p7; mul.lo.u32 %r4, %t, 5; rem.u32 %r4, %r4, %r2; mad.lo.u32 %r4, %r4, 4, %r0;"
      "st.shared.u32 [%r4], %t; mov.u32 %r3, 0;",
      "missing-barrier");
}

TEST_F(LateRaces, WhereAStrideChanges) {
  expect_only_late(
      "selp.u32 %r2, 8, 16, %p7; shr.u32 %r4, %t, 4; and.b32 %r5, %t, 15; and.b32 %r6, %r4, 1; shr.u32 %r4, %r4, 1;"
      "mad.lo.u32 %r5, %r6, %r2, %r5; mad.lo.u32 %r5, %r4, 64, %r5; mad.lo.u32 %r5, %r5, 4, %r0;"
      "st.shared.u32 [%r5], %t; mov.u32 %r3, 0;",
      "lanes-write-one-address");
}

TEST_F(LateRaces, UnderALockWithoutItsFence) {
  // The screen suspects the guarded word in either case, so this is for the exact detector beside compiled code.
  expect_only_late(
      "mov.u32 %r3, 0; setp.ne.u32 %p0, %t, 0; @%p0 bra DONE;"
      "LOCK: atom.global.cas.b32 %r2, [%out+4088], 0, 1; setp.ne.u32 %p1, %r2, 0; @%p1 bra LOCK; @!%p7 "
      "fence.acq_rel.gpu;"
      "st.global.u32 [%out+4092], %b; fence.acq_rel.gpu; st.relaxed.gpu.global.u32 [%out+4088], 0; DONE:",
      "missing-acquire");
}

TEST_F(LateRaces, InANonCoherentLoadBesideAPlainOne) {
  expect_only_late(
      "mad.wide.u32 %d0, %b, 8, %out; mov.u32 %r3, 0; setp.ne.u32 %p0, %t, 0; @%p0 bra DONE;"
      "@%p7 st.global.u32 [%d0+3076], 1; ld.global.u32 %r3, [%d0+3072]; ld.global.nc.u32 %r4, [%d0+3076];"
      "add.u32 %r3, %r3, %r4; DONE:",
      "non-coherent-load");
}

TEST_F(LateRaces, InVolatileDataWithinAWarp) {
  expect_only_late(
      "st.volatile.shared.u32 [%r1], %b; @!%p7 bar.warp.sync -1; xor.b32 %r2, %t, 1; mad.lo.u32 %r2, %r2, 4, %r0;"
      "ld.volatile.shared.u32 %r3, [%r2];",
      "missing-syncwarp");
}

TEST_F(LateRaces, WhereActiveMaskIsTakenForTheWholeWarp) {
  expect_only_late(
      "activemask.b32 %r3; setp.ne.and.u32 %p0, %r3, -1, %p7; setp.eq.and.u32 %p0, %r1, %r0, %p0;"
      "@%p0 st.shared.u32 [tile+128], %t; ld.shared.u32 %r3, [%r1];",
      "missing-barrier");
}

}  // namespace
}  // namespace heddle::testing
