#include "engine/fault.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>

#include "engine/calls.h"
#include "support/demangle.h"

namespace heddle {
namespace {

void add_frames(std::vector<Frame>& frames, const Source& source) {
  const std::string own_name = demangle(std::string(source.function->name));
  uint32_t index = source.instruction->location;
  // A hoisted or merged instruction has line 0; the next one with a line is usually its first use.
  const ptx::Instruction* const end = source.body->instructions.data() + source.body->instructions.size();
  for (const ptx::Instruction* next = source.instruction; index != ptx::Location::none && next != end; ++next) {
    if (next->location == ptx::Location::none || source.body->locations[next->location].line == 0) continue;
    index = next->location;
    break;
  }
  if (index == ptx::Location::none) frames.push_back({.function = own_name});
  while (index != ptx::Location::none) {
    const ptx::Location& location = source.body->locations[index];
    const auto file = source.module->files.find(location.file);
    frames.push_back({.file = file == source.module->files.end() ? "" : file->second,
                      .line = location.line,
                      .column = location.column,
                      .function = location.function.empty() ? own_name : demangle(std::string(location.function))});
    index = location.inlined_at;
  }
}

void add_frames(std::vector<Frame>& frames, const Kernel& kernel, uint32_t pc) {
  for (uint32_t source = kernel.code[pc].source; source != kNone; source = kernel.sources[source].caller) {
    add_frames(frames, kernel.sources[source]);
  }
}

const SharedVariable* shared_variable_near(const Kernel& kernel, uint64_t offset) {
  const SharedVariable* found = nullptr;
  for (const SharedVariable& variable : kernel.shared_variables) {
    if (found == nullptr || offset + (kSharedGap / 2) >= variable.offset) found = &variable;
  }
  return found;
}

}  // namespace

Site site_of(const Kernel& kernel, uint32_t pc, Role role) {
  const ptx::Instruction& written = *kernel.sources[kernel.code[pc].source].instruction;
  Site site{.role = role, .ptx_line = written.line, .ptx_text = std::string(written.text)};
  add_frames(site.frames, kernel, pc);
  return site;
}

Site site_of(const Warp& warp, uint32_t pc, LaneMask lanes, Role role) {
  const Kernel& kernel = *warp.block->launch->kernel;
  Site site = site_of(kernel, pc, role);
  site.threads = Threads{warp.block->position, warp.index, lanes};
  for (const uint32_t call : calls_in_progress(warp, first_lane(lanes))) add_frames(site.frames, kernel, call);
  return site;
}

uint32_t ptx_line_of(const Kernel& kernel, uint32_t pc) {
  return kernel.sources[kernel.code[pc].source].instruction->line;
}

Role role_of(AccessKind kind) {
  switch (kind) {
    case AccessKind::read: return Role::read;
    case AccessKind::write: return Role::write;
    case AccessKind::atomic: break;
  }
  return Role::atomic;
}

Finding make_finding(const Launch& launch, Kind kind, Cause cause, std::vector<Site> sites) {
  const auto in_library = [](const Site& site) { return !site.frames.empty() && is_library(site.frames.front()); };
  Finding finding{.kind = kind, .cause = cause};
  finding.in_library = !sites.empty() && std::ranges::all_of(sites, in_library);
  finding.kernel = launch.kernel->name;
  finding.grid = launch.grid;
  finding.block = launch.block;
  finding.sites = std::move(sites);
  finding.launched_from = launch.launched_from.frames();
  finding.execution.launch = launch.ordinal;
  return finding;
}

uint64_t finding_key(Cause cause, uint32_t pc, uint32_t other_pc) {
  size_t key = std::hash<std::string_view>{}(cause.name());
  boost::hash_combine(key, (uint64_t{pc} << 32) | other_pc);
  return key;
}

std::string name_of(const Allocation& allocation) {
  return allocation.name.empty() ? "allocation " + std::to_string(allocation.id) : allocation.name;
}

Place place_of(const Launch& launch, const Region& region, uint64_t offset) {
  const auto at = static_cast<int64_t>(offset);
  if (region.space == Space::global) {
    const auto& allocation = static_cast<const Allocation&>(region);
    return {name_of(allocation), "global", at, allocation.size};
  }
  if (region.space == Space::local) {
    const uint64_t stride = region.size / kWarpSize;
    return {"local memory", "local", stride == 0 ? at : static_cast<int64_t>(offset % stride), stride};
  }
  if (region.space == Space::tensor) return {"tensor memory", "tensor"};
  if (region.space == Space::param) return {"the kernel's parameters", "parameter", at, region.size};
  const SharedVariable* variable = shared_variable_near(*launch.kernel, offset);
  if (variable == nullptr) return {"shared memory", "shared", at - kReservedSharedBytes, 0};
  return {variable->name, "shared", at - variable->offset, launch.size_of(*variable)};
}

void describe_memory(Finding& finding, const Launch& launch, const Region& region, uint64_t offset) {
  const Place place = place_of(launch, region, offset);
  finding.facts["variable"] = place.variable;
  finding.facts["space"] = place.space;
  finding.facts["offset"] = std::to_string(place.offset);
  finding.facts["extent"] = std::to_string(place.extent);
  if (region.space == Space::shared && region.owner != nullptr) {
    const SharedVariable* variable = shared_variable_near(*launch.kernel, offset);
    if (variable != nullptr && variable->dynamic) finding.facts["dynamic"] = "dynamic";
  }
  if (region.space != Space::global) return;
  const auto& allocation = static_cast<const Allocation&>(region);
  if (allocation.name.empty() && !allocation.allocated_at.returns.empty()) {
    finding.sites.push_back({.role = Role::allocation, .frames = allocation.allocated_at.frames()});
  }
  if (allocation.freed && !allocation.freed_at.returns.empty()) {
    finding.sites.push_back({.role = Role::free, .frames = allocation.freed_at.frames()});
  }
}

}  // namespace heddle
