// Memory as the program's source names it. The device knows only allocations, bytes and bits.
#pragma once

#include <map>
#include <string>

#include "session/finding.h"

namespace heddle {

/// Gives `variable` and `source` the user's names, adds `element` and `type` unless the device did, and spells the
/// racing values in that type.
void name_memory(const Finding& finding, std::map<std::string, std::string>& facts);

}  // namespace heddle
