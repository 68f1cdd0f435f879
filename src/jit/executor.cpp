// Compiled code keeps a warp's registers in a frame of its own, which is filled from the interpreter's warp at a
// checkpoint and handed back when the code stops. `run_block` takes all warps of a block from barrier to barrier
// without the scheduler. `run_loop` takes one warp, from the kernel's entry or the head of a loop.
#include "jit/executor.h"

#include <algorithm>
#include <utility>

#include "engine/barriers.h"
#include "engine/interpreter.h"
#include "engine/processors.h"
#include "jit/frames.h"

namespace heddle::jit {
namespace {

constexpr uint32_t kApart = kEnded - 1;

}  // namespace

Executor::Executor(std::shared_ptr<const Program> program, Worker& worker, bool screened, const Suspects* watched)
    : program_(std::move(program)),
      kernel_(*worker.launch.kernel),
      warps_(worker.launch.warps_per_block()),
      frame_slots_(program_->image().frame_bytes / sizeof(FrameSlot)),
      frames_(frame_slots_ * warps_) {
  const Launch& launch = worker.launch;
  this->worker = &worker;
  this->screened = screened;
  this->watched = watched;
  helpers = {examine, transfer, call, note_reads, count_affine, count_varying};
  if (Meter* meter = Meter::of(worker))
    counters_.emplace(*meter, kernel_, program_->image(), static_cast<Context&>(*this));
  parameters = launch.parameters.data();
  constants = reinterpret_cast<const std::byte*>(kernel_.constants.data());
  grid = {launch.grid.x, launch.grid.y, launch.grid.z};
  blame = kEnded;
  const SavedGroup& start = program_->groups_of(0)[0];
  can_restart_ = start.first == start.end && !(screened && (kernel_.local_bytes != 0 || kernel_.calls));
  sites.resize(program_->image().sites.size());
  if (screened && launch.shared_bytes() != 0) log.emplace(static_cast<Session&>(*this));
  if (screened && !kernel_.loops.empty()) {
    reads_ = std::make_unique_for_overwrite<uint64_t[]>(kMostReadsListed);  // NOLINT(modernize-avoid-c-arrays)
    reads = reads_.get();
  }
  exit_ = std::to_address(std::ranges::find(kernel_.code, &run_exit, &Instruction::run));
  for (size_t index = 0; index < sites.size(); ++index) {
    Site& site = sites[index];
    site.session = this;
    site.plan = &program_->image().sites[index];
    site.instruction = &kernel_.code[site.plan->pc];
    site.displacements = &program_->image().displacements[site.plan->first];
  }
  Dim3 thread{0, 0, 0};
  for (uint32_t warp = 0; warp < warps_; ++warp) {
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
  shared_defined = next.shared.definedness.defined_bits();
  if (block == &next) return;
  block = &next;
  shared = next.shared.bytes;
  for (Site* site : shared_sites) site->forget();
  shared_sites.clear();
  for (const Warp& warp : next.warps) frame_of(warp.index).registers = warp.registers;
}

Flow Executor::run_heard(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (instruction.op != Op::lanewise && instruction.op != Op::special) sums.flush();
  if (!log) return instruction.run(warp, instruction, lanes);
  const bool syncs =
      instruction.op == Op::collective && instruction.detail_as<Collective>().kind == Collective::Kind::sync;
  if (syncs && screen::next_sync_only_ticks(warp)) {
    log->make_room(1);
    const int32_t time = screen::time_of(warp);
    const Flow flow = instruction.run(warp, instruction, lanes);
    if (screen::time_of(warp) != time) log->add_sync();
    return flow;
  }
  if (syncs || screen::may_touch_shared(instruction)) log->flush();
  return instruction.run(warp, instruction, lanes);
}

bool Executor::call(Context* context, uint32_t pc, LaneMask lanes, LaneMask group) {
  auto& self = static_cast<Executor&>(*context);
  return shielded(self, [&] {
    Warp& warp = self.warp();
    const Instruction& instruction = self.kernel_.code[pc];
    const uint64_t changes = self.worker->strong_changes;
    self.has_called_ = true;
    self.retire_lanes(warp, self.frame->live);
    if (instruction.memory.is_strong() && instruction.op != Op::fence) {
      if (!self.may_access_strongly(lanes)) {
        warp.add_group({pc, group});
        return !(self.regrouped_ = true);
      }
      self.accessed |= lanes;
    }
    warp.active = group;
    const auto run = [&] { return self.run_heard(warp, instruction, lanes); };
    if (in_order(self.worker->processor, instruction, run) == Flow::regroup) {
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

bool Executor::count_affine(Context* context, uint32_t counter, LaneMask lanes, uint32_t window, uint64_t base,
                            int64_t stride0, int64_t stride1, int64_t stride2) {
  auto& self = static_cast<Executor&>(*context);
  return shielded(self, [&] {
    self.counters_->count_affine(counter, {lanes, window, {stride0, stride1, stride2}}, base);
    return true;
  });
}

bool Executor::count_varying(Context* context, uint32_t counter, LaneMask lanes) {
  auto& self = static_cast<Executor&>(*context);
  return shielded(self, [&] {
    self.counters_->count_varying(counter, self.addresses, lanes);
    return true;
  });
}

void Executor::flush() {
  sums.flush();
  if (log) log->flush();
}

void Executor::retire_lanes(Warp& warp, LaneMask live) {
  if (const LaneMask gone = warp.live & ~live; gone != 0) run_exit(warp, *exit_, gone);
}

Frame* Executor::run(uint32_t first, uint32_t end) {
  last_changer = nullptr;
  must_yield = false;
  Frame* stopped = program_->entry()(this, reinterpret_cast<std::byte*>(sites.data()), frame_at(first), frame_at(end));
  if (error) std::rethrow_exception(std::exchange(error, nullptr));
  if (stopped == nullptr) return nullptr;
  Warp& warp = block->warps[stopped->warp];
  warp.changed_memory = last_changer == stopped;
  warp.accessed = accessor == stopped ? accessed : 0;
  if (std::exchange(declined, false) || must_yield) blame = kEnded;
  return stopped;
}

/// `has_run` says that the warp has had its turn, so that one past a barrier has only just reached it.
void Executor::hand_back(Frame& own, bool has_run) {
  Warp& warp = block->warps[own.warp];
  if (warp.live == 0) return;
  worker->back_edges += warp.slice - own.slice;
  warp.slice = own.slice;
  if (own.checkpoint != kEnded) {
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
  own.slice = warp.slice;
  if (warp.live == 0) return true;
  const uint32_t pc = warp.groups[0].pc;
  const uint32_t checkpoint = pc == kernel_.entry ? 0 : program_->find(Checkpoint::Kind::after_barrier, pc);
  return checkpoint != kNone && absorb(*program_, checkpoint, warp, warp.groups[0].lanes, {}, own);
}

/// Where every live warp is, after its turn. If they differ, there may be something to report: then kApart.
uint32_t Executor::common_checkpoint() {
  const uint32_t checkpoint = frame_of(first_lane(block->live_warps)).checkpoint;
  uint32_t differences = 0;
  if (block->live_warps == lanes_below(warps_)) {
#pragma clang loop vectorize(disable) unroll(disable)
    for (uint32_t turn = 0; turn < warps_; ++turn) differences |= frame_at(turn)->checkpoint ^ checkpoint;
  } else {
    for (const unsigned warp : EachLane{block->live_warps}) differences |= frame_of(warp).checkpoint ^ checkpoint;
  }
  return differences == 0 ? checkpoint : kApart;
}

void Executor::pass_barrier(uint32_t checkpoint) {
  if (worker->observers.empty()) return;
  if (log) log->close_interval();
  const Instruction& barrier = kernel_.code[program_->groups_of(checkpoint)[0].pc - 1];
  for (Observer* observer : worker->observers)
    observer->on_barrier({*block, 0, barrier, block->live_warps, block->live_warps});
}

void Executor::count_back_edges() {
  if (kernel_.loops.empty()) return;
  for (Warp& warp : block->warps) worker->back_edges += std::exchange(warp.slice, kSlice) - frame_of(warp.index).slice;
}

void Executor::restart_warps() {
  for (uint32_t turn = 0; turn < warps_; ++turn) {
    Frame& own = *frame_at(turn);
    own.checkpoint = 0;
    own.lanes = own.live = own.whole;
    own.slice = kSlice;
  }
  if (!std::exchange(has_called_, false)) return;
  for (Warp& warp : block->warps) {
    warp.live = frame_of(warp.index).whole;
    warp.clock = 0;
  }
}

bool Executor::run_block(Block& first, NextBlocks* next) {
  move_to(first);
  if (!std::ranges::all_of(first.warps, [&](const Warp& warp) { return take(warp); })) return false;
  const bool is_fresh = frame_of(first_lane(first.live_warps)).checkpoint == 0;
  // After an exit the screen keeps records from one barrier to the next.
  const bool all_live = first.live_warps == lanes_below(warps_);
  for (Warp& warp : first.warps) warp.groups.clear();
  const Frame* stopped = nullptr;
  while (true) {
    if (log) log->open_interval(all_live);
    accessor = nullptr;
    stopped = run(0, warps_);
    const uint32_t checkpoint = stopped == nullptr ? common_checkpoint() : kApart;
    if (checkpoint == kApart || (checkpoint == kEnded && kernel_.is_pipelined)) break;
    if (checkpoint != kEnded) {
      pass_barrier(checkpoint);
      continue;
    }
    if (log) log->close_interval();
    count_back_edges();
    if (next == nullptr || !is_fresh || !can_restart_ || !next->replace(first)) {
      for (Warp& warp : first.warps) warp.live = 0;
      first.live_warps = 0;
      sums.flush();
      return true;
    }
    move_to(first);
    restart_warps();
  }

  flush();
  const uint32_t turns_taken = stopped == nullptr ? warps_ : turn_of(stopped->warp);
  for (uint32_t turn = 0; turn < warps_; ++turn) {
    Frame& own = *frame_at(turn);
    if (&own != stopped) own.lanes = own.whole;
    hand_back(own, turn < turns_taken);
  }
  return true;
}

bool Executor::run_loop(Warp& warp) {
  const uint32_t loop = program_->find(Checkpoint::Kind::entry, warp.pc);
  const uint32_t checkpoint = loop == kNone && warp.pc == kernel_.entry ? 0 : loop;
  if (checkpoint == kNone || warp.yielded != 0) return false;
  move_to(*warp.block);
  Frame& own = frame_of(warp.index);
  if (!absorb(*program_, checkpoint, warp, warp.active, {warp.groups.data(), warp.groups.size()}, own)) return false;
  warp.groups.clear();
  warp.active = 0;
  accessor = &own;
  accessed = warp.accessed;
  const bool has_run = run(turn_of(warp.index), turn_of(warp.index) + 1) == nullptr;
  flush();
  if (has_run) own.lanes = own.whole;
  hand_back(own, has_run);
  warp.changed_memory = false;  // this turn is the interpreter's, which has counted for itself
  return true;
}

}  // namespace heddle::jit
