// What `heddle explore` found, in words.
#pragma once

#include <string>
#include <vector>

#include "session/exploration.h"

namespace heddle {

struct Outcome {
  std::string output;  // the program's standard output
  int status = 0;
  bool hangs = false;
  bool fails = false;  // by an assert, a trap, a fault or a signal
  std::vector<std::string> story;
  std::string witness;  // a path
  Story steps;          // what `story` tells; a report that is read back lacks them
};

struct Exploration {
  std::vector<Outcome> outcomes;  // hangs and failures last
  uint64_t states = 0, executions = 0, runs = 0;
  double seconds = 0;

  /// Of two outcomes that look the same, the one with the shorter story stays. Returns the one that it has added.
  Outcome* add(Outcome outcome);
  void add(Exploration other);
  bool has_failure() const;
  /// The program's own, if all outcomes agree on it; or else 0.
  int status() const;
  std::string summary(bool complete) const;
};

/// "prints "1", exits with 2".
std::string describe(const Outcome& outcome);
/// "block 0 thread 3 writes flag = 1".
std::string describe(const StoryStep& step);
std::string describe(Omission omission);
/// A line for each step.
std::vector<std::string> tell(const Story& story);

}  // namespace heddle
