// The kinds of Launcher::Job.
#pragma once

#include "advice/advisor.h"
#include "check/followed_launch.h"
#include "check/launch_job.h"
#include "check/races/early_accesses.h"
#include "check/schedules/search.h"
#include "timeline/recorder.h"

namespace heddle {

/// Runs a launch under the friendly schedule, and reports only what stops it.
class RunJob : public Launcher::Job {
 public:
  RunJob(Launch launch, const Settings& settings, Journal& journal, Profiler* profiler = nullptr)
      : launch_(std::move(launch)), settings_(settings), journal_(journal), profiler_(profiler) {}

  bool advance(bool peers_have_moved) override;
  bool stop_giving_way() override;
  void give_up() override;
  LaunchResult& result() override { return result_; }

 protected:
  /// Takes in the end of a run. Returns whether the launch is over.
  bool conclude(Grid& grid, Grid::End end, std::vector<Finding> findings);
  void report(Finding finding, uint32_t schedule);
  void publish_timelines();

  Launch launch_;
  const Settings& settings_;
  Journal& journal_;
  Grid* suspended_ = nullptr;
  std::vector<Finding> hang_;  // while it is suspended, unless it only gives way to its peers
  LaunchResult result_;

  struct Drawing {
    std::unique_ptr<TimelineRecorder> recorder;
    std::vector<Finding> findings;
  };
  std::map<uint32_t, Drawing> drawings_;  // by schedule

 private:
  void attach_meters();

  Profiler* profiler_;
  std::vector<std::shared_ptr<Meter>> meters_;  // they outlive the workers
  std::unique_ptr<Grid> grid_;
  StallWatch stalls_;
};

/// Checks a launch under the friendly schedule, which is kept, and then searches its other executions.
class CheckJob : public RunJob {
 public:
  CheckJob(Launch launch, const Settings& settings, Journal& journal, std::vector<Signal> concurrent, Advisor& advisor,
           Coverage& coverage)
      : RunJob(std::move(launch), settings, journal),
        concurrent_(std::move(concurrent)),
        advisor_(advisor),
        coverage_(coverage) {}

  bool advance(bool peers_have_moved) override;
  void give_up() override;

 private:
  bool check();
  void follow();
  bool resume(bool peers_have_moved);
  void report_followed();
  void gather_advice();
  Trial commit();
  std::vector<HostileRun> search(Trial& committed);

  std::vector<Signal> concurrent_;
  Advisor& advisor_;
  Coverage& coverage_;  // of its kernel
  Suspicions suspicions_;

  struct Following {
    Exchange exchange;  // unless the device has one
    std::optional<FollowedLaunch> launch;
    EarlyAccesses early;
    std::set<std::pair<Cause, uint32_t>> reported;  // before it started again: causes and PTX lines
    std::optional<Finding> waited;                  // for work that need not run beside it
  };
  std::unique_ptr<Following> following_;
};

}  // namespace heddle
