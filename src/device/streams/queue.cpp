#include "device/streams/queue.h"

#include <pthread.h>

#include <thread>

#include "device/exploring.h"
#include "device/findings.h"
#include "device/host/host_threads.h"
#include "device/launches/family.h"
#include "device/machine.h"
#include "device/memory/copies.h"
#include "device/streams/queue_task.h"

namespace heddle::device {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

Footprint whole_of(Buffer& buffer) { return {{.allocation = &buffer, .writes = {{0, buffer.size}}}}; }

std::optional<SavedWrites> save_destination(Machine& machine, Pitched to, Extent extent) {
  TaskRaces& races = machine.races;
  if (!races.keeps_recent_tasks()) return std::nullopt;
  const Footprint footprint = destination_of(machine, to, extent);
  return races.wants_overwritten(footprint, nullptr) ? std::make_optional<SavedWrites>(footprint, machine.settings.jobs)
                                                     : std::nullopt;
}

}  // namespace

Queue::Queue(Machine& machine) : machine_(machine) {
  if (process_settings().mode == Mode::explore)
    exploring_ = std::make_unique<Exploring>(process_settings(), process_journal());
}
Queue::~Queue() = default;

void Queue::submit(Work work, Position& position, Submitter submitter) {
  note_process_at_work();
  machine_.peers.take_turn();
  // A suspended launch may be waiting for something that the host has written. Resuming it first keeps this task from
  // being taken for what woke it.
  run_waiting();
  position.clock.join(host_);
  Task task{.work = std::move(work), .after = position.clock, .held = exploring_ != nullptr};
  const Epoch epoch = chains_.place(position);
  task.record = {.epoch = epoch,
                 .known = task.after,
                 .awaited = host_,
                 .by_free = by_free_,
                 .device = submitter.device,
                 .gpu = gpu_of(submitter.device),
                 .stream = std::move(submitter.stream),
                 .stack = std::move(submitter.stack)};
  const bool is_host_function = std::holds_alternative<HostWork>(task.work);
  if (machine_.checking()) {
    if (std::holds_alternative<KernelWork>(task.work)) task.overlaps.own = std::make_shared<Overlap>();
    task.overlaps.ahead = std::exchange(position.overlap, task.overlaps.own);
    if (is_host_function) defer(task);
  }
  if (exploring_) exploring_->last_submitted = std::chrono::steady_clock::now();
  if (!advance(task)) {
    waiting_.push_back(std::move(task));
    guard_memory_of(waiting_.back());
    keep_running_in_background();
  }
  run_waiting();
  if (deferred_ != 0) last_submitted_ = std::chrono::steady_clock::now();
  if (is_host_function && !machine_.checking()) call_host_functions(position.clock);
}

/// Returns whether the task is finished.
bool Queue::advance(Task& task) {
  if (task.held || task.deferred || !finished_.covers(task.after)) return false;
  if (task.job && task.moves_seen == moves() && !task.job->sees_the_host()) return false;
  const HostStack& stack = task.record.stack;
  const auto transfer = [&](const auto& work, const char* operation) {
    std::optional<SavedWrites> overwritten = save_destination(machine_, work.to, work.extent);
    return task.finish(machine_.races, Role::copy, operation, perform(machine_, work, stack), std::move(overwritten));
  };
  const Overloaded step{
      [&](KernelWork& work) { return advance(task, work); },
      [&](HostWork& work) { return advance(task, work); },
      [&](CopyWork& work) { return transfer(work, "a copy"); },
      [&](FillWork& work) { return transfer(work, "a memset"); },
      [&](NativeWork& work) { return task.finish(machine_.races, Role::copy, work.operation, work.run()); },
      [&](AllocateWork& work) {
        Buffer* buffer = machine_.memory.find(work.request.address);
        if (buffer == nullptr) buffer = &machine_.memory.allocate(work.request);
        return task.finish(machine_.races, Role::allocation, "the allocation", whole_of(*buffer));
      },
      [&](FreeWork& work) {
        Buffer& buffer = machine_.memory.find_to_free(work.address, false);
        const HostStack freed_at = stack.returns.empty() ? HostStack::here() : stack;
        task.finish(machine_.races, Role::free, "the free", whole_of(buffer));
        machine_.memory.release(buffer, freed_at);
        return true;
      },
  };
  const Epoch epoch = task.record.epoch;
  Device& device = machine_.devices[task.record.device];
  const bool started = task.job || task.returned;
  bool has_ended = true;
  // After a fault the device starts nothing more.
  if (started || device.failure == Status::success) {
    const auto run = [&] {
      try {
        const HostGuard::Opening opening(machine_.guard);
        if (!started) machine_.races.prepare(task.record);
        has_ended = std::visit(step, task.work);
      } catch (const Refusal& refusal) {
        device.failure = refusal.status == Status::out_of_memory ? refusal.status : Status::illegal_address;
      }
    };
    machine_.peers.take_turn(std::cref(run));
  }
  if (!has_ended) return false;
  finished_.join(epoch);
  note_move(device.ordinal);
  return true;
}

