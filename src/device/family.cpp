#include "device/family.h"

#include <deque>

#include "device/machine.h"
#include "support/error.h"

namespace heddle::device {
namespace {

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
    std::shared_ptr<const TaskRecord> record;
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
    record.inherited = operation.known;
    if (parent.record->inherited) record.inherited->join(*parent.record->inherited);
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
    parent.end = parent.start;
    const auto task = std::make_shared<TaskRecord>(record);
    task->epoch = place(parent.end, placed_);
    parent.record = task;
    for (AllocationUse& use : footprint) {
      const Allocation& allocation = *use.allocation;
      if (allocation.freed) continue;
      machine().races.add_visit(histories_[allocation.id], std::make_shared<const Visit>(task, std::move(use)),
                                position.clock, {}, still_running_);
    }
    still_running_.insert(task.get());
    parent.operations = launch.release();
  }

  void leave() {
    const Position end = std::move(ancestors_.back().end);
    still_running_.erase(ancestors_.back().record.get());
    ancestors_.pop_back();
    if (ancestors_.empty()) return;
    ancestors_.back().end.clock.join(end.clock);
    ancestors_.back().running_in->clock.join(end.clock);
  }

  const TaskRecord& root_;
  Clock outer_;
  Clock placed_;
  std::deque<Parent> ancestors_;
  std::set<const TaskRecord*> still_running_;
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
