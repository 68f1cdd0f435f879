// Checking a launch under one schedule. It takes one or more passes, each rolled back before the next:
//
//   1. The screen alone, on all cores. Most launches need no more.
//   2. If that suspects anything: the exact detector on the suspect lines, on one core. It takes another pass each
//      time that it has to look closer (check/races/diagnosis.h).
//   3. If there is something to show and a page is wanted: once more, to record the timeline.
//
// Findings come from the last pass only, so they do not depend on the number of cores.
#pragma once

#include "check/analysis.h"
#include "check/races/race_findings.h"
#include "engine/grid.h"
#include "screen/screen.h"
#include "timeline/recorder.h"

namespace heddle {

struct Trial {
  std::unique_ptr<Grid> grid;
  std::unique_ptr<Screen> screen;  // of the last pass, whose changes to memory stand until it is rolled back
  Grid::End end = Grid::End::finished;
  std::vector<Finding> findings;
  std::vector<std::unique_ptr<Analysis>> analyses;
  std::unique_ptr<TimelineRecorder> timeline;  // if the settings ask for one, and there is something to show

  template <class Wanted>
  Wanted* find() const {
    for (const std::unique_ptr<Analysis>& analysis : analyses) {
      if (auto* wanted = dynamic_cast<Wanted*>(analysis.get())) return wanted;
    }
    return nullptr;
  }
};

/// What earlier schedules of a launch have shown, so that later ones need fewer passes.
struct Suspicions {
  Suspects watched;
  Suspects doubted_in_pipelines;
  Diagnosis diagnosis;
};

struct TrialOptions {
  AnalysisFactory extra;        // beside the registered ones
  bool wants_timeline = false;  // even if it finds nothing
  bool only_screens = false;    // whatever the screen suspects
};

Trial run_trial(const Pass& pass, Suspicions& suspicions, const TrialOptions& options = {});

/// What the engine itself reported during a run, the fault included.
std::vector<Finding> engine_findings(Grid& grid, Grid::End end);

}  // namespace heddle
