// Which threads pass values to each other through strong accesses. A dependency is two accesses to one word by two
// threads, of which one writes and one uses what it reads: the only kind of pair whose order can change what a
// race-free launch does. Hostile schedules cannot afford to run all of a large launch, so they are aimed at one pair of
// blocks for each instruction that takes part in a dependency (as Maple does with its iRoots; Yu et al., 2012).
//
// It samples: each block gives the first few accesses of each instruction, and rare instructions give all. So it can
// miss a dependency on an instruction that is run very often. That costs a hostile schedule, never a race.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <map>

#include "check/analysis.h"
#include "check/order/by_block.h"

namespace heddle {

/// One end of one.
struct Dependency {
  enum class Between : uint8_t { lanes, warps, blocks };
  uint32_t site = 0;  // as in Instruction
  Between between = Between::lanes;
  auto operator<=>(const Dependency&) const = default;
};

class Dependencies final : public Analysis {
 public:
  using Blocks = std::pair<uint64_t, uint64_t>;  // by linear index

  explicit Dependencies(const Pass& pass);
  Observer& observer_for(Worker& worker) override { return listeners_.emplace_back(*this, worker); }
  bool is_parallel() const override { return true; }

  /// Whether any thread has used a value that could depend on the schedule.
  bool has_observed() const;
  /// With the lowest pair of blocks that showed each. If blocks took turns, only pairs that ran at the same time count.
  std::map<Dependency, Blocks> found() const;
  uint64_t blocks_that_polled() const;
  /// A write to this word of global memory that is no poll, by another block than `waiter`.
  std::optional<Site> signal_for(const std::byte* word, uint64_t waiter) const;

 private:
  struct Accessor {
    uint32_t block = 0, pc = kNone;
    uint8_t warp = 0, lane = 0;
  };
  struct Word {
    Accessor write, read;
    Accessor first_signal, last_signal;
  };
  using Words = boost::unordered_flat_map<const std::byte*, Word>;

  class Listener final : public Observer {
   public:
    Listener(Dependencies& all, const Worker& worker);
    bool hears_only_synchronization() const override { return true; }
    void on_block_start(Block& block) override;
    void on_block_end(Block& block) override;
    void on_barrier(const BarrierPhase& phase) override;
    void on_strong_access(const Access& access) override;

    bool has_observed = false;
    uint64_t blocks_that_polled = 0;
    std::vector<std::array<std::optional<Blocks>, 3>> found;  // by site, and by Dependency::Between

   private:
    struct BlockState {
      std::vector<uint8_t> samples;  // by site
      Words shared;                  // since the last barrier of the whole block
      bool has_polled = false;
    };

    struct Sample {
      const std::byte* address = nullptr;
      Accessor accessor;
      bool writes = false, polls = false;
    };

    LaneMask sample(const Access& access, BlockState& block);
    void enter(Words& words, const Sample& sample);
    void enter_pending();
    void pair(const Accessor& earlier, const Accessor& later);

    Dependencies& all_;
    const Worker& worker_;
    std::vector<Sample> pending_;  // of global memory, while other processors run
    bool tracks_overlap_;
    boost::unordered_flat_set<uint64_t> running_;
    ByBlock<BlockState> blocks_;
  };

  const Launch& launch_;
  std::deque<Listener> listeners_;
  // Processors change these only between the halves of an epoch, so what they find does not depend on the cores.
  struct SiteState {
    uint32_t lanes_sampled = 0;
    bool links_blocks = false;
  };
  Words global_;
  std::vector<SiteState> sites_;
};

}  // namespace heddle
