#pragma once

#include "device/memory/memory.h"

namespace heddle::device {

struct Machine;

/// The host's instruction at `pc` is about to write these addresses. Reports it if it is an atomic update of pinned
/// memory that an unawaited kernel also updates: over PCIe, the device's update is a read and a separate write.
void check_host_atomic(Machine& machine, const Buffer& buffer, ByteRange addresses, uint64_t pc);

}  // namespace heddle::device
