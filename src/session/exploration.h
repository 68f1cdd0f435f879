// What a process tells `heddle explore` about each search, as attachments to its journal.
#pragma once

#include <string>
#include <vector>

#include "session/finding.h"

namespace heddle {

/// One step of the story that leads to an outcome.
struct StoryStep {
  // clang-format off
  enum class Action : uint8_t {
    read, write, update, fence, print, start, never_start, last_write, stuck, fault,
  };
  // clang-format on
  Action action = Action::read;
  std::string kernel;
  Site site;
  uint32_t threads = 1;  // so many did the same, and `site` names the first
  std::string subject;   // a variable, what was printed, or the cause of a fault
  int64_t offset = 0;    // in the variable, if that is larger than the access
  uint32_t size = 0;
  bool whole = true;
  uint64_t read = 0, written = 0;
  bool stale = false;  // a newer value had been written
  bool early = false;  // the value had not been written yet
};
using Story = std::vector<StoryStep>;

/// What CUDA allows but a search has not covered.
// clang-format off
enum class Omission : uint8_t {
  time, states, memory, old_writes, mixed_sizes, active_masks, clocks, promises, stream_work, host_race, racing_copies,
  mbarrier_order,
};
// clang-format on

/// What one run of the program may spend. It is no part of Settings, since no witness depends on it.
struct Budget {
  uint64_t states = ~uint64_t{0};
  uint64_t seconds = 120;
};
/// Holds the two numbers.
constexpr const char* kBudgetVariable = "HEDDLE_BUDGET";

constexpr const char* kForkTopic = "explore";

/// A point where the program can go on in several ways. Each way is a run of Execution::choices.
struct Fork {
  std::vector<uint32_t> taken;
  std::vector<std::vector<uint32_t>> others;
  Story story;
  bool hangs = false;
  bool fails = false;          // by an assert, a trap or a fault
  bool stops = false;          // no way on was found within the budget, or within this shard
  bool host_can_race = false;  // the launches use memory that host code can touch

  uint64_t states = 0, executions = 0;  // an execution is one move from a state
  uint64_t unexplored = 0;              // states that were reached and not followed up
  std::vector<Omission> omissions;
};

std::string encode(const Fork& fork);

}  // namespace heddle
