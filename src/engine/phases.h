// Work in many short phases: each has one share for every core, and none begins before the last has ended.
#pragma once

#include <functional>

namespace heddle {

/// Calls `share(core)` for all cores at once, then `between` on one thread, and so on until that returns false. A share
/// normally runs on the same thread each time, but one that the system has put to sleep holds nobody up. Neither
/// function may throw.
void run_in_phases(unsigned cores, const std::function<void(unsigned)>& share, const std::function<bool()>& between);

}  // namespace heddle
