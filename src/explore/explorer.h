// What the device calls under `heddle explore`.
//
// It searches a batch of launches, goes on with one of their endings, and tells the command line of the others. For
// each of those the program is run again, with choices that lead to it.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "engine/fault.h"
#include "explore/task.h"
#include "session/exploration.h"
#include "session/journal.h"

namespace heddle::explore {

struct Batch {
  Failure failure = Failure::none;
  size_t failed_task = 0;
  std::string printed;
  std::vector<Touched> touched;  // in any execution
};

/// Lasts as long as the process.
class Explorer {
 public:
  Explorer(const Settings& settings, Journal& journal);

  /// Leaves memory as the chosen ending has it. Throws Error.
  Batch run(std::vector<Task> tasks);
  /// One of `count` ways for the device to answer the host. The others get runs of their own.
  uint32_t choose(uint32_t count);
  /// Stream work has used memory that host code can touch.
  void note_host_memory();
  /// The device has done something in one way that CUDA may do in others.
  void omit(Omission omission);

 private:
  const Settings& settings_;
  Journal& journal_;
  std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
  std::span<const uint32_t> choices_;  // not yet followed
  Budget budget_;                      // the states are those that are left
  bool was_split_ = false;
};

}  // namespace heddle::explore
