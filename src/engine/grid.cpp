#include "engine/grid.h"

#include <numeric>
#include <random>
#include <utility>

#include "engine/device_services.h"
#include "engine/runner.h"
#include "engine/threads.h"

namespace heddle {
namespace {

// Waking a thread costs about as much as this many warp instructions.
constexpr uint64_t kWorthSharing = 4000;

unsigned workers_for(const Launch& launch, const Schedule& schedule, unsigned jobs) {
  const Kernel& kernel = *launch.kernel;
  const bool small = kernel.loops.empty() && !kernel.calls &&
                     launch.grid.count() * launch.warps_per_block() * kernel.code.size() < kWorthSharing;
  if (small || (schedule.interleaving != Schedule::Interleaving::none && !schedule.isolated)) return 1;
  return std::min<uint64_t>({jobs, launch.clusters(), schedule.room});
}

}  // namespace

Grid::Grid(const Launch& launch, const Schedule& schedule, WarpRules rules, unsigned jobs)
    : launch_(launch), schedule_(schedule), clusters_(launch.clusters()) {
  parameters_.bytes = const_cast<std::byte*>(launch.parameters.data());  // writes to it are refused
  parameters_.size = launch.parameters.size();
  parameters_.space = Space::param;
  if (launch.services != nullptr) launch.services->begin_attempt();
  rules.interleaves = schedule.interleaving != Schedule::Interleaving::none;
  rules.lanes_descending = schedule.descending;
  for (unsigned count = workers_for(launch, schedule, jobs); count != 0; --count) {
    workers_.emplace_back(launch, rules).parameters = &parameters_;
  }
  if (schedule.order == BlockOrder::random) {
    stride_ = (std::mt19937_64(schedule.seed)() % clusters_) + 1;
    while (std::gcd(stride_, clusters_) != 1) ++stride_;
  }
}

std::pair<uint64_t, uint64_t> Grid::claim(uint64_t most) {
  const uint64_t first = std::min(next_.fetch_add(most, std::memory_order_relaxed), clusters_);
  return {first, std::min(first + most, clusters_)};
}

uint64_t Grid::cluster_at(uint64_t place) const {
  switch (schedule_.order) {
    case BlockOrder::ascending: return place;
    case BlockOrder::descending: return clusters_ - 1 - place;
    case BlockOrder::random: break;
  }
  return ((static_cast<unsigned __int128>(place) * stride_) + (schedule_.seed >> 8)) % clusters_;
}

void Grid::run_in_parallel() {
  const auto work = [this](Worker& worker) {
    worker.has_company = true;
    ++running_;
    try {
      Runner(*this, worker).run();
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
      stopped_ = true;
    }
    --running_;
    worker.has_company = false;
  };
  on_threads(workers_.size(), [&](unsigned index) { work(workers_[index]); });
  stopped_ = false;
  if (error_) std::rethrow_exception(error_);
}

Grid::End Grid::run() {
  try {
    if (workers_.size() > 1 && next_ == 0) run_in_parallel();
    // The checks of a pipeline cannot follow a block to another worker; they start again with one.
    if (workers_.size() > 1 && !left_over_.empty() && launch_.kernel->is_pipelined &&
        workers_[0].rules.tracks_definedness)
      return abandoned() ? End::abandoned : End::undecided;
    // Only one worker can prove a hang, so it takes over whatever the others could not finish.
    const bool done = left_over_.empty() && unstarted_clusters() == 0;
    const End end = done ? End::finished : Runner(*this, workers_[0]).run();
    return abandoned() ? End::abandoned : end;
  } catch (Fault& fault) {
    fault_ = std::move(fault);
    return End::faulted;
  }
}

}  // namespace heddle
