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
/// The caller's bit in a mask of lanes.
__device__ __forceinline__ unsigned this_lane() {
  unsigned bit;
  asm("mov.u32 %0, %%lanemask_eq;" : "=r"(bit));
  return bit;
}
__device__ __forceinline__ unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
/// Keeps the compiler from working out a shared address again at each use, which reads a slow special register.
__device__ __forceinline__ unsigned in_register(unsigned address) {
  asm("" : "+r"(address));
  return address;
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

  __device__ __forceinline__ bool is_in_block() const { return (first <= last) & (last < block_threads()); }
  /// A barrier for threads that do not exist would never open.
  __device__ __forceinline__ void trap_unless_in_block() const {
    if (!is_in_block()) __trap();
  }
};

}  // namespace heddle::detail
