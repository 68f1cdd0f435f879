#pragma once

#include <string_view>

namespace heddle::jit {

/// A module that holds every Lanewise::one_lane. The build generates this function.
std::string_view lane_bitcode();

}  // namespace heddle::jit
