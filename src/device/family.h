// Dynamic parallelism. To the rest of the program a launch and its descendants are one task. Among themselves they
// have clocks and histories of their own.
//
// Children run after their parent has ended, though they may start as soon as they are launched. So as tasks the two
// are unordered, and the parent's ledger says which of its accesses precede the launch.
#pragma once

#include "device/running_launch.h"

namespace heddle::device {

/// The launch has ended: checks what it touched, and runs its descendants. `after` covers all that is ordered before
/// it.
void finish_family(RunningLaunch& launch, TaskRecord record, const Clock& after);

}  // namespace heddle::device
