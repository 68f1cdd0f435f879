// What a kernel's strong accesses and barriers are for, as far as its code shows. The main question is which reads are
// polls: reads in a loop whose value decides whether the thread reads the same address again. The scheduler lets other
// threads run at a poll, and a volatile poll counts as synchronisation instead of as racing data.
//
// Addresses are compared by how they are computed, and values are not followed through calls or local memory. A debug
// build has little else, so there every loop with a strong read or a call is taken to wait.
#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_set>

#include "decode/passes.h"
#include "engine/exemptions.h"
#include "engine/load_store.h"
#include "engine/loop_slice.h"
#include "isa/control/externals.h"
#include "isa/lanewise.h"

namespace heddle {
namespace {

constexpr size_t kSpread = 0x9e3779b97f4a7c15;  // keeps value numbers from differing by a plausible offset

bool is_strong_access(const Instruction& instruction) {
  return instruction.op != Op::fence && instruction.memory.is_strong();
}

bool is_strong_read(const Instruction& instruction) {
  return (instruction.op == Op::load || instruction.op == Op::atomic) && instruction.memory.is_strong() &&
         instruction.result_count != 0;
}

bool is_atomic(const Instruction& instruction, AtomicForm::Kind kind) {
  return instruction.op == Op::atomic && instruction.detail_as<AtomicForm>().kind == kind;
}

/// Finds the reads whose value decides whether the thread reads that address again.
class Polls {
 public:
  explicit Polls(Draft& draft)
      : kernel_(draft.kernel), writers_(draft.registers.size()), readers_(draft.registers.size()) {
    for (const Instruction& instruction : kernel_.code) {
      for (const Operand& result : instruction.results()) writers_[result.offset].push_back(instruction.pc);
      for (const Operand& input : instruction.inputs()) {
        if (input.is_register()) readers_[input.offset].push_back(instruction.pc);
      }
      if (instruction.guard) readers_[instruction.guard.offset].push_back(instruction.pc);
    }
  }

  void mark() {
    for (uint32_t loop = 0; loop < kernel_.loops.size(); ++loop) mark_in(loop);
    for (Instruction& instruction : kernel_.code) {
      MemoryForm& form = instruction.memory;
      if (instruction.op == Op::store && form.is_volatile) form.is_polled = is_polled(instruction);
      if (instruction.op != Op::load || form.polls) continue;
      if (is_polled(instruction)) mark_first_read(instruction);
      form.only_steers = form.is_volatile && !form.polls && !becomes_data(instruction);
    }
  }

 private:
  bool is_polled(const Instruction& access) { return !polled_.empty() && polled_.contains(address_of(access)); }

  /// The first read often stands before the loop: the compiler peels it, or it seeds a compare-and-swap.
  void mark_first_read(Instruction& load) {
    const bool seeds = swapped_.contains(address_of(load)) && reaches(load, [](const Instruction& it) {
                         return is_atomic(it, AtomicForm::Kind::compare_and_swap);
                       });
    if (load.memory.is_strong()) {
      load.memory.polls = seeds || reaches(load, [](const Instruction& it) { return it.op == Op::branch; });
    } else {
      load.memory.seeds_cas = seeds;
    }
  }

  /// Whether the loaded value does more than decide which instructions run, or what a compare-and-swap tries.
  bool becomes_data(const Instruction& load) const {
    std::unordered_set<uint32_t> seen;
    for (std::vector<const Instruction*> work{&load}; !work.empty();) {
      const Instruction& writer = *work.back();
      work.pop_back();
      for (const Operand& result : writer.results()) {
        const auto is_result = [&](const Operand& it) { return it.is_register() && it.offset == result.offset; };
        for (const uint32_t pc : readers_[result.offset]) {
          const Instruction& reader = kernel_.code[pc];
          if (std::ranges::none_of(reader.inputs(), is_result) || reader.op == Op::branch_table) continue;
          if (is_atomic(reader, AtomicForm::Kind::compare_and_swap) && !is_result(reader.input(0))) continue;
          if (reader.op != Op::lanewise && reader.op != Op::collective && reader.op != Op::barrier) return true;
          if (seen.insert(pc).second) work.push_back(&reader);
        }
      }
    }
    return false;
  }

  void mark_in(uint32_t index) {
    const Loop& loop = kernel_.loops[index];
    const std::span code(&kernel_.code[kernel_.blocks[loop.first].first],
                         &kernel_.code[kernel_.blocks[loop.end - 1].end - 1] + 1);
    // A debug build passes values through local memory and calls, where they cannot be followed. Yielding does no harm.
    const auto may_wait = [&](const Instruction& it) {
      return it.op == Op::sleep || (kernel_.module->debug && (is_strong_read(it) || it.op == Op::call));
    };
    code.back().waits |= std::ranges::any_of(code, may_wait);
    if (std::ranges::none_of(code, [](const Instruction& it) { return is_strong_read(it) || it.waits; })) return;
    const LoopSlice slice(kernel_, index, LoopSlice::Roots::exits);
    for (Instruction& instruction : code) {
      if (!is_strong_read(instruction) && (!instruction.waits || instruction.op == Op::branch)) continue;
      if (!slice.includes(instruction.pc) && !is_relayed(instruction, slice, code)) continue;
      const Walk walk = instruction.input_count == 0 ? Walk::may_stay : walk_of(instruction, loop, code);
      if (walk == Walk::moves_on) continue;
      code.back().waits |= walk == Walk::may_stay;
      if (!is_strong_read(instruction)) continue;
      instruction.memory.polls = true;
      instruction.waits |= walk == Walk::may_stay;
      polled_.insert(address_of(instruction));
      if (is_atomic(instruction, AtomicForm::Kind::compare_and_swap)) swapped_.insert(address_of(instruction));
    }
  }

