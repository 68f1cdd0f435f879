#pragma once

#include <stdexcept>

namespace heddle {

/// heddle cannot do the job. The message names the cause and the way out; the run ends with status 125.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Valid CUDA that heddle does not implement.
struct Unsupported : Error {
  explicit Unsupported(const std::string& what) : Error("unsupported: " + what) {}
};

}  // namespace heddle
