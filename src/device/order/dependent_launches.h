// Programmatic dependent launch: races between what a kernel does before its wait and the kernels ahead of it.
//
// A kernel may start once the one before it has triggered. If that one triggers before its own wait, the kernel before
// that may still be running too, and so on.
#pragma once

#include <functional>
#include <span>

#include "device/order/task_record.h"

namespace heddle::device {

struct Machine;

bool triggers_dependents(const Kernel& kernel);

/// What a launch that starts right after this one may overlap. `own` is set if this one started early and let its
/// dependents start before it had waited.
Overlap overlap_after(const TaskRecord& launch, const Overlap* own);

/// To be called before the task enters any history. `follow_both` gets ledgers for it and an earlier launch, if they
/// may synchronise through a flag.
void check_dependent_launch(Machine& machine, const std::shared_ptr<const TaskRecord>& task,
                            std::span<const AllocationUse> early, const Overlap& overlap,
                            const std::function<void(const TaskRecord&)>& follow_both);

}  // namespace heddle::device
