#pragma once

#include "device/launches/running_launch.h"
#include "device/machine.h"

namespace heddle::device {

constexpr std::chrono::milliseconds kRetryInterval{1};

struct Queue::Task {
  Work work;
  Clock after;  // the tasks that it follows
  TaskRecord record;
  bool held = false;  // until `explore` has decided how to run it

  // Of a launch:
  std::unique_ptr<RunningLaunch> job;
  Overlaps overlaps;
  uint64_t moves_seen = 0, moves_elsewhere_seen = 0;  // when it was last suspended

  // Of a host function:
  bool deferred = false;
  std::shared_ptr<bool> returned;  // once it has been called

  bool finish(TaskRaces& races, Role role, const char* operation, Footprint footprint,
              std::optional<SavedWrites> overwritten = {}) {
    record.role = role;
    record.operation = operation;
    races.add(std::move(record), {std::move(footprint), std::move(overwritten)});
    return true;
  }
};

}  // namespace heddle::device
