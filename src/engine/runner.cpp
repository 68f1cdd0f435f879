#include "engine/runner.h"

#include <cfenv>
#include <thread>
#include <utility>

#include "engine/interpreter.h"
#include "support/error.h"

namespace heddle {
namespace {

using Interleaving = Schedule::Interleaving;

constexpr uint64_t kFirstCheckpoint =
    8;  // rounds without a cluster finishing; it doubles, so proofs cost a fixed share
constexpr uint64_t kFirstInterleavedCheckpoint = 512;  // such rounds are short
constexpr uint64_t kShortestProof = 8;
constexpr uint64_t kRoundsPerProofRound = 32;
constexpr uint64_t kWaitingBudget = 1 << 23;  // turns
constexpr uint64_t kLastResort = 8;           // times that, in the schedule that is kept
constexpr uint64_t kDebugSlowdown = 16;
constexpr uint64_t kBusyBudget = 1 << 26;  // back edges
// A cycle that only some interleavings keep up is soon left by chance, so small launches are watched from the start.
constexpr uint64_t kMostWarpsWatched = 8;
constexpr uint64_t kRoundsWatched = 512;
constexpr uint64_t kRoundsPerPriority = 16;
// Entry protocols go wrong when all contenders are inside them at once, so a random schedule starts with all level.
constexpr uint64_t kOpeningRounds = 4;

/// Instructions assume IEEE defaults, whatever the host program has set.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&host_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&host_); }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;

