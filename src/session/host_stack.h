#pragma once

#include <vector>

#include "session/finding.h"

namespace heddle {

/// Where host code was when it called CUDA. Cheap to take; turned into frames only for a finding.
struct HostStack {
  std::vector<void*> returns;

  static HostStack here();
  /// Leaves out heddle's own frames.
  std::vector<Frame> frames() const;
};

}  // namespace heddle
