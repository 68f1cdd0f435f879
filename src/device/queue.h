// Runs tasks, and knows which of them the host has waited for.
//
// A task runs as soon as it is submitted, so the order of submission is the order of execution, and the races that
// other orders would show are found from clocks. The exception is a task that cannot finish by itself: a kernel that
// waits for later work, or a host function that blocks. It stays in the queue, with whatever is ordered after it.
#pragma once

#include <condition_variable>
#include <list>
#include <map>

#include "device/clock.h"
#include "device/status.h"
#include "device/work.h"

namespace heddle::device {

/// Where a task comes from.
struct Submitter {
  unsigned device = 0;
  std::string stream;  // as a report would name it
  HostStack stack;
};

class Queue {
 public:
  Queue();
  ~Queue();

  /// Orders the work after `position` and the host, and moves `position` past it.
  void submit(Work work, Position& position, Submitter submitter);
  /// Returns once all that the clock covers has run. The machine's lock is let go meanwhile.
  void finish(Clock clock);
  /// The same, and the host knows it.
  void wait(Clock clock);
  /// The same, for a call that waits on GPUs though CUDA does not promise it.
  void wait_unasked(Clock clock);
  /// The last task up to `clock` is an asynchronous copy to pageable memory, for which the program has yet to wait.
  void expect_wait_for(const Clock& clock);
  /// The process is ending: a launch that still cannot finish is a hang.
  void finish_launches();
  /// Under `check`, the first query about any work says no, as CUDA may: only a successful one orders anything.
  bool query(const Clock& clock);
  /// The host has learnt that this work is done.
  void retire(const Clock& clock);

  bool idle() const { return waiting_.empty(); }
  const Clock& finished() const { return finished_; }
  const Clock& host() const { return host_; }
  const Clock& submitted() const { return submitted_; }

 private:
  struct Task;

  bool advance(Task& task);
  bool advance(Task& task, KernelWork& work);
  bool advance(Task& task, const HostWork& work);
  void run_waiting();
  void keep_running_in_background();
  void give_up();
  void linger();
  void note_asked(const Clock& clock);

  // In exploring.cpp:
  void explore_waiting();
  bool explore_query(const Clock& clock);
  bool precedes_the_rest(const Task& task) const;
  std::vector<Task*> next_batch();
  void search(const std::vector<Task*>& batch);

  std::unique_ptr<struct Exploring> exploring_;
  Clock submitted_, finished_, host_, queried_;
  std::map<std::vector<void*>, Clock> unawaited_copies_;  // by the stack of the call
  std::list<Task> waiting_;
  std::condition_variable_any progress_;
  unsigned blocked_threads_ = 0, host_functions_ = 0;
  bool in_background_ = false;
};

}  // namespace heddle::device
