// The true causality order, and beside it the orders that the launch would have had with one more kind of
// synchronization. The first of those that orders a race names its cure.
#pragma once

#include <optional>

#include "check/happens_before.h"

namespace heddle {

enum class Cure : uint8_t { warp_sync, wider_acquire, wider_release, wider_both, acquire, release, both_fences };

class Orderings {
 public:
  Orderings(const Kernel& kernel, bool explains) {
    trackers_.reserve(1 + kCures.size());
    trackers_.emplace_back(times, Assumed{});
    const size_t cures = !explains ? 0 : kernel.has_strong_accesses ? kCures.size() : 1;
    for (size_t cure = 0; cure < cures; ++cure) trackers_.emplace_back(times, kCures[cure]);
  }

  const HappensBefore& actual() const { return trackers_.front(); }
  /// Tells every tracker of an event.
  template <class Event>
  void each(Event event) {
    for (HappensBefore& tracker : trackers_) event(tracker);
  }
  /// Likewise for an event that captures the block's time, which then moves on.
  template <class Event>
  void synchronize(const Block& block, Event event) {
    each(event);
    ++times.of(block).now;
  }

  /// What would put an earlier access before this lane's next one.
  std::optional<Cure> cure_for(Agent agent, uint32_t time, unsigned earlier_lane, const Warp& warp,
                               unsigned lane) const {
    for (size_t index = 1; index < trackers_.size(); ++index) {
      if (has_lane(trackers_[index].known_by(warp, lane).covers(agent, time), earlier_lane))
        return static_cast<Cure>(index - 1);
    }
    return std::nullopt;
  }

  BlockTimes times;

 private:
  static constexpr std::array<Assumed, 7> kCures = {{
      {.collectives = true},
      {.wide_acquires = true},
      {.wide_releases = true},
      {.wide_acquires = true, .wide_releases = true},
      {.acquires = true},
      {.releases = true},
      {.acquires = true, .releases = true, .collectives = true},
  }};

  std::vector<HappensBefore> trackers_;
};

}  // namespace heddle
