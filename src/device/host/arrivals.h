// Undefined values on their way to the host.
#pragma once

#include "device/memory/memory.h"
#include "session/finding.h"

namespace heddle::device {

struct Machine;

/// Bytes reach the host at `arrival`: reports them if they were computed from an undefined value.
bool report_computed_undefined(Machine& machine, const Allocation& allocation, ByteRange bytes, Site arrival,
                               Severity severity = Severity::error);

/// A copy takes these bytes to the host. Returns whether that is an error; elements that nothing wrote are a warning.
bool check_copy_to_host(Machine& machine, const Buffer& source, const std::vector<ByteRange>& ranges,
                        const HostStack& stack);

/// Follows a task's use of a buffer. What a kernel leaves in the program's own memory has reached the host.
void follow_definedness(Machine& machine, const TaskRecord& task, Buffer& buffer, const AllocationUse& use);

}  // namespace heddle::device
