#include "engine/scratch.h"

#include <utility>

namespace heddle {

Scratch::Scratch(const Instruction& original)
    : copy_(original),
      operands_(original.operands, original.operands + original.result_count + original.input_count),
      slots_(2 * operands_.size()) {
  uint32_t offset = 0;
  for (Operand& operand : operands_) {
    operand.kind = Operand::Kind::reg;
    operand.offset = std::exchange(offset, offset + (2 * kSlotBytes));
  }
  copy_.operands = operands_.data();
  view_.registers = reinterpret_cast<std::byte*>(slots_.data());
}

void Scratch::run(const Warp& warp, LaneMask lanes) {
  view_.block = warp.block;
  view_.index = warp.index;
  view_.live = warp.live;
  if (copy_.op == Op::collective) {
    copy_.detail_as<Collective>().act(view_, copy_, lanes);
  } else {
    copy_.run(view_, copy_, lanes);
  }
}

}  // namespace heddle
