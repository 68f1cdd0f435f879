#pragma once

#include "device/streams/work.h"

namespace heddle::device {

struct Machine;

/// Reports a copy whose source and destination share a byte. Its pitches must be valid.
void report_overlap(Machine& machine, const CopyWork& work);

}  // namespace heddle::device
