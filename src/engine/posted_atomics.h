#pragma once

#include "engine/processors.h"

namespace heddle {

/// Interprets an everyday atomic without a turn of its own, which would make all cores wait: one on defined 32-bit
/// words of one allocation. Returns false, having done nothing, for any other instruction.
bool try_to_post_atomic(Processor& processor, Warp& warp, const Instruction& instruction, LaneMask lanes);

}  // namespace heddle
