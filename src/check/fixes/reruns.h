// Running a launch again, edited or not, on no more of it than shows its races. Each run is rolled back.
#pragma once

#include "check/fixes/edits.h"
#include "check/trial.h"

namespace heddle::fixes {

/// Equal for findings about the same lines, whatever an edit makes of their cause.
std::string place_of(const Finding& finding);

/// A word that an atomic counts in, and whose count the kernel uses.
struct Counter {
  Allocation* allocation = nullptr;
  uint64_t offset = 0, start = 0;
  unsigned size = 0;
  uint32_t pc = 0;
};

struct Rerun {
  Grid::End end = Grid::End::finished;
  std::map<std::string, Finding> findings;  // by place: the gravest
  std::set<std::string> between_blocks;     // the places at which some finding has two blocks
  std::set<uint32_t> splits;                // branches at which a warp parted
  std::vector<Counter> counters;            // that did not start at zero

  /// A race within a block does not stand for one between blocks, which its fix would leave.
  bool shows(const Finding& finding) const;
};

class Reruns {
 public:
  /// `work` is that of the whole launch. Memory must be as it was before the launch.
  Reruns(const Launch& launch, const Settings& settings, const Suspicions& suspicions, uint64_t work);

  /// Finds a small part of the schedule in which the first of the races shows again, and keeps to that from now on.
  std::optional<Rerun> reproduce(const Schedule& schedule, std::span<const Finding* const> races);
  /// Nothing once the allowance is spent.
  std::optional<Rerun> run(std::span<const Edit> edits);
  std::optional<Rerun> run_from_zero(std::span<const Counter> counters);
  /// How many blocks a rerun has, unless it has all.
  std::optional<uint64_t> blocks() const;

 private:
  std::optional<Rerun> run_once(std::span<const Edit> edits, uint64_t budget);

  const Launch& launch_;
  Settings settings_;
  Suspicions suspicions_;
  std::set<uint32_t> used_loads_;
  uint64_t work_;
  int64_t allowance_;  // in warp instructions
  Schedule schedule_;
};

}  // namespace heddle::fixes
