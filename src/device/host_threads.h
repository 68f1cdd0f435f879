#pragma once

#include <string_view>

namespace heddle::device {

/// The names of heddle's own threads begin with this.
constexpr std::string_view kOwnThreadName = "heddle";

struct OtherThreads {
  unsigned count = 0;
  unsigned running = 0;  // or ready to
};

/// The program's threads, apart from the caller.
OtherThreads other_threads();

}  // namespace heddle::device
