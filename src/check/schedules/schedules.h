// The schedules that a launch is tried under. The what-if options pin their part of every one.
#pragma once

#include "engine/worker.h"
#include "session/schedule.h"

namespace heddle {

/// Schedule 0 is friendly: ascending blocks, with all the device's room. The others are hostile. The one after the last
/// that the settings ask for is the friendly one with other streams held back.
Schedule schedule_for(const Launch& launch, const Settings& settings, uint32_t number);
/// The same, but these clusters, given in ascending order, start first and end it.
Schedule focus(const Launch& launch, const Settings& settings, Schedule schedule, std::vector<uint64_t> clusters);
/// These clusters take turns.
Schedule schedule_with_delays(const Launch& launch, const Settings& settings, std::vector<uint64_t> clusters,
                              std::vector<Delay> delays);
/// The number by which a schedule names the cluster that holds this block.
uint64_t cluster_of(const Launch& launch, uint64_t block);

WarpRules rules_for(const Settings& settings, bool checks);

}  // namespace heddle
