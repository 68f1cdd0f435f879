#include "device/order/recent_tasks.h"

#include <ranges>

#include "check/schedules/schedules.h"
#include "device/machine.h"
#include "screen/ranges.h"

namespace heddle::device {
namespace {

constexpr size_t kMostKeptSteps = 256;
constexpr uint64_t kMostKeptBytes = 256 << 20;
constexpr uint64_t kFewBytes = 64 << 10;  // saving so many costs about as much as a launch

uint64_t bytes_written(const AllocationUse& use) {
  uint64_t bytes = 0;
  for (const UseList& list : kUseLists) {
    for (const ByteRange range : list.access.writes ? std::span(use.*list.ranges) : std::span<const ByteRange>())
      bytes += range.end - range.first;
  }
  return bytes;
}

bool first_writes(const AccessClass& a, const AccessClass& /*b*/) { return a.writes; }

template <class Test>
bool any_common_allocation(const Step& a, const Step& b, Test test) {
  return std::ranges::any_of(a.visits, [&](const auto& one) {
    return std::ranges::any_of(b.visits, [&](const auto& other) {
      return one->use.allocation == other->use.allocation && test(*one, *other);
    });
  });
}

}  // namespace

Footprint Step::footprint() const {
  Footprint footprint;
  for (const auto& visit : visits) footprint.push_back(visit->use);
  return footprint;
}

SavedWrites Step::save(unsigned jobs) const { return {footprint(), jobs}; }

bool Step::meets(const Step& other, bool (*matters)(const AccessClass&, const AccessClass&)) const {
  return any_common_allocation(*this, other,
                               [&](const Visit& a, const Visit& b) { return overlap(a.use, b.use, matters); });
}

bool Step::shares_strong_location(const Step& other) const {
  return any_common_allocation(*this, other, [](const Visit& a, const Visit& b) {
    return a.element_sizes != 0 && b.element_sizes != 0 && overlap(a.use, b.use, one_writes);
  });
}

bool Step::touches_host_memory() const {
  return std::ranges::any_of(memory, [](const auto& it) { return static_cast<const Buffer&>(*it).host_can_touch(); });
}

bool RecentTasks::overwrites_an_input(const Footprint& footprint) const {
  return std::ranges::any_of(steps_, [&](const Step& step) {
    return step.launch && std::ranges::any_of(step.visits, [&](const auto& visit) {
             return std::ranges::any_of(footprint, [&](const AllocationUse& use) {
               return use.allocation == visit->use.allocation && overlap(use, visit->use, first_writes);
             });
           });
  });
}

bool RecentTasks::wants(const Footprint& footprint, const Kernel* kernel, bool may_overlap) {
  if (!may_overlap && allowance_ == 0) return false;
  const bool is_strong = kernel != nullptr && has_strong_instructions(*kernel, footprint);
  if (!is_strong && steps_.empty()) return false;
  uint64_t bytes = 0;
  for (const AllocationUse& use : footprint) bytes += bytes_written(use);
  allowance_ -= may_overlap ? 0 : 1;
  if (bytes <= kFewBytes) return true;
  if (!may_overlap || bytes > kMostKeptBytes) return false;
  return (is_strong && (kernel->schedule_matters || has_fences(*kernel))) || overwrites_an_input(footprint);
}

Step& RecentTasks::add(Step step) {
  for (const auto& visit : step.visits) {
    if (auto held = machine_.memory.space.nearest(visit->use.allocation->address))
      step.memory.push_back(std::move(held));
    step.bytes += step.overwritten ? bytes_written(visit->use) : 0;
    for (const UseList& list : kUseLists) step.bytes += (visit->use.*list.ranges).size() * sizeof(ByteRange);
  }
  bytes_ += step.bytes;
  for (; !steps_.empty() && (steps_.size() >= kMostKeptSteps || bytes_ > kMostKeptBytes || !steps_.front().launch);
       steps_.pop_front())
    bytes_ -= steps_.front().bytes;
  return steps_.emplace_back(std::move(step));
}

void RecentTasks::retire(const Clock& host) {
  for (; !steps_.empty() && (!steps_.front().launch || host.covers(steps_.front().task->epoch)); steps_.pop_front())
    bytes_ -= steps_.front().bytes;
}

void RecentTasks::clear() {
  steps_.clear();
  bytes_ = 0;
}

bool RecentTasks::can_undo(const Step& step) const {
  const bool writes = std::ranges::any_of(step.visits, [](const auto& visit) { return visit->use.is_written(); });
  if (!step.overwritten && writes) return false;
  // Nothing else has run since, and the launch still holds what it has freed.
  if (step.is_current) return true;
  if (step.touches_host_memory() &&
      (machine_.queue.host().covers(step.task->epoch) || machine_.queue.by_free().covers(step.task->epoch)))
    return false;
  return std::ranges::none_of(step.memory, [&](const auto& it) { return it->freed || machine_.peers.shares(*it); });
}

void RecentTasks::follow(Step& step, const TaskRecord& asker, CausalOrder& order) {
  if (step.task->ledger || std::exchange(step.has_had_its_chance, true) || !step.launch || !step.begins) return;
  // The exchange must learn of the writes to each place in the order in which they were made.
  const auto position = std::ranges::find(steps_, &step, [](const Step& it) { return &it; });
  for (Step& earlier : std::ranges::subrange(steps_.begin(), position)) {
    if (earlier.task->ledger || earlier.has_had_its_chance || !earlier.shares_strong_location(step)) continue;
    earlier.has_had_its_chance = asker.follows(earlier.task->epoch);
    follow(earlier, asker, order);
  }
  std::vector<const Step*> undone{&step};
  for (const Step& later : std::ranges::subrange(position + 1, steps_.end())) {
    if (later.meets(step, first_writes)) undone.push_back(&later);
  }
  if (!std::ranges::all_of(undone, [&](const Step* it) { return can_undo(*it); })) return;

  std::vector<SavedWrites> results;
  for (const Step* it : undone) results.push_back(it->save(machine_.settings.jobs));
  for (const Step* it : undone | std::views::reverse) {
    if (it->overwritten) it->overwritten->restore();
  }
  TaskRecord& task = *step.task;
  const Settings& settings = machine_.settings;
  FollowedLaunch again(*step.launch, settings, schedule_for(*step.launch, settings, 0),
                       {order.exchange, task.known, task.gpu}, /*finds_races=*/false);
  const FollowedStretch stretch = again.run();
  stretch.overwritten.restore();
  for (const SavedWrites& result : results) result.restore();
  if (stretch.end != Grid::End::finished || !stretch.ledger) return;
  task.ledger = stretch.ledger;
  task.acquired = again.acquired();
  order.pass_on(task.epoch, task.acquired, {});
}

}  // namespace heddle::device
