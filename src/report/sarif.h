#pragma once

#include <string>

#include "report/report.h"

namespace heddle {

/// SARIF 2.1.0, for code scanning. Files under the working folder are named relative to it.
std::string render_sarif(const Report& report);

}  // namespace heddle
