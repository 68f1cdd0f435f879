// Rearranging elements, one hardware register at a time. LLVM does poorly with shuffles that are wider.
#pragma once

#include "jit/compiler/emitter.h"

namespace heddle::jit {

/// The sources are all scalars, or all vectors of one type that fits a register. Elements that nothing picks are zero.
Value* permute(Emitter& emitter, llvm::ArrayRef<Value*> sources, llvm::ArrayRef<Pick> picks);

/// Each lane takes the element that its index, which is below 32, names.
Value* pick_lanes(Emitter& emitter, Value* values, Value* indices);

/// Cuts a vector into equal parts that fit a register, and appends them. Returns how many elements each has.
unsigned split_into_registers(Emitter& emitter, Value* vector, Values& parts);

}  // namespace heddle::jit
