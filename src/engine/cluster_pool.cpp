#include "engine/cluster_pool.h"

#include <cstring>
#include <mutex>
#include <utility>

#include "engine/interpreter.h"
#include "engine/tensor_memory.h"

namespace heddle {
namespace {

constexpr size_t kMostPooled = 64;
// Vector code may read a little past either end of shared or local memory.
constexpr size_t kSlackSlots = 4;

struct ClusterPool {
  std::mutex mutex;
  std::vector<std::unique_ptr<Cluster>> idle;
};

ClusterPool& cluster_pool() {
  static auto& instance = *new ClusterPool;  // programs launch kernels from their own destructors
  return instance;
}

size_t slots_for(uint64_t bytes) { return (bytes + kSlotBytes - 1) / kSlotBytes; }

void lay_out(Block& block, const Launch& launch) {
  const Kernel& kernel = *launch.kernel;
  if (block.warps.size() != launch.warps_per_block()) block.warps = std::vector<Warp>(launch.warps_per_block());
  const uint32_t stride = (kernel.local_bytes + (kernel.calls ? launch.stack_bytes : 0) + 3) / 4 * 4;
  const size_t shared_slots = slots_for(launch.shared_bytes());
  const size_t local_slots = slots_for(uint64_t{stride} * kWarpSize);
  const size_t slots = shared_slots + (block.warps.size() * (kernel.register_slots + local_slots)) + (2 * kSlackSlots);
  if (block.storage.size() < slots) block.storage = std::vector<Slot>(slots);

  Slot* next = block.storage.data() + kSlackSlots;
  const auto take = [&](size_t count) { return reinterpret_cast<std::byte*>(std::exchange(next, next + count)); };
  block.launch = &launch;
  block.shared.bytes = take(shared_slots);
  block.shared.size = launch.shared_bytes();
  block.shared.space = Space::shared;
  block.shared.owner = &block;
  if (!block.shared.definedness.all_defined()) block.shared.definedness.reset(0, true);
  for (uint32_t index = 0; index < block.warps.size(); ++index) {
    Warp& warp = block.warps[index];
    warp.block = &block;
    warp.index = index;
    warp.registers = take(kernel.register_slots);
    warp.constants = reinterpret_cast<const std::byte*>(kernel.constants.data());
    warp.local.bytes = take(local_slots);
    warp.local.size = uint64_t{stride} * kWarpSize;
    warp.local.space = Space::local;
    warp.local_stride = stride;
    if (!warp.local.definedness.all_defined()) warp.local.definedness.reset(0, true);
  }
}

/// Leftovers would make a finding depend on which worker ran the block.
void make_undefined(Region& region) {
  std::memset(region.bytes, 0, region.size);
  region.definedness.reset(region.size, false);
}

/// No access reaches the gaps, and with them defined a block that has filled its variables has nothing left to track.
void make_shared_undefined(Block& block) {
  make_undefined(block.shared);
  const Launch& launch = *block.launch;
  uint32_t end = 0;  // so the reserved start is defined too: cooperative groups use it as they find it
  for (const SharedVariable& variable : launch.kernel->shared_variables) {
    if (variable.offset > end) block.shared.definedness.define(end, variable.offset - end);
    end = std::max(end, variable.offset + launch.size_of(variable));
  }
  if (block.shared.size > end) block.shared.definedness.define(end, block.shared.size - end);
}

void start_warp(Warp& warp, const Kernel& kernel, LaneMask lanes, bool tracks_definedness) {
  warp.live = lanes;
  warp.active = 0;
  warp.groups.assign(1, {kernel.entry, lanes});
  warp.clock = 0;
  warp.accessed = 0;
  warp.cluster_arrived = warp.cluster_owing = 0;
  warp.call_stacks.clear();
  warp.tainted = false;
  warp.taint.reset();
  for (const Operand& unset : kernel.blocks[kernel.block_of[kernel.entry]].live_in) warp.broadcast(unset, 0, kAllLanes);
  if (tracks_definedness && warp.local.size != 0) make_undefined(warp.local);
}

void place_block(Block& block, Worker& worker) {
  const Kernel& kernel = *worker.launch.kernel;
  block.worker = &worker;
  block.index = worker.launch.grid.index_of(block.position);
  block.live_warps = lanes_below(block.warps.size());
  block.exits_since_barrier = false;
  block.has_met = true;
  block.failed_cancel_pc = kNone;
  if (block.tensor_memory) block.tensor_memory->clear();
  for (Warp& warp :
       kernel.has_dynamic_stack || kernel.sets_register_counts ? std::span(block.warps) : std::span<Warp>()) {
    warp.call_stacks.clear();
    warp.registers_gained = 0;
  }
  if (worker.rules.tracks_definedness && (kernel.uses_reserved_shared || !kernel.shared_variables.empty())) {
    make_shared_undefined(block);
  }
}

}  // namespace

void ReturnToPool::operator()(Cluster* cluster) const {
  std::unique_ptr<Cluster> owned(cluster);
  const std::scoped_lock lock(cluster_pool().mutex);
  if (cluster_pool().idle.size() < kMostPooled) cluster_pool().idle.push_back(std::move(owned));
}

PooledCluster make_cluster(const Launch& launch, uint32_t first_serial) {
  PooledCluster cluster;
  if (const std::scoped_lock lock(cluster_pool().mutex); !cluster_pool().idle.empty()) {
    cluster.reset(cluster_pool().idle.back().release());
    cluster_pool().idle.pop_back();
  }
  if (!cluster) cluster.reset(new Cluster);
  if (cluster->blocks.size() != launch.cluster.count()) cluster->blocks = std::vector<Block>(launch.cluster.count());
  for (uint32_t rank = 0; rank < cluster->blocks.size(); ++rank) {
    Block& block = cluster->blocks[rank];
    block.cluster = cluster.get();
    block.rank = rank;
    block.serial = first_serial + rank;
    lay_out(block, launch);
  }
  return cluster;
}

void start_cluster(Cluster& cluster, Worker& worker, uint64_t index) {
  const auto threads = static_cast<uint32_t>(worker.launch.block.count());
  for (Block& block : cluster.blocks) {
    block.barriers = {};
    block.mbarriers.clear();
    for (Warp& warp : block.warps) {
      warp.slice = worker.rules.slice;
      start_warp(warp, *worker.launch.kernel, lanes_below(threads - (warp.index * kWarpSize)),
                 worker.rules.tracks_definedness);
    }
  }
  place_cluster(cluster, worker, index);
}

void place_cluster(Cluster& cluster, Worker& worker, uint64_t index) {
  const Dim3 grid = worker.launch.grid;
  const Dim3 extent = worker.launch.cluster;
  const bool single = cluster.blocks.size() == 1;  // which spares most of the divisions
  const Dim3 clusters = single ? grid : Dim3{grid.x / extent.x, grid.y / extent.y, grid.z / extent.z};
  const Dim3 corner = index < clusters.x ? Dim3{static_cast<uint32_t>(index), 0, 0} : clusters.position_of(index);
  cluster.index = index;
  cluster.time = 0;
  cluster.cancelled = 0;
  cluster.live_blocks = cluster.blocks.size();
  for (Block& block : cluster.blocks) {
    const Dim3 within = single ? Dim3{0, 0, 0} : extent.position_of(block.rank);
    const uint64_t x = (corner.x * extent.x) + within.x;
    const uint64_t y = (corner.y * extent.y) + within.y;
    // One store, since x and y are read back in one load: that would otherwise wait for all the last block's stores.
    const uint64_t both = x | (y << 32);
    std::memcpy(static_cast<void*>(&block.position), &both, sizeof both);
    block.position.z = (corner.z * extent.z) + within.z;
    place_block(block, worker);
  }
  for (Block& block : cluster.blocks) {
    for (Observer* observer : worker.observers) observer->on_block_start(block);
  }
}

void end_block(Block& block) {
  if (block.tensor_memory) report_unfreed_columns(block);
  for (Observer* observer : block.worker->observers) observer->on_block_end(block);
  --block.cluster->live_blocks;
}

}  // namespace heddle
