// Which instructions compiled code does itself, and what is known of their results.
#pragma once

#include "jit/compiler/shapes.h"

namespace heddle::jit {

/// An unconditional `__syncthreads()`, which the loop over warps takes care of.
bool is_plain_barrier(const Recipe& recipe, const Instruction& instruction);

/// For anything but a lane function that can be inlined.
Step::Kind step_kind(const Recipe& recipe, const Instruction& instruction);

/// Whether the lanes of an access may be moved together, if their addresses allow it.
bool may_move_together(const Recipe& recipe, const Shapes& shapes, const Step& step);
/// Whether they are, with one test in scalars for the whole warp.
bool has_affine_address(const Recipe& recipe, const Shapes& shapes, const Step& step);

NodeShape result_shape(const Recipe& recipe, const Shapes& shapes, const Step& step, ValueType type);
bool may_be_shared(const Kernel& kernel, const MemoryForm& form);

}  // namespace heddle::jit
