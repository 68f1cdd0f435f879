// What the device looks like: a real card with fewer multiprocessors, so that grids sized to fill it stay small.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "session/gpu.h"
#include "support/dim3.h"

namespace heddle::device {

struct Machine;

constexpr uint32_t kMultiprocessors = 16;

constexpr uint32_t kMaxThreadsPerBlock = 1024;
constexpr Dim3 kMaxBlock{1024, 1024, 64};
constexpr Dim3 kMaxGrid{0x7fff'ffff, 65535, 65535};
constexpr uint32_t kPortableClusterSize = 8, kMaxClusterSize = 16;
constexpr uint32_t kRegistersPerMultiprocessor = 65536;

constexpr uint32_t kSharedPerBlock = 48 << 10;  // unless the kernel opts in
constexpr uint32_t kConstantBytes = 64 << 10;
constexpr uint32_t kL2Bytes = 50 << 20, kMaxPersistingL2Bytes = 30 << 20;
constexpr uint64_t kMaxPitch = 0x7fff'ffff, kPitchAlignment = 512;
constexpr int kGreatestPriority = -5;

constexpr uint64_t round_up(uint64_t value, uint64_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The card that --gpu names, or else the one that stands for the program's architecture.
const Gpu& gpu(Machine& machine);
/// Of the card that --gpu names.
std::optional<unsigned> chosen_capability(Machine& machine);
std::string device_name(Machine& machine);

/// Each device reports half of this machine's memory, which leaves room for the checks.
uint64_t memory_per_device();

/// Numbered as in CUDA's runtime and driver. Nothing if there is no such attribute.
std::optional<int> device_attribute(Machine& machine, int attribute, unsigned device);

}  // namespace heddle::device
