#pragma once

#include <string_view>

namespace heddle {

/// Triton's compiler lays out this buffer and synchronizes its use itself.
constexpr std::string_view kTritonsSharedMemory = "global_smem";

}  // namespace heddle
