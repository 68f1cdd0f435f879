// The schedules that a launch is tried under. The what-if options pin their part of every one.
#pragma once

#include "engine/schedule.h"
#include "engine/worker.h"

namespace heddle {

/// Schedule 0 is friendly: ascending blocks, with all the device's room. The others are hostile.
Schedule schedule_for(const Launch& launch, const Settings& settings, uint32_t number);
WarpRules rules_for(const Settings& settings, bool checks);

}  // namespace heddle
