// The PTX memory model's causality order (PTX ISA, "Memory Consistency Model"), as what each thread knows.
//
// The order in which SC fences happened to run is no edge. The one order that they force is kept: a fence that comes
// before a signal, through barriers, precedes a fence that follows the reading of that signal.
#pragma once

#include <boost/container/small_vector.hpp>
#include <optional>
#include <unordered_map>

#include "check/order/async_agents.h"
#include "check/races/places.h"
#include "engine/observer.h"

namespace heddle {

/// Orderings that the program lacks. Tracking a launch as if it had one shows whether that would cure a race.
struct Assumed {
  bool acquires = false, releases = false;            // by every strong read, and every strong write
  bool wide_acquires = false, wide_releases = false;  // every scope is the widest
  bool collectives = false;                           // shuffles and votes order memory
  bool warpgroups = false;                            // so do the meetings of a `wgmma`

  bool operator==(const Assumed&) const = default;
};

class HappensBefore {
 public:
  /// One for each Scope. A launch on its own leaves out the last, since there gpu is as good as sys.
  static constexpr unsigned kLevels = 4;
  static constexpr unsigned kDeviceLevel = 2;

  /// What SC fences of one scope, gpu or sys, pass on.
  struct Fenced {
    Clock met, pending;  // what precedes the fences of threads that it has met, and whose signals it has read
    uint32_t own = 0;    // the time of its own fence, until it next meets others
    bool operator==(const Fenced&) const = default;
  };

  struct Knowledge {
    Clock known;                          // what happens before the thread's next access, apart from its own past
    std::array<Clock, kLevels> released;  // `known` at its last release fence that reached each level,
    std::array<uint32_t, kLevels> released_at{};  // and the time then
    std::array<Clock, kLevels> pending;           // what an acquire fence would add
    std::array<Fenced, kLevels - kDeviceLevel> fenced;
    /// By Actor, from `copy`: up to when the thread's own operations have landed. Like its own past, this is left out
    /// of `known`, so that the lanes of a warp can share one clock.
    std::array<uint32_t, 3> landed{};

    bool has_landed(Actor actor, uint32_t time) const {
      return actor >= Actor::copy && actor <= Actor::bulk_write && time <= landed[index_of(actor)];
    }
    /// Whether each lane of the warp `self` is past its own part in what `agent` did at `time`.
    bool is_past_own(Agent self, Agent agent, uint32_t time) const {
      const Actor actor = agent.actor;
      return agent == agent_for(actor, self) && (actor == Actor::thread || has_landed(actor, time));
    }
    static size_t index_of(Actor actor) { return static_cast<size_t>(actor) - static_cast<size_t>(Actor::copy); }
    bool operator==(const Knowledge&) const = default;
  };
  struct Share {
    LaneMask lanes;
    Knowledge knowledge;
  };

  /// What acquiring from one address would give.
  struct Releases {
    struct Narrow {
      unsigned level;  // or kFencedInDevice
      uint32_t group;  // the block, cluster or device
      Clock clock;
    };
    static constexpr unsigned kFencedInDevice = kLevels;
    Clock wide, fenced;
    boost::container::small_vector<Narrow, 1> narrow;
  };
  struct Location {
    Releases latest, previous;
    Agent releaser;  // of the last write, if that was a release operation
    LaneMask releaser_lane = 0;
  };
  using Locations = std::unordered_map<PlaceId, Location>;

  /// For a launch that is followed together with others.
  struct Outside {
    Locations& global;
    const Places& places;
    Clock inherited;  // what every thread starts out knowing
    uint32_t device;
  };

  /// `has_narrow_scopes` may be false if nothing in the kernel names a scope below the device.
  HappensBefore(BlockTimes& times, Assumed assumed, bool has_narrow_scopes, std::optional<Outside> outside = {})
      : times_(times),
        assumed_(assumed),
        outside_(std::move(outside)),
        narrowest_(has_narrow_scopes || outside_ ? 0 : kDeviceLevel) {}

  /// Converged lanes usually have one Share.
  std::span<const Share> shares_of(const Warp& warp) const;
  const Clock& known_by(const Warp& warp, unsigned lane) const;
  const Knowledge& knowledge_of(const Warp& warp, unsigned lane) const;
  /// What at least one of the lanes knows, apart from their own past.
  Clock known_by_any(const Warp& warp, LaneMask lanes) const;
  /// What an operation of these lanes with this order makes known within the scope.
  Clock released_by(const Warp& warp, LaneMask lanes, Order order, Scope scope) const;
  /// The lanes have read what was released, with this order, in their block or cluster.
  void receive(const Warp& warp, LaneMask lanes, const Clock& released, Order order);
  /// Each lane has waited for what it had issued up to `time`.
  void learn_of_own(const Warp& warp, LaneMask lanes, Actor actor, uint32_t time);
  /// For orderings that the memory model gives outside the events below.
  void learn(const Warp& warp, LaneMask lanes, const Clock& clock);

  void start_block(const Block& block);
  void meet(const Warp& warp, LaneMask lanes);
  void on_collective(const Warp& warp, const Instruction& instruction, LaneMask lanes);
  void on_warpgroup_meeting(std::span<const Warp> warps, const Clock& products);
  void on_barrier_arrive(const Warp& warp, unsigned number);
  void on_barrier(const BarrierPhase& phase);
  void on_fence(const Warp& warp, const MemoryForm& form, LaneMask lanes);
  /// `stale` lanes read the value before the latest.
  void on_strong_access(const Access& access, LaneMask stale);

 private:
  using Shares = boost::container::small_vector<Share, 1>;
  struct Gathered {
    Clock known;
    std::array<Clock, kLevels - kDeviceLevel> fenced;
  };
  struct BlockState {
    std::vector<Shares> warps;
    std::array<Gathered, kNamedBarriers> arrivals;
    Locations shared;
  };

  template <class Change>
  void update(const Warp& warp, LaneMask lanes, Change change);
  /// Whether its clocks hold what the warp's block does. Others still pass on what they have learnt.
  bool traces(const Warp& warp) const { return assumed_ == Assumed{} || times_.of(*warp.block).is_traced; }
  void add_past(Clock& clock, const Warp& warp, LaneMask lanes, uint32_t time) const;
  void gather(Gathered& gathered, const Warp& warp, LaneMask lanes) const;
  void spread(const Gathered& gathered, const Warp& warp, LaneMask lanes);
  void add_landed(Clock& clock, const Knowledge& knowledge, const Warp& warp, LaneMask lanes) const;
  unsigned level_of(Scope scope, bool widened) const;
  PlaceId place_of(const Access& access, unsigned lane) const;
  uint32_t group_of(const Warp& warp, unsigned level) const;
  void acquire(const Access& access, LaneMask lanes, const Releases& releases);
  bool publishes(const Knowledge& knowledge, const Access& write) const;
  void release(const Access& access, unsigned lane, Locations& locations);
  void publish(Releases& releases, const Warp& warp, unsigned level, const Clock& clock);

  BlockTimes& times_;
  Assumed assumed_;
  std::optional<Outside> outside_;
  unsigned narrowest_;  // the lowest level that anything acquires at
  unsigned widest_ = outside_ ? kLevels - 1 : kDeviceLevel;
  std::vector<BlockState> blocks_;  // by Block::serial
  Locations global_;
};

}  // namespace heddle
