// Locks that one thread takes for its team, and that another uses. Prints how many teams have counted.
// Usage: team_locks warp|vote|block|mbarrier|cluster
#include <cooperative_groups.h>

#include <cstdio>
#include <cuda/atomic>
#include <cuda/barrier>
#include <string>

constexpr int kTeams = 3;
__device__ int word, total;

__device__ auto lock_word() { return cuda::atomic_ref<int, cuda::thread_scope_device>(word); }
__device__ void lock() {
  while (lock_word().exchange(1, cuda::memory_order_acquire) != 0) {
  }
}
__device__ void unlock() { lock_word().store(0, cuda::memory_order_release); }

__global__ void by_warp() {
  while (!__shfl_sync(~0U, threadIdx.x == 0 && atomicCAS(&word, 0, 1) == 0, 0)) {
  }
  __threadfence();
  __syncwarp();
  if (threadIdx.x == 1) ++total;
  __syncwarp();
  __threadfence();
  if (threadIdx.x == 0) atomicExch(&word, 0);
}

// Each lane is a team of its own, and stays in the loop until all have had their turn.
__global__ void by_vote() {
  for (bool done = false; !__all_sync(~0U, done);) {
    if (done || atomicCAS(&word, 0, 1) != 0) continue;
    __threadfence();
    ++total;
    __threadfence();
    atomicExch(&word, 0);
    done = true;
  }
}

__global__ void by_block() {
  if (threadIdx.x > 32) return;
  if (threadIdx.x == 0) lock();
  __syncthreads();
  if (threadIdx.x == 32) ++total;
  __syncthreads();
  if (threadIdx.x == 0) __threadfence(), atomicExch(&word, 0);
}

__global__ void by_mbarrier() {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
  if (threadIdx.x == 0) init(&barrier, 2);
  __syncthreads();
  if (threadIdx.x == 0) lock();
  barrier.arrive_and_wait();
  if (threadIdx.x == 1) ++total, unlock();
}

__global__ void __cluster_dims__(2) by_cluster() {
  const auto cluster = cooperative_groups::this_cluster();
  if (cluster.block_rank() == 0) lock();
  cluster.sync();
  if (cluster.block_rank() == 1) ++total, unlock();
}

int main(int, char** arguments) {
  const std::string team = arguments[1];
  if (team == "warp") by_warp<<<kTeams, 32>>>();
  if (team == "vote") by_vote<<<1, kTeams>>>();
  if (team == "block") by_block<<<kTeams, 64>>>();
  if (team == "mbarrier") by_mbarrier<<<kTeams, 2>>>();
  if (team == "cluster") by_cluster<<<2 * kTeams, 1>>>();
  int counted = 0;
  cudaMemcpyFromSymbol(&counted, total, sizeof counted);
  std::printf("%d\n", counted);
}
