#pragma once

#include "device/machine.h"
#include "device/running_launch.h"

namespace heddle::device {

struct Queue::Task {
  Work work;
  Clock after;
  TaskRecord record;
  std::unique_ptr<RunningLaunch> job;
  std::shared_ptr<bool> returned;  // of a host function that has been called
  bool held = false;               // until `explore` has decided how to run it

  bool finish(Role role, const char* operation, Footprint footprint) {
    record.role = role;
    record.operation = operation;
    machine().races.add(record, after, std::move(footprint));
    return true;
  }
};

}  // namespace heddle::device
