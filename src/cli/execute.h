#pragma once

#include "cli/target.h"
#include "report/report.h"

namespace heddle {

/// Runs the target on heddle's device, and gathers what all of its processes wrote down. Throws Error if it cannot
/// start. `output` is a file for its standard output, if it is not to keep heddle's.
Report execute(const Target& target, Settings settings, const std::string& output = "");

}  // namespace heddle
