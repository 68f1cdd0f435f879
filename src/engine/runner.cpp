#include "engine/runner.h"

#include <thread>
#include <utility>

#include "engine/floating_point.h"
#include "engine/interpreter.h"
#include "engine/processors.h"
#include "support/error.h"

namespace heddle {
namespace {

using Interleaving = Schedule::Interleaving;

// Rounds without a cluster finishing. The number doubles, so proofs cost a fixed share.
constexpr uint64_t kFirstProof = 8;
constexpr uint64_t kFirstInterleavedProof = 512;  // such rounds are short
constexpr uint64_t kLongestDelay = 4096;
constexpr uint64_t kShortestProof = 8;
constexpr uint64_t kMostWorkInLastProof = 1024;  // warp instructions in one of its rounds
constexpr uint64_t kRoundsPerProofRound = 32;
// A cycle that only some interleavings keep up is soon left by chance, so small launches are watched from the start.
constexpr uint64_t kMostWarpsWatched = 8;
constexpr uint64_t kRoundsWatched = 512;

// A rank that polls with a time-out must not run into it before its peer has been launched.
constexpr uint64_t kRoundsBeforePeers = 256;
constexpr uint64_t kWaitingBudget = 1 << 23;  // turns
constexpr uint64_t kLastResort = 8;           // times that, in the schedule that is kept
constexpr uint64_t kDebugSlowdown = 16;
constexpr uint64_t kBusyBudget = 1 << 26;  // back edges

// Processors that queue for a lock are slower than one worker, for which the lock is always free. In warp instructions:
constexpr uint64_t kCostOfWaiting = 128, kWaitingAllowed = 1 << 18;

}  // namespace

Runner::Runner(Grid& grid, Worker& worker)
    : grid_(grid),
      worker_(worker),
      schedule_(grid.schedule_),
      chooser_(*worker.chooser),
      is_alone_(!worker.has_company && worker.processor == nullptr) {
  const Launch& launch = worker.launch;
  const Kernel& kernel = *launch.kernel;
  const bool waits_for_blocks = kernel.block_order_matters && std::ranges::any_of(kernel.code, &Instruction::waits);
  // Claiming several at once spares the shared counter, but would hold back a block that another waits for.
  claims_in_bulk_ = !is_alone_ && !waits_for_blocks;
  chains_blocks_ = launch.cluster.count() == 1 && !schedule_.fills_room && schedule_.budget == 0 &&
                   schedule_.first.empty() && !waits_for_blocks;
  const uint64_t blocks = schedule_.only_first ? schedule_.first.size() * launch.cluster.count() : launch.grid.count();
  watches_closely_ = worker.rules.interleaves && blocks * launch.warps_per_block() <= kMostWarpsWatched;
  if (!is_alone_) return;
  resident_ = std::exchange(grid.left_over_, {});
  seats_ = resident_.size();
  grid.occupied_ = seats_;
  for (const PooledCluster& cluster : resident_) {
    for (Block& block : cluster->blocks) block.worker = &worker;
  }
}

Runner::~Runner() {
  if (worker_.processor == nullptr) grid_.occupied_ -= seats_ - resident_.size();
  const std::scoped_lock lock(grid_.mutex_);
  grid_.finished_clusters_ += finished_clusters_;
  std::ranges::move(resident_, std::back_inserter(grid_.left_over_));
  if (next_place_ != end_place_) grid_.returned_.emplace_back(next_place_, end_place_);
}

bool Runner::claim_place() {
  if (next_place_ != end_place_) return true;
  if (has_claimed_all_ || crowding_.is_dismissed) return false;
  std::tie(next_place_, end_place_) = in_turn(worker_.processor, Turn::next_block, [&]() -> Grid::Places {
    if (worker_.processor != nullptr) report_crowding();
    if (crowding_.is_dismissed) return {};
    if (is_alone_ && !grid_.returned_.empty()) {
      const Grid::Places places = grid_.returned_.back();
      grid_.returned_.pop_back();
      return places;
    }
    const uint64_t share = grid_.unclaimed() / (8 * grid_.workers_.size());
    // Workers that lie far apart share no lines of the shadow, and do not wait for each other's page faults.
    const uint64_t most =
        worker_.processor == nullptr ? std::min<uint64_t>(2 * share, 2048) : std::min<uint64_t>(share, 64);
    return grid_.claim(claims_in_bulk_ ? std::max<uint64_t>(most, 1) : 1);
  });
  has_claimed_all_ = next_place_ == end_place_;
  return !has_claimed_all_;
}

bool Runner::claim_seat() {
  if (resident_.size() < seats_) return true;
  if (worker_.processor != nullptr) {
    // Only a cooperative launch needs the room; otherwise waiting ends with one worker taking over.
    const uint32_t share = (schedule_.room + schedule_.processors - 1) / schedule_.processors;
    if (seats_ == (worker_.launch.cooperative ? share : 1)) return false;
  } else if (grid_.occupied_++ >= schedule_.room) {
    --grid_.occupied_;
    return false;
  }
  ++seats_;
  return true;
}

bool Runner::start_another() {
  if ((schedule_.isolated && !resident_.empty()) || !claim_seat() || !claim_place()) return false;
  if (spare_.empty())
    spare_.push_back(make_cluster(worker_.launch, grid_.serials_.fetch_add(worker_.launch.cluster.count())));
  resident_.push_back(std::move(spare_.back()));
  spare_.pop_back();
  start_cluster(*resident_.back(), worker_, chooser_.cluster_at(next_place_++));
  chooser_.on_start(*resident_.back());
  return true;
}

void Runner::start_wanted() {
  const auto wants_more = [&] {
    return schedule_.fills_room && (!schedule_.only_first || grid_.next_ < schedule_.first.size());
  };
  while ((resident_.empty() || wants_more()) && start_another()) {
  }
}

/// Does what the end of the round and the start of the next would.
bool Runner::replace(Block& block) {
  if (grid_.must_stop()) return false;
  ++finished_clusters_;
  if (!claim_place()) {
    --finished_clusters_;
    return false;
  }
  end_block(block);
  place_cluster(*block.cluster, worker_, chooser_.cluster_at(next_place_++));
  begin_stretch();
  return true;
}

void Runner::retire_finished() {
  const size_t before = resident_.size();
  for (PooledCluster& cluster : resident_) {
    if (cluster->live_blocks != 0) continue;
    ++finished_clusters_;
    if (schedule_.only_first && chooser_.is_first(cluster->index)) ++grid_.finished_firsts_;
    spare_.push_back(std::move(cluster));
  }
  std::erase(resident_, nullptr);
  if (resident_.size() != before) begin_stretch();
}

void Runner::begin_stretch() {
  const uint64_t first_proof = worker_.rules.interleaves ? kFirstInterleavedProof : kFirstProof;
  stretch_ = {.next_proof = watches_closely_ ? 0 : first_proof, .back_edges = worker_.back_edges};
}

void Runner::give_turn(Warp& warp, LaneMask held_back) {
  if ((warp.lanes_in(Wait::none) & ~held_back) == 0) return;
  ++turns_;
  if (proof_) warp.slice = 1;
  const Stop stop = run_warp(warp, held_back);
  if (proof_) proof_->after_turn(warp, warp.stepped);
  moves_ += stop != Stop::spinning ? 1 : 0;
  preemptions_ += stop == Stop::preempted ? 1 : 0;
}

void Runner::run_block(Block& block) {
  // While warps only meet at barriers, the block keeps the core and its cache.
  for (bool again = true; again;) {
    const uint64_t moves = moves_, spins = worker_.fruitless_spins;
    if (block.has_met && worker_.fast_tier && !proof_) {
      worker_.fast_tier->run_block(block, chains_blocks_ && resident_.size() == 1 ? this : nullptr);
      ++moves_;
    }
    bool yielded = proof_.has_value();
    for (uint32_t rest = block.live_warps & lanes_below(worker_.first_unadmitted_warp(block)); rest != 0;) {
      Warp& warp = block.warps[chooser_.next_of(rest)];
      rest &= ~lane_bit(warp.index);
      warp.yielded = warp.stepped = 0;
      give_turn(warp);
      yielded |= warp.yielded != 0;
      if (block.has_met && warp.stepped != 0) break;
    }
    again = moves_ != moves && !yielded && worker_.fruitless_spins == spins && block.live_warps != 0;
  }
}

void Runner::run_block_at_random(Block& block) {
  for (const unsigned index : EachLane{block.live_warps & lanes_below(worker_.first_unadmitted_warp(block))}) {
    Warp& warp = block.warps[index];
    for (unsigned turns = chooser_.turns_in_round(warp); turns != 0 && warp.live != 0; --turns)
      give_turn(warp, worker_.rules.lockstep_width == 0 ? chooser_.lanes_held_back() : 0);
  }
}

std::vector<Warp*> Runner::runnable_warps() const {
  std::vector<Warp*> runnable;
  for (const PooledCluster& cluster : resident_) {
    for (Block& block : cluster->blocks) {
      for (const unsigned index : EachLane{block.live_warps & lanes_below(worker_.first_unadmitted_warp(block))}) {
        if (block.warps[index].lanes_in(Wait::none) != 0) runnable.push_back(&block.warps[index]);
      }
    }
  }
  return runnable;
}

void Runner::run_one_lane() {
  const std::vector<Warp*> runnable = runnable_warps();
  if (runnable.empty()) return;
  const uint64_t stepper = chooser_.next_stepper();
  Warp& warp = *runnable[stepper % runnable.size()];
  LaneMask lanes = warp.lanes_in(Wait::none);
  for (uint64_t skipped = (stepper >> 32) % std::popcount(lanes); skipped != 0; --skipped) lanes &= lanes - 1;
  give_turn(warp, worker_.rules.lockstep_width == 0 ? ~lane_bit(first_lane(lanes)) : 0);
  ++preemptions_;  // the other lanes have not been asked
  if (warp.block->live_warps == 0) end_block(*warp.block);
}

Runner::Round Runner::run_round() {
  const uint64_t changes = worker_.strong_changes, spins = worker_.fruitless_spins;
  const uint64_t moves = moves_, preemptions = preemptions_;
  chooser_.on_round();
  if (schedule_.interleaving == Interleaving::stepwise) {
    run_one_lane();
  } else {
    for (const PooledCluster& cluster : resident_) {
      for (uint32_t rest = lanes_below(cluster->blocks.size()); rest != 0;) {
        Block& block = cluster->blocks[chooser_.next_of(rest)];
        rest &= ~lane_bit(block.rank);
        if (block.live_warps == 0) continue;
        schedule_.interleaving == Interleaving::random ? run_block_at_random(block) : run_block(block);
        if (block.live_warps == 0) end_block(block);
      }
    }
  }
  if (worker_.strong_changes != changes || preemptions_ != preemptions) return Round::worked;
  if (moves_ == moves) return Round::idled;
  const bool may_wait_for_others = worker_.launch.kernel->block_order_matters && worker_.fruitless_spins != spins;
  return may_wait_for_others ? Round::waited : Round::worked;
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
  if (stall && is_alone_) grid_.stall_ = *stall;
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

/// During the processor's turn.
void Runner::report_crowding() {
  crowding_.work = grid_.work_of(worker_, finished_clusters_);
  Grid::Crowding& all = grid_.crowding_;
  all.work += crowding_.work - reported_.work;
  all.waiting_turns += crowding_.waiting_turns - reported_.waiting_turns;
  all.is_dismissed |= crowding_.is_dismissed || all.waiting_turns * kCostOfWaiting > all.work + kWaitingAllowed;
  crowding_.is_dismissed = all.is_dismissed;
  reported_ = crowding_;
}

/// After a round in which no cluster has finished.
void Runner::note_round(Round round, uint64_t turns) {
  const bool worked = round == Round::worked;
  // A processor's waits count towards crowding instead: alone it would prove each of them endless.
  if (worked || worker_.processor == nullptr) ++stretch_.rounds;
  if (chooser_.has_delays()) {
    if (round == Round::idled || stretch_.rounds == kLongestDelay) chooser_.end_delays();
    return;
  }
  stretch_.waiting_rounds = worked ? 0 : stretch_.waiting_rounds + 1;
  stretch_.waiting_turns += worked ? 0 : turns;
  if (worker_.processor != nullptr) {
    crowding_.waiting_turns += worked ? 0 : std::max<uint64_t>(resident_.size(), 1);
    worker_.processor->take_turn(Turn::bookkeeping, [&] { report_crowding(); });
  }
  if (stretch_.waiting_rounds < 2) return;
  // Each round visits every resident cluster, so adding one at a time would take quadratic time.
  for (size_t wanted = resident_.size(); wanted != 0 && start_another(); --wanted) stretch_.rounds = 0;
  if (worker_.has_company && worker_.processor == nullptr && stretch_.waiting_rounds % 16 == 0)
    std::this_thread::yield();
}

std::optional<Grid::End> Runner::look_for_stall() {
  if (stretch_.rounds < stretch_.next_proof || chooser_.has_delays()) return std::nullopt;
  // Under a budget, a loop that does not look like a wait is left for the proof at its end.
  if (schedule_.budget != 0 && !worker_.rules.interleaves && stretch_.waiting_rounds == 0) return std::nullopt;
  stretch_.next_proof = std::max(2 * stretch_.rounds, kFirstProof);
  const uint64_t rounds =
      (watches_closely_ ? kRoundsWatched : kShortestProof) + (stretch_.rounds / kRoundsPerProofRound);
  if (Processor* processor = std::exchange(worker_.processor, nullptr)) {
    // The proof reads what other processors write, so all of it is one turn.
    const auto restore = [&](Processor* it) { worker_.processor = it; };
    const std::unique_ptr<Processor, decltype(restore)> restorer(processor, restore);
    processor->take_turn(Turn::memory, [&] {
      // All others wait meanwhile, so of those that have come this far only the first tries. One that is stuck will
      // come further than the rest.
      if (stretch_.rounds < grid_.crowding_.next_proof) return;
      grid_.crowding_.next_proof = stretch_.next_proof;
      crowding_.is_dismissed |= proves_stall(rounds);
      report_crowding();
    });
    return std::nullopt;
  }
  if (stretch_.rounds != 0 && worker_.launch.kernel->block_order_matters && start_another()) return std::nullopt;
  if (!proves_stall(rounds)) return std::nullopt;
  if (start_another()) {
    while (worker_.launch.cooperative && is_alone_ && start_another()) {
    }
    begin_stretch();
    return std::nullopt;
  }
  return is_alone_ || all_workers_stuck(rounds) ? std::optional(Grid::End::stuck) : std::nullopt;
}

std::optional<Grid::End> Runner::look_at_budgets() {
  const Kernel& kernel = *worker_.launch.kernel;
  if (schedule_.budget != 0 &&
      grid_.work_of(worker_, grid_.finished_clusters_ + finished_clusters_) > schedule_.budget) {
    // A loop that does not look like a wait spends the budget too.
    chooser_.end_delays();
    const bool is_cheap = runnable_warps().size() * grid_.loop_length_ <= kMostWorkInLastProof;
    const bool is_stuck = !resident_.empty() && is_cheap && proves_stall(kShortestProof) && !start_another();
    return is_stuck ? Grid::End::stuck : Grid::End::cut;
  }
  if (grid_.yields_to_peers_ && worker_.processor == nullptr && stretch_.waiting_rounds > kRoundsBeforePeers) {
    // One worker then takes over, and gives way if it has to wait too.
    if (!is_alone_) grid_.stopped_ = true;
    return Grid::End::waiting;
  }
  const uint64_t waiting_budget = kWaitingBudget / (kernel.module->debug ? kDebugSlowdown : 1);
  if (schedule_.gives_up && stretch_.waiting_turns > waiting_budget) return Grid::End::undecided;
  if (worker_.rules.tracks_definedness && is_alone_ && stretch_.waiting_turns > kLastResort * waiting_budget) {
    throw Error("gave up on " + kernel.name +
                ": all its threads keep waiting, but their loop changes a counter or reads a clock, "
                "so heddle can prove neither a hang nor an end; `heddle run` waits without a limit");
  }
  if (schedule_.gives_up && worker_.back_edges - stretch_.back_edges > kBusyBudget) {
    // A long computation, or a wait that does not look like one. More room lets either end.
    stretch_.back_edges = worker_.back_edges;
    grid_.schedule_.room += grid_.schedule_.room;
  }
  return std::nullopt;
}

Grid::End Runner::run(uint64_t rounds) {
  const DefaultFloatingPoint floating_point;
  chains_blocks_ &= rounds == Grid::kToTheEnd;
  watches_closely_ &= rounds == Grid::kToTheEnd;  // a proof takes rounds of its own
  for (begin_stretch(); !grid_.must_stop() && !crowding_.is_dismissed; retire_finished()) {
    if (is_alone_ && resident_.empty() && next_place_ == end_place_ && !grid_.has_unstarted_clusters()) break;
    if (schedule_.only_first && grid_.finished_firsts_ == schedule_.first.size()) return Grid::End::paused;
    if (rounds != Grid::kToTheEnd && rounds-- == 0) return Grid::End::paused;
    if (const std::optional<Grid::End> end = look_at_budgets()) return *end;
    start_wanted();
    if (resident_.empty()) break;
    if (const std::optional<Grid::End> end = look_for_stall()) return *end;
    const auto has_finished = [&] { return std::ranges::count(resident_, 0U, &Cluster::live_blocks) != 0; };
    if (has_finished()) continue;
    const uint64_t turns = turns_;
    const Round round = run_round();
    if (!has_finished()) note_round(round, turns_ - turns);
  }
  return resident_.empty() && !grid_.must_stop() ? Grid::End::finished : Grid::End::stuck;
}

}  // namespace heddle
