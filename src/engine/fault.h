// Turning the engine's state into findings.
#pragma once

#include <string>
#include <string_view>

#include "engine/worker.h"

namespace heddle {

/// What ends a launch early. CUDA makes each of these a sticky error.
enum class Failure : uint8_t { none, illegal_address, misaligned_address, assertion, trap, illegal_instruction, hang };

/// Thrown by a handler.
struct Fault {
  Failure failure = Failure::none;
  Finding finding;
};

Site site_of(const Kernel& kernel, uint32_t pc, Role role);
/// Includes the callers of functions that were not inlined.
Site site_of(const Warp& warp, uint32_t pc, LaneMask lanes, Role role);
Role role_of(AccessKind kind);
uint32_t ptx_line_of(const Kernel& kernel, uint32_t pc);

Finding make_finding(const Launch& launch, Kind kind, Cause cause, std::vector<Site> sites);
/// For Worker::report.
uint64_t finding_key(Cause cause, uint32_t pc, uint32_t other_pc = 0);

/// A byte of memory, as users know it.
struct Place {
  std::string variable, space;
  int64_t offset = 0;
  uint64_t extent = 0;
};
Place place_of(const Launch& launch, const Region& region, uint64_t offset);
/// Adds Place's fields as facts, and for an allocation the site where it was made.
void describe_memory(Finding& finding, const Launch& launch, const Region& region, uint64_t offset);
/// `tile`, or "allocation 3".
std::string name_of(const Allocation& allocation);

}  // namespace heddle
