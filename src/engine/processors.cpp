#include "engine/processors.h"

#include <deque>
#include <exception>
#include <optional>
#include <utility>

#include "engine/fiber.h"
#include "engine/phases.h"
#include "engine/sharded_updates.h"

namespace heddle {
namespace {

// Fewer lanes than this are updated on one core in less time than it takes to call the others.
constexpr unsigned kLanesWorthSharding = 256;
// A block that has yet to start may be the one that the others wait for.
constexpr unsigned kMostEpochsHeld = 64;

using Task = std::function<void(unsigned, Processor&)>;

/// What some processors want from the second half of the epoch.
struct Demand {
  unsigned unfinished = 0, deferred = 0;
  unsigned memory_turns = 0, bookkeeping_turns = 0, next_blocks = 0;
  unsigned lanes = 0;  // of updates

  void operator+=(const Demand& other) {
    unfinished += other.unfinished;
    deferred += other.deferred;
    memory_turns += other.memory_turns;
    bookkeeping_turns += other.bookkeeping_turns;
    next_blocks += other.next_blocks;
    lanes += other.lanes;
  }
};

Updated update_in_order(WarpUpdate& update) {
  uint64_t* values = update.values.data();
  const uint64_t* replacements = update.replacements.data();
  return update.word_bytes == 4 ? update_lanes<uint32_t>(*update.form, update.to, values, replacements, values)
                                : update_lanes<uint64_t>(*update.form, update.to, values, replacements, values);
}

class FiberProcessor final : public Processor {
 public:
  FiberProcessor(unsigned number, const Task& task) : fiber_([this, number, &task] { task(number, *this); }) {}

