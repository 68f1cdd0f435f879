#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

using Memory = KernelTest;
using Definedness = KernelTest;

const std::string kTwoArrays = ".shared .align 4 .b8 first[16]; .shared .align 4 .b8 second[16];";

TEST_F(Memory, GenericAddressesReachEverySpace) {
  EXPECT_THAT(run(R"(.local .u32 own;
    cvta.local.u64 %d0, own; st.u32 [%d0], %t; cvta.shared.u64 %d1, first; mad.wide.u32 %d1, %t, 4, %d1; st.u32 [%d1], 10;
    cvta.const.u64 %d2, fixed; ld.u32 %r0, [%d0]; ld.u32 %r1, [%d1]; ld.u32 %r2, [%d2];
    add.u32 %r0, %r0, %r1; add.u32 %r0, %r0, %r2; st.u32 [%d15], %r0;)",
                  1, 2, kTwoArrays + ".const .u32 fixed = 100;"),
              IsEmpty());
  EXPECT_THAT(words(2), ElementsAre(110, 111));
}

TEST_F(Memory, NarrowLoadsExtendAsTheirTypeSays) {
  run("st.global.u8 [%out+16], 0xfe; ld.global.s8 %d0, [%out+16]; ld.global.u8 %r0, [%out+16]; st.global.u64 [%out], "
      "%d0; st.global.u32 [%out+8], %r0;",
      1, 1);
  EXPECT_THAT(words(3), ElementsAre(0xfffffffe, 0xffffffff, 0xfe));
}

TEST_F(Memory, AtomicsFromAllWorkersAddUp) {
  device.settings.mode = Mode::run;
  run(R"(mov.u32 %r0, 0;
    L: red.global.add.u32 [%out], 1; atom.global.inc.u32 %r1, [%out+4], 6; red.global.max.s32 [%out+8], %r31; red.global.add.f32 [%out+12], 1.0;
    add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 100; @%p0 bra L;)",
      16, 64);
  EXPECT_THAT(words(4), ElementsAre(102400, 102400 % 7, 1023, std::bit_cast<uint32_t>(102400.0F)));
}

TEST_F(Memory, ASlipIsReportedAndTheKernelGoesOn) {
  EXPECT_THAT(run("st.global.u32 [%out+4096], 1; st.global.u32 [%out], 2;", 1, 1), ElementsAre("out-of-bounds"));
  EXPECT_EQ(result.failure, Failure::none);
  EXPECT_THAT(words(1), ElementsAre(2));
  EXPECT_THAT(run("st.shared.u32 [first+16], 1; st.shared.u32 [second], 1;", 1, 1, kTwoArrays),
              ElementsAre("out-of-bounds"));
  EXPECT_EQ(device.findings[0].facts["variable"], "first");
  EXPECT_THAT(run(".local .u32 own; st.local.u32 [own+4], 1;", 1, 1), ElementsAre("out-of-bounds"));
}

TEST_F(Memory, WildAndMisalignedAccessesEndTheLaunch) {
  EXPECT_THAT(run("mov.u64 %d0, 8; st.u32 [%d0], 1;", 1, 1), ElementsAre("wild-pointer"));
  EXPECT_EQ(result.failure, Failure::illegal_address);
  EXPECT_THAT(run("ld.global.v2.u32 {%r0, %r1}, [%out+4];", 1, 1), ElementsAre("misaligned"));
  EXPECT_EQ(result.failure, Failure::misaligned_address);
}

TEST_F(Memory, FreedMemoryIsNamed) {
  const uint64_t gone = device.allocate(64);
  device.memory.remove(*device.memory.find(gone), {});
  device.launch(kernel_with("ld.global.u32 %r0, [%out];"), {}, {gone, 0});
  EXPECT_THAT(device.causes(), ElementsAre("use-after-free"));
}

const std::string kLoad = "ld.global.u32 %r0, [%in];";
const std::string kBranch = "setp.eq.u32 %p0, %r0, 5; @%p0 st.global.u32 [%out], 1;";

TEST_F(Definedness, UsesAreReported) {
  EXPECT_THAT(run(kLoad + kBranch, 1, 1), ElementsAre("undefined-branch"));
  EXPECT_THAT(run(kLoad + "and.b32 %r0, %r0, 4; mad.wide.u32 %d0, %r0, 1, %out; st.global.u32 [%d0], 1;", 1, 1),
              ElementsAre("undefined-address"));
}

TEST_F(Definedness, DiscardedAndMaskedBitsAreSilent) {
  EXPECT_THAT(run(kLoad + "setp.eq.u32 %p1, %t, 9; selp.b32 %r0, %r0, 0, %p1;" + kBranch, 1, 1), IsEmpty());
  const std::string one_byte_set = "st.global.u8 [%in+1], 5;" + kLoad;
  EXPECT_THAT(run(one_byte_set + "shr.u32 %r0, %r0, 8; and.b32 %r0, %r0, 255;" + kBranch, 1, 1), IsEmpty());
  EXPECT_THAT(run(one_byte_set + "shr.u32 %r0, %r0, 8; and.b32 %r0, %r0, 511;" + kBranch, 1, 1),
              ElementsAre("undefined-branch"));
}

TEST_F(Definedness, MemoryRemembersWhetherAValueWasComputed) {
  EXPECT_THAT(run(kLoad + "st.global.u32 [%out], %r0; mul.lo.u32 %r0, %r0, 3; st.global.u32 [%out+4], %r0;", 1, 1),
              IsEmpty());
  const auto& stored = device.memory.find(out)->definedness;
  EXPECT_EQ(stored.first_undefined(0, 16), 0);
  EXPECT_EQ(stored.first_computed(0, 16), 4);
  EXPECT_EQ(stored.first_undefined(8, 8), std::nullopt);
}

TEST_F(Definedness, ShufflesCarryItFromLaneToLane) {
  const std::string lane_one_undefined = "mov.u32 %r0, 0; setp.eq.u32 %p1, %t, 1; @%p1 " + kLoad;
  EXPECT_THAT(run(lane_one_undefined + "shfl.sync.idx.b32 %r0, %r0, 0, 31, 3;" + kBranch, 1, 2), IsEmpty());
  EXPECT_THAT(run(lane_one_undefined + "shfl.sync.idx.b32 %r0, %r0, 1, 31, 3;" + kBranch, 1, 2),
              ElementsAre("undefined-branch"));
  EXPECT_THAT(run("shfl.sync.idx.b32 %r0, %t, 2, 31, 3;" + kBranch, 1, 2), ElementsAre("undefined-branch"));
}

TEST_F(Definedness, AnAtomicOnUnwrittenMemorySpoilsIt) {
  run("red.global.add.u32 [%in], 1; atom.global.exch.b32 %r0, [%in+4], 1;", 1, 1);
  EXPECT_EQ(device.memory.find(in)->definedness.first_computed(0, 8), 0);
  EXPECT_EQ(device.memory.find(in)->definedness.first_undefined(4, 4), std::nullopt);
}

}  // namespace
}  // namespace heddle::testing
