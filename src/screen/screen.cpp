#include "screen/screen.h"

#include <algorithm>
#include <deque>
#include <mutex>
#include <utility>

#include "screen/block_screen.h"

namespace heddle {
namespace screen {
namespace {

/// The allocations that one attempt has touched.
class Roll {
 public:
  AllocationShadow& enrol(Allocation& allocation) {
    const std::lock_guard lock(mutex_);
    if (!allocation.shadow) allocation.shadow = std::make_unique<AllocationShadow>(allocation);
    auto& shadow = static_cast<AllocationShadow&>(*allocation.shadow);
    if (!shadow.enrolled.exchange(true)) {
      allocation.definedness.begin_attempt();
      shadows.push_back(&shadow);
    }
    return shadow;
  }

  std::vector<AllocationShadow*> shadows;

 private:
  std::mutex mutex_;
};

BlockScreen& screen_of(const Block& block) { return *static_cast<BlockScreen*>(block.screen); }

/// One worker's part of the screen.
class Watcher final : public Observer {
 public:
  explicit Watcher(Roll& roll) : roll_(roll) {}

  void on_block_start(Block& block) override {
    if (idle_.empty()) idle_.push_back(&blocks.emplace_back(block.launch->warps_per_block()));
    block.screen = idle_.back();
    idle_.pop_back();
    screen_of(block).start(block);
  }
  void on_block_end(Block& block) override {
    screen_of(block).end(suspects);
    idle_.push_back(&screen_of(block));
  }
  void on_exit(Warp& warp, const Instruction& /*instruction*/, LaneMask lanes) override {
    screen_of(*warp.block).exit(warp.index, lanes);
  }
  void on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) override {
    if (instruction.detail_as<Collective>().kind == Collective::Kind::sync && (warp.live & ~lanes) == 0) {
      screen_of(*warp.block).sync_warp(warp.index);
    }
  }
  void on_barrier(const BarrierPhase& phase) override {
    if ((phase.block.live_warps & ~phase.waiting) == 0) screen_of(phase.block).sync_block();
  }

  void before_access(const Access& access) override {
    if (access.region.space == ptx::Space::global) {
      touch_global(access);
    } else if (access.region.owner == access.warp.block) {
      screen_of(*access.warp.block).touch_shared(access, suspects);
    } else {
      // Only a cluster barrier can order this, which is for the exact detector to judge.
      for (const unsigned lane : EachLane{access.lanes}) {
        suspects.add(access.region, access.offsets[lane], access.form.size());
      }
    }
  }

  Suspects suspects;
  std::deque<BlockScreen> blocks;

 private:
  AllocationShadow& shadow_of(Allocation& allocation) {
    const auto [entry, is_new] = shadows_.try_emplace(&allocation);
    if (is_new) entry->second = &roll_.enrol(allocation);
    return *entry->second;
  }

  /// Calls `visit(offset, size)` for stretches that together are the bytes of the access.
  template <class Visit>
  static void for_each_stretch(const Access& access, Visit visit) {
    const uint64_t size = access.form.size();
    if (access.pattern == Access::Pattern::broadcast) return visit(access.offsets[first_lane(access.lanes)], size);
    if (access.pattern == Access::Pattern::contiguous) {
      return for_each_run(access.lanes,
                          [&](unsigned first, unsigned end) { visit(access.offsets[first], (end - first) * size); });
    }
    for (const unsigned lane : EachLane{access.lanes}) visit(access.offsets[lane], size);
  }

  void touch_global(const Access& access) {
    AllocationShadow& shadow = shadow_of(static_cast<Allocation&>(access.region));
    if (access.form.kind != AccessKind::read) {
      for_each_stretch(access, [&](uint64_t offset, uint64_t size) {
        for (uint64_t at = offset; at < offset + size; at = (at | (kPageBytes - 1)) + 1) shadow.save(at, undo_log_);
      });
    } else if (access.form.non_coherent) {
      return for_each_stretch(access, [&](uint64_t offset, uint64_t size) {
        shadow.mark_bytes(kRead, std::countr_zero(offset | size | (1U << kWordShift)), offset, size);
      });
    }
    screen_of(*access.warp.block).touch_global(access, shadow, suspects);
  }

  Roll& roll_;
  boost::unordered_flat_map<const Allocation*, AllocationShadow*> shadows_;
  std::vector<BlockScreen*> idle_;
  UndoLog undo_log_;
};

}  // namespace
}  // namespace screen

struct Screen::State {
  screen::Roll roll;
  std::mutex mutex;
  std::deque<screen::Watcher> watchers;

  bool finished = false;
  Suspects suspects;
  Footprint footprint;
  std::vector<Signal> signals;

  State& finish() {
    if (std::exchange(finished, true)) return *this;
    for (screen::Watcher& watcher : watchers) {
      for (screen::BlockScreen& block : watcher.blocks) block.end(suspects);
      suspects.merge(watcher.suspects);
    }
    std::ranges::sort(roll.shadows, {}, [](const auto* shadow) { return shadow->allocation.id; });
    for (screen::AllocationShadow* shadow : roll.shadows) footprint.push_back(shadow->sweep(suspects, signals));
    return *this;
  }
};

Screen::Screen(const Launch& /*launch*/) : state_(std::make_unique<State>()) {}

Screen::~Screen() {
  for (screen::AllocationShadow* shadow : state_->finish().roll.shadows) shadow->end_attempt();
}

void Screen::watch(Worker& worker) {
  const std::lock_guard lock(state_->mutex);
  worker.observers.push_back(&state_->watchers.emplace_back(state_->roll));
}

Suspects Screen::suspects() const { return state_->finish().suspects; }
Footprint Screen::footprint() const { return state_->finish().footprint; }
std::vector<Signal> Screen::signals() const { return state_->finish().signals; }

void Screen::roll_back() {
  const State& state = state_->finish();
  for (size_t i = 0; i < state.footprint.size(); ++i) state.roll.shadows[i]->roll_back(state.footprint[i]);
}

}  // namespace heddle