  /// Whether the read's value decides the loop's exit by way of memory, as when one thread polls for its whole block.
  bool is_relayed(const Instruction& read, const LoopSlice& slice, std::span<const Instruction> code) {
    return std::ranges::any_of(code, [&](const Instruction& store) {
      if (store.op != Op::store || store.memory.space == Space::global) return false;
      const auto decides_exit = [&](const Instruction& load) {
        return load.op == Op::load && slice.includes(load.pc) && address_of(load) == address_of(store);
      };
      const auto decides_store = [&](const Instruction& it) {
        return &it == &store || (it.op == Op::branch && it.pc < store.pc && store.pc < it.argument);
      };
      return reaches(read, decides_store) && std::ranges::any_of(code, decides_exit);
    });
  }

  bool can_be_skipped(uint32_t pc, const Loop& loop) const {
    const uint32_t block = kernel_.block_of[pc];
    const auto jumps_over = [&](uint32_t to) { return to > block && to < loop.end; };
    return kernel_.code[pc].guard ||
           std::any_of(&kernel_.blocks[loop.first], &kernel_.blocks[block],
                       [&](const BasicBlock& earlier) { return std::ranges::any_of(earlier.successors, jumps_over); });
  }

  /// How the address of a read changes from one round of its loop to the next.
  enum class Walk : uint8_t {
    may_stay,       // a look-back stays or moves on depending on what it read
    follows_links,  // to where the last value points: it could be the same address, but nobody waits that way
    moves_on,
  };

  Walk walk_of(const Instruction& access, const Loop& loop, std::span<const Instruction> code) const {
    const std::vector<Operand>& carried = kernel_.blocks[loop.first].live_in;
    bool moves = false, may_be_kept = false, uses_own_value = false, compares = false;
    std::unordered_set<uint32_t> seen;
    for (std::vector<Operand> work{access.input(0)}; !work.empty();) {
      const Operand next = work.back();
      work.pop_back();
      if (!next.is_register() || !seen.insert(next.offset).second) continue;
      const bool is_carried = std::ranges::find(carried, next.offset, &Operand::offset) != carried.end();
      compares |= next.width == Width::pred;
      for (const uint32_t pc : writers_[next.offset]) {
        if (pc < code.front().pc || pc > code.back().pc) continue;
        const Instruction& writer = kernel_.code[pc];
        moves |= is_carried || writer.op == Op::atomic;
        uses_own_value |= pc == access.pc;
        may_be_kept |= (is_carried || writers_[next.offset].size() > 1) && can_be_skipped(pc, loop);
        compares |= writer.op == Op::collective;
        work.insert(work.end(), writer.inputs().begin(), writer.inputs().end());
      }
    }
    if (!moves) return Walk::may_stay;
    if (access.op != Op::load || !(may_be_kept || uses_own_value)) return Walk::moves_on;
    return may_be_kept || compares ? Walk::may_stay : Walk::follows_links;
  }

  /// Equal for values that are computed alike. Sums are kept as sums, since the compiler moves offsets about.
  size_t value_number(const Operand& operand, unsigned depth) {
    constexpr unsigned kDeepest = 32;
    if (!operand.is_register()) {
      const auto* bytes = reinterpret_cast<const std::byte*>(kernel_.constants.data()) + operand.offset;
      return operand.width == Width::b64 ? *reinterpret_cast<const uint64_t*>(bytes)
                                         : *reinterpret_cast<const uint32_t*>(bytes);
    }
    const auto [entry, added] = numbers_.try_emplace(operand.offset, (operand.offset + size_t{1}) * kSpread);
    size_t& number = entry->second;
    if (!added || writers_[operand.offset].size() != 1 || depth > kDeepest) return number;
    const Instruction& writer = kernel_.code[writers_[operand.offset][0]];
    if (is_copy(writer)) return number = value_number(writer.input(0), depth + 1);
    const bool repeatable = writer.op == Op::lanewise || writer.op == Op::parameter || writer.op == Op::special ||
                            (writer.op == Op::load && !writer.memory.is_strong());
    if (!repeatable || writer.result_count != 1) return number;
    const bool adds = writer.op == Op::lanewise && kernel_.sources[writer.source].instruction->opcode == "add";
    size_t computed = adds ? 0 : reinterpret_cast<size_t>(writer.run) + writer.argument + writer.memory.offset;
    for (const Operand& input : writer.inputs()) {
      if (adds) {
        computed += value_number(input, depth + 1);
      } else {
        boost::hash_combine(computed, value_number(input, depth + 1));
      }
    }
    return number = adds ? computed : computed * kSpread;
  }

