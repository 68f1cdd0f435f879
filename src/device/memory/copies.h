// Copies and fills.
#pragma once

#include "device/streams/stream.h"
#include "device/streams/work.h"

namespace heddle::device {

struct Machine;

/// Which ends of a copy the program says are on the device.
struct Direction {
  bool to_device = false, from_device = false;
};

/// These report and refuse memory that is freed, too small, or not the device's.
void validate(Machine& machine, const CopyWork& work, Direction claimed);
void validate(Machine& machine, const FillWork& work);

/// The host waits for as much as CUDA promises: less than the whole, even for some calls that are not `asynchronous`.
void copy(Stream& stream, CopyWork work, Direction claimed, bool asynchronous);
/// cudaMemcpyPeer: in order with the default streams of both devices as well.
void copy_after_devices(Stream& stream, CopyWork work, unsigned from_device, unsigned to_device);
void fill(Stream& stream, FillWork work, bool asynchronous);

/// These do the work at once. `stack` is that of the call that enqueued it.
Footprint perform(Machine& machine, const CopyWork& work, const HostStack& stack);
Footprint perform(Machine& machine, const FillWork& work, const HostStack& stack);

/// What a copy or fill is about to write. It is empty for pageable memory, and if the call is invalid.
Footprint destination_of(Machine& machine, Pitched to, Extent extent);

}  // namespace heddle::device