 private:
  std::fenv_t host_;
};

uint64_t scramble(uint64_t value) {  // SplitMix64
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace

Runner::Runner(Grid& grid, Worker& worker)
    : grid_(grid), worker_(worker), schedule_(grid.schedule_), random_state_(schedule_.seed) {
  if (worker.has_company) return;
  resident_ = std::exchange(grid.left_over_, {});
  seats_ = resident_.size();
  grid.occupied_ = seats_;
  for (const PooledCluster& cluster : resident_) {
    for (Block& block : cluster->blocks) block.worker = &worker;
  }
}

Runner::~Runner() {
  grid_.occupied_ -= seats_ - resident_.size();
  if (resident_.empty()) return;
  const std::scoped_lock lock(grid_.mutex_);
  std::ranges::move(resident_, std::back_inserter(grid_.left_over_));
}

uint64_t Runner::random() { return scramble(random_state_ += 0x9e3779b97f4a7c15); }

bool Runner::claim_place() {
  if (next_place_ != end_place_) return true;
  // Claiming several at once spares the shared counter, but would hold back a block that another waits for.
  const bool in_bulk =
      !worker_.launch.kernel->block_order_matters && (worker_.has_company || !worker_.launch.kernel->schedule_matters);
  const uint64_t share = grid_.unstarted_clusters() / (8 * grid_.workers_.size());
  std::tie(next_place_, end_place_) = grid_.claim(in_bulk ? std::clamp<uint64_t>(share, 1, 64) : 1);
  return next_place_ != end_place_;
}

bool Runner::replace(Block& block) {
  if (grid_.must_stop() || !claim_place()) return false;
  end_block(block);
  place_cluster(*block.cluster, worker_, grid_.cluster_at(next_place_++));
  return replaced_ = true;
}

bool Runner::start_another() {
  if (schedule_.isolated && !resident_.empty()) return false;
  if (resident_.size() == seats_) {
    if (grid_.occupied_++ >= schedule_.room) {
      --grid_.occupied_;
      return false;
    }
    ++seats_;
  }
  if (!claim_place()) return false;
  if (spare_.empty())
    spare_.push_back(make_cluster(worker_.launch, grid_.serials_.fetch_add(worker_.launch.cluster.count())));
  resident_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  start_cluster(*resident_.back(), worker_, grid_.cluster_at(next_place_++));
  if (schedule_.isolated) {
    random_state_ = schedule_.seed + scramble(resident_.back()->index);
    rounds_ = 0;
  }
  return true;
}

bool Runner::retire_finished() {
  const size_t before = resident_.size();
  for (PooledCluster& cluster : resident_) {
    if (cluster->live_blocks == 0) spare_.push_back(std::move(cluster));
  }
  std::erase(resident_, nullptr);
  return std::exchange(replaced_, false) || resident_.size() != before;
}

bool Runner::give_turn(Warp& warp, LaneMask held_back) {
  const LaneMask runnable = warp.lanes_in(Wait::none) & ~held_back;
  if (runnable == 0) return false;
  ++turns_;
  if (proof_) warp.slice = 1;
  const Stop stop = run_warp(warp, held_back);
  if (proof_) proof_->after_turn(warp, warp.stepped);
  return stop != Stop::spinning;
}

bool Runner::run_block(Block& block) {
  bool progress = false;
  // While warps only meet at barriers, the block keeps the core and its cache.
  for (bool again = true; again;) {
    bool ran = block.has_met && worker_.fast_tier && !proof_;
    const bool alone = resident_.size() == 1 && block.cluster->blocks.size() == 1 && !schedule_.fills_room;
    if (ran) worker_.fast_tier->run_block(block, alone ? this : nullptr);
    bool yielded = proof_.has_value();
    const uint32_t admitted = block.live_warps & lanes_below(worker_.first_unadmitted_warp(block));
    for (uint32_t rest = admitted; rest != 0;) {
      const unsigned index = schedule_.descending ? last_lane(rest) : first_lane(rest);
      rest &= ~lane_bit(index);
      Warp& warp = block.warps[index];
      warp.yielded = warp.stepped = 0;
      ran |= give_turn(warp);
      yielded |= warp.yielded != 0;
      if (block.has_met && warp.stepped != 0) break;
    }
    progress |= ran;
    again = ran && !yielded && block.live_warps != 0;
  }
  return progress;
}

bool Runner::run_block_at_random(Block& block) {
  bool progress = false;
  for (const unsigned index : EachLane{block.live_warps & lanes_below(worker_.first_unadmitted_warp(block))}) {
    Warp& warp = block.warps[index];
    const uint64_t identity = (block.index * kMaxWarpsPerBlock) + index;
    const uint64_t priority = scramble(schedule_.seed + scramble(identity) + (rounds_ / kRoundsPerPriority)) % 4;
    // From up to three turns in a round down to one in eight rounds.
    uint64_t turns = priority == 0 ? random() % 4 : uint64_t{random() % (uint64_t{1} << priority) == 0};
    if (rounds_ <= kOpeningRounds) turns = 1;
    for (; turns != 0 && warp.live != 0; --turns) {
      const bool splits = rounds_ > kOpeningRounds && worker_.rules.lockstep_width == 0 && random() % 4 == 0;
      progress |= give_turn(warp, splits ? static_cast<LaneMask>(random()) : 0);
    }
  }
  return progress;
}

bool Runner::run_one_lane() {
  std::vector<Warp*> runnable;
  for (const PooledCluster& cluster : resident_) {
    for (Block& block : cluster->blocks) {
      for (const unsigned index : EachLane{block.live_warps & lanes_below(worker_.first_unadmitted_warp(block))}) {
        if (block.warps[index].lanes_in(Wait::none) != 0) runnable.push_back(&block.warps[index]);
      }
    }
  }
  if (runnable.empty()) return false;
  Warp& warp = *runnable[random() % runnable.size()];
  LaneMask lanes = warp.lanes_in(Wait::none);
  for (uint64_t skipped = random() % std::popcount(lanes); skipped != 0; --skipped) lanes &= lanes - 1;
  give_turn(warp, worker_.rules.lockstep_width == 0 ? ~lane_bit(first_lane(lanes)) : 0);
  if (warp.block->live_warps == 0) end_block(*warp.block);
  return true;
}

bool Runner::run_round() {
  if (schedule_.interleaving == Interleaving::stepwise) return run_one_lane();
  const uint64_t changes = worker_.strong_changes;
  bool progress = false;
  ++rounds_;
  for (const PooledCluster& cluster : resident_) {
    for (size_t index = 0; index < cluster->blocks.size(); ++index) {
      Block& block = cluster->blocks[schedule_.descending ? cluster->blocks.size() - 1 - index : index];
      if (block.live_warps == 0) continue;
      progress |= schedule_.interleaving == Interleaving::random ? run_block_at_random(block) : run_block(block);
      if (block.live_warps == 0) end_block(block);
    }
  }
  return progress || worker_.strong_changes != changes;
}

bool Runner::proves_stall(uint64_t rounds) {
  proof_.emplace(worker_);
  std::optional<Stall> stall;
  for (; rounds != 0 && !stall; --rounds) {
    run_round();
    if (std::ranges::any_of(resident_, [](const PooledCluster& cluster) { return cluster->live_blocks == 0; })) break;
    stall = proof_->after_round(resident_);
  }
  proof_.reset();
  if (stall && !worker_.has_company) grid_.stall_ = *stall;
  return stall.has_value();
}

/// For a worker whose own blocks are stuck. Returns false once another worker has freed them.
bool Runner::all_workers_stuck(uint64_t rounds) {
  ++grid_.stuck_;
  while (!grid_.must_stop()) {
    std::this_thread::yield();
    const bool all = grid_.stuck_ == grid_.running_;
    if (!proves_stall(rounds)) break;
    if (all && grid_.stuck_ == grid_.running_) grid_.stopped_ = true;
  }
  --grid_.stuck_;
  return grid_.must_stop();
}

Grid::End Runner::run() {
  const DefaultFloatingPoint floating_point;
  const Launch& launch = worker_.launch;
  const bool interleaves = schedule_.interleaving != Interleaving::none;
  const bool watches = interleaves && launch.grid.count() * launch.warps_per_block() <= kMostWarpsWatched;
  const uint64_t waiting_budget = kWaitingBudget / (launch.kernel->module->debug ? kDebugSlowdown : 1);
  // Since a cluster last finished:
  uint64_t idle_rounds = 0, waiting_rounds = 0, waiting_turns = 0, checkpoint = 0, back_edges = 0;
  for (bool fresh = true; !grid_.must_stop(); fresh = retire_finished()) {
    if (fresh) {
      while ((resident_.empty() || schedule_.fills_room) && start_another()) {
      }
      if (resident_.empty()) return Grid::End::finished;
      idle_rounds = waiting_rounds = waiting_turns = 0;
      checkpoint = watches ? 0 : interleaves ? kFirstInterleavedCheckpoint : kFirstCheckpoint;
      back_edges = worker_.back_edges;
    }
    if (idle_rounds++ == checkpoint) {
      checkpoint = std::max(2 * checkpoint, kFirstCheckpoint);
      if (launch.kernel->block_order_matters && start_another()) continue;
      const uint64_t rounds = (watches ? kRoundsWatched : kShortestProof) + (idle_rounds / kRoundsPerProofRound);
      if (!proves_stall(rounds) || start_another()) continue;
      if (!worker_.has_company || all_workers_stuck(rounds)) return Grid::End::stuck;
      continue;
    }

    const uint64_t turns = turns_;
    if (run_round()) {
      waiting_rounds = 0;
    } else if (waiting_turns += turns_ - turns; ++waiting_rounds >= 2 && start_another()) {
      idle_rounds = 0;
    } else if (worker_.has_company && waiting_rounds % 16 == 0) {
      std::this_thread::yield();
    }
    if (schedule_.has_budget && waiting_turns > waiting_budget) return Grid::End::undecided;
    if (worker_.rules.tracks_definedness && !worker_.has_company && waiting_turns > kLastResort * waiting_budget) {
      throw Error("gave up on " + launch.kernel->name +
                  ": all its threads keep waiting, but their loop changes a counter or reads a clock, "
                  "so heddle can prove neither a hang nor an end; `heddle run` waits without a limit");
    }
    if (schedule_.has_budget && worker_.back_edges - back_edges > kBusyBudget) {
      // A long computation, or a wait that does not look like one. More room lets either end.
      back_edges = worker_.back_edges;
      grid_.schedule_.room += grid_.schedule_.room;
    }
  }
  return Grid::End::stuck;
}

}  // namespace heddle
