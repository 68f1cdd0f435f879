#include "jit/executor.h"

#include <algorithm>

#include "engine/barriers.h"
#include "jit/frames.h"

namespace heddle::jit {

Executor::Executor(std::shared_ptr<const Program> program, Worker& worker, bool screened)
    : program_(std::move(program)),
      kernel_(*worker.launch.kernel),
      frame_slots_(program_->image().frame_bytes / sizeof(FrameSlot)),
      frames_(frame_slots_ * worker.launch.warps_per_block()),
      sites_(program_->image().sites.size()) {
  const Launch& launch = worker.launch;
  this->worker = &worker;
  this->screened = screened;
  helpers = {examine, transfer, call};
  parameters = launch.parameters.data();
  constants = reinterpret_cast<const std::byte*>(kernel_.constants.data());
  grid = {launch.grid.x, launch.grid.y, launch.grid.z};
  blame = kEnded;
  exit_ = std::to_address(std::ranges::find(kernel_.code, &run_exit, &Instruction::run));
  for (size_t index = 0; index < sites_.size(); ++index) {
    Site& site = sites_[index];
    site.session = this;
    site.plan = &program_->image().sites[index];
    site.instruction = &kernel_.code[site.plan->pc];
    site.displacements = &program_->image().displacements[site.plan->first];
  }
  Dim3 thread{0, 0, 0};
  for (uint32_t warp = 0; warp < launch.warps_per_block(); ++warp) {
    Frame& own = frame_of(warp);
    own.warp = warp;
    own.whole = lanes_below(launch.block.count() - (uint64_t{warp} * kWarpSize));
    own.first_thread = {thread.x, thread.y, thread.z};
    for (unsigned lane = 0; lane < kWarpSize; ++lane) {
      for (unsigned axis = 0; axis < 3; ++axis) own.threads[axis][lane] = thread[axis];
      if (++thread.x == launch.block.x) thread = {0, thread.y + 1, thread.z};
      if (thread.y == launch.block.y) thread = {0, 0, thread.z + 1};
    }
  }
}

void Executor::move_to(Block& next) {
  block_position = {next.position.x, next.position.y, next.position.z};
  shared_undefined = next.shared.definedness.bitmap();
  if (block == &next) return;
  block = &next;
  shared = next.shared.bytes;
  for (Site* site : shared_sites) site->forget();
  shared_sites.clear();
  for (const Warp& warp : next.warps) frame_of(warp.index).registers = warp.registers;
}

bool Executor::call(Context* context, uint32_t pc, LaneMask lanes, LaneMask group) {
  auto& self = static_cast<Executor&>(*context);
  return shielded(self, [&] {
    Warp& warp = self.warp();
    const Instruction& instruction = self.kernel_.code[pc];
    const uint64_t changes = self.worker->strong_changes;
    self.retire_lanes(warp, self.frame->live);
    warp.active = group;
    if (instruction.run(warp, instruction, lanes) == Flow::regroup) {
      // The parts of a warp that meet separately, as tiles do, all go on together.
      const bool went_on = warp.groups.size() == 1 && warp.groups[0].pc == pc + 1 &&
                           warp.groups[0].wait == Wait::none && (warp.groups[0].lanes | warp.active) == group;
      if (went_on) warp.groups.clear();
      self.regrouped_ = !went_on;
      self.frame->live = warp.live;
    }
    if (self.worker->strong_changes != changes) self.last_changer = self.frame;
    if (!self.regrouped_) warp.active = 0;
    return !self.regrouped_ && !warp.tainted;
  });
}

void Executor::retire_lanes(Warp& warp, LaneMask live) {
  if (const LaneMask gone = warp.live & ~live; gone != 0) run_exit(warp, *exit_, gone);
}

Frame* Executor::run(uint32_t first, uint32_t end) {
  last_changer = nullptr;
  Frame* stopped =
      program_->entry()(this, reinterpret_cast<std::byte*>(sites_.data()), &frame_of(first), &frame_of(end));
  if (error) std::rethrow_exception(std::exchange(error, nullptr));
  if (stopped == nullptr) return nullptr;
  block->warps[stopped->warp].changed_memory = last_changer == stopped;
  if (std::exchange(met_undefined, false)) blame = kEnded;
  return stopped;
}

/// `has_run` says that the warp has had its turn, so that one past a barrier has only just reached it.
void Executor::hand_back(Frame& own, bool has_run) {
  Warp& warp = block->warps[own.warp];
  if (warp.live == 0) return;
  worker->back_edges += warp.slice - own.slice;
  warp.slice = own.slice;
  if (own.checkpoint != kEnded) {
    if (has_run) own.lanes = own.whole;
    Group running = materialize(*program_, own, warp);
    if (has_run) --running.pc;
    if (&own == frame && std::exchange(regrouped_, false)) running.lanes = std::exchange(warp.active, 0);
    warp.add_group(running);
  }
  retire_lanes(warp, own.live);
}

bool Executor::take(const Warp& warp) {
  Frame& own = frame_of(warp.index);
  own.checkpoint = kEnded;
  if (warp.live == 0) return true;
  const uint32_t pc = warp.groups[0].pc;
  if (pc == kernel_.entry && warp.live == own.whole && warp.groups.size() == 1 &&
      program_->groups_of(0)[0].first == program_->groups_of(0)[0].end) {
    own.checkpoint = 0;
    own.lanes = own.live = own.whole;
    own.slice = warp.slice;
    return true;
  }
  const uint32_t checkpoint = pc == kernel_.entry ? 0 : program_->find(Checkpoint::Kind::after_barrier, pc);
  return checkpoint != kNone && absorb(*program_, checkpoint, warp, warp.groups[0].lanes, {}, own);
}

/// Only if there is nothing to report: every live warp is at one barrier, and none has exited since the last.
bool Executor::pass_barrier() {
  const uint32_t checkpoint = frame_of(first_lane(block->live_warps)).checkpoint;
  if (checkpoint == kEnded) return false;
  for (const unsigned warp : EachLane{block->live_warps}) {
    if (frame_of(warp).checkpoint != checkpoint) return false;
  }
  for (Observer* observer : worker->observers) {
    const Instruction& barrier = kernel_.code[program_->groups_of(checkpoint)[0].pc - 1];
    observer->on_barrier({*block, 0, barrier, block->live_warps, block->live_warps});
  }
  return true;
}

bool Executor::run_block(Block& next) {
  move_to(next);
  if (!std::ranges::all_of(next.warps, [&](const Warp& warp) { return take(warp); })) return false;
  for (Warp& warp : next.warps) warp.groups.clear();
  const auto count = static_cast<uint32_t>(next.warps.size());
  const Frame* stopped = nullptr;
  do {
    stopped = run(0, count);
  } while (stopped == nullptr && pass_barrier());

  const auto has_ended = [&](const Warp& warp) { return frame_of(warp.index).checkpoint == kEnded; };
  if (std::ranges::all_of(next.warps, has_ended)) {
    for (Warp& warp : next.warps) {
      worker->back_edges += warp.live != 0 ? warp.slice - frame_of(warp.index).slice : 0;
      warp.live = 0;
    }
    next.live_warps = 0;
    return true;
  }
  for (uint32_t warp = 0; warp < count; ++warp) {
    const bool has_run = stopped == nullptr || warp < stopped->warp;
    if (!has_run && warp != stopped->warp) frame_of(warp).lanes = frame_of(warp).whole;
    hand_back(frame_of(warp), has_run);
  }
  return true;
}

bool Executor::run_loop(Warp& warp) {
  const uint32_t checkpoint = program_->find(Checkpoint::Kind::entry, warp.pc);
  if (checkpoint == kNone || warp.yielded != 0) return false;
  move_to(*warp.block);
  Frame& own = frame_of(warp.index);
  if (!absorb(*program_, checkpoint, warp, warp.active, {warp.groups.data(), warp.groups.size()}, own)) return false;
  warp.groups.clear();
  warp.active = 0;
  hand_back(own, run(warp.index, warp.index + 1) == nullptr);
  warp.changed_memory = false;  // this turn is the interpreter's, which has counted for itself
  return true;
}

}  // namespace heddle::jit
