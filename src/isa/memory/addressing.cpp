// Moving addresses between state spaces.
#include "engine/access.h"
#include "isa/families.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"

namespace heddle {
namespace {

void cvta(Decoding& decoding) {
  const bool from_generic = decoding.take("to");
  const uint64_t window = window_of(take_space(decoding));
  decoding.take_type();
  const Operand address = decoding.input(1, Type::u64);
  const Operand result = decoding.result(0, Type::u64);
  if (window == 0) {
    emit_copy(decoding, result, address);
  } else {
    const Operand shift = decoding.constant(from_generic ? -window : window, Type::u64);
    lanewise(decoding, result, {address, shift}, [](uint64_t a, uint64_t b) { return a + b; });
  }
}

void isspacep(Decoding& decoding) {
  const bool own_block = !decoding.take("shared::cluster");
  const Space space = own_block ? take_space(decoding) : Space::shared;
  // Constant memory shares the global window, so the two cannot be told apart.
  if (space == Space::constant || space == Space::generic) decoding.unsupported();
  const Operand address = decoding.input(1, Type::u64);
  const Operand result = decoding.result(0, Type::pred);
  if (space == Space::global) {
    lanewise(decoding, result, {address},
             [](uint64_t a) { return a < kSharedWindow || (a & kWindowMask) == kParamWindow; });
  } else if (space == Space::shared && own_block) {
    lanewise(decoding, result, {address, decoding.special(Special::cluster_ctarank)}, [](uint64_t a, uint32_t rank) {
      const uint64_t tag = (a - kSharedWindow) >> kSharedRankShift;
      return tag == 0 || tag == rank + 1;
    });
  } else {
    lanewise(decoding, result, {address, decoding.constant(window_of(space), Type::u64)},
             [](uint64_t a, uint64_t window) { return (a & kWindowMask) == window; });
  }
}

}  // namespace

void add_addressing(InstructionSet& set) { set.insert({{"cvta", cvta}, {"isspacep", isspacep}}); }

}  // namespace heddle
