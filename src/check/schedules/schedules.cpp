#include "check/schedules/schedules.h"

#include <algorithm>

#include "engine/load_store.h"
#include "engine/special_registers.h"

namespace heddle {
namespace {

using Interleaving = Schedule::Interleaving;

// Enough for blocks to meet in a lock or a protocol. More would only add spinners.
constexpr uint32_t kMingling = 4;

// Enough tiles for one cluster to go round every ring of its pipeline, and few enough to leave work for other cores.
constexpr uint32_t kTakeover = 8;

constexpr uint32_t kInTurn = 3;  // the number of that schedule
constexpr uint64_t kBudget = 1 << 16;

// A launch with fewer warp instructions than this gains nothing from processors. A loop is guessed to run 16 times.
constexpr uint64_t kWorthProcessors = 1 << 18, kLapsGuessed = 16;
// A short kernel does little between its atomics, and needs many processors to fill an epoch. A long one has more
// registers to keep in the cache.
constexpr uint32_t kProcessors = 32, kProcessorsIfShort = 128, kFewestProcessors = 8;
constexpr size_t kShortKernel = 256;  // instructions

Schedule hostile(uint32_t number) {
  switch (number) {
    case 1: return {.order = BlockOrder::descending, .descending = true};
    case 2: return {.descending = true};
    case kInTurn: return {.room = kMingling, .fills_room = true, .interleaving = Interleaving::in_turn};
    default:
      return {.order = BlockOrder::random,
              .room = kMingling,
              .fills_room = true,
              .descending = number % 2 == 1,
              .interleaving = Interleaving::random,
              .reads_stale = true};
  }
}

/// It depends on the launch alone, since it decides the order of atomics.
uint32_t processors_for(const Launch& launch, uint32_t room) {
  const Kernel& kernel = *launch.kernel;
  const uint64_t work =
      launch.grid.count() * launch.warps_per_block() * kernel.code.size() * (kernel.loops.empty() ? 1 : kLapsGuessed);
  const uint32_t wanted = kernel.code.size() <= kShortKernel ? kProcessorsIfShort : kProcessors;
  const auto count = static_cast<uint32_t>(std::min<uint64_t>({wanted, room, launch.clusters()}));
  const bool gains = kernel.block_order_matters && !kernel.publishes_time && work >= kWorthProcessors &&
                     !counts_on_own_multiprocessor(launch);
  return gains && count >= kFewestProcessors ? count : 1;
}

}  // namespace

Schedule schedule_for(const Launch& launch, const Settings& settings, uint32_t number) {
  const auto clusters_in = [&](uint64_t blocks) {
    return static_cast<uint32_t>(std::max<uint64_t>(blocks / launch.cluster.count(), 1));
  };
  const bool is_friendly = number == 0 || number == settings.schedules + 1;
  Schedule schedule = is_friendly ? Schedule{.room = clusters_in(launch.resident_blocks)} : hostile(number);
  schedule.withholds_signals = is_friendly && number != 0;
  schedule.gives_up = number != 0;
  if (number == 0 && launch.kernel->cancels_clusters) schedule.takeover = kTakeover;
  schedule.budget = is_friendly ? 0 : settings.schedule_budget.value_or(kBudget);
  if (!is_friendly && !launch.kernel->block_order_matters) {
    schedule.isolated = true;
    schedule.room = clusters_in(launch.resident_blocks);
  }
  // Stale reads need the exact detector, so they are tried only where a load could make use of them.
  schedule.reads_stale =
      schedule.reads_stale && std::ranges::any_of(launch.kernel->code, [](const Instruction& it) {
        return it.op == Op::load && it.memory.is_strong() && (it.memory.polls || !it.memory.is_volatile);
      });
  schedule.seed = (settings.seed * 0x9e3779b97f4a7c15) + (uint64_t{number} << 32) + (launch.ordinal << 8);
  if (launch.cooperative) schedule.room = clusters_in(launch.grid.count());
  if (settings.block_order) schedule.order = *settings.block_order;
  if (settings.resident_blocks) schedule.room = clusters_in(*settings.resident_blocks);
  if (settings.resident_warps)
    schedule.room = std::min(schedule.room, clusters_in(*settings.resident_warps / launch.warps_per_block()));
  if (is_friendly && settings.mode == Mode::check) schedule.processors = processors_for(launch, schedule.room);
  return schedule;
}

Schedule focus(const Launch& launch, const Settings& settings, Schedule schedule, std::vector<uint64_t> clusters) {
  // Most of these clusters never start, since others do their work.
  if (schedule.takeover != 1) return schedule;
  // With room to spare, a hang would be proved only after all other clusters had run.
  const bool room_is_free = !launch.cooperative && !settings.resident_blocks && !settings.resident_warps;
  if (room_is_free && schedule.fills_room) schedule.room = clusters.size();
  if (schedule.order == BlockOrder::descending) std::ranges::reverse(clusters);
  schedule.first = std::move(clusters);
  schedule.only_first = true;
  return schedule;
}

Schedule schedule_with_delays(const Launch& launch, const Settings& settings, std::vector<uint64_t> clusters,
                              std::vector<Delay> delays) {
  Settings enough = settings;
  enough.schedules = kInTurn;
  Schedule schedule = focus(launch, settings, schedule_for(launch, enough, kInTurn), std::move(clusters));
  schedule.delays = std::move(delays);
  return schedule;
}

uint64_t cluster_of(const Launch& launch, uint64_t block) {
  const Dim3 at = launch.grid.position_of(block), extent = launch.cluster;
  const Dim3 clusters{launch.grid.x / extent.x, launch.grid.y / extent.y, launch.grid.z / extent.z};
  return clusters.index_of({at.x / extent.x, at.y / extent.y, at.z / extent.z});
}

WarpRules rules_for(const Settings& settings, bool checks) {
  return {.tracks_definedness = checks,
          .lockstep_width = settings.lockstep_width,
          .resident_warps = settings.resident_warps.value_or(kMaxWarpsPerBlock)};
}

}  // namespace heddle
