#include "engine/interpreter.h"

#include <algorithm>
#include <utility>

#include "engine/chooser.h"
#include "engine/fault.h"
#include "engine/posted_atomics.h"
#include "engine/taint.h"

namespace heddle {
namespace {

LaneMask guarded(Warp& warp, const Instruction& instruction) {
  if (warp.tainted) [[unlikely]]
    judge_guard(warp, instruction);
  if (!instruction.guard) return warp.active;
  return warp.active & (warp.predicate(instruction.guard) ^ (instruction.guard_negated ? kAllLanes : 0));
}

Flow execute(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  return warp.tainted ? run_tainted(warp, instruction, lanes) : instruction.run(warp, instruction, lanes);
}

/// Makes some lanes of a runnable group the running group.
void take(Warp& warp, Group* group, LaneMask lanes) {
  warp.pc = group->pc;
  warp.active = lanes;
  warp.stepped |= lanes;
  group->lanes &= ~lanes;
  if (group->lanes == 0) warp.groups.erase(warp.groups.begin() + (group - warp.groups.data()));
}

/// What a group does in front of an instruction that other threads can notice.
enum class Stops : uint8_t { never, for_chooser, for_turn };

class WarpTurn {
 public:
  WarpTurn(Warp& warp, LaneMask held_back)
      : warp_(warp), worker_(*warp.block->worker), kernel_(*worker_.launch.kernel), code_(kernel_.code.data()) {
    warp.yielded = held_back;
    warp.stepped = 0;
    warp.block->has_met = false;
    // Compiled code has left the block because of an earlier warp, and this one has yet to begin.
    offers_ = worker_.fast_tier != nullptr && warp.index != 0 && warp.groups.size() == 1 &&
              warp.groups[0].pc == kernel_.entry;
  }

  Stop run() {
    // After a barrier of the whole block, the warps go in their usual order again.
    while (!warp_.block->has_met && take_lowest()) {
      if (std::exchange(was_compiled_, false) && warp_.slice <= 0) {
        // Compiled code has taken the back edge that ends the turn.
        yield(warp_.active, true);
        warp_.send(warp_.active, warp_.pc);
        continue;
      }
      was_compiled_ = std::exchange(offers_, false) && worker_.fast_tier->run_loop(warp_);
      if (was_compiled_) continue;
      if (worker_.rules.interleaves) {
        run_group<Stops::for_chooser>();
      } else if (worker_.processor != nullptr) {
        run_group<Stops::for_turn>();
      } else {
        run_group<Stops::never>();
      }
    }
    warp_.accessed = 0;
    if (warp_.slice <= 0) warp_.slice = worker_.rules.slice;
    if (warp_.live == 0) return Stop::exited;
    if (warp_.yielded == 0) return Stop::blocked;
    return preempted_ ? Stop::preempted : Stop::spinning;
  }

 private:
  /// The lanes that must move together with these: in a lockstep warp, their whole section.
  LaneMask tied_to(LaneMask lanes) const {
    const unsigned width = worker_.rules.lockstep_width;
    return width == 0 ? lanes : lanes_below(width) << (first_lane(lanes) / width * width);
  }

  bool take_lowest() {
    for (Group& group : warp_.groups) {
      const LaneMask lanes = group.lanes & ~warp_.yielded;
      if (group.wait != Wait::none || lanes == 0) continue;
      take(warp_, &group, lanes & tied_to(lanes));
      if (worker_.rules.lockstep_width != 0) {
        for (Observer* observer : worker_.observers) observer->on_converged(warp_, warp_.active);
      }
      return true;
    }
    return false;
  }

  /// Where the running group must stop, because another could run from there.
  const Instruction* next_meeting() const {
    const LaneMask partners = ~warp_.yielded & (worker_.rules.lockstep_width == 0 ? kAllLanes : tied_to(warp_.active));
    for (const Group& group : warp_.groups) {
      if (group.wait == Wait::none && (group.lanes & partners) != 0) return code_ + group.pc;
    }
    return code_ + kernel_.code.size();
  }

  void yield(LaneMask lanes, bool preempted) {
    warp_.yielded |= tied_to(lanes);
    preempted_ |= preempted;
  }

