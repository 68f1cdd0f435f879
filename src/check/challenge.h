// What is left of a trial under a hostile schedule once it has been rolled back.
#pragma once

#include "check/hang_findings.h"
#include "check/trial.h"

namespace heddle {

struct Challenge {
  uint32_t schedule = 0;
  Grid::End end = Grid::End::finished;
  std::vector<Finding> findings;
  std::optional<Hang> hang;

  bool has_error() const;
};

/// Rolls the trial back. `hang_cause` is as for describe_hang.
Challenge conclude_challenge(const Launch& launch, Trial& trial, uint32_t schedule, std::string_view hang_cause);

}  // namespace heddle
