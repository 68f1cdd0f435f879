#pragma once

#include <vector>

#include "session/finding.h"

namespace heddle {

/// While this is not empty, it stands for the calling thread's HostStack: an interpreter's own frames help nobody.
void set_script_stack(const std::vector<Frame>& frames);

}  // namespace heddle
