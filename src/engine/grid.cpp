#include "engine/grid.h"

#include <utility>

#include "engine/device_services.h"
#include "engine/processors.h"
#include "engine/runner.h"
#include "engine/special_registers.h"
#include "engine/threads.h"
#include "support/assert.h"

namespace heddle {
namespace {

// Waking a thread costs about as much as this many warp instructions.
constexpr uint64_t kWorthSharing = 4000;
// A budget is looked at between rounds, so a block's round should spend only a part of it.
constexpr uint64_t kRoundsInBudget = 4, kShortestSlice = 4;

unsigned cores_for(const Launch& launch, const Schedule& schedule, unsigned jobs) {
  if (schedule.processors > 1) return std::min(jobs, schedule.processors);
  const Kernel& kernel = *launch.kernel;
  const bool small = kernel.loops.empty() && !kernel.calls &&
                     launch.grid.count() * launch.warps_per_block() * kernel.code.size() < kWorthSharing;
  const bool interleaves = schedule.interleaving != Schedule::Interleaving::none && !schedule.isolated;
  // Only one worker can keep time from running backwards between blocks.
  const bool passes_time_on = kernel.publishes_time && kernel.block_order_matters;
  if (small || interleaves || passes_time_on || schedule.budget != 0 || !schedule.first.empty()) return 1;
  if (counts_on_own_multiprocessor(launch)) return 1;
  return std::min<uint64_t>({jobs, clusters_that_start(schedule, launch), schedule.room});
}

/// The mean number of instructions that a loop has, apart from those of the loops within it.
uint64_t mean_loop_length(const Kernel& kernel) {
  if (kernel.loops.empty()) return 0;
  uint64_t instructions = 0;
  for (const BasicBlock& block : kernel.blocks) instructions += block.loop == kNone ? 0 : block.end - block.first;
  return instructions / kernel.loops.size();
}

}  // namespace

Grid::Grid(const Launch& launch, Schedule schedule, WarpRules rules, unsigned jobs)
    : launch_(launch),
      schedule_(std::move(schedule)),
      clusters_(clusters_that_start(schedule_, launch)),
      loop_length_(mean_loop_length(*launch.kernel)),
      cores_(cores_for(launch, schedule_, jobs)),
      yields_to_peers_(launch.has_peers) {
  parameters_.bytes = const_cast<std::byte*>(launch.parameters.data());  // writes to it are refused
  parameters_.size = launch.parameters.size();
  parameters_.space = Space::param;
  if (launch.services != nullptr) launch.services->begin_attempt();
  rules.interleaves = schedule_.interleaving != Schedule::Interleaving::none;
  rules.takeover = schedule_.takeover;
  rules.lanes_descending = schedule_.descending;
  if (const uint64_t lap = loop_length_ * launch.warps_per_block(); schedule_.budget != 0 && lap != 0)
    rules.slice =
        static_cast<int32_t>(std::clamp<uint64_t>(schedule_.budget / kRoundsInBudget / lap, kShortestSlice, kSlice));
  HEDDLE_ASSERT(rules.interleaves ? schedule_.processors == 1 : schedule_.delays.empty());
  const unsigned count = std::max(cores_, schedule_.processors);
  for (unsigned number = 0; number < count; ++number) {
    Worker& worker = workers_.emplace_back(launch, rules);
    worker.parameters = &parameters_;
    worker.chooser = &choosers_.emplace_back(schedule_, launch);
    worker.core = core_of(number, count, cores_);
  }
}

Grid::Places Grid::claim(uint64_t most) {
  const uint64_t first = std::min(next_.fetch_add(most, std::memory_order_relaxed), clusters_);
  return {first, std::min(first + most, clusters_)};
}

uint64_t Grid::work_of(const Worker& worker, uint64_t finished_clusters) const {
  const uint64_t warps = finished_clusters * launch_.cluster.count() * launch_.warps_per_block();
  return (warps * launch_.kernel->code.size()) + ((worker.back_edges - worker.fruitless_spins) * loop_length_);
}

uint64_t Grid::work() const {
  uint64_t work = 0;
  for (const Worker& worker : workers_) work += work_of(worker, &worker == &workers_.front() ? finished_clusters_ : 0);
  return work;
}

void Grid::run_together() {
  const auto work = [this](Worker& worker, Processor* processor) {
    worker.has_company = cores_ > 1;
    worker.processor = processor;
    ++running_;
    try {
      Runner(*this, worker).run(kToTheEnd);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
      stopped_ = true;
    }
    --running_;
    worker.has_company = false;
    worker.processor = nullptr;
  };
  if (schedule_.processors > 1) {
    run_on_processors(workers_.size(), cores_,
                      [&](unsigned number, Processor& processor) { work(workers_[number], &processor); });
  } else {
    on_threads(workers_.size(), [&](unsigned number) { work(workers_[number], nullptr); });
  }
  stopped_ = false;
  if (error_) std::rethrow_exception(error_);
  // They stopped in no particular order.
  std::ranges::sort(left_over_, {}, [](const PooledCluster& cluster) { return cluster->index; });
  std::ranges::sort(returned_, std::greater());
}

Grid::End Grid::run(uint64_t rounds) {
  HEDDLE_ASSERT(rounds == kToTheEnd || workers_.size() == 1);
  try {
    if (workers_.size() > 1 && next_ == 0) run_together();
    // The checks of a pipeline cannot follow a block to another core; they start again with one.
    if (cores_ > 1 && !left_over_.empty() && launch_.kernel->is_pipelined && workers_[0].rules.tracks_definedness)
      return abandoned() ? End::abandoned : End::undecided;
    // Only one worker can prove a hang, so it takes over whatever the others could not finish.
    const bool done = left_over_.empty() && !has_unstarted_clusters();
    const End end = done ? End::finished : Runner(*this, workers_[0]).run(rounds);
    return abandoned() ? End::abandoned : end;
  } catch (Fault& fault) {
    fault_ = std::move(fault);
    return End::faulted;
  }
}

}  // namespace heddle
