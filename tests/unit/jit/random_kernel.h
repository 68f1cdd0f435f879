// Kernels that mix every kind of control flow, value and access that the compiler tells apart. They always end, and
// keep nearly all of their accesses in bounds.
#pragma once

#include <cstdint>
#include <string>

#include "support/dim3.h"

namespace heddle {

constexpr uint32_t kRandomBufferBytes = 1 << 15;
constexpr uint32_t kRandomResultBytes = 64;  // for each thread

struct RandomKernel {
  std::string body;
  Dim3 block;
  bool racy = false;  // lanes may write to one place
};

/// The body expects the buffers `%in`, `%scratch` and `%out`, and the number `%n`.
RandomKernel random_kernel(uint64_t seed, bool may_read_unwritten);

}  // namespace heddle
