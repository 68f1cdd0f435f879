// When and how the queue calls host functions. queue.h says why they run late.
#include <cstring>
#include <thread>

#include "device/forks.h"
#include "device/host/host_threads.h"
#include "device/misuse.h"
#include "device/streams/queue_task.h"

namespace heddle::device {
namespace {

using namespace std::chrono_literals;

/// A host function that takes longer may be waiting for the thread that enqueued it.
constexpr auto kPatienceWithFunction = 200ms;
// How long the host must have submitted nothing before it is taken to wait for a host function.
constexpr auto kQuietWhileBlocked = 20ms, kQuietWhileBusy = 200ms, kQuietOnceUsual = 1ms;
constexpr unsigned kWaitsUntilUsual = 16;
constexpr auto kLongestDeferral = 2s;

thread_local const Clock* known_to_function = nullptr;

/// The pinned and managed memory that the work is likely to use.
std::vector<Buffer*> host_memory_of(Machine& machine, const Work& work) {
  const Memory& memory = machine.memory;
  std::vector<Buffer*> buffers;
  if (const auto* copy = std::get_if<CopyWork>(&work)) {
    buffers = {memory.find(copy->to.address), memory.find(copy->from.address)};
  } else if (const auto* fill = std::get_if<FillWork>(&work)) {
    buffers = {memory.find(fill->to.address)};
  } else if (const auto* kernel = std::get_if<KernelWork>(&work)) {
    for (uint64_t offset = 0, word = 0; offset + sizeof word <= kernel->parameters.size(); offset += sizeof word) {
      std::memcpy(&word, &kernel->parameters[offset], sizeof word);
      buffers.push_back(memory.find(word));
    }
    std::ranges::copy_if(memory.live(), std::back_inserter(buffers), &Buffer::internal);  // `__managed__` variables
  }
  std::erase_if(buffers, [](const Buffer* it) { return it == nullptr || !it->host_can_touch() || it->view; });
  return buffers;
}

}  // namespace

void Queue::defer(Task& task) {
  call_host_functions_at_exit();
  task.deferred = true;
  if (deferred_++ == 0) first_deferred_ = std::chrono::steady_clock::now();
}

/// Work that has not run has no footprint yet. If the host touches its memory, the fault makes it run.
void Queue::guard_memory_of(const Task& task) {
  if (deferred_ == 0) return;
  for (Buffer* buffer : host_memory_of(machine_, task.work)) {
    const HostGuard::Opening opening(machine_.guard);
    machine_.guard.protect(*buffer, {.allocation = buffer, .writes = {{0, buffer->size}}});
  }
}

bool Queue::holds_back_work() const {
  const auto is_for_device = [](const Task& task) { return !task.job && !std::holds_alternative<HostWork>(task.work); };
  return deferred_ != 0 && known_to_function == nullptr && std::ranges::any_of(waiting_, is_for_device);
}

bool Queue::release_host_functions(const Clock& clock) {
  const unsigned before = deferred_;
  for (auto task = waiting_.begin(); deferred_ != 0 && task != waiting_.end(); ++task) {
    if (clock.covers(task->record.epoch) && std::exchange(task->deferred, false)) --deferred_;
  }
  return deferred_ != before;
}

void Queue::call_host_functions(Clock clock) {
  release_host_functions(clock);
  run_waiting();
  const auto is_running = [&](const Task& task) { return task.returned && clock.covers(task.record.epoch); };
  while (std::ranges::any_of(waiting_, is_running) &&
         progress_.wait_for(machine_.mutex, kPatienceWithFunction) != std::cv_status::timeout) {
  }
}

bool Queue::host_seems_to_wait() {
  if (deferred_ == 0) return false;
  static unsigned waits = 0;
  const Time now = std::chrono::steady_clock::now();
  const auto quiet = now - last_submitted_;
  const bool seems_to = waits >= kWaitsUntilUsual
                            ? quiet > kQuietOnceUsual
                            : quiet > kQuietWhileBusy || (quiet > kQuietWhileBlocked && !other_threads().any_runs);
  waits += seems_to ? 1 : 0;
  return seems_to || now - first_deferred_ > kLongestDeferral;
}

/// As in CUDA, the function runs on a thread of its own.
bool Queue::advance(Task& task, const HostWork& work) {
  if (task.returned) return *task.returned;
  task.returned = std::make_shared<bool>(false);
  const auto known = host_functions_.insert(host_functions_.end(), task.after);
  note_asked(task.after);
  retire(task.after);
  // The function is not ordered after all that the host has waited for, so pages that were open may have to be
  // protected again.
  const bool knows_less = !known->covers(host_);
  if (knows_less) relax();
  std::thread([this, work, known, returned = task.returned] {
    runs_host_function = true;
    known_to_function = &*known;
    work.function(work.argument);
    locked(machine_, [&] {
      known_to_function = nullptr;
      host_functions_.erase(known);
      *returned = true;
      run_waiting();
      relax();
    });
  }).detach();
  return false;
}

const Clock& Queue::known_to_caller() const { return known_to_function != nullptr ? *known_to_function : host_; }

const Clock& Queue::known_to_all_threads() const { return host_functions_.empty() ? host_ : host_functions_.back(); }

}  // namespace heddle::device
