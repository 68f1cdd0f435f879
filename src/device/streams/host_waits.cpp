// How a host thread waits for the queue: how long, and when it gives up.
#include <bit>
#include <thread>

#include "device/exploring.h"
#include "device/host/host_threads.h"
#include "device/streams/queue_task.h"

namespace heddle::device {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// Decides when nothing is left that could wake a launch. Host code cannot be proved to be stuck, so unless every
/// thread waits in CUDA, this is a matter of time.
class Patience {
 public:
  void note_progress() { *this = {}; }

  /// `blocked` threads of this process wait in CUDA, the caller among them.
  bool has_run_out(unsigned blocked, Peers& peers) {
    if (!std::has_single_bit(++tries_) && tries_ % kTriesPerLook != 0) return false;
    const OtherThreads others = other_threads({}, blocked);
    const auto now = steady_clock::now();
    if (others.count < blocked && (!peers.has_joined() || (peers.are_all_stuck() && now - since_ > kForLatePeers)))
      return true;
    const bool is_busy = (others.any_runs && others.count >= blocked) || other_threads(peers.processes()).any_runs;
    const auto elapsed = now - std::exchange(looked_, now);
    if (!is_busy) asleep_ += elapsed;
    return asleep_ > kWhileOthersSleep || now - since_ > kWhileOthersRun;
  }

 private:
  static constexpr uint64_t kTriesPerLook = 64;
  static constexpr auto kForLatePeers = 1s, kWhileOthersSleep = 10s, kWhileOthersRun = 60s;

  uint64_t tries_ = 0;
  steady_clock::time_point since_ = steady_clock::now(), looked_ = since_;
  steady_clock::duration asleep_{};
};

}  // namespace

/// Returns whether some launch that only gave way to its peers will now wait for as long as it takes.
bool Queue::resort_to_waiting() {
  const auto task = std::ranges::find_if(waiting_, [](const Task& it) { return it.job && it.job->stop_giving_way(); });
  if (task != waiting_.end()) --task->moves_seen;
  return task != waiting_.end();
}

/// Ends the process, unless no launch is suspended.
void Queue::give_up() {
  Task* first = nullptr;
  for (Task& task : waiting_) {
    if (!task.job) continue;
    task.job->give_up();
    if (first == nullptr) first = &task;
  }
  if (first != nullptr) end_process(kFoundErrors);
}

void Queue::finish(Clock clock) {
  if (finished_.covers(clock)) return;
  release_host_functions(clock);
  if (exploring_) explore_waiting();
  run_waiting();
  ++blocked_threads_;
  for (Patience patience; !finished_.covers(clock);) {
    const uint64_t before = moves();
    // Asked first: a thread that has just ended may have left the awaited value behind.
    const bool is_hopeless = host_functions_.empty() && patience.has_run_out(blocked_threads_, machine_.peers);
    if (exploring_) explore_waiting();
    run_waiting();
    if (finished_.covers(clock)) break;
    if (is_hopeless && moves() == before && host_functions_.empty()) {
      if (release_host_functions(submitted()) || resort_to_waiting()) continue;
      give_up();
    }
    progress_.wait_for(machine_.mutex, kRetryInterval);
    if (moves() != before || !host_functions_.empty()) patience.note_progress();
  }
  --blocked_threads_;
}

/// Delays the end of a wait. Whatever the program's other threads and processes do before the wait returns cannot be
/// ordered after the awaited work, whatever locks they use. So giving them time to do all that they can exposes their
/// races with it.
void Queue::linger() {
  constexpr auto kStep = 200us, kLongest = 50'000us, kPriceOfLooking = 8'000us;
  thread_local auto patience = 400'000us;
  // Looking at every thread in every wait would take quadratic time. Without it, only submissions show who is busy.
  constexpr int64_t kFirstLooks = 4096, kLooksPerWait = 2;
  constexpr unsigned kMostLingering = 8;
  static int64_t looks = kFirstLooks;
  static unsigned lingering = 0;
  if (patience <= 0us) return;
  looks += kLooksPerWait;
  const std::vector<int32_t> processes = machine_.peers.processes();
  ++lingering;
  for (auto spent = 0us; spent < kLongest && patience > 0us;) {
    const Clock before = submitted();
    const uint64_t moves_before = machine_.peers.moves();
    const bool is_crowded = lingering > kMostLingering, may_look = looks > 0 && !is_crowded;
    const auto step = is_crowded ? kLongest : kStep;
    machine_.mutex.unlock();
    const OtherThreads others = may_look ? other_threads(processes) : OtherThreads{.count = 1};
    if (others.any_runs || !may_look) std::this_thread::sleep_for(step);
    machine_.mutex.lock();
    spent += step;
    patience -= step;
    if (may_look && !others.any_runs) looks -= others.count;
    if (others.any_runs || !before.covers(submitted()) || machine_.peers.moves() != moves_before) continue;
    patience -= others.count == 0 ? kLongest : kPriceOfLooking;
    break;
  }
  --lingering;
}

void Queue::wait_unasked(Clock clock) {
  machine_.guard.note_progress();
  finish(clock);
  if (machine_.checking() && !host_.covers(clock)) linger();
  retire(clock);
}

void Queue::wait(Clock clock) {
  note_asked(clock);
  wait_unasked(std::move(clock));
}

void Queue::wait_to_free(Clock clock) {
  if (!machine_.checking()) return wait_unasked(std::move(clock));
  machine_.guard.note_progress();
  finish(clock);
  if (host_.covers(clock) || by_free_.covers(clock)) return;
  linger();
  machine_.guard.check_registered();
  by_free_.join(clock);
  machine_.peers.tell_what_host_knows();
}

}  // namespace heddle::device
