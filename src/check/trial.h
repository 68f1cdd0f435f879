// Checking a launch under one schedule. The first pass runs at full speed with the screen alone. If that suspects
// anything, the launch is rolled back and repeated on one worker with the exact detector, until a pass leaves no
// question open. Only that last pass gives findings, so they do not depend on the number of workers.
#pragma once

#include <memory>

#include "check/early_accesses.h"
#include "check/race_findings.h"
#include "engine/grid.h"
#include "screen/screen.h"
#include "timeline/recorder.h"

namespace heddle {

struct Trial {
  std::unique_ptr<Grid> grid;
  std::unique_ptr<Screen> screen;  // of the last pass, whose changes to memory stand until it is rolled back
  Grid::End end = Grid::End::finished;
  std::vector<Finding> findings;
  std::deque<EarlyAccesses> early;             // by worker, if the launch starts early
  std::unique_ptr<TimelineRecorder> timeline;  // if the settings ask for one, and there is something to show
};

/// What earlier schedules of a launch have shown, so that later ones need fewer passes.
struct Leads {
  Suspects watched;
  Suspects doubted_in_pipelines;
  Inquiry inquiry;
  bool on_one_worker = false;
  bool needs_interpreter = false;  // the exact detector has found something
  bool wants_timeline = false;     // even if the next trial finds nothing
};

/// `extra`, if any, observes the last pass; it is made anew for each.
Trial run_trial(const Launch& launch, const Settings& settings, const Schedule& schedule, Leads& leads,
                const std::function<Observer*()>& extra = {});

/// What the engine itself reported during a run, the fault included.
std::vector<Finding> engine_findings(Grid& grid, Grid::End end);

}  // namespace heddle
