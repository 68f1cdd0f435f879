// The search for other executions of a launch, once the committed one has been recorded. It runs, in this order:
//
//   - the blind hostile schedules, each within a budget;
//   - the schedules that analyses predict from the record;
//   - each blind one again on just the blocks of a dependency that it has not met (prediction/dependencies.h).
//
// Every one is a real execution, so what it finds has a witness. Each is rolled back.
#pragma once

#include <set>

#include "check/fixes/fixes.h"
#include "check/hangs/hang_findings.h"
#include "check/prediction/dependencies.h"
#include "check/trial.h"

namespace heddle {

/// What the searches of a kernel's earlier launches have covered.
struct Coverage {
  uint64_t launches = 0;                                   // that had a choice
  uint64_t work = 0;                                       // of those
  std::set<std::pair<uint32_t, Dependency>> dependencies;  // with the number of the blind schedule
  std::set<std::pair<uint32_t, uint32_t>> predictions;
  Fixes fixes;
};

/// What is left of a trial under a hostile schedule.
struct HostileRun {
  uint32_t number = 0;
  Grid::End end = Grid::End::finished;
  std::vector<Finding> findings;
  std::vector<Finding> hang;
  std::unique_ptr<TimelineRecorder> timeline;
};

class Search {
 public:
  /// `concurrent` is as for Launcher::start.
  Search(const Launch& launch, const Settings& settings, const Trial& committed, Suspicions& suspicions,
         Coverage& coverage, std::span<const Signal> concurrent);

  /// If not, `run` would do nothing.
  bool has_work() const;
  /// Memory must be as it was before the launch, and is left so.
  std::vector<HostileRun> run();
  /// The blind schedules that were left out or stopped early for lack of budget.
  uint64_t schedules_cut() const { return cut_; }

 private:
  bool is_in_shard(uint32_t number) const;
  std::vector<uint32_t> blind_numbers() const;
  std::vector<std::vector<uint64_t>> groups_to_focus_on(uint32_t number) const;
  bool replay();
  void run_blind(uint32_t number);
  void run_focused(uint32_t number);
  void run_walks(const Schedule& random);
  void run_predicted(const Prediction& prediction);
  Grid::End run_one(Schedule schedule, uint32_t number, uint32_t blind_number = 0, Cause hang_cause = {});
  void explain(Hang& hang) const;

  const Launch& launch_;
  const Settings& settings_;
  const Dependencies* record_;
  Suspicions& suspicions_;
  Coverage& coverage_;
  std::span<const Signal> concurrent_;

  bool is_first_ = false;  // of the kernel's launches with a choice
  std::vector<uint32_t> numbers_;
  bool runs_blind_ = false;
  std::map<Dependency, Dependencies::Blocks> dependencies_;
  std::vector<Prediction> predictions_;
  uint32_t next_number_;
  uint64_t cut_ = 0;
  std::vector<HostileRun> runs_;
};

}  // namespace heddle
