#include "engine/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_group.h>
#include <oneapi/tbb/task_scheduler_observer.h>
#include <pthread.h>

#include <exception>
#include <utility>
#include <vector>

#include "support/thread_sanitizer.h"

namespace heddle {
namespace {

/// The device tells the program's threads from heddle's by their names.
struct Naming : tbb::task_scheduler_observer {
  explicit Naming(tbb::task_arena& arena) : task_scheduler_observer(arena) { observe(); }
  void on_scheduler_entry(bool is_worker) override {
    thread_local bool named = false;
    if (is_worker && !std::exchange(named, true)) pthread_setname_np(pthread_self(), "heddle");
  }
};

struct Threads {
  explicit Threads(unsigned count)
      : count(count), limit(tbb::global_control::max_allowed_parallelism, count), arena(static_cast<int>(count)) {}
  unsigned count;
  tbb::global_control limit;
  tbb::task_arena arena;
  Naming naming{arena};
};

tbb::task_arena& arena_for(unsigned count) {
  static Threads* threads = nullptr;  // never destroyed: programs launch kernels from their own destructors
  if (threads == nullptr || threads->count < count) {
    delete threads;
    threads = new Threads(count);
  }
  return threads->arena;
}

}  // namespace

void on_threads(unsigned count, const std::function<void(unsigned)>& task) {
  char start = 0, join = 0;
  std::vector<std::exception_ptr> errors(count);
  const auto run = [&](unsigned index) {
    tsan::acquire(&start);
    try {
      task(index);
    } catch (...) {
      errors[index] = std::current_exception();
    }
    tsan::release(&join);
  };
  tsan::release(&start);
  arena_for(count).execute([&] {
    tbb::task_group group;
    for (unsigned index = 1; index < count; ++index) group.run([&, index] { run(index); });
    group.run_and_wait([&] { run(0); });
  });
  tsan::acquire(&join);
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace heddle
