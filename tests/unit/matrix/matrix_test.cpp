// What is checked around matrix instructions. tests/differential/test_matrix.py compares their results with a GPU's.
#include "support/error.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

using Matrix = KernelTest;

const std::string kTile = ".shared .align 1024 .b8 tile[2048];";
// Each thread clears 16 bytes, whose address is left in %r20.
const std::string kFill = "mov.u32 %r21, tile; mad.lo.u32 %r20, %t, 16, %r21; st.shared.v4.u32 [%r20], {0, 0, 0, 0};";
const std::string kProduct =
    "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0, %f1, %f2, %f3}, {%r0, %r1}, {%r2}, {0.0, 0.0, 0.0, 0.0};";
const std::string kWarpgroupProduct = R"(cvt.u64.u32 %d0, %r21; shr.u64 %d0, %d0, 4; or.b64 %d0, %d0, 0x1000080000;
  wgmma.fence.sync.aligned;
  wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%f0, %f1, %f2, %f3}, %d0, %d0, 0, 1, 1, 0, 0;
  wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;
  setp.eq.f32 %p0, %f0, 0.0; @%p0 st.global.u32 [%d15], 1;)";

TEST_F(Matrix, ReadingAnotherWarpsRowsNeedsABarrier) {
  const std::string read =
      "xor.b32 %r20, %r20, 512; ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r0, %r1, %r2, %r3}, [%r20];"
      "st.global.u32 [%d15], %r0;";
  EXPECT_THAT(run(kFill + "bar.sync 0;" + read, 1, 64, kTile), IsEmpty());
  EXPECT_THAT(run(kFill + read, 1, 64, kTile), ElementsAre("missing-barrier"));
}

TEST_F(Matrix, LanesThatNameNoRowMayHoldAnything) {
  EXPECT_THAT(run(kFill + R"(bar.sync 0; setp.ge.u32 %p0, %t, 8; @%p0 ld.global.u32 %r20, [%in];
    ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [%r20];)",
                  1, 32, kTile),
              IsEmpty());
}

TEST_F(Matrix, RowsMustBeAlignedAndInBounds) {
  EXPECT_THAT(run(kFill + "stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r20+8], {%t};", 1, 32, kTile),
              ElementsAre("misaligned"));
  EXPECT_THAT(run("wmma.load.c.sync.aligned.row.m8n8k32.s32 {%r0, %r1}, [%out], 148;", 1, 32),
              ElementsAre("out-of-bounds"));
}

TEST_F(Matrix, TheWholeWarpMustTakePart) {
  const std::string code = "mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0;" + kProduct;
  EXPECT_THAT(run(code, 1, 32), IsEmpty());
  EXPECT_THAT(run(code, 1, 31), ElementsAre("partial-warp"));
}

TEST_F(Matrix, AnUndefinedRowSpoilsOnlyItsOwnResults) {
  const std::string code = "mov.b32 %r0, 0x3c003c00; mov.b32 %r2, %r0; ld.global.u32 %r1, [%in];" + kProduct;
  const auto branch_on = [](const std::string& value) {
    return "setp.gt.f32 %p0, " + value + ", 0.0; @%p0 st.global.u32 [%d15], 1;";
  };
  EXPECT_THAT(run(code + branch_on("%f0"), 1, 32), IsEmpty());
  EXPECT_THAT(run(code + branch_on("%f2"), 1, 32), ElementsAre("undefined-branch"));
}

TEST_F(Matrix, AWarpgroupsSharedReadsAreChecked) {
  EXPECT_THAT(run(kFill + "fence.proxy.async; bar.sync 0;" + kWarpgroupProduct, 1, 128, kTile), IsEmpty());
  EXPECT_THAT(words(128), Each(1));
  EXPECT_THAT(run(kFill + "fence.proxy.async;" + kWarpgroupProduct, 1, 128, kTile), ::testing::Not(IsEmpty()));
}

TEST_F(Matrix, FormsThatDoNotExistAreRefused) {
  for (const char* code : {
           "mma.sync.aligned.m16n8k24.row.col.f32.f16.f16.f32 {%f0}, {%r0}, {%r0}, {%f0};",
           "mma.sync.aligned.m16n8k8.row.col.s32.f16.f16.s32 {%f0}, {%r0}, {%r0}, {%f0};",
           "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%f0}, {%r0}, {%r0}, {%f0};",
           "wmma.load.a.sync.aligned.row.m99n16k16.f16 {%r0}, [%out];",
           "wgmma.mma_async.sync.aligned.m64n0k16.f32.f16.f16 {%f0}, %d0, %d0, 0, 1, 1, 0, 0;",
       }) {
    EXPECT_THROW(run(code, 1, 32), Error) << code;
  }
}

}  // namespace
}  // namespace heddle::testing
