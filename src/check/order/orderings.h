// The true causality order, and beside it the orders that the launch would have had with one more kind of
// synchronization. The first of those that orders a race names its cure.
//
// With a fence assumed at every atomic, all threads soon know of each other, which is costly to track. So the cures
// can be followed for a few *traced* blocks only. A race whose earlier access is in another block then seems to have
// no cure.
#pragma once

#include <algorithm>
#include <optional>

#include "check/order/happens_before.h"

namespace heddle {

enum class Cure : uint8_t { warp_sync, wider_acquire, wider_release, wider_both, acquire, release, both_fences };

constexpr size_t kCureCount = 7;

/// Where the launches that are followed together leave what they release.
struct Exchange {
  /// The numbers of the latest strong write to one place, and of the latest that another launch made before it.
  struct Writes {
    uint32_t latest = 0, by_other = 0;
    uint32_t launch = 0;  // that made the latest, by its first block
  };

  std::array<HappensBefore::Locations, 1 + kCureCount> releases;  // by tracker
  std::unordered_map<PlaceId, Writes> writes;
  Places places;
  uint32_t blocks = 0, write_count = 0;  // so far. They number those of all launches
};

/// A launch's place among others.
struct Surroundings {
  Exchange& exchange;
  Clock inherited;  // what every thread starts out knowing
  uint32_t device = 0, first_block = 0;
};

class Orderings {
 public:
  Orderings(const Kernel& kernel, bool explains, const Surroundings* around = nullptr)
      : times(around != nullptr ? around->first_block : 0) {
    trackers_.reserve(2 + kCures.size());
    cures_ = !explains ? 0 : kernel.has_strong_accesses ? kCures.size() : 1;
    const bool has_narrow_scopes = std::ranges::any_of(kernel.code, is_narrow);
    for (size_t index = 0; index <= cures_; ++index) {
      std::optional<HappensBefore::Outside> outside;
      if (around != nullptr)
        outside.emplace(around->exchange.releases[index], around->exchange.places, around->inherited, around->device);
      trackers_.emplace_back(times, index == 0 ? Assumed{} : kCures[index - 1], has_narrow_scopes, std::move(outside));
    }
    if (kernel.is_pipelined) trackers_.emplace_back(times, kExecution, has_narrow_scopes);
    // Other launches, and mbarriers, take a clock from every tracker.
    const bool needs_all = around != nullptr || kernel.is_pipelined;
    for (size_t index = 0; index < trackers_.size(); ++index) {
      if (index == 0 || needs_all || may_help(kCures[index - 1], kernel)) following_.push_back(index);
    }
  }

  const HappensBefore& actual() const { return trackers_.front(); }
  /// Only for a pipelined kernel: which instructions must already have run, whether or not their effects can be seen.
  HappensBefore& executed() { return trackers_.back(); }
  const HappensBefore& executed() const { return trackers_.back(); }
  /// The true order, and then one for each Cure.
  std::span<const HappensBefore> actual_and_cured() const { return std::span(trackers_).first(1 + cures_); }
  bool explains() const { return cures_ != 0; }

  /// What an mbarrier or the cluster barrier passes on, for each tracker. The last is for `executed`.
  using Clocks = std::vector<Clock>;
  Clocks empty_clocks() const { return Clocks(trackers_.size()); }
  void release(Clocks& into, const Warp& warp, LaneMask lanes, Order order, Scope scope) const {
    for (size_t index = 0; index < trackers_.size(); ++index)
      into[index].join(trackers_[index].released_by(warp, lanes, order, scope));
  }
  void acquire(const Clocks& from, const Warp& warp, LaneMask lanes, Order order) {
    for (size_t index = 0; index < trackers_.size(); ++index) trackers_[index].receive(warp, lanes, from[index], order);
  }

  /// Tells every tracker of an event.
  template <class Event>
  void each(Event event) {
    for (const size_t index : following_) event(trackers_[index]);
  }
  /// Likewise for an event that captures the block's time, which then moves on.
  template <class Event>
  void synchronize(const Block& block, Event event) {
    each(event);
    ++times.of(block).now;
  }

  /// As `known.covers`, where `known` belongs to threads of `self`, but mostly without a search.
  LaneMask known_lanes(const Clock& known, Agent self, Agent agent, uint32_t time) const {
    const BlockTimes::Life& life = times[agent.block];
    if (agent.block == self.block) {
      if (time <= life.known_to_all && agent.actor == Actor::thread) return kAllLanes;
    } else if (time > life.published) {
      return 0;
    }
    return known.covers(agent, time);
  }

  /// What would put an earlier access before this lane's next one.
  std::optional<Cure> cure_for(Agent agent, uint32_t time, unsigned earlier_lane, const Warp& warp,
                               unsigned lane) const {
    for (const size_t index : std::span(following_).subspan(1)) {
      if (index <= cures_ && has_lane(trackers_[index].known_by(warp, lane).covers(agent, time), earlier_lane))
        return static_cast<Cure>(index - 1);
    }
    return std::nullopt;
  }

  BlockTimes times;

 private:
  static constexpr Assumed kExecution = {.acquires = true, .releases = true, .collectives = true, .warpgroups = true};
  static constexpr std::array<Assumed, kCureCount> kCures = {{
      {.collectives = true},
      {.wide_acquires = true},
      {.wide_releases = true},
      {.wide_acquires = true, .wide_releases = true},
      {.acquires = true},
      {.releases = true},
      {.acquires = true, .releases = true, .collectives = true},
  }};

  static bool is_narrow(const Instruction& it) { return it.memory.is_strong() && it.memory.scope < Scope::gpu; }

  /// Whether assuming this could order anything more in the kernel.
  static bool may_help(const Assumed& cure, const Kernel& kernel) {
    if (cure.acquires && cure.releases) return true;
    return std::ranges::any_of(kernel.code, [&](const Instruction& it) {
      if (cure.collectives) return it.op == Op::collective;
      const Order order = it.memory.order;
      if (cure.acquires) return releases(order);
      if (cure.releases) return acquires(order);
      return is_narrow(it);
    });
  }

  size_t cures_ = 0;
  std::vector<HappensBefore> trackers_;
  std::vector<size_t> following_;  // the trackers that are told of events
};

}  // namespace heddle
