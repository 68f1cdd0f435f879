// One execution of a launch: hands its clusters to the workers, as the schedule says.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <mutex>

#include "engine/chooser.h"
#include "engine/fault.h"
#include "engine/stall_proof.h"

namespace heddle {

class Grid {
 public:
  enum class End : uint8_t {
    finished,
    faulted,
    stuck,      // proved
    undecided,  // it gave up on a wait
    abandoned,
    waiting,  // for a peer, perhaps; nothing is proved
    cut,      // the schedule's budget is spent
    paused,   // it has had its rounds, or Schedule::only_first is done
  };
  static constexpr uint64_t kToTheEnd = ~uint64_t{0};

  /// Uses fewer than `jobs` cores if the launch is too small to gain from them.
  Grid(const Launch& launch, Schedule schedule, WarpRules rules, unsigned jobs);

  std::deque<Worker>& workers() { return workers_; }
  /// With one, the execution is a function of the schedule alone. With more, that holds if no plain accesses race, and
  /// if Schedule::processors fixes the order of any strong ones that matter.
  unsigned cores() const { return cores_; }
  /// The run ends soon after any of the flags is raised.
  void abandon_on(std::vector<const std::atomic<bool>*> flags) { abandon_ = std::move(flags); }
  /// In a round, each resident warp has a turn. Only a grid with one worker can pause after some rounds. It may be
  /// called again after End::paused, and after End::stuck or End::waiting once memory has changed.
  End run(uint64_t rounds = kToTheEnd);

  /// From now on it never ends with End::waiting.
  void wait_without_limit() { yields_to_peers_ = false; }

  const Schedule& schedule() const { return schedule_; }
  const Fault& fault() const { return fault_; }
  const Stall& stall() const { return stall_; }
  std::span<const PooledCluster> resident() const { return left_over_; }
  bool has_unstarted_clusters() const { return unclaimed() != 0 || !returned_.empty(); }
  /// About how many warp instructions have run, apart from spinning. It is the same in both tiers.
  uint64_t work() const;

 private:
  friend class Runner;
  using Places = std::pair<uint64_t, uint64_t>;  // in the start order: the first and the end

  uint64_t unclaimed() const { return clusters_ - std::min(clusters_, next_.load()); }
  Places claim(uint64_t most);
  uint64_t work_of(const Worker& worker, uint64_t finished_clusters) const;
  void run_together();
  bool abandoned() const {
    return std::ranges::any_of(abandon_, [](const auto* flag) { return flag->load(std::memory_order_relaxed); });
  }
  bool must_stop() const { return stopped_.load(std::memory_order_relaxed) || abandoned(); }

  const Launch& launch_;
  Schedule schedule_;
  uint64_t clusters_;
  uint64_t loop_length_;
  unsigned cores_;
  bool yields_to_peers_;
  Region parameters_;
  std::vector<const std::atomic<bool>*> abandon_;
  std::deque<Worker> workers_;
  std::deque<Chooser> choosers_;
  std::atomic<bool> stopped_ = false;

  alignas(64) std::atomic<uint64_t> next_ = 0;
  /// Only processors use these, in their turns.
  struct Crowding {
    uint64_t work = 0, waiting_turns = 0;
    uint64_t next_proof = 0;    // of a stall, in rounds of one processor
    bool is_dismissed = false;  // the processors mostly wait, so one worker is to take over
  } crowding_;

  alignas(64) std::atomic<uint32_t> occupied_ = 0;
  std::atomic<uint32_t> serials_ = 0;
  std::atomic<uint32_t> running_ = 0, stuck_ = 0;  // workers

  std::mutex mutex_;
  std::vector<PooledCluster> left_over_;
  std::vector<Places> returned_;  // by workers that stopped before they had started them; the earliest is last
  uint64_t finished_clusters_ = 0, finished_firsts_ = 0;
  std::exception_ptr error_;
  Fault fault_;
  Stall stall_;
};

}  // namespace heddle
