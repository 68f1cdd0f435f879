#pragma once

namespace heddle::runtime {

/// Fills in a cudaDeviceProp as that major version of CUDA lays it out.
void describe_device(void* properties, unsigned device, int major);

}  // namespace heddle::runtime
