#include "engine/kernel.h"

#include <algorithm>

namespace heddle {

std::vector<Operand> Kernel::live_before(uint32_t pc) const {
  const BasicBlock& block = blocks[block_of[pc]];
  if (pc == block.first) return block.live_in;
  std::vector<Operand> live;
  const auto add = [&](const Operand& operand) {
    if (operand.is_register() && std::ranges::find(live, operand.offset, &Operand::offset) == live.end()) {
      live.push_back(operand);
    }
  };
  for (const uint32_t successor : block.successors) std::ranges::for_each(blocks[successor].live_in, add);
  for (uint32_t at = block.end; at-- > pc;) {
    const Instruction& instruction = code[at];
    for (const Operand& result : instruction.results()) {
      if (instruction.overwrites(result))
        std::erase_if(live, [&](const Operand& it) { return it.offset == result.offset; });
    }
    std::ranges::for_each(instruction.inputs(), add);
    add(instruction.guard);
  }
  return live;
}

}  // namespace heddle
