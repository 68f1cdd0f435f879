#pragma once

#include "report/report.h"

namespace heddle {

/// Turns host frames from addresses into functions and lines, inlined calls included. Frames that the user did not
/// write, such as a kernel's launch stub and whatever calls `main`, are dropped.
void symbolize(Report& report);

}  // namespace heddle
