#include "engine/special_registers.h"

#include "engine/worker.h"

namespace heddle {
namespace {

// Time passes only when a warp looks at a clock or sleeps, so it is the same in every run and every tier.
constexpr uint64_t kTicksPerReading = 512;

unsigned places_between(Special from, Special to) { return static_cast<unsigned>(to) - static_cast<unsigned>(from); }

uint64_t geometry(const Block& block, Special which) {
  const Launch& launch = *block.launch;
  const unsigned axis = places_between(Special::tid_x, which) % 3;
  switch (static_cast<Special>(static_cast<unsigned>(which) - axis)) {
    case Special::ntid_x: return launch.block[axis];
    case Special::ctaid_x: return block.position[axis];
    case Special::nctaid_x: return launch.grid[axis];
    case Special::clusterid_x: return block.position[axis] / launch.cluster[axis];
    case Special::nclusterid_x: return launch.grid[axis] / launch.cluster[axis];
    case Special::cluster_ctaid_x: return block.position[axis] % launch.cluster[axis];
    default: return launch.cluster[axis];
  }
}

/// No reading is earlier than one that can have reached the warp: through shared memory from its cluster, or through
/// global memory from blocks that talk to each other, which then all have one worker.
uint64_t read_time(Warp& warp, uint64_t ticks) {
  const Launch& launch = *warp.block->launch;
  Worker& worker = *warp.block->worker;
  warp.clock += ticks;
  if (launch.kernel->publishes_time) {
    uint64_t& latest = launch.kernel->block_order_matters ? worker.time : warp.block->cluster->time;
    latest = warp.clock = std::max(warp.clock, latest + 1);
  }
  worker.time = std::max(worker.time, warp.clock);
  return launch.start_time + warp.clock;
}

uint64_t total_shared_bytes(const Launch& launch) {
  const uint64_t unit = launch.kernel->module->target < 80 ? 256 : 128;
  return (launch.kernel->static_shared_bytes + launch.dynamic_shared_bytes + unit - 1) / unit * unit;
}

uint64_t uniform_value(Warp& warp, Special which) {
  const Block& block = *warp.block;
  const Launch& launch = *block.launch;
  switch (which) {
    case Special::cluster_ctarank: return block.rank;
    case Special::cluster_nctarank: return launch.cluster.count();
    case Special::is_explicit_cluster:
      return launch.cluster.count() > 1 || launch.kernel->function->explicit_cluster ? 1 : 0;
    case Special::warpid: return warp.index;
    case Special::smid: return block.index % launch.multiprocessors;
    case Special::nsmid: return launch.multiprocessors;
    case Special::gridid: return launch.ordinal + 1;
    case Special::dynamic_smem_size: return launch.dynamic_shared_bytes;
    case Special::total_smem_size: return total_shared_bytes(launch);
    case Special::envreg1: return launch.grid_workspace >> 32;
    case Special::envreg2: return launch.grid_workspace & ~kWindowMask;
    case Special::activemask: return warp.active;
    case Special::clock: return read_time(warp, kTicksPerReading);
    case Special::clock_hi: return read_time(warp, 0) >> 32;
    default: return geometry(block, which);
  }
}

PerLane<uint32_t> thread_positions(const Warp& warp, unsigned axis) {
  const Dim3 extent = warp.block->launch->block;
  Dim3 position = extent.position_of(uint64_t{warp.index} * kWarpSize);
  PerLane<uint32_t> values;
  if (position.x + kWarpSize <= extent.x) {
    for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = position[axis] + (axis == 0 ? lane : 0);
    return values;
  }
  for (uint32_t& value : values) {
    value = position[axis];
    if (++position.x < extent.x) continue;
    position.x = 0;
    if (++position.y < extent.y) continue;
    position.y = 0;
    ++position.z;
  }
  return values;
}

LaneMask upper_half(LaneMask lanes) {
  for (int dropped = std::popcount(lanes) / 2; dropped != 0; --dropped) lanes &= lanes - 1;
  return lanes;
}

}  // namespace

Flow run_special(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto which = static_cast<Special>(instruction.argument);
  if (which <= Special::tid_z) {
    warp.write(instruction.result(), thread_positions(warp, places_between(Special::tid_x, which)), lanes);
  } else if (which >= Special::laneid && which <= Special::lanemask_gt) {
    PerLane<uint32_t> values;
    for (unsigned lane = 0; lane < kWarpSize; ++lane) values[lane] = lane_value(which, lane);
    warp.write(instruction.result(), values, lanes);
  } else if (const WarpRules& rules = warp.block->worker->rules;
             which == Special::activemask && rules.interleaves && rules.lockstep_width == 0) {
    // Lanes may part anywhere, so a hostile schedule shows each half only itself.
    const LaneMask upper = upper_half(warp.active);
    for (const LaneMask half : {upper, warp.active & ~upper}) warp.broadcast(instruction.result(), half, half & lanes);
  } else {
    warp.broadcast(instruction.result(), uniform_value(warp, which), lanes);
  }
  return Flow::next;
}

bool reads_multiprocessor(const Kernel& kernel) {
  return std::ranges::any_of(kernel.code, [](const Instruction& it) {
    return it.op == Op::special && static_cast<Special>(it.argument) == Special::smid;
  });
}

bool counts_on_own_multiprocessor(const Launch& launch) {
  return launch.resident_blocks <= launch.multiprocessors && launch.grid.count() > launch.multiprocessors &&
         reads_multiprocessor(*launch.kernel);
}

}  // namespace heddle
