#include "check/challenge.h"

#include <algorithm>

namespace heddle {

bool Challenge::has_error() const {
  const auto any_in = [](const std::vector<Finding>& some) {
    return std::ranges::count(some, Severity::error, &Finding::severity) != 0;
  };
  return end == Grid::End::undecided || any_in(findings) || (hang && any_in(hang->findings));
}

Challenge conclude_challenge(const Launch& launch, Trial& trial, uint32_t schedule, std::string_view hang_cause) {
  Challenge challenge{schedule, trial.end, std::move(trial.findings)};
  for (Finding& finding : challenge.findings) finding.execution.schedule = schedule;
  if (trial.end == Grid::End::stuck) {
    challenge.hang = describe_hang(launch, *trial.grid, hang_cause);
    for (Finding& finding : challenge.hang->findings) finding.execution.schedule = schedule;
  }
  trial.screen->roll_back();
  return challenge;
}

}  // namespace heddle
