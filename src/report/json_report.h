// The report for scripts. `heddle merge` and --baseline read it back, so what it holds is only ever added to.
#pragma once

#include <string>

#include "report/report.h"

namespace heddle {

std::string render_json(const Report& report);

/// Throws Error, naming the file.
Report read_report(const std::string& path);

}  // namespace heddle
