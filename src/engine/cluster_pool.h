// Setting blocks up. Their storage is reused from block to block and from launch to launch.
#pragma once

#include <memory>

#include "engine/worker.h"

namespace heddle {

struct ReturnToPool {
  void operator()(Cluster* cluster) const;
};
using PooledCluster = std::unique_ptr<Cluster, ReturnToPool>;

/// Storage for one cluster of this launch. Its blocks are numbered from `first_serial`.
PooledCluster make_cluster(const Launch& launch, uint32_t first_serial);
/// Puts every thread of the grid's cluster `index` at the kernel's entry.
void start_cluster(Cluster& cluster, Worker& worker, uint64_t index);
/// All of that but the warps and barriers.
void place_cluster(Cluster& cluster, Worker& worker, uint64_t index);
/// To be called once, when the block's last warp has exited.
void end_block(Block& block);

}  // namespace heddle