bool Queue::advance(Task& task, KernelWork& work) {
  const unsigned device = task.record.device;
  const uint64_t moves_elsewhere = moves() - moves_by_device_[device];
  if (!task.job) task.job = std::make_unique<RunningLaunch>(std::move(work), task.record, task.overlaps);
  // Kernels on different devices do run at once. Nothing else that a kernel may wait for is sure to happen.
  const Progress progress = task.job->advance(/*peers_have_moved=*/moves_elsewhere != task.moves_elsewhere_seen);
  if (progress == Progress::ended) {
    finish_family(*task.job);
    return true;
  }
  if (progress == Progress::moved) note_move(device);
  task.moves_seen = moves_elsewhere + moves_by_device_[device];
  task.moves_elsewhere_seen = moves_elsewhere;
  return false;
}

void Queue::note_move(unsigned device) {
  ++moves_;
  ++moves_by_device_[device];
  machine_.peers.note_move();
}

uint64_t Queue::moves() const { return moves_ + machine_.peers.moves(); }

void Queue::run_waiting() {
  if (idle()) return;
  const Clock horizon_before = horizon();
  // One task may wake a launch that stands before it.
  for (uint64_t before = moves_ - 1; std::exchange(before, moves_) != moves_;) {
    for (auto task = waiting_.begin(); task != waiting_.end();) {
      if (!advance(*task++)) continue;
      waiting_.erase(std::prev(task));
      progress_.notify_all();
    }
  }
  if (!horizon_before.covers(horizon())) relax();
  if (idle()) machine_.memory.sweep();
}

/// The host may write the flag that a launch waits for, and then wait for an answer without calling CUDA.
void Queue::keep_running_in_background() {
  if (idle() || std::exchange(in_background_, true)) return;
  std::thread([this] {
    pthread_setname_np(pthread_self(), kOwnThreadName.data());
    for (bool needed = true; needed;) {
      std::this_thread::sleep_for(kRetryInterval);
      locked(machine_, [&] {
        if (exploring_ && exploring_->has_waited_too_long(*this)) explore_waiting();
        if (host_seems_to_wait()) release_host_functions(submitted());
        run_waiting();
        needed = in_background_ = !idle();
      });
    }
  }).detach();
}

void Queue::expect_wait_for(const Clock& clock) {
  if (machine_.checking()) unawaited_copies_[HostStack::here().returns] = clock;
}

void Queue::note_asked(const Clock& clock) {
  std::erase_if(unawaited_copies_, [&](const auto& copy) { return clock.covers(copy.second); });
}

void Queue::finish_launches() {
  if (exploring_) explore_waiting();
  call_host_functions(submitted());
  if (machine_.peers.has_joined()) {
    finish(submitted());
    retire(submitted());
  }
  while (host_functions_.empty() && resort_to_waiting()) run_waiting();
  if (host_functions_.empty()) give_up();
  machine_.launcher.finish();
  for (const auto& [stack, clock] : unawaited_copies_) {
    machine_.journal.record({.kind = Kind::data_race,
                             .cause = "pageable-copy-never-awaited",
                             .severity = Severity::warning,
                             .sites = {host_site(Role::copy, {stack})}});
  }
}

bool Queue::query(const Clock& clock) {
  machine_.guard.note_progress();
  note_asked(clock);
  if (host_.covers(clock)) return true;
  if (exploring_ && !explore_query(clock)) return false;
  const bool first_time = machine_.checking() && !queried_.covers(clock);
  queried_.join(clock);
  if (!first_time) release_host_functions(clock);
  run_waiting();
  if (first_time || !finished_.covers(clock)) return false;
  retire(clock);
  return true;
}

void Queue::retire(const Clock& clock) {
  if (host_.covers(clock)) return;
  machine_.guard.check_registered();
  host_.join(clock);
  machine_.peers.tell_what_host_knows();
  relax();
}

void Queue::learn_from_peer(const Clock& awaited, const Clock& by_free) {
  machine_.guard.check_registered();
  finished_.join(awaited);
  host_.join(awaited);
  by_free_.join(by_free);
  relax();
}

void Queue::relax() {
  if (!machine_.checking()) return;
  machine_.races.retire();
  machine_.guard.relax();
  for (const Task& task : waiting_) guard_memory_of(task);
}

const Clock& Queue::horizon() const { return idle() ? host_ : waiting_.front().record.awaited; }

}  // namespace heddle::device
