#include "device/launches/family.h"

#include <deque>

#include "device/machine.h"
#include "support/error.h"

namespace heddle::device {
namespace {

class Family {
 public:
  explicit Family(const RunningLaunch& root) : machine_(root.machine()), root_(root.record()) {}

  void run(RunningLaunch& launch) {
    enter(launch, {});
    while (!ancestors_.empty() && machine_.devices[root_.device].failure == Status::success) {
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
    std::vector<std::shared_ptr<const TaskRecord>> records;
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

    TaskRecord record = root_;
    record.known.join(root_.epoch);
    record.known.join(operation.known);
    record.known.join(stream.clock);
    RunningLaunch child(std::move(operation.work), std::move(record), {}, /*is_child=*/true);
    if (child.advance() != Progress::ended)
      throw Unsupported("a kernel launched from the device that waits for other work");
    parent.running_in = &stream;
    enter(child, stream);
  }

  void enter(RunningLaunch& launch, const Position& position) {
    Parent& parent = ancestors_.emplace_back(Parent{.start = position, .end = position});
    const Epoch epoch = chains_.place(parent.end);
    std::map<const TaskRecord*, std::shared_ptr<TaskRecord>> stretches;
    for (const auto& visit : launch.visits()) {
      std::shared_ptr<TaskRecord>& task = stretches[visit->task.get()];
      if (!task) task = record_within(*visit->task, epoch, !launch.operations().empty());
      if (visit->use.allocation->freed) continue;
      machine_.races.conflicts.add(
          histories_[visit->use.allocation->id], std::make_shared<const Visit>(task, visit->use),
          {.places = machine_.races.order.exchange.places, .host = {}, .ancestors = &still_running_});
    }
    for (const auto& [outer, task] : stretches) {
      parent.end.clock.join(task->acquired);
      parent.records.push_back(task);
      still_running_.insert(task.get());
    }
    parent.operations = launch.release();
  }

  std::shared_ptr<TaskRecord> record_within(const TaskRecord& outer, Epoch epoch, bool is_parent) {
    const auto task = std::make_shared<TaskRecord>(outer);
    task->epoch = epoch;
    if (ancestors_.size() > 1) task->stream = "a stream on the device";
    // Without a ledger on both sides, what one has passed on to the other is unknown.
    const bool fences = has_fences(*task->kernel);
    task->unsure = unfollowed_parents_;
    if (fences) task->unsure.join(task->ledger ? unfollowed_with_fences_ : with_fences_);
    if (fences) with_fences_.join(epoch);
    if (fences && !task->ledger) unfollowed_with_fences_.join(epoch);
    if (is_parent && !task->ledger) unfollowed_parents_.join(epoch);
    return task;
  }

  void leave() {
    const Position end = std::move(ancestors_.back().end);
    for (const auto& record : ancestors_.back().records) still_running_.erase(record.get());
    ancestors_.pop_back();
    if (ancestors_.empty()) return;
    ancestors_.back().end.clock.join(end.clock);
    ancestors_.back().running_in->clock.join(end.clock);
  }

  Machine& machine_;
  TaskRecord root_;
  Chains chains_;
  Clock with_fences_, unfollowed_with_fences_, unfollowed_parents_;
  std::deque<Parent> ancestors_;
  std::set<const TaskRecord*> still_running_;
  std::map<uint64_t, History> histories_;  // by Allocation::id
};

}  // namespace

void finish_family(RunningLaunch& launch) {
  if (launch.operations().empty()) {
    launch.release();
  } else {
    Family(launch).run(launch);
  }
}

}  // namespace heddle::device
