#include <gmock/gmock.h>

#include "screen/trace.h"

namespace heddle::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

Event touch(AccessKind kind, unsigned region, unsigned warp, unsigned lane, uint64_t offset) {
  Event event{.warp = warp, .lanes = lane_bit(lane), .region = region, .form = {.kind = kind}};
  if (kind == AccessKind::atomic) event.form.order = Order::relaxed;
  event.offsets.fill(offset);
  return event;
}

Event barrier(uint32_t repeats = 1) {
  return {.kind = Event::Kind::barrier, .lanes = lanes_below(kTraceWarps), .repeats = repeats};
}

Places suspects_of(const Trace& trace) {
  Player player;
  player.play(trace);
  return player.suspect_lines();
}

class InEachRegion : public ::testing::TestWithParam<unsigned> {};
INSTANTIATE_TEST_SUITE_P(Screen, InEachRegion, ::testing::Values(kShared, 1));

TEST_P(InEachRegion, ExitPublishesNothing) {
  const Event write = touch(AccessKind::write, GetParam(), 0, 5, 256),
              read = touch(AccessKind::read, GetParam(), 1, 0, 256);
  const Event exit{.kind = Event::Kind::exit, .lanes = lane_bit(5)};
  EXPECT_THAT(suspects_of({{write, exit, barrier(), barrier(), read}}), ElementsAre(Pair(GetParam(), 2)));
  EXPECT_THAT(suspects_of({{write, barrier(), exit, barrier(), read}}), IsEmpty());
}

TEST_P(InEachRegion, OrderOutlastsTheRangeOfAStamp) {
  constexpr uint32_t kMany = 3 << 20;
  const Event write = touch(AccessKind::write, GetParam(), 0, 5, 0);
  const Event sync{.kind = Event::Kind::sync_warp, .lanes = kAllLanes, .repeats = kMany};
  const auto read = [](unsigned warp) { return touch(AccessKind::read, GetParam(), warp, 0, 0); };
  EXPECT_THAT(suspects_of({{write, sync, read(0)}}), IsEmpty());
  EXPECT_THAT(suspects_of({{write, sync, read(1)}}), ElementsAre(Pair(GetParam(), 0)));
  EXPECT_THAT(suspects_of({{write, barrier(kMany), read(1)}}), IsEmpty());
}

TEST(Screen, OneBlockMayInitialiseGlobalMemoryForItsAtomics) {
  EXPECT_THAT(suspects_of({{touch(AccessKind::write, 1, 0, 0, 0), barrier(), touch(AccessKind::atomic, 1, 1, 0, 0),
                            touch(AccessKind::atomic, 1, 2, 0, 0), barrier(), touch(AccessKind::read, 1, 0, 1, 0)}}),
              IsEmpty());
}

TEST(Screen, SignalsAreTheOldValuesUnderStrongWrites) {
  Player player;
  const std::vector<Signal> signals =
      player.play({{touch(AccessKind::atomic, 1, 0, 0, 4), touch(AccessKind::write, 1, 0, 0, 8)}}).signals();
  ASSERT_EQ(signals.size(), 1);
  EXPECT_EQ(signals[0].address, player.allocation(1).address + 4);
  EXPECT_EQ(signals[0].before, 0x07060504);
  EXPECT_EQ(signals[0].size, 4);
}

}  // namespace
}  // namespace heddle::testing
