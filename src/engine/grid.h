// One execution of a launch: hands its clusters to the workers, as the schedule says.
#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <mutex>

#include "engine/fault.h"
#include "engine/schedule.h"
#include "engine/stall_proof.h"

namespace heddle {

class Grid {
 public:
  enum class End : uint8_t {
    finished,
    faulted,
    stuck,      // proved
    undecided,  // the schedule's budget ran out
    abandoned,
  };

  /// Uses fewer than `jobs` workers if the launch is too small to gain from them.
  Grid(const Launch& launch, const Schedule& schedule, WarpRules rules, unsigned jobs);

  std::deque<Worker>& workers() { return workers_; }
  /// The run ends soon after `flag` is raised.
  void abandon_on(const std::atomic<bool>* flag) { abandon_ = flag; }
  /// May be called again after End::stuck, once memory has changed.
  End run();

  const Schedule& schedule() const { return schedule_; }
  const Fault& fault() const { return fault_; }
  const Stall& stall() const { return stall_; }
  std::span<const PooledCluster> resident() const { return left_over_; }
  uint64_t unstarted_clusters() const { return clusters_ - std::min(clusters_, next_.load()); }

 private:
  friend class Runner;

  /// Takes up to `most` places in the start order, and returns the first and the end.
  std::pair<uint64_t, uint64_t> claim(uint64_t most);
  uint64_t cluster_at(uint64_t place) const;
  void run_in_parallel();
  bool abandoned() const { return abandon_ != nullptr && abandon_->load(std::memory_order_relaxed); }
  bool must_stop() const { return stopped_.load(std::memory_order_relaxed) || abandoned(); }

  const Launch& launch_;
  Schedule schedule_;
  uint64_t clusters_;
  uint64_t stride_ = 1;  // of a random order
  Region parameters_;
  const std::atomic<bool>* abandon_ = nullptr;
  std::deque<Worker> workers_;

  alignas(64) std::atomic<uint64_t> next_ = 0;
  alignas(64) std::atomic<uint32_t> occupied_ = 0;
  std::atomic<uint32_t> serials_ = 0;
  std::atomic<uint32_t> running_ = 0, stuck_ = 0;  // workers
  std::atomic<bool> stopped_ = false;

  std::mutex mutex_;
  std::vector<PooledCluster> left_over_;
  std::exception_ptr error_;
  Fault fault_;
  Stall stall_;
};

}  // namespace heddle
