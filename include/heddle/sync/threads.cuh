// Threads by their linear index in the block, and ranges of them.
#pragma once

#include <cuda_runtime.h>

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 700
#error "<heddle/sync.cuh> needs sm_70 or later, where lanes make progress independently"
#endif

namespace heddle::detail {

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 1024;

__device__ __forceinline__ unsigned thread_rank() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
__device__ __forceinline__ unsigned block_threads() { return blockDim.x * blockDim.y * blockDim.z; }
__device__ __forceinline__ unsigned grid_blocks() { return gridDim.x * gridDim.y * gridDim.z; }

/// Both ends are included.
struct thread_range {
  unsigned first, last;

  __host__ __device__ constexpr unsigned first_warp() const { return first / kLanes; }
  __host__ __device__ constexpr unsigned last_warp() const { return last / kLanes; }
  __host__ __device__ constexpr unsigned warps() const { return last_warp() - first_warp() + 1; }
  __host__ __device__ constexpr bool is_whole_warps() const { return first % kLanes == 0 && (last + 1) % kLanes == 0; }
  __host__ __device__ constexpr bool contains(unsigned thread) const { return thread - first <= last - first; }

  /// The lanes of `warp` that belong to the range.
  __host__ __device__ constexpr unsigned lanes_of(unsigned warp) const {
    const unsigned from = warp == first_warp() ? ~0U << (first % kLanes) : ~0U;
    const unsigned to = warp == last_warp() ? ~0U >> (kLanes - 1 - last % kLanes) : ~0U;
    return from & to;
  }

  /// A barrier for threads that do not exist would never open.
  __device__ __forceinline__ void trap_unless_in_block() const {
    if (first > last || last >= block_threads()) __trap();
  }
};

}  // namespace heddle::detail
