// Dynamic parallelism. To the rest of the program a launch and its descendants are one task. Among themselves they
// have clocks and histories of their own.
//
// Children run after their parent has ended, though they may start as soon as they are launched. So what the parent
// did is split in two: what surely came before its first launch, and the rest. Footprints cannot tell whether the rest
// is ordered with a descendant, so a conflict between those makes the verdict "incomplete".
#pragma once

#include "device/running_launch.h"

namespace heddle::device {

/// The launch has ended: checks what it touched, and runs its descendants. `after` covers all that is ordered before
/// it.
void finish_family(RunningLaunch& launch, TaskRecord record, const Clock& after);

}  // namespace heddle::device
