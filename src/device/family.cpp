#include "device/family.h"

#include <fmt/format.h>

#include <deque>
#include <unordered_set>

#include "device/machine.h"
#include "engine/fault.h"
#include "support/error.h"

namespace heddle::device {
namespace {

/// Whether every access of this use is ordered before every launch that the kernel made.
bool precedes_launches(const TaskRecord& task, const AllocationUse& use, std::span<const NestedOperation> operations) {
  const Kernel& kernel = *task.kernel;
  if (task.grid.count() != 1 || kernel.calls || use.pcs.empty()) return false;
  // Only the end of a loop branches backwards, so outside loops the order of instructions is their order in time.
  uint32_t first_launch = std::ranges::min_element(operations, {}, &NestedOperation::pc)->pc;
  for (uint32_t loop = kernel.blocks[kernel.block_of[first_launch]].loop; loop != kNone;
       loop = kernel.loops[loop].parent) {
    first_launch = kernel.blocks[kernel.loops[loop].first].first;
  }
  const uint32_t last_access = use.pcs.back();
  if (last_access >= first_launch) return false;
  return task.block.count() == 1 ||
         std::any_of(kernel.code.begin() + last_access, kernel.code.begin() + first_launch,
                     [](const Instruction& instruction) { return instruction.op == Op::barrier; });
}

class Family {
 public:
  Family(const TaskRecord& root, Clock after) : root_(root), outer_(std::move(after)) { outer_.join(root.epoch); }

  void run(RunningLaunch& launch, Footprint footprint) {
    enter(launch, root_, std::move(footprint), {});
    while (!ancestors_.empty() && machine().devices[root_.device].failure == Status::success) {
      Parent& parent = ancestors_.back();
      if (parent.next == parent.operations.size()) {
        leave();
      } else {
        perform(parent, parent.operations[parent.next++]);
      }
    }
  }

 private:
  struct Parent {
    std::vector<NestedOperation> operations;
    size_t next = 0;
    Position start, end;  // `end` covers the parent and the descendants that have run
    std::shared_ptr<const TaskRecord> late;
    std::map<std::array<uint64_t, 3>, Position> streams;
    std::map<uint64_t, Clock> events;
    Position* running_in = nullptr;
  };

  static Position& stream_of(Parent& parent, const NestedOperation& operation) {
    if (operation.stream == NestedOperation::kTailStream) return parent.end;
    std::array<uint64_t, 3> key{operation.stream};
    if (operation.stream <= NestedOperation::kPerThreadStream) key[1] = operation.block;
    if (operation.stream == NestedOperation::kPerThreadStream) key[2] = operation.thread;
    if (operation.stream == NestedOperation::kFireAndForget) key[2] = parent.next;
    return parent.streams.try_emplace(key, parent.start).first->second;
  }

  void perform(Parent& parent, NestedOperation& operation) {
    Position& stream = stream_of(parent, operation);
    if (operation.kind == NestedOperation::Kind::record) parent.events[operation.event] = stream.clock;
    if (operation.kind == NestedOperation::Kind::wait) stream.clock.join(parent.events[operation.event]);
    if (operation.kind != NestedOperation::Kind::launch) return;

    TaskRecord record{.epoch = root_.epoch, .device = root_.device, .stream = root_.stream, .stack = root_.stack};
    RunningLaunch child(std::move(operation.work), record, outer_);
    if (!child.advance()) throw Unsupported("a kernel launched from the device that waits for other work");
    Footprint footprint = child.conclude(record);
    machine().races.add(record, outer_, footprint);
    parent.running_in = &stream;
    record.stream = "a stream on the device";
    enter(child, record, std::move(footprint), stream);
  }

  void enter(RunningLaunch& launch, const TaskRecord& record, Footprint footprint, const Position& position) {
    Parent& parent = ancestors_.emplace_back(Parent{.start = position});
    if (record.kernel) {
      const auto early = std::make_shared<TaskRecord>(record), late = std::make_shared<TaskRecord>(record);
      early->epoch = place(parent.start, placed_);
      parent.end = parent.start;
      late->epoch = place(parent.end, placed_);
      parent.late = late;
      still_running_.insert(late.get());
      for (AllocationUse& use : footprint) {
        const bool is_early = !launch.operations().empty() && precedes_launches(record, use, launch.operations());
        note(is_early ? early : late, std::move(use), position.clock);
      }
    }
    parent.operations = launch.release();
  }

  void leave() {
    const Position end = std::move(ancestors_.back().end);
    still_running_.erase(ancestors_.back().late.get());
    ancestors_.pop_back();
    if (ancestors_.empty()) return;
    ancestors_.back().end.clock.join(end.clock);
    ancestors_.back().running_in->clock.join(end.clock);
  }

  void note(std::shared_ptr<const TaskRecord> task, AllocationUse use, const Clock& after) {
    const auto& buffer = static_cast<const Buffer&>(*use.allocation);
    if (buffer.freed) return;
    histories_[buffer.id].add(
        std::make_shared<const Visit>(std::move(task), std::move(use)), after, {},
        [&](const Mark& earlier, const Mark& later, uint64_t offset) {
          if (!still_running_.contains(earlier.visit->task.get())) {
            return machine().races.report(buffer, earlier, later, offset);
          }
          machine().journal.incomplete(fmt::format(
              "{} may still use {} while its descendant {} does; heddle follows the order between them only from one "
              "block's barrier to its launches, or into a tail launch",
              earlier.visit->task->kernel->name, name_of(buffer), later.visit->task->kernel->name));
        });
  }

  const TaskRecord& root_;
  Clock outer_;
  Clock placed_;
  std::deque<Parent> ancestors_;
  std::unordered_set<const TaskRecord*> still_running_;
  std::map<uint64_t, History> histories_;  // by Allocation::id
};

}  // namespace

void finish_family(RunningLaunch& launch, TaskRecord record, const Clock& after) {
  Footprint footprint = launch.conclude(record);
  if (launch.operations().empty()) {
    machine().races.add(std::move(record), after, std::move(footprint));
    launch.release();
    return;
  }
  machine().races.add(record, after, footprint);
  Family(record, after).run(launch, std::move(footprint));
}

}  // namespace heddle::device
