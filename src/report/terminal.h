// Reports as text, in the manner of a compiler's diagnostics.
#pragma once

#include <string>

#include "report/report.h"

namespace heddle {

/// Whether standard error is a terminal that wants colour.
bool wants_colour();

/// "heddle: MESSAGE".
std::string render_message(const std::string& message, bool colour);
std::string render_item(const Item& item, bool colour);
/// The counted findings, and then the summary. Empty for a `run` that has nothing to say.
std::string render_report(const Report& report, bool colour);

}  // namespace heddle