  size_t address_of(const Instruction& access) { return value_number(access.input(0), 0) + access.memory.offset; }

  template <class Wanted>
  bool reaches(const Instruction& from, Wanted wanted) const {
    constexpr size_t kFarthest = 64;
    std::vector<uint32_t> reached{from.pc};
    for (size_t next = 0; next < reached.size() && next < kFarthest; ++next) {
      for (const Operand& result : kernel_.code[reached[next]].results()) {
        for (const uint32_t pc : readers_[result.offset]) {
          const Instruction& reader = kernel_.code[pc];
          if (wanted(reader)) return true;
          if ((reader.op == Op::lanewise || reader.op == Op::collective) &&
              std::ranges::find(reached, pc) == reached.end())
            reached.push_back(pc);
        }
      }
    }
    return false;
  }

  Kernel& kernel_;
  std::vector<std::vector<uint32_t>> writers_, readers_;  // pcs, by register
  std::unordered_map<uint32_t, size_t> numbers_;          // by register
  std::unordered_set<size_t> polled_, swapped_;
};

/// A volatile load that is no poll is reported if any write is unordered with it. So in a correct launch it reads the
/// same value in every schedule.
bool is_settled(const Kernel& kernel, const MemoryForm& read) {
  return !kernel.module->debug && read.is_volatile && !read.polls && !read.only_steers;
}

bool depends_on_convergence(const Kernel& kernel, const Instruction& instruction) {
  if (instruction.op != Op::special || static_cast<Special>(instruction.argument) != Special::activemask) return false;
  return !is_exempt(Exemption::suits_any_active_mask, kernel, instruction.pc);
}

/// By block: whether it, or one that can follow it, has such an instruction.
template <class Wanted>
std::vector<bool> leads_to(const Kernel& kernel, Wanted wanted) {
  std::vector<bool> leads(kernel.blocks.size());
  for (const Instruction& instruction : kernel.code) {
    if (wanted(instruction)) leads[kernel.block_of[instruction.pc]] = true;
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t block = leads.size(); block-- > 0;) {
      if (leads[block] || std::ranges::none_of(kernel.blocks[block].successors, [&](uint32_t to) { return leads[to]; }))
        continue;
      leads[block] = true;
      changed = true;
    }
  }
  return leads;
}

/// Marks the first barrier on one side of a branch whose other side has none but goes on to store.
void mark_avoidable_barriers(Kernel& kernel) {
  const auto is_barrier = [](const Instruction& it) { return it.op == Op::barrier; };
  const std::vector<bool> to_barrier = leads_to(kernel, is_barrier);
  const std::vector<bool> to_store =
      leads_to(kernel, [](const Instruction& it) { return it.op == Op::store && it.memory.space != Space::local; });
  for (const BasicBlock& block : kernel.blocks) {
    if (block.successors.size() != 2 || block.loop != kNone ||
        to_barrier[block.successors[0]] == to_barrier[block.successors[1]])
      continue;
    const size_t side = to_barrier[block.successors[0]] ? 0 : 1;
    if (!to_store[block.successors[1 - side]]) continue;
    const auto barrier =
        std::find_if(kernel.code.begin() + kernel.blocks[block.successors[side]].first, kernel.code.end(), is_barrier);
    if (barrier != kernel.code.end() && kernel.blocks[kernel.block_of[barrier->pc]].loop == kNone) {
      const_cast<BarrierForm&>(barrier->detail_as<BarrierForm>()).avoidable = true;
    }
  }
}

}  // namespace

void classify_synchronization(Draft& draft) {
  Kernel& kernel = draft.kernel;
  kernel.has_strong_accesses =
      std::ranges::any_of(kernel.code, [](const Instruction& it) { return is_strong_access(it) || it.waits; });
  if (kernel.has_strong_accesses) Polls(draft).mark();
  for (Instruction& instruction : kernel.code) {
    // The checks prove that each wait on an mbarrier sees the same phase in every schedule, or else report it.
    const bool observes = (is_strong_read(instruction) && !is_settled(kernel, instruction.memory)) ||
                          (instruction.waits && !instruction.pipelines && instruction.op != Op::branch);
    instruction.observes = observes || depends_on_convergence(kernel, instruction);
    instruction.is_ordered = (is_strong_access(instruction) && instruction.op >= Op::load &&
                              instruction.op <= Op::atomic && instruction.memory.space != Space::shared) ||
                             is_external(instruction);
    kernel.is_pipelined |= instruction.pipelines;
    const bool replaces = is_strong_access(instruction) &&
                          (instruction.op == Op::store || is_atomic(instruction, AtomicForm::Kind::exchange) ||
                           is_atomic(instruction, AtomicForm::Kind::compare_and_swap));
    kernel.schedule_matters |= instruction.observes;
    kernel.block_order_matters |= (observes || replaces) && instruction.memory.space != Space::shared;
  }
  mark_avoidable_barriers(kernel);
}

}  // namespace heddle
