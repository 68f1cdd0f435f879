// Which launches the device accepts.
#pragma once

#include "device/status.h"
#include "device/streams/work.h"
#include "engine/launch.h"

namespace heddle::device {

struct Machine;

uint32_t max_dynamic_shared_bytes(Function& function, unsigned device);
uint32_t max_cluster_size(const Function& function);
/// The cluster that the kernel's source or attributes demand.
std::optional<Dim3> required_cluster(const Function& function);

/// Refuses what CUDA refuses. `arguments` has a pointer to the value of each parameter.
KernelWork prepare_launch(Function& function, unsigned device, LaunchShape shape, void* const* arguments);

/// The same test, for a launch from the device.
std::optional<Refusal> refusal_of_launch(Function& function, unsigned device, LaunchShape& shape);

Launch make_launch(Machine& machine, KernelWork work, unsigned device);

}  // namespace heddle::device
