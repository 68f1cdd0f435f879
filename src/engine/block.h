#pragma once

#include <array>
#include <memory>
#include <vector>

#include "engine/launch.h"
#include "engine/warp.h"

namespace heddle {

struct Cluster;
class TensorMemory;
struct Worker;
namespace screen {
class BlockScreen;
}

constexpr unsigned kNamedBarriers = 16;

/// One phase of a named barrier.
struct Barrier {
  uint32_t arrived = 0;   // warps, as bits
  uint32_t waiting = 0;   // those of them that wait
  uint32_t expected = 0;  // threads; 0 for the whole block
  uint32_t first_pc = 0, first_warp = 0;
  uint32_t votes = 0, voters = 0;  // for reductions
};

/// An mbarrier's history, for checks and reports. What decides how it behaves lies in its eight bytes alone.
struct MbarrierLedger {
  uint32_t offset = 0;
  uint32_t phase = 0;
  // In this phase:
  uint32_t expected_bytes = 0, arrived_bytes = 0;
  uint32_t expect_pc = kNone, copy_pc = kNone, arrive_pc = kNone;  // the latest of each
  uint32_t init_pc = kNone;
};

struct Block {
  const Launch* launch = nullptr;
  Worker* worker = nullptr;
  Cluster* cluster = nullptr;
  Dim3 position;
  uint64_t index = 0;  // linear, in the grid
  uint32_t rank = 0;   // in the cluster
  uint32_t serial =
      0;  // numbers the Block objects of one launch densely; they are reused, so observers index state by it

  std::vector<Warp> warps;
  uint32_t live_warps = 0;  // as bits
  bool exits_since_barrier = false;
  bool has_met = false;  // no warp has had a turn since the block started or passed a barrier as a whole
  std::array<Barrier, kNamedBarriers> barriers;
  std::vector<MbarrierLedger> mbarriers;  // by ascending offset
  Region shared;
  std::shared_ptr<TensorMemory> tensor_memory;  // if this or an earlier block in its place has used any
  uint32_t failed_cancel_pc = kNone;            // where it has seen that no cluster is left to cancel
  screen::BlockScreen* screen = nullptr;  // the race screen's record of this block, which compiled code reaches too

  std::vector<Slot> storage;  // registers, shared and local memory
};

/// The unit that starts, and then keeps running, as a whole. Without clusters it is one block.
struct Cluster {
  uint64_t index = 0;
  std::vector<Block> blocks;  // by rank
  uint32_t live_blocks = 0;
  uint32_t cancelled = 0;  // other clusters
  uint64_t time = 0;       // the latest that its warps have read
};

}  // namespace heddle
