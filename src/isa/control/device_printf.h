#pragma once

#include <string>

#include "engine/warp.h"

namespace heddle {

Flow run_printf(Warp& warp, const Instruction& instruction, LaneMask lanes);
std::string read_string(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t address);

}  // namespace heddle
