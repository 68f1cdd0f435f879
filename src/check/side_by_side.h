// A launch whose blocks must run in a fixed order uses one core for each schedule. So once one hostile schedule has
// shown what the launch touches, the others run at the same time, on copies of that memory, beside the one that is
// committed.
//
// The result is taken only if it must be what running them in turn would give: none found an error, and none learnt
// anything that the next would have been told.
#pragma once

#include <chrono>

#include "check/challenge.h"

namespace heddle {

struct SideBySide {
  std::vector<Challenge> challenges;
  Trial committed;
};

/// `first` has just been rolled back, and took `time`.
bool is_worth_copying(const Trial& first, std::chrono::nanoseconds time, const Settings& settings);

/// If it returns nothing, memory is as it was.
std::optional<SideBySide> run_side_by_side(const Launch& launch, const Settings& settings,
                                           std::span<const uint32_t> hostile, const Leads& leads,
                                           const Footprint& expected);

}  // namespace heddle