  void take_turn(Turn turn, FunctionRef step) override {
    if (is_alone_) return run_deferred(), step();
    turn_ = {turn, step};
    fiber_.suspend();
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

  Updated update(WarpUpdate& update) override {
    if (is_alone_) return run_deferred(), update_in_order(update);
    update_ = &update;
    fiber_.suspend();
    return updated_;
  }

  void defer(std::function<void()> step) override { deferred_.push_back(std::move(step)); }

  /// The first half of an epoch.
  void run(Demand& demand, ShardedUpdates* shards, unsigned core) {
    if (!turn_ && !fiber_.has_ended()) fiber_.resume();
    demand.unfinished += fiber_.has_ended() ? 0 : 1;
    demand.deferred += deferred_.size();
    if (turn_) {
      ++(wants(Turn::memory)       ? demand.memory_turns
         : wants(Turn::next_block) ? demand.next_blocks
                                   : demand.bookkeeping_turns);
    } else if (update_ != nullptr) {
      demand.lanes += std::popcount(update_->to.lanes);
      if (shards != nullptr) shards->post(core, *update_, receipts_);
    }
  }

  void run_deferred() {
    for (const std::function<void()>& step : deferred_) step();
    deferred_.clear();
  }

  void give_turn(Turn turn) {
    if (turn == Turn::memory && update_ != nullptr) updated_ = update_in_order(*std::exchange(update_, nullptr));
    if (!wants(turn)) return;
    try {
      std::exchange(turn_, std::nullopt)->second();
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  void collect_update() {
    if (update_ != nullptr) updated_ = ShardedUpdates::collect(*std::exchange(update_, nullptr), receipts_);
  }

  void leave_alone() { is_alone_ = true; }

 private:
  void sit_out_epoch() override { is_alone_ ? run_deferred() : fiber_.suspend(); }
  bool wants(Turn turn) const { return turn_ && turn_->first == turn; }

  std::optional<std::pair<Turn, FunctionRef>> turn_;
  std::exception_ptr error_;
  WarpUpdate* update_ = nullptr;
  Updated updated_;
  std::vector<std::function<void()>> deferred_;
  bool is_alone_ = false;  // all others have finished, so it is always this one's turn
  Fiber fiber_;
  ShardedUpdates::Receipts receipts_{};
};

class Epochs {
 public:
  Epochs(unsigned processors, unsigned cores, const Task& task) : cores_(cores) {
    for (unsigned number = 0; number < processors; ++number)
      cores_[core_of(number, processors, cores)].processors.emplace_back(number, task);
    if (cores > 1) shards_.emplace(cores, (processors + cores - 1) / cores);
  }

  void run() {
    run_in_phases(
        cores_.size(), [&](unsigned core) { is_updating_ ? shards_->carry_out(core) : run_first_half(core); },
        [&] { return std::exchange(is_updating_, false) || run_second_halves(); });
  }

 private:
  struct alignas(128) Core {
    Demand demand;
    std::deque<FiberProcessor> processors;
  };

  void run_first_half(unsigned number) {
    Core& core = cores_[number];
    if (shards_) {
      for (FiberProcessor& processor : core.processors) processor.collect_update();
      shards_->clear(number);
    }
    Demand demand;
    for (FiberProcessor& processor : core.processors) processor.run(demand, shards_ ? &*shards_ : nullptr, number);
    core.demand = demand;
  }

  /// Returns whether any processor is left. While only one core has work, the other threads are not called.
  bool run_second_halves() {
    for (;;) {
      Demand all;
      for (const Core& core : cores_) all += core.demand;
      run_second_half(all);
      if (all.unfinished == 0) return false;
      const auto has_work = [&](const Core& core) { return core.demand.unfinished != core.demand.next_blocks; };
      if (is_updating_ || std::ranges::count_if(cores_, has_work) != 1) return true;
      run_first_half(std::ranges::find_if(cores_, has_work) - cores_.begin());
    }
  }

  void run_second_half(const Demand& all) {
    // Settled here is all that decides the order, and none of it depends on the number of cores or on the tier.
    for_each_with(&Demand::deferred, [](FiberProcessor& it) { it.run_deferred(); });
    for_each_with(&Demand::bookkeeping_turns, [](FiberProcessor& it) { it.give_turn(Turn::bookkeeping); });
    const bool is_quiet = all.lanes == 0 && all.memory_turns == 0;
    if (all.next_blocks != 0 &&
        (is_quiet || 4 * all.next_blocks >= 3 * all.unfinished || ++epochs_held_ == kMostEpochsHeld)) {
      epochs_held_ = 0;
      for_each_with(&Demand::next_blocks, [](FiberProcessor& it) { it.give_turn(Turn::next_block); });
    }
    if (all.unfinished == 1) {
      for (Core& core : cores_) std::ranges::for_each(core.processors, &FiberProcessor::leave_alone);
    }

    is_updating_ = shards_ && all.memory_turns == 0 && all.lanes >= kLanesWorthSharding;
    if (is_updating_ || is_quiet) return;
    for (unsigned number = 0; Core& core : cores_) {
      if (core.demand.lanes + core.demand.memory_turns != 0) {
        for (FiberProcessor& processor : core.processors) processor.give_turn(Turn::memory);
        core.demand.lanes = core.demand.memory_turns = 0;
        if (shards_) shards_->clear(number);
      }
      ++number;
    }
  }

  /// Visits the processors of the cores that have this demand, and takes it as met.
  template <class Visit>
  void for_each_with(unsigned Demand::* wanted, Visit visit) {
    for (Core& core : cores_) {
      if (core.demand.*wanted == 0) continue;
      std::ranges::for_each(core.processors, visit);
      core.demand.*wanted = 0;
    }
  }

  std::deque<Core> cores_;
  std::optional<ShardedUpdates> shards_;
  bool is_updating_ = false;  // the next phase is the second half, rather than a first
  unsigned epochs_held_ = 0;
};

}  // namespace

void run_on_processors(unsigned processors, unsigned cores, const Task& task) { Epochs(processors, cores, task).run(); }

}  // namespace heddle
