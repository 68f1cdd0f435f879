#pragma once

#include "report/report.h"

namespace heddle {

/// What one run of the program under `explore` came to.
struct Run {
  std::optional<Outcome> outcome;
  std::vector<uint32_t> choices;              // that lead to it
  std::vector<std::vector<uint32_t>> others;  // that lead to the runs which it has shown to be needed
  bool host_can_race = false;
  uint64_t unexplored = 0;
};

/// Takes the forks out of the report's attachments, and adds their figures and gaps to it.
Run read_run(Report& report, std::string output);

}  // namespace heddle
