#pragma once

#include <cstdint>
#include <mutex>
#include <string>

namespace heddle::device {

/// For a test runner in this process, which cannot wait for the report.
struct ErrorsSeen {
  std::mutex mutex;
  uint64_t count = 0;
  std::string last;  // one line
};

ErrorsSeen& errors_seen();

}  // namespace heddle::device
