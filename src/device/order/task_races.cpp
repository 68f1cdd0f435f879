#include "device/order/task_races.h"

#include <unordered_set>

#include "check/fixes/last_writers.h"
#include "device/findings.h"
#include "device/host/arrivals.h"
#include "device/machine.h"
#include "device/memory/aliases.h"
#include "device/memory/loans.h"
#include "device/order/dependent_launches.h"
#include "device/order/launch_orders.h"
#include "screen/ranges.h"

namespace heddle::device {
namespace {

constexpr size_t kRememberedLaunches = 64;
constexpr unsigned kMostReorderings = 2;  // of one pair of kernels
constexpr uint64_t kMostThreadsFollowedInAdvance = 1 << 16;

const Buffer& buffer_of(const Visit& visit) { return static_cast<const Buffer&>(*visit.use.allocation); }

/// Whether the program has shown that it runs work side by side.
bool may_overlap(Machine& machine) {
  return machine.streams.size() > 1 || machine.devices.size() > 1 || machine.queue.has_run_side_by_side() ||
         machine.peers.has_joined();
}

bool footprints_conflict(const Step& earlier, const Step& later) {
  const Scope distance = distance_between(*earlier.task, *later.task);
  for (const auto& one : earlier.visits) {
    for (const auto& other : later.visits) {
      const auto conflicts = [&](const AccessClass& a, const AccessClass& b) {
        return conflict_between(Mark(one, {nullptr, a}).access, Mark(other, {nullptr, b}).access, distance) !=
               Conflict::none;
      };
      if (one->use.allocation == other->use.allocation && overlap(one->use, other->use, conflicts)) return true;
    }
  }
  return false;
}

bool has_strong_instructions(const Step& step) {
  return std::ranges::any_of(step.visits, [](const auto& visit) { return visit->element_sizes != 0; });
}

}  // namespace

bool TaskRaces::wants_overwritten(const Footprint& footprint, const Kernel* kernel) {
  if (!machine_.checking() || (kernel == nullptr && recent_.empty())) return false;
  const bool is_strong = kernel != nullptr && has_strong_instructions(*kernel, footprint);
  const auto is_shared = [&](const AllocationUse& use) { return machine_.peers.shares(*use.allocation); };
  if (is_strong && (followed_ != 0 || std::ranges::any_of(footprint, is_shared))) return true;
  return recent_.wants(footprint, kernel, may_overlap(machine_) || (is_strong && triggers_dependents(*kernel)));
}

std::vector<Step*> TaskRaces::rivals_of(Step& step) {
  std::vector<Step*> rivals;
  for (Step& earlier : recent_.steps()) {
    const Epoch epoch = earlier.task->epoch;
    if (epoch != step.task->epoch && !step.task->follows(epoch) && earlier.shares_strong_location(step))
      rivals.push_back(&earlier);
  }
  return rivals;
}

bool TaskRaces::needs_ledgers(const Step& rival, const Step& step) const {
  const Kernel& kernel = *step.task->kernel;
  return (has_fences(kernel) && has_fences(*rival.task->kernel)) ||
         std::ranges::any_of(kernel.code, &Instruction::waits) ||
         (!conflicts.has_reported(*rival.task, *step.task) && footprints_conflict(rival, step));
}

bool TaskRaces::cannot_be_followed_later(const Step& step, bool is_repeatable) const {
  const auto is_shared = [&](const auto& visit) {
    return visit->element_sizes != 0 && machine_.peers.shares(buffer_of(*visit));
  };
  if (followed_ != 0 || std::ranges::any_of(step.visits, is_shared)) return true;
  const auto is_short_lived = [](const auto& visit) {
    const Buffer& buffer = buffer_of(*visit);
    return buffer.pool || buffer.view || buffer.kind == Allocation::Kind::heap;
  };
  const auto is_the_programs = [](const auto& visit) {
    return visit->element_sizes != 0 && !buffer_of(*visit).internal;
  };
  const Launch& launch = *step.launch;
  const bool is_gone_soon = !is_repeatable || std::ranges::any_of(step.visits, is_short_lived) ||
                            (launch.cooperative && std::ranges::any_of(step.visits, is_the_programs));
  return is_gone_soon && may_overlap(machine_) &&
         launch.grid.count() * launch.block.count() <= kMostThreadsFollowedInAdvance && has_fences(*launch.kernel);
}

bool TaskRaces::is_worth_reordering(std::span<Step* const> rivals, const Step& step) {
  const Kernel& kernel = *step.task->kernel;
  std::set<uint64_t> others;
  for (const Step* rival : rivals) {
    const Kernel& other = *rival->task->kernel;
    if (kernel.schedule_matters || other.schedule_matters) others.insert(other.serial);
  }
  bool is_worth = false;
  for (const uint64_t other : others) is_worth |= reorderings_[{other, kernel.serial}]++ < kMostReorderings;
  return is_worth && machine_.settings.schedules != 0;
}

/// Where a ledger is missing, the launch may have acquired anything that the other knew.
void TaskRaces::note_unseen_synchronization(const Step& step) const {
  TaskRecord& task = *step.task;
  const auto note = [&](const Mark& mark, ByteRange) {
    const TaskRecord& other = *mark.visit->task;
    if (!mark.access.writes || mark.visit->element_sizes == 0 || (task.ledger && other.ledger)) return;
    if (other.epoch == task.epoch || task.unsure.covers(other.epoch) || !has_fences(*other.kernel) ||
        !has_fences(*task.kernel))
      return;
    task.unsure.join(other.known);
    task.unsure.join(other.unsure);
    task.unsure.join(other.epoch);
  };
  for (const auto& visit : step.visits) {
    const History& history = buffer_of(*visit).history;
    if (visit->element_sizes == 0 || history.precedes(task.known)) continue;
    for (const UseList& list : kUseLists) {
      for (const ByteRange range : visit->use.*list.ranges) history.for_each(range, task.known, note);
    }
  }
}

void TaskRaces::check_early(Step& step, const TaskEffects& effects) {
  const auto follow_both = [&](const TaskRecord& earlier) {
    const auto other = std::ranges::find(recent_.steps(), &earlier, [](const Step& it) { return it.task.get(); });
    if (other == recent_.steps().end() || !step.launch || !other->shares_strong_location(step)) return;
    recent_.follow(*other, earlier, order);
    recent_.follow(step, earlier, order);
  };
  check_dependent_launch(machine_, step.task, effects.early, *effects.overlap, follow_both);
}

void TaskRaces::add_visits(const Step& step) {
  const TaskRecord& task = *step.task;
  for (const auto& visit : step.visits) {
    auto& buffer = static_cast<Buffer&>(*visit->use.allocation);
    if (buffer.freed) continue;
    note_writer(visit->use, task.kernel, task.stack);
    // An operator's view is its own, and what it writes shows in the bytes.
    const bool is_operator = buffer.view && !task.kernel;
    if (!is_operator && (task.role == Role::launch || task.role == Role::copy))
      follow_definedness(machine_, task, buffer, visit->use);
    if (buffer.host_can_touch() && !buffer.view) machine_.guard.protect(buffer, visit->use);
    if (!is_operator) check_view(machine_, buffer, visit);
    conflicts.add(buffer.history, visit, {.places = order.exchange.places, .host = machine_.queue.horizon()});
  }
  machine_.peers.add(step.task, step.visits);
}

std::vector<std::shared_ptr<const Visit>> TaskRaces::add(TaskRecord record, TaskEffects effects) {
  if (!machine_.checking() || (effects.footprint.empty() && effects.begins && !effects.needs_ledger)) return {};
  if (!record.kernel) resolve_aliases(effects.footprint, machine_.memory.space);
  const auto task = std::make_shared<TaskRecord>(std::move(record));
  Step unkept{
      .task = task, .overwritten = std::move(effects.overwritten), .begins = effects.begins, .ends = effects.ends};
  for (AllocationUse& use : effects.footprint)
    unkept.visits.push_back(std::make_shared<const Visit>(task, std::move(use)));
  if (unkept.overwritten) unkept.launch = effects.launch;
  unkept.has_had_its_chance = effects.is_followed;
  Step& step = unkept.launch || !recent_.empty() ? recent_.add(std::move(unkept)) : unkept;

  const bool is_strong = has_strong_instructions(step);
  std::vector<Step*> rivals = is_strong && step.launch ? rivals_of(step) : std::vector<Step*>();
  const bool reorders = effects.ends && !rivals.empty() && is_worth_reordering(rivals, step);
  const bool follows_rivals =
      reorders || std::ranges::any_of(rivals, [&](const Step* rival) { return needs_ledgers(*rival, step); });
  if (step.launch &&
      (follows_rivals || effects.needs_ledger || (is_strong && cannot_be_followed_later(step, effects.is_repeatable))))
    recent_.follow(step, *task, order);
  if (is_strong) note_unseen_synchronization(step);
  if (effects.is_followed || !task->unsure.empty()) order.pass_on(task->epoch, task->acquired, task->unsure);

  const uint64_t errors = conflicts.errors();
  if (effects.overlap != nullptr) check_early(step, effects);
  add_visits(step);
  if (!effects.is_repeatable) step.launch.reset();
  // After a race, other orders would only show what follows from it.
  if (reorders && task->ledger && conflicts.errors() == errors) {
    rivals.push_back(&step);
    try_other_orders(machine_, rivals, recent_, order.exchange, conflicts);
  }
  if (!task->signals.empty()) signalling_.push_back(task);
  if (signalling_.size() > kRememberedLaunches) signalling_.pop_front();
  step.is_current = false;
  return step.visits;
}

void TaskRaces::begin_following(const TaskRecord& task) {
  ++followed_;
  for (Step& step : recent_.steps()) {
    if (!task.follows(step.task->epoch) && has_strong_instructions(step)) recent_.follow(step, task, order);
  }
}

void TaskRaces::retire() {
  const Queue& queue = machine_.queue;
  recent_.retire(queue.horizon());
  std::erase_if(signalling_, [&](const auto& task) { return queue.horizon().covers(task->epoch); });
  if (queue.horizon().covers(queue.submitted()) && !machine_.peers.has_joined()) {
    order.clear();
  } else {
    order.retire(queue.horizon());
  }
}

std::vector<Signal> TaskRaces::signals_not_before(const TaskRecord& task) const {
  std::vector<Signal> signals;
  std::unordered_set<uint64_t> seen;
  for (const auto& other : signalling_) {
    if (other->gpu != task.gpu || task.follows(other->epoch)) continue;
    for (const Signal& signal : other->signals) {
      if (machine_.memory.find(signal.address) != nullptr && seen.insert(signal.address).second)
        signals.push_back(signal);
    }
  }
  return signals;
}

bool TaskRaces::host_has_acquired(const Mark& mark, ByteRange bytes, bool writes) const {
  Clock known = machine_.queue.known_to_caller(), unsure;
  order.complete(known, unsure);
  if (is_known(mark, bytes, {.writes = writes}, known, order.exchange.places)) return true;
  if (!unsure.covers(mark.epoch())) return false;
  note_undecided(machine_, name_of(*mark.visit->task), "the host", *mark.visit->use.allocation);
  return true;
}

}  // namespace heddle::device
