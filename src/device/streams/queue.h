// Runs tasks, and knows which of them the host has waited for.
//
// A task runs as soon as it is submitted, so the order of submission is the order of execution, and the races that
// other orders would show are found from clocks. There are two exceptions, which stay in the queue with whatever is
// ordered after them: a kernel that waits for other work, and a host function that blocks or is to run late.
//
// A host function may tell the program's threads that its stream has got this far, by means that heddle cannot see. So
// once it runs, the host counts as having waited. Under `check` it therefore runs only when the host seems to need it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <list>
#include <map>

#include "device/order/clock.h"
#include "device/status.h"
#include "device/streams/work.h"

namespace heddle::device {

struct Machine;

/// Where a task comes from.
struct Submitter {
  unsigned device = 0;
  std::string stream;  // as a report would name it
  HostStack stack;
};

class Queue {
 public:
  explicit Queue(Machine& machine);
  ~Queue();

  /// Orders the work after `position` and the host, and moves `position` past it.
  void submit(Work work, Position& position, Submitter submitter);
  /// Returns once all that the clock covers has run. The machine's lock is let go meanwhile.
  void finish(Clock clock);
  /// The same, and the host knows it.
  void wait(Clock clock);
  /// The same, for a call that waits on GPUs though CUDA does not promise it.
  void wait_unasked(Clock clock);
  /// The same for cudaFree. An order that rests on this alone earns a warning.
  void wait_to_free(Clock clock);
  /// The last task up to `clock` is an asynchronous copy to pageable memory, for which the program has yet to wait.
  void expect_wait_for(const Clock& clock);
  /// The process is ending: a launch that still cannot finish is a hang.
  void finish_launches();
  /// Under `check`, the first query about any work says no, as CUDA may: only a successful one orders anything.
  bool query(const Clock& clock);
  /// The host has learnt that this work is done.
  void retire(const Clock& clock);
  void learn_from_peer(const Clock& awaited, const Clock& by_free);
  /// The clock covers tasks of another process, which have run.
  void note_finished(const Clock& clock) { finished_.join(clock); }

  /// Runs the host functions that the clock covers now, and waits for them unless they block.
  void call_host_functions(Clock clock);
  /// Whether device work waits for a host function that is to run late, and the caller is no host function.
  bool holds_back_work() const;

  bool idle() const { return waiting_.empty(); }
  bool has_run_side_by_side() const { return chains_.count() > 1; }
  const Clock& finished() const { return finished_; }
  const Clock& submitted() const { return chains_.placed(); }
  const Clock& host() const { return host_; }
  const Clock& by_free() const { return by_free_; }
  /// What is ordered before every task that has yet to run.
  const Clock& horizon() const;
  /// A host function knows only of the work that is ordered before it.
  const Clock& known_to_caller() const;
  /// That of a host function while one runs, and else the host's.
  const Clock& known_to_all_threads() const;

 private:
  struct Task;
  using Time = std::chrono::steady_clock::time_point;

  bool advance(Task& task);
  bool advance(Task& task, KernelWork& work);
  bool advance(Task& task, const HostWork& work);
  void note_move(unsigned device);
  uint64_t moves() const;
  void run_waiting();
  void keep_running_in_background();
  void note_asked(const Clock& clock);
  void relax();

  // In host_functions.cpp:
  void defer(Task& task);
  bool release_host_functions(const Clock& clock);
  bool host_seems_to_wait();
  void guard_memory_of(const Task& task);

  // In host_waits.cpp:
  bool resort_to_waiting();
  void give_up();
  void linger();

  // In exploring.cpp:
  void explore_waiting();
  bool explore_query(const Clock& clock);
  bool precedes_the_rest(const Task& task) const;
  std::vector<Task*> next_batch();
  void search(const std::vector<Task*>& batch);

  Machine& machine_;
  std::unique_ptr<struct Exploring> exploring_;
  Chains chains_;
  Clock finished_, host_, by_free_, queried_;
  std::map<std::vector<void*>, Clock> unawaited_copies_;  // by the stack of the call
  std::list<Task> waiting_;
  std::condition_variable_any progress_;
  /// Tasks that have ended and stretches of launches that got anywhere: all that may wake a launch.
  uint64_t moves_ = 0;
  std::array<uint64_t, kMaxDevices> moves_by_device_{};
  unsigned blocked_threads_ = 0;
  std::list<Clock> host_functions_;  // what each that is running knows
  unsigned deferred_ = 0;            // host functions that are to run late
  Time first_deferred_, last_submitted_;
  bool in_background_ = false;
};

}  // namespace heddle::device
