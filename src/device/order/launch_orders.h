// Tries unordered launches that share a strong location in other orders, as hostile schedules do for blocks.
//
// The launches are undone, with the tasks that came to depend on them, and run again under the exact detector: the
// latest first, then in turn, then at random. A turn lasts until the launch has touched a line that they contend for.
// Of a large grid, only some blocks that touch such a line are run. It is a search, so it can miss an order.
#pragma once

#include "device/order/recent_tasks.h"
#include "device/order/task_conflicts.h"

namespace heddle::device {

struct Machine;

/// `rivals` have ledgers, and include the latest step. Memory is left as it was.
void try_other_orders(Machine& machine, std::span<Step* const> rivals, RecentTasks& recent, const Exchange& exchange,
                      TaskConflicts& conflicts);

}  // namespace heddle::device
