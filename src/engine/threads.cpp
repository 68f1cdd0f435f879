// A pool of its own, since oneTBB's takes a millisecond to start: longer than many a launch.
#include "engine/threads.h"

#include <atomic>
#include <chrono>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "support/background.h"

namespace heddle {
namespace {

/// Launches tend to follow one another closely, and waking a thread that has gone to sleep is slow.
constexpr std::chrono::microseconds kSpinTime(200);

/// A thread, and the one task that it has been offered.
class alignas(64) Helper {
 public:
  [[noreturn]] void serve() {
    while (true) {
      await(State::offered);
      if (!change(State::offered, State::busy)) continue;
      (*task_)(index_);
      announce(State::idle);
    }
  }

  void offer(const std::function<void(unsigned)>& task, unsigned index) {
    task_ = &task;
    index_ = index;
    announce(State::offered);
  }
  /// Succeeds if the thread has not begun.
  bool withdraw() { return change(State::offered, State::idle); }
  void join() { await(State::idle); }

 private:
  enum class State : uint32_t { idle, offered, busy };  // NOLINT(performance-enum-size): a futex has 32 bits

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }
  void announce(State state) {
    state_ = state;
    state_.notify_all();
  }
  void await(State wanted) const {
    const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
    for (State seen; (seen = state_) != wanted;) {
      if (std::chrono::steady_clock::now() < deadline) {
        std::this_thread::yield();
      } else {
        state_.wait(seen);
      }
    }
  }

  std::atomic<State> state_ = State::idle;
  const std::function<void(unsigned)>* task_ = nullptr;
  unsigned index_ = 0;
};

struct HelperPool {
  std::mutex mutex;
  std::vector<Helper*> idle;
};

/// Never destroyed: programs launch kernels from their own destructors.
HelperPool& helper_pool() {
  static auto& pool = *new HelperPool;
  return pool;
}

/// If the system has no thread to give, all that the helper is offered gets withdrawn.
Helper* hire() {
  if (const std::scoped_lock lock(helper_pool().mutex); !helper_pool().idle.empty()) {
    Helper* helper = helper_pool().idle.back();
    helper_pool().idle.pop_back();
    return helper;
  }
  auto* helper = new Helper;
  run_in_background([helper] { helper->serve(); });
  return helper;
}

}  // namespace

void on_threads(unsigned count, const std::function<void(unsigned)>& task) {
  std::vector<std::exception_ptr> errors(count);
  const std::function<void(unsigned)> run = [&](unsigned index) {
    try {
      task(index);
    } catch (...) {
      errors[index] = std::current_exception();
    }
  };
  std::vector<Helper*> helpers;
  helpers.reserve(count);
  for (unsigned index = 1; index < count; ++index) helpers.emplace_back(hire())->offer(run, index);
  run(0);
  for (unsigned index = 1; index < count; ++index) {
    if (helpers[index - 1]->withdraw()) run(index);
  }
  for (Helper* helper : helpers) helper->join();
  {
    // In reverse, so that a task has the same thread, and its cache, next time.
    const std::scoped_lock lock(helper_pool().mutex);
    helper_pool().idle.insert(helper_pool().idle.end(), helpers.rbegin(), helpers.rend());
  }
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace heddle
