// Building the findings that involve host code.
#pragma once

#include "device/order/history.h"
#include "session/finding.h"

namespace heddle::device {

struct Machine;

/// Without parameters and template arguments, which in a library's kernel fill many lines.
std::string brief_name(const std::string& kernel);

std::string name_of(const TaskRecord& task);

Site host_site(Role role, const HostStack& stack = HostStack::here());
/// The call that enqueued it.
Site call_site(Role role, const TaskRecord& task);
Site site_of(const TaskRecord& task, uint32_t pc, Role role);

/// Where a task touched the bytes: the instruction if it is a kernel, and else the call that enqueued it.
Site site_of(const Mark& mark);

/// Adds the facts `PREFIX_task`, `PREFIX_access` and `PREFIX_stream`, and for a kernel the site of its launch.
void describe_task(Finding& finding, const std::string& prefix, const TaskRecord& task, bool writes);
void describe_task(Finding& finding, const std::string& prefix, const Mark& mark);

/// Adds the facts `variable`, `offset` and `size`, and the sites where the memory was allocated and freed.
void describe_allocation(Finding& finding, const Allocation& allocation, uint64_t offset);

/// Adds the fact `address`, and describes the allocation that is there or nearby.
void describe_address(Machine& machine, Finding& finding, uint64_t address);

/// A host call or access that went wrong at `address`.
void report_memory_error(Machine& machine, Cause cause, Site site, uint64_t address, uint64_t bytes = 0);

}  // namespace heddle::device
