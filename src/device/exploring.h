// Stream work under `heddle explore`.
//
// Tasks are held until the host waits for one, and then all that may overlap are searched together. Work that the host
// submits later can still overlap a task that it did not wait for; if they share an allocation, that is an omission.
#pragma once

#include <chrono>

#include "device/order/clock.h"
#include "explore/explorer.h"

namespace heddle::device {

class Queue;

struct Exploring {
  Exploring(const Settings& settings, Journal& journal) : explorer(settings, journal) {}

  /// The host may be spinning on memory, with no CUDA call that would set the device going.
  bool has_waited_too_long(const Queue& queue);

  /// A task that has run, and that the host has not waited for.
  struct Use {
    Epoch epoch;
    uint64_t allocation = 0;  // its address
    bool writes = false;
  };

  explore::Explorer explorer;
  std::vector<Use> unawaited;
  std::chrono::steady_clock::time_point last_submitted;
};

}  // namespace heddle::device
