#include "device/exploring.h"

#include "device/streams/queue_task.h"
#include "explore/transfer_kernel.h"

namespace heddle::device {
namespace {

constexpr auto kHostPatience = std::chrono::seconds(5);

bool is_transfer(const Work& work) {
  return std::holds_alternative<CopyWork>(work) || std::holds_alternative<FillWork>(work);
}
bool can_be_searched(const Work& work) { return is_transfer(work) || std::holds_alternative<KernelWork>(work); }

/// A search can pass over these: the memory exists before it, and is freed after it.
bool only_marks_a_lifetime(Machine& machine, const Work& work) {
  const auto* allocation = std::get_if<AllocateWork>(&work);
  return allocation != nullptr ? machine.memory.find(allocation->request.address) != nullptr
                               : std::holds_alternative<FreeWork>(work);
}

explore::Movement transfer_of(const Work& work) {
  const auto side = [](const Pitched& pitched) {
    return explore::Movement::Side{pitched.address, pitched.row, pitched.slice};
  };
  if (const auto* copy = std::get_if<CopyWork>(&work)) {
    return {side(copy->to), side(copy->from), copy->extent.width, copy->extent.height, copy->extent.depth};
  }
  const auto& fill = std::get<FillWork>(work);
  const uint32_t pattern = fill.element_size == 1   ? (fill.value & 0xff) * 0x0101'0101
                           : fill.element_size == 2 ? (fill.value & 0xffff) * 0x1'0001
                                                    : fill.value;
  return {side(fill.to), {}, fill.extent.width, fill.extent.height, fill.extent.depth, pattern};
}

/// Adds the uses of tasks that have just run, each with the clock that it came after.
void add_uses(Machine& machine, Exploring& exploring,
              const std::vector<std::pair<Exploring::Use, const Clock*>>& uses) {
  std::erase_if(exploring.unawaited, [&](const Exploring::Use& use) { return machine.queue.host().covers(use.epoch); });
  for (const auto& [use, after] : uses) {
    const auto could_overlap = [&](const Exploring::Use& earlier) {
      return earlier.allocation == use.allocation && (earlier.writes || use.writes) && !after->covers(earlier.epoch);
    };
    if (std::ranges::any_of(exploring.unawaited, could_overlap)) exploring.explorer.omit(Omission::stream_work);
  }
  for (const auto& [use, after] : uses) exploring.unawaited.push_back(use);
}

void add_uses(Machine& machine, Exploring& exploring, const explore::Movement& transfer, Epoch epoch,
              const Clock& after) {
  std::vector<std::pair<Exploring::Use, const Clock*>> uses;
  for (const auto& [address, writes] :
       {std::pair(transfer.to.address, true), std::pair(transfer.from.address, false)}) {
    const Buffer* buffer = machine.memory.find(address);
    if (buffer != nullptr) uses.push_back({{epoch, buffer->address, writes}, &after});
    if (buffer != nullptr && buffer->host_can_touch()) exploring.explorer.note_host_memory();
  }
  add_uses(machine, exploring, uses);
}

}  // namespace

bool Exploring::has_waited_too_long(const Queue& queue) {
  if (queue.idle() || std::chrono::steady_clock::now() - last_submitted < kHostPatience) return false;
  explorer.omit(Omission::host_race);
  return true;
}

bool Queue::precedes_the_rest(const Task& task) const {
  const auto later = std::ranges::find_if(waiting_, [&](const Task& other) { return &other == &task; });
  return std::all_of(std::next(later), waiting_.end(),
                     [&](const Task& other) { return other.after.covers(task.record.epoch); });
}

/// From the first task up to a point that all later ones come after.
std::vector<Queue::Task*> Queue::next_batch() {
  std::vector<Task*> batch;
  std::vector<Epoch> left_out;
  Clock covered;
  for (auto task = waiting_.begin(); task != waiting_.end(); ++task) {
    const auto follows_batch = [&](const Task& other) { return other.after.covers(covered); };
    if (!batch.empty() && std::all_of(task, waiting_.end(), follows_batch)) break;
    const bool is_free = std::ranges::none_of(left_out, [&](Epoch epoch) { return task->after.covers(epoch); });
    if (is_free && can_be_searched(task->work)) {
      batch.push_back(&*task);
      covered.join(task->record.epoch);
    } else if (!is_free || !only_marks_a_lifetime(machine_, task->work)) {
      left_out.push_back(task->record.epoch);
    }
  }
  return batch;
}

void Queue::search(const std::vector<Task*>& batch) {
  std::vector<explore::Task> tasks;
  for (Task* task : batch) {
    auto* kernel = std::get_if<KernelWork>(&task->work);
    if (kernel != nullptr) task->job = std::make_unique<RunningLaunch>(std::move(*kernel), task->record);
    explore::Task next =
        kernel != nullptr ? explore::Task{task->job->take()}
                          : explore::transfer_task(transfer_of(task->work), machine_.memory.space, task->record.device);
    for (uint32_t earlier = 0; earlier < tasks.size(); ++earlier) {
      if (task->after.covers(batch[earlier]->record.epoch)) next.after.push_back(earlier);
    }
    tasks.push_back(std::move(next));
  }
  explore::Batch ended = exploring_->explorer.run(std::move(tasks));

  std::vector<std::pair<Exploring::Use, const Clock*>> uses;
  for (const explore::Touched& touched : ended.touched) {
    const Task& task = *batch[touched.task];
    if (machine_.memory.find(touched.address) != nullptr)
      uses.push_back({{task.record.epoch, touched.address, touched.writes}, &task.after});
  }
  add_uses(machine_, *exploring_, uses);
  pass_on(machine_, {.failure = ended.failure, .printed = std::move(ended.printed)},
          batch[ended.failed_task]->record.device);
  for (Task* task : batch) {
    if (task->job) task->job->release();
    finished_.join(task->record.epoch);
  }
  waiting_.remove_if([&](const Task& task) { return std::ranges::count(batch, &task) != 0; });
  progress_.notify_all();
}

void Queue::explore_waiting() {
  // A task that has been let go and still waits is a host function that is running.
  for (run_waiting(); !idle() && waiting_.front().held; run_waiting()) {
    Task& first = waiting_.front();
    const bool is_alone = precedes_the_rest(first);
    const bool has_failed = machine_.devices[first.record.device].failure != Status::success;
    if (!has_failed && can_be_searched(first.work) && !(is_alone && is_transfer(first.work))) {
      search(next_batch());
      continue;
    }
    first.held = false;
    if (is_transfer(first.work))
      add_uses(machine_, *exploring_, transfer_of(first.work), first.record.epoch, first.after);
    const bool is_opaque =
        std::holds_alternative<HostWork>(first.work) || std::holds_alternative<NativeWork>(first.work);
    if (is_opaque && !(is_alone && first.after.covers(finished_))) exploring_->explorer.omit(Omission::stream_work);
  }
}

/// The first query about any work may say no.
bool Queue::explore_query(const Clock& clock) {
  const bool says_no = !queried_.covers(clock) && exploring_->explorer.choose(2) == 1;
  queried_.join(clock);
  if (!says_no) explore_waiting();
  return !says_no;
}

}  // namespace heddle::device
