#pragma once

#include "decode/draft.h"

namespace heddle {

/// Appends the routine's code, blocks and loops to the kernel, in the order that kernel.h describes.
void lay_out(Kernel& kernel, Routine& routine, BranchOrder branch_order);

}  // namespace heddle
