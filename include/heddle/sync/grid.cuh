// Coordination between the blocks of one grid. Every thread of a block makes each of these calls, together.
#pragma once

#include <cuda/atomic>
#include <cuda/std/type_traits>

#include "threads.cuh"

namespace heddle {

/// Counts the blocks of a grid, and is zero again when all have been counted. Every block must use it exactly once in
/// a launch, and launches that may overlap need one each.
struct block_counter {
  unsigned count;
};

/// Numbers the blocks from 0 in the order in which they arrive. Any block with a lower number has started, so waiting
/// for it is safe, which is not true of a lower blockIdx.
__device__ inline unsigned ordered_block_id(block_counter& counter) {
  __shared__ unsigned id;
  if (detail::thread_rank() == 0) id = atomicInc(&counter.count, detail::grid_blocks() - 1);
  __syncthreads();
  const unsigned mine = id;
  __syncthreads();  // a second call reuses `id`
  return mine;
}

/// True in the block that calls it last, which then sees all that every block did before its call.
__device__ inline bool last_block(block_counter& counter) {
  __syncthreads();
  bool last = false;
  if (detail::thread_rank() == 0) {
    const unsigned others = detail::grid_blocks() - 1;
    unsigned earlier;
    asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                 : "=r"(earlier)
                 : "l"(&counter.count), "r"(others)
                 : "memory");
    last = earlier == others;
  }
  return __syncthreads_or(last) != 0;
}

/// A barrier for a whole grid, which must be started by launch_resident. It can be used again at once, and by later
/// launches of any size.
class grid_barrier {
 public:
  __device__ void sync() {
    __syncthreads();
    if (detail::thread_rank() == 0) {
      // The blocks' shares add up to the phase bit.
      const bool first = (blockIdx.x | blockIdx.y | blockIdx.z) == 0;
      const unsigned share = first ? kPhase - (detail::grid_blocks() - 1) : 1;
      const cuda::atomic_ref<unsigned, cuda::thread_scope_device> word(word_);
      const unsigned before = word.fetch_add(share, cuda::memory_order_release);
      while (((word.load(cuda::memory_order_acquire) ^ before) & kPhase) == 0) {
      }
    }
    __syncthreads();
  }

 private:
  static constexpr unsigned kPhase = 1U << 31;
  unsigned word_;
};

/// What goes between <<< and >>>.
struct launch_shape {
  dim3 grid, block;
  size_t shared_bytes = 0;
  cudaStream_t stream = nullptr;
};

/// Launches a grid whose blocks all run at once, so that any may wait for any other. If the device cannot hold them,
/// it launches nothing and returns cudaErrorCooperativeLaunchTooLarge.
template <class... Parameters>
[[nodiscard]] cudaError_t launch_resident(void (*kernel)(Parameters...), launch_shape shape,
                                          cuda::std::type_identity_t<Parameters>... arguments) {
  void* pointers[] = {&arguments..., nullptr};
  return cudaLaunchCooperativeKernel(reinterpret_cast<const void*>(kernel), shape.grid, shape.block, pointers,
                                     shape.shared_bytes, shape.stream);
}

/// The largest grid that launch_resident accepts on the current device.
template <class... Parameters>
[[nodiscard]] cudaError_t most_resident_blocks(int& blocks, void (*kernel)(Parameters...), int threads,
                                               size_t shared_bytes = 0) {
  int device = 0, multiprocessors = 0, each = 0;
  cudaError_t error = cudaGetDevice(&device);
  if (error == cudaSuccess) error = cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device);
  if (error == cudaSuccess) error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, shared_bytes);
  blocks = multiprocessors * each;
  return error;
}

}  // namespace heddle
