#include "engine/loop_slice.h"

#include <algorithm>

namespace heddle {
namespace {

bool has_effect(const Instruction& instruction) {
  switch (instruction.op) {
    case Op::store:
    case Op::atomic:
    case Op::barrier:
    case Op::call:
    case Op::other: return true;
    default: return false;
  }
}

}  // namespace

LoopSlice::LoopSlice(const Kernel& kernel, uint32_t loop, Roots roots)
    : kernel_(kernel),
      loop_(kernel.loops[loop]),
      roots_(roots),
      first_pc_(kernel.blocks[loop_.first].first),
      included_(kernel.blocks[loop_.end - 1].end - first_pc_),
      block_matters_(loop_.end - loop_.first),
      relevant_in_(loop_.end - loop_.first) {
  for (uint32_t index = loop_.first; index < loop_.end; ++index) {
    const BasicBlock& block = kernel.blocks[index];
    for (uint32_t pc = block.first; pc < block.end; ++pc) {
      const Instruction& instruction = kernel.code[pc];
      const bool leaves =
          pc + 1 == block.end && (instruction.op == Op::exit || instruction.op == Op::ret ||
                                  !std::ranges::all_of(block.successors, [&](uint32_t to) { return contains(to); }));
      included_[pc - first_pc_] =
          leaves || (roots != Roots::exits && has_effect(instruction)) ||
          (roots == Roots::all_that_shows &&
           (instruction.op == Op::load || instruction.op == Op::fence || instruction.op == Op::collective));
    }
  }
  for (bool grew = true; grew;) {
    grew = false;
    for (uint32_t block = loop_.end; block-- > loop_.first;) grew |= grow(block);
  }
}

LoopSlice::Registers LoopSlice::relevant_after(uint32_t block) const {
  Registers relevant;
  for (const uint32_t successor : kernel_.blocks[block].successors) {
    if (contains(successor)) {
      relevant.insert(relevant_in_[successor - loop_.first].begin(), relevant_in_[successor - loop_.first].end());
    } else if (roots_ == Roots::all_that_shows) {
      for (const Operand& live : kernel_.blocks[successor].live_in) relevant.insert(live.offset);
    }
  }
  return relevant;
}

void LoopSlice::step_back(Registers& relevant, uint32_t pc) const {
  if (!includes(pc)) return;
  const Instruction& instruction = kernel_.code[pc];
  for (const Operand& result : instruction.results()) {
    if (instruction.overwrites(result)) relevant.erase(result.offset);
  }
  for (const Operand& input : instruction.inputs()) {
    if (input.is_register()) relevant.insert(input.offset);
  }
  if (instruction.guard.is_register()) relevant.insert(instruction.guard.offset);
}

/// Given the layout, a branch controls at most the blocks up to the first one that no path from it jumps over.
bool LoopSlice::controls_something(uint32_t block) const {
  uint32_t first = block + 1;
  uint32_t end = block + 1;
  for (uint32_t at = block; at < end; ++at) {
    for (const uint32_t successor : kernel_.blocks[at].successors) {
      if (!contains(successor)) continue;
      first = std::min(first, successor);
      end = std::max(end, successor);
    }
  }
  const auto begin = block_matters_.begin() - loop_.first;
  return std::find(begin + first, begin + end, true) != begin + end;
}

bool LoopSlice::grow(uint32_t index) {
  const BasicBlock& block = kernel_.blocks[index];
  Registers relevant = relevant_after(index);
  bool grew = false;
  for (uint32_t pc = block.end; pc-- > block.first;) {
    const auto is_relevant = [&](const Operand& result) { return relevant.contains(result.offset); };
    if (!includes(pc) && (std::ranges::any_of(kernel_.code[pc].results(), is_relevant) ||
                          (pc + 1 == block.end && block.successors.size() > 1 && controls_something(index)))) {
      included_[pc - first_pc_] = true;
      grew = true;
    }
    if (includes(pc) && !block_matters_[index - loop_.first]) {
      block_matters_[index - loop_.first] = true;
      grew = true;
    }
    step_back(relevant, pc);
  }
  grew |= relevant != relevant_in_[index - loop_.first];
  relevant_in_[index - loop_.first] = std::move(relevant);
  return grew;
}

bool LoopSlice::reads_clock() const {
  for (uint32_t pc = first_pc_; pc < first_pc_ + included_.size(); ++pc) {
    const Instruction& instruction = kernel_.code[pc];
    if (includes(pc) && instruction.op == Op::special && static_cast<Special>(instruction.argument) >= Special::clock)
      return true;
  }
  return false;
}

std::vector<Operand> LoopSlice::relevant_before(uint32_t pc) const {
  const uint32_t block = kernel_.block_of[pc];
  Registers relevant = relevant_after(block);
  for (uint32_t at = kernel_.blocks[block].end; at-- > pc;) step_back(relevant, at);
  std::vector<Operand> live = kernel_.live_before(pc);
  std::erase_if(live, [&](const Operand& operand) { return !relevant.contains(operand.offset); });
  return live;
}

}  // namespace heddle