  /// Returns whether the lanes go round again straight away.
  bool take_back_edge(const Instruction& branch, LaneMask lanes) {
    ++worker_.back_edges;
    if (warp_.tainted) keep_taint_only(warp_, lanes, kernel_.blocks[kernel_.block_of[branch.argument]].live_in);
    bool fruitless = false;
    if (branch.waits) {
      // A retry loop changes memory in each round; letting it finish keeps the warp together.
      fruitless = worker_.strong_changes == changes_at_spin_;
      changes_at_spin_ = worker_.strong_changes;
      worker_.fruitless_spins += fruitless ? 1 : 0;
    }
    if (--warp_.slice > 0 && !fruitless) {
      offers_ = worker_.back_edges >= worker_.next_offer && !branch.waits;
      return !offers_;
    }
    yield(lanes, !fruitless);
    return false;
  }

  /// Returns false if the group has to let others go first.
  bool may_run(const Instruction& instruction, LaneMask lanes) {
    const bool is_strong = instruction.memory.is_strong() && instruction.op != Op::fence;
    if (!is_strong && instruction.op != Op::barrier) return true;
    if (worker_.chooser != nullptr && worker_.chooser->has_delays()) {
      if (const LaneMask delayed = worker_.chooser->delayed(warp_, instruction, lanes); delayed != 0) {
        yield(delayed, false);
        return false;
      }
    }
    if (!is_strong) return true;
    if ((lanes & warp_.accessed) != 0) {
      yield(warp_.active, true);
      return false;
    }
    warp_.accessed |= lanes;
    return true;
  }

  template <Stops stops>
  void run_group() {
    const Instruction* at = code_ + warp_.pc;
    const Instruction* meeting = next_meeting();
    do {
      const LaneMask lanes = guarded(warp_, *at);
      if (lanes == 0) {
        ++at;
      } else if (at->op == Op::branch) {
        const bool goes_on = at->argument > at->pc || take_back_edge(*at, lanes);
        if (lanes != warp_.active || !goes_on) {
          if (lanes != warp_.active) {
            for (Observer* observer : worker_.observers) observer->on_split(warp_, *at, lanes);
          }
          warp_.send(lanes, at++->argument);
          break;
        }
        at = code_ + at->argument;
      } else {
        if (stops == Stops::for_chooser && !may_run(*at, lanes)) break;
        Processor* processor = stops == Stops::for_turn ? worker_.processor : nullptr;
        // With one core, the exact detector may be listening, and it must hear of atomics in the order of their turns.
        if (processor != nullptr && worker_.has_company && try_to_post_atomic(*processor, warp_, *at, lanes)) {
          ++at;
          continue;
        }
        if (in_order(processor, *at, [&] { return execute(warp_, *at++, lanes); }) == Flow::regroup) break;
      }
    } while (at < meeting);
    warp_.send(warp_.active, at - code_);
  }

  Warp& warp_;
  Worker& worker_;
  const Kernel& kernel_;
  const Instruction* code_;
  bool preempted_ = false, offers_ = false;
  bool was_compiled_ = true;  // what has just run, perhaps

  uint64_t changes_at_spin_ = worker_.strong_changes - (std::exchange(warp_.changed_memory, false) ? 1 : 0);
};

}  // namespace

Stop run_warp(Warp& warp, LaneMask held_back) { return WarpTurn(warp, held_back).run(); }

void step_lanes(Warp& warp, LaneMask lanes) {
  take(warp, &*std::ranges::find_if(warp.groups, [&](const Group& group) { return (group.lanes & lanes) != 0; }),
       lanes);
  const Instruction& instruction = warp.block->launch->kernel->code[warp.pc];
  if (const LaneMask chosen = guarded(warp, instruction); chosen != 0) {
    if (instruction.op == Op::branch) {
      warp.send(chosen, instruction.argument);
    } else {
      execute(warp, instruction, chosen);
    }
  }
  warp.send(warp.active, instruction.pc + 1);
}

Flow run_branch_table(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& targets = instruction.detail_as<std::vector<uint32_t>>();
  for (const unsigned lane : EachLane{lanes}) {
    const uint32_t index = warp.read<uint32_t>(instruction.input(0))[lane];
    if (index >= targets.size()) {
      throw Fault{Failure::illegal_instruction,
                  make_finding(*warp.block->launch, Kind::memory_error, "bad-branch-index",
                               {site_of(warp, instruction.pc, lane_bit(lane), Role::fault)})};
    }
    warp.send(lane_bit(lane), targets[index]);
  }
  return Flow::regroup;
}

}  // namespace heddle
