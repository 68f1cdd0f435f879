#include "check/side_by_side.h"

#include "check/schedules.h"
#include "testing/kernel_test.h"

namespace heddle::testing {
namespace {

constexpr std::array<uint32_t, 3> kHostile = {2, 3, 4};

class SchedulesSideBySide : public ::testing::Test {
 protected:
  SchedulesSideBySide() { device.settings.jobs = 3; }

  /// Each of 8 blocks first draws a ticket, %r0, from the last word of `out`.
  std::optional<SideBySide> run(const std::string& body) {
    launch = device.prepare(kernel_with("atom.global.add.u32 %r0, [%out+32], 1;" + body), {{8}, {1}}, {out, in});
    Leads leads;
    Footprint expected;
    {
      const Trial first = run_trial(launch, device.settings, schedule_for(launch, device.settings, 1), leads);
      first.screen->roll_back();
      expected = first.screen->footprint();
    }
    return run_side_by_side(launch, device.settings, kHostile, leads, expected);
  }

  TestDevice device;
  Launch launch;
  const uint64_t out = device.allocate(36), in = device.upload<uint32_t>({100});
  const std::string note_block =
      "ld.global.u32 %r1, [%in]; add.u32 %r1, %r1, %b; mad.wide.u32 %d0, %r0, 4, %out;"
      "st.global.u32 [%d0], %r1;";
};

TEST_F(SchedulesSideBySide, LeaveOnlyWhatTheCommittedOneWrote) {
  const std::optional<SideBySide> all = run(note_block);
  ASSERT_TRUE(all);
  EXPECT_EQ(all->challenges.size(), kHostile.size());
  EXPECT_THAT(device.download(out), ElementsAre(100, 101, 102, 103, 104, 105, 106, 107, 8));
}

TEST_F(SchedulesSideBySide, AreUndoneIfOneFindsAnError) {
  // Only where blocks overlap can another draw a ticket between this one's two looks.
  EXPECT_FALSE(
      run("ld.relaxed.gpu.global.u32 %r1, [%out+32]; sub.u32 %r1, %r1, %r0; setp.gt.u32 %p0, %r1, 1; @%p0 trap;"));
  EXPECT_THAT(device.download(out), Each(0));
}

TEST_F(SchedulesSideBySide, AreUndoneIfOneWritesWhatTheyShare) {
  // The first schedule starts the blocks in descending order, so there block 0 never has ticket 0.
  EXPECT_FALSE(
      run("ld.relaxed.gpu.global.u32 %r1, [%in]; st.relaxed.gpu.global.u32 [%out], %r1; or.b32 %r2, %r0, %b;"
          "setp.eq.u32 %p0, %r2, 0; @%p0 st.relaxed.gpu.global.u32 [%in], 5;"));
  EXPECT_THAT(device.download(in), ElementsAre(100));
}

TEST_F(SchedulesSideBySide, GiveNoResultIfThereIsNoRoomForACopy) {
  launch = device.prepare(kernel_with("atom.global.add.u32 %r0, [%out+32], 1;" + note_block), {{8}, {1}}, {out, in});
  Allocation gigabyte;
  gigabyte.size = uint64_t{1} << 30;
  EXPECT_FALSE(
      run_side_by_side(launch, device.settings, kHostile, {}, {{.allocation = &gigabyte, .writes = {{0, 4}}}}));
  EXPECT_THAT(device.download(out), Each(0));
}

}  // namespace
}  // namespace heddle::testing
