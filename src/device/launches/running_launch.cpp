#include "device/launches/running_launch.h"

#include <cstdio>
#include <cstring>

#include "device/launches/launch.h"
#include "device/launches/resources.h"
#include "device/machine.h"
#include "device/order/dependent_launches.h"
#include "device/python/tally.h"
#include "isa/control/externals.h"
#include "session/circumstances.h"

namespace heddle::device {
namespace {

Status status_of(Failure failure) {
  switch (failure) {
    case Failure::none: return Status::success;
    case Failure::illegal_address: return Status::illegal_address;
    case Failure::misaligned_address: return Status::misaligned_address;
    case Failure::assertion: return Status::assertion;
    case Failure::illegal_instruction: return Status::illegal_instruction;
    case Failure::trap:
    case Failure::hang: break;
  }
  return Status::launch_failure;
}

/// Where a cooperative grid keeps its barrier.
Buffer& allocate_grid_workspace(Machine& machine, unsigned device) {
  constexpr std::array<uint32_t, 2> kSizeAndBarrier{8, 0};
  Buffer& buffer = machine.memory.allocate(
      {.size = sizeof kSizeAndBarrier, .device = device, .internal = true, .name = "the grid's barrier"});
  std::memcpy(buffer.bytes, kSizeAndBarrier.data(), sizeof kSizeAndBarrier);
  return buffer;
}

Circumstances::Facts circumstances_of(Machine& machine, const TaskRecord& task) {
  Circumstances::Facts facts;
  if (machine.devices.size() > 1) facts["device"] = std::to_string(task.device);
  if (task.stream.starts_with(kInGraph)) facts["graph"] = task.stream;
  return facts;
}

}  // namespace

void pass_on(Machine& machine, const LaunchResult& result, unsigned device) {
  if (!result.printed.empty()) std::fwrite(result.printed.data(), 1, result.printed.size(), stdout);
  if (result.failure == Failure::hang) end_process(kFoundErrors);
  if (result.failure != Failure::none) machine.devices[device].failure = status_of(result.failure);
}

RunningLaunch::RunningLaunch(KernelWork work, TaskRecord record, Overlaps overlaps, bool is_child)
    : machine_(work.function->machine()),
      record_(std::move(record)),
      overlaps_(std::move(overlaps)),
      is_child_(is_child),
      requests_(*work.function->module, record_.device) {
  const auto describe = [function = work.function](const Launch& it) { return describe_resources(*function, it); };
  Launch launch = make_launch(machine_, std::move(work), record_.device);
  launch.ordinal = machine_.launches++;
  // `explore` cannot say when a launch ends, so it leaves seconds between them.
  launch.start_time = machine_.settings.mode == Mode::explore ? launch.ordinal << 32 : machine_.time;
  if (launch.cooperative) {
    grid_workspace_ = &allocate_grid_workspace(machine_, launch.device);
    launch.grid_workspace = grid_workspace_->address;
  }
  if (machine_.settings.mode == Mode::explore) {
    launch_ = std::make_shared<Launch>(std::move(launch));
    return;
  }
  launch.services = &requests_;
  launch.has_peers = !is_child && (machine_.devices.size() > 1 || machine_.peers.has_joined());
  if (!machine_.checking()) {
    job_ = machine_.launcher.start(std::move(launch), {}, describe);
    return;
  }
  launch.launched_from = record_.stack;
  record_.kernel = launch.kernel;
  record_.grid = launch.grid;
  record_.block = launch.block;
  record_.ordinal = launch.ordinal;
  launch_ = std::make_shared<Launch>(launch);
  job_ = machine_.launcher.start(
      std::move(launch),
      record_.kernel->schedule_matters ? machine_.races.signals_not_before(record_) : std::vector<Signal>(), describe);
  job_->saves_overwritten = [this](const Footprint& footprint) {
    return needs_ledger() || machine_.races.wants_overwritten(footprint, record_.kernel.get());
  };
  job_->begin_following = [this] {
    is_followed_ = true;
    machine_.races.begin_following(record_);
    return Surroundings{machine_.races.order.exchange, record_.known, record_.gpu};
  };
}

/// Within a family, every launch is compared with the others as soon as it ends.
bool RunningLaunch::needs_ledger() const {
  return !requests_.operations.empty() ||
         (is_child_ && record_.kernel->has_strong_accesses && has_fences(*record_.kernel));
}

Progress RunningLaunch::advance(bool peers_have_moved) {
  machine_.memory.host_definedness.find_host_writes();
  const Circumstances circumstances(circumstances_of(machine_, record_));
  const bool ends = job_->advance(peers_have_moved);
  LaunchResult& result = job_->result();
  pass_on(machine_, result, record_.device);
  result.printed.clear();
  machine_.time = std::max(machine_.time, result.end_time);
  if (result.is_checked) {
    check_stretch(result, ends);
    if (ends) python_tally().count_launch(record_.kernel->name);
  } else {
    sees_the_host_ = true;
    if (machine_.checking()) machine_.races.note_unchecked_launch();
    // It may have acquired anything.
    if (machine_.checking() && has_fences(*record_.kernel))
      machine_.races.order.pass_on(record_.epoch, {}, machine_.queue.submitted());
  }
  if (ends && overlaps_.own) {
    const bool passes_on = launch_->starts_early && !result.holds_back_dependents && result.is_checked;
    *overlaps_.own = overlap_after(record_, passes_on ? overlaps_.ahead.get() : nullptr);
  }
  return ends ? Progress::ended : result.moved ? Progress::moved : Progress::blocked;
}

void RunningLaunch::check_stretch(LaunchResult& result, bool ends) {
  TaskRaces& races = machine_.races;
  sees_the_host_ = std::ranges::any_of(result.footprint, [](const AllocationUse& use) {
    return static_cast<const Buffer*>(use.allocation)->host_can_touch();
  });
  if (is_followed_ && ends) races.end_following();
  TaskRecord record = record_;
  record.signals = std::move(result.signals);
  record.ledger = std::move(result.ledger);
  record.acquired = std::move(result.acquired);
  const bool is_repeatable = !result.overwritten || std::ranges::none_of(record.kernel->code, is_service);
  const auto visits =
      races.add(std::move(record), {.footprint = std::move(result.footprint),
                                    .overwritten = std::exchange(result.overwritten, {}),
                                    .launch = launch_,
                                    .begins = !std::exchange(has_begun_, true),
                                    .ends = ends,
                                    .is_followed = is_followed_,
                                    .is_repeatable = is_repeatable,
                                    .needs_ledger = needs_ledger(),
                                    .early = std::exchange(result.early, {}),
                                    .overlap = launch_->starts_early ? overlaps_.ahead.get() : nullptr});
  if (is_child_ || !is_repeatable) visits_.insert(visits_.end(), visits.begin(), visits.end());
}

std::vector<NestedOperation> RunningLaunch::release() {
  job_.reset();
  if (launch_) launch_->services = nullptr;
  requests_.commit();
  if (grid_workspace_ != nullptr) machine_.memory.release(*grid_workspace_, {});
  return std::move(requests_.operations);
}

}  // namespace heddle::device
