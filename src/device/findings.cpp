#include "device/findings.h"

#include <fmt/format.h>

#include "device/machine.h"
#include "engine/fault.h"
#include "session/wire.h"
#include "support/demangle.h"

namespace heddle::device {

std::string brief_name(const std::string& kernel) {
  const std::string name = readable_name(kernel);
  return std::string(name.substr(0, name.find('<')));
}

Site host_site(Role role, const HostStack& stack) { return {.role = role, .frames = stack.frames()}; }

std::string name_of(const TaskRecord& task) {
  return task.kernel_name().empty() ? task.operation : brief_name(task.kernel_name());
}

Site call_site(Role role, const TaskRecord& task) {
  return task.foreign ? Site{.role = role, .frames = task.foreign->stack} : host_site(role, task.stack);
}

Site site_of(const TaskRecord& task, uint32_t pc, Role role) {
  if (!task.foreign) return heddle::site_of(*task.kernel, pc, role);
  Site site = task.foreign->sites.at(pc);
  site.role = role;
  return site;
}

Site site_of(const Mark& mark) {
  const TaskRecord& task = *mark.visit->task;
  const std::vector<uint32_t>& pcs = mark.visit->use.pcs;
  const Role role = mark.access.writes ? Role::write : Role::read;
  if (pcs.empty()) return call_site(task.role == Role::copy ? role : task.role, task);
  // A footprint does not say which instruction touched which bytes, so take the first of the right kind.
  const auto pc = std::ranges::find_if(pcs, [&](uint32_t candidate) {
    const MemoryForm& form = task.form_at(candidate);
    const AccessClass access = class_of(form, form.kind != AccessKind::read);
    return access.writes == mark.access.writes && access.strong == mark.access.strong &&
           access.is_volatile == mark.access.is_volatile;
  });
  return site_of(task, pc != pcs.end() ? *pc : pcs[0], role);
}

void describe_task(Finding& finding, const std::string& prefix, const TaskRecord& task, bool writes) {
  finding.facts[prefix + "_task"] = name_of(task);
  finding.facts[prefix + "_access"] = writes ? "write" : "read";
  finding.facts[prefix + "_stream"] = task.stream;
  if (task.kernel_name().empty()) return;
  finding.sites.push_back(call_site(Role::launch, task));
  finding.kernel = task.kernel_name();
  finding.grid = task.grid;
  finding.block = task.block;
}

void describe_task(Finding& finding, const std::string& prefix, const Mark& mark) {
  describe_task(finding, prefix, *mark.visit->task, mark.access.writes);
}

void describe_allocation(Finding& finding, const Allocation& allocation, uint64_t offset) {
  finding.facts["variable"] = name_of(allocation);
  finding.facts["offset"] = std::to_string(static_cast<int64_t>(offset));
  finding.facts["size"] = std::to_string(allocation.size);
  const auto shown = finding.facts.find(kSourceAllocationFact);
  const bool is_shown = shown != finding.facts.end() && shown->second == finding.facts["variable"];
  if (!allocation.allocated_at.returns.empty() && !is_shown)
    finding.sites.push_back(host_site(Role::allocation, allocation.allocated_at));
  if (!allocation.freed_at.returns.empty()) finding.sites.push_back(host_site(Role::free, allocation.freed_at));
}

void describe_address(Machine& machine, Finding& finding, uint64_t address) {
  finding.facts["address"] = fmt::format("{:#x}", address);
  if (const auto nearest = machine.memory.space.nearest(address)) {
    describe_allocation(finding, *nearest, address - nearest->address);
  }
}

void report_memory_error(Machine& machine, Cause cause, Site site, uint64_t address, uint64_t bytes) {
  Finding finding{.kind = Kind::memory_error,
                  .cause = cause,
                  .sites = {std::move(site)},
                  .facts = {{"bytes", std::to_string(bytes)}}};
  describe_address(machine, finding, address);
  machine.journal.record(std::move(finding));
}

}  // namespace heddle::device
