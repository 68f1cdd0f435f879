#include "screen/kernel_plan.h"

#include <algorithm>
#include <mutex>

#include "screen/fast_path.h"

namespace heddle::screen {
namespace {

/// Intervals may overlap, so a kernel with many barriers under conditions could take quadratic time.
constexpr uint64_t kMostStepsPerInstruction = 64;

bool may_be_shared(const MemoryForm& form) { return form.space == Space::shared || form.space == Space::generic; }

bool may_write_shared(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::store:
    case Op::atomic: return may_be_shared(instruction.memory);
    case Op::collective:
      return instruction.detail_as<Collective>().kind == Collective::Kind::other &&
             (instruction.result_count == 0 || instruction.memory.kind != AccessKind::read);
    case Op::other: return true;
    default: return false;
  }
}

/// Whether no two of these instructions can clash in shared memory, wherever they point.
bool cannot_clash(const Kernel& kernel, const std::vector<uint32_t>& interval) {
  const auto writer = std::ranges::find_if(interval, [&](uint32_t pc) { return may_write_shared(kernel.code[pc]); });
  if (writer == interval.end()) return true;
  return std::ranges::all_of(interval, [&](uint32_t pc) {
    const Instruction& it = kernel.code[pc];
    return !may_touch_shared(it) ||
           (it.op == Op::atomic && it.memory.element_size == kernel.code[*writer].memory.element_size);
  });
}

bool stops_whole_block(const Kernel& kernel, const Instruction& instruction) {
  if (instruction.op != Op::barrier || instruction.guard) return false;
  const Operand& count = instruction.input(1);
  return instruction.detail_as<BarrierForm>().kind != BarrierForm::Kind::arrive && !count.is_register() &&
         kernel.constants[count.offset / kSlotBytes].words[0] == 0;
}

template <class Visit>
void for_each_successor(const Kernel& kernel, uint32_t pc, Visit visit) {
  const BasicBlock& block = kernel.blocks[kernel.block_of[pc]];
  if (pc + 1 < block.end) return visit(pc + 1);
  for (const uint32_t next : block.successors) visit(kernel.blocks[next].first);
}

/// By pc, whether a thread there can end before it meets a dividing barrier.
std::vector<bool> find_exits_before_barrier(const Kernel& kernel, const KernelPlan& plan) {
  std::vector<bool> ends(kernel.code.size());
  for (bool changed = true; changed;) {
    changed = false;
    for (auto pc = static_cast<uint32_t>(kernel.code.size()); pc-- > 0;) {
      if (ends[pc] || plan.divides[pc]) continue;
      bool can_end = kernel.code[pc].op == Op::exit || kernel.code[pc].op == Op::ret;
      for_each_successor(kernel, pc, [&](uint32_t next) { can_end |= ends[next]; });
      ends[pc] = can_end;
      changed |= can_end;
    }
  }
  return ends;
}

/// What can run from `start` up to and including the next dividing barriers.
std::vector<uint32_t> interval_from(const Kernel& kernel, const KernelPlan& plan, uint32_t start) {
  std::vector<uint32_t> interval{start};
  std::vector<bool> seen(kernel.code.size());
  seen[start] = true;
  for (size_t i = 0; i < interval.size(); ++i) {
    if (plan.divides[interval[i]]) continue;
    for_each_successor(kernel, interval[i], [&](uint32_t next) {
      if (!seen[next]) interval.push_back(next);
      seen[next] = true;
    });
  }
  return interval;
}

std::vector<bool> find_quiet_accesses(const Kernel& kernel, const KernelPlan& plan) {
  std::vector<bool> quiet(kernel.code.size());
  std::vector<uint32_t> starts{kernel.entry};
  for (uint32_t pc = 0; pc < kernel.code.size(); ++pc) {
    const Instruction& it = kernel.code[pc];
    quiet[pc] = (it.op == Op::load || it.op == Op::atomic) && may_be_shared(it.memory);
    if (plan.divides[pc]) for_each_successor(kernel, pc, [&](uint32_t next) { starts.push_back(next); });
  }
  const std::vector<bool> ends = find_exits_before_barrier(kernel, plan);
  uint64_t steps = 0;
  for (const uint32_t start : starts) {
    const std::vector<uint32_t> interval = interval_from(kernel, plan, start);
    steps += interval.size();
    if (steps > kMostStepsPerInstruction * kernel.code.size()) return std::vector<bool>(kernel.code.size());
    const bool is_harmless = cannot_clash(kernel, interval);
    const bool goes_on = std::ranges::any_of(interval, [&](uint32_t pc) { return plan.divides[pc]; });
    // A thread that reads and exits can race with what the others write after the next barrier.
    for (const uint32_t pc : interval) quiet[pc] = quiet[pc] && is_harmless && !(goes_on && ends[pc]);
  }
  return quiet;
}

bool same_register(const Operand& a, const Operand& b) { return a.kind == b.kind && a.offset == b.offset; }

bool stores_over(const Instruction& store, const Instruction& load) {
  const MemoryForm &written = store.memory, &read = load.memory;
  const bool same_lanes =
      !store.guard || (same_register(store.guard, load.guard) && store.guard_negated == load.guard_negated);
  return store.op == Op::store && !written.is_strong() && written.space == read.space && same_lanes &&
         same_register(store.input(0), load.input(0)) && written.offset <= read.offset &&
         read.offset + read.size() <= written.offset + written.size();
}

bool is_overwritten_later(const Kernel& kernel, const Instruction& load) {
  constexpr size_t kFarthest = 1024;
  if (load.op != Op::load || load.memory.is_strong() || load.memory.non_coherent) return false;
  // Slots are reused, and a wide value takes two.
  const auto clobbers = [&](const Operand& result) {
    return std::ranges::any_of(std::array{load.input(0), load.guard}, [&](const Operand& kept) {
      const auto end = [](const Operand& it) {
        return it.offset + (it.width == Width::b64 ? 2 * kSlotBytes : kSlotBytes);
      };
      return kept.is_register() && result.offset < end(kept) && kept.offset < end(result);
    });
  };
  uint32_t all_arrive_at = 0;
  bool is_covered = false;
  for (uint32_t pc = load.pc; pc < std::min(kernel.code.size(), load.pc + kFarthest) && !is_covered; ++pc) {
    const Instruction& it = kernel.code[pc];
    if (it.op == Op::branch && it.argument > load.pc) {
      all_arrive_at = std::max(all_arrive_at, it.argument);
    } else if ((it.op >= Op::branch && it.op <= Op::exit) || std::ranges::any_of(it.results(), clobbers)) {
      return false;
    }
    is_covered = pc >= all_arrive_at && stores_over(it, load);
  }
  return is_covered;
}

void make_plan(const Kernel& kernel, KernelPlan& plan) {
  plan.divides = plan.quiet = plan.needs_threads = std::vector<bool>(kernel.code.size());
  for (const Instruction& instruction : kernel.code)
    plan.overwritten.push_back(is_overwritten_later(kernel, instruction));
  if (kernel.calls || kernel.is_pipelined || kernel.blocks.empty()) return;
  for (uint32_t pc = 0; pc < kernel.code.size(); ++pc) plan.divides[pc] = stops_whole_block(kernel, kernel.code[pc]);
  plan.quiet = find_quiet_accesses(kernel, plan);
  for (const Instruction& instruction : kernel.code) {
    plan.has_quiet_accesses |= plan.quiet[instruction.pc];
    plan.has_quiet_atomics |= plan.quiet[instruction.pc] && instruction.op == Op::atomic;
  }
}

}  // namespace

bool may_touch_shared(const Instruction& instruction) {
  if (instruction.op == Op::collective) return instruction.detail_as<Collective>().whole_warp;
  return may_write_shared(instruction) || (instruction.op == Op::load && may_be_shared(instruction.memory));
}

KernelPlan& plan_of(const Kernel& kernel) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (!kernel.screen_plan) {
    auto plan = std::make_shared<KernelPlan>();
    make_plan(kernel, *plan);
    kernel.screen_plan = std::move(plan);
  }
  return *kernel.screen_plan;
}

}  // namespace heddle::screen
