#pragma once

#include <string>

#include "report/report.h"

namespace heddle {

/// One page that needs no other file: the findings or outcomes beside the source, and a timeline for each.
std::string render_html(const Report& report);

}  // namespace heddle
