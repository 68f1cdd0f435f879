#include "cuda/bridge.h"

#include <fmt/format.h>

#include "device/process.h"
#include "support/error.h"

using namespace heddle::device;

void heddle_unsupported(const char* name) { stop(heddle::Unsupported(name).what()); }

void heddle_cannot_redirect(const char* program) {
  stop(fmt::format(
      "{} has CUDA's static runtime built in and is stripped, so heddle cannot see its kernels; relink it with "
      "`nvcc -cudart shared` (CMake: -DCMAKE_CUDA_RUNTIME_LIBRARY=Shared), or do not strip it",
      program));
}
