// libcu++'s barriers, pipelines and memcpy_async, used as the programming guide shows. Prints "ok".
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>

#include <cstdio>
#include <cuda/barrier>
#include <cuda/pipeline>

namespace cg = cooperative_groups;
using Barrier = cuda::barrier<cuda::thread_scope_block>;

constexpr int kThreads = 64, kTiles = 7, kStages = 2, kCount = kThreads * kTiles;
constexpr int kBytes = kThreads * sizeof(int);

/// With an aligned size this makes bulk copies, and otherwise cp.async.
template <class Size>
__global__ void through_barrier(const int* in, int* out) {
  __shared__ alignas(16) int tile[kThreads];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ Barrier barrier;
  const auto block = cg::this_thread_block();
  if (threadIdx.x == 0) init(&barrier, kThreads);
  block.sync();
  for (int first = 0; first < kCount; first += kThreads) {
    cuda::memcpy_async(block, tile, in + first, Size(kBytes), barrier);
    barrier.arrive_and_wait();
    out[first + threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
    barrier.arrive_and_wait();
  }
}

/// The upper half of the block produces.
__global__ void through_pipeline(const int* in, int* out) {
  __shared__ int tiles[kStages][kThreads];
  __shared__ cuda::pipeline_shared_state<cuda::thread_scope_block, kStages> state;
  const int t = threadIdx.x % kThreads;
  const bool produces = threadIdx.x >= kThreads;
  auto pipeline = cuda::make_pipeline(cg::this_thread_block(), &state,
                                      produces ? cuda::pipeline_role::producer : cuda::pipeline_role::consumer);
  for (int tile = 0; tile < kTiles; ++tile) {
    if (produces) {
      pipeline.producer_acquire();
      cuda::memcpy_async(&tiles[tile % kStages][t], in + tile * kThreads + t, sizeof(int), pipeline);
      pipeline.producer_commit();
    } else {
      pipeline.consumer_wait();
      out[tile * kThreads + t] = tiles[tile % kStages][kThreads - 1 - t];
      pipeline.consumer_release();
    }
  }
}

__global__ void through_group(const int* in, int* out) {
  __shared__ int tile[kThreads];
  const auto block = cg::this_thread_block();
  for (int first = 0; first < kCount; first += kThreads) {
    cg::memcpy_async(block, tile, in + first, sizeof tile);
    cg::wait(block);
    out[first + threadIdx.x] = tile[kThreads - 1 - threadIdx.x];
    block.sync();
  }
}

/// One thread leaves without arriving.
__global__ void one_short() {
  __shared__ Barrier barrier;
  if (threadIdx.x == 0) init(&barrier, kThreads);
  __syncthreads();
  if (threadIdx.x != 5) barrier.arrive_and_wait();
}

int main(int argc, char**) {
  if (argc > 1) {
    one_short<<<1, kThreads>>>();
    return cudaDeviceSynchronize();
  }
  int *in, *out;
  cudaMallocManaged(&in, kCount * sizeof(int));
  cudaMallocManaged(&out, 4 * kCount * sizeof(int));
  for (int i = 0; i < kCount; ++i) in[i] = 3 * i + 1;
  through_barrier<size_t><<<1, kThreads>>>(in, out);
  through_barrier<cuda::aligned_size_t<16>><<<1, kThreads>>>(in, out + kCount);
  through_pipeline<<<1, 2 * kThreads>>>(in, out + 2 * kCount);
  through_group<<<1, kThreads>>>(in, out + 3 * kCount);
  bool right = cudaDeviceSynchronize() == cudaSuccess;
  for (int i = 0; i < 4 * kCount; ++i) right &= out[i] == in[(i % kCount) ^ (kThreads - 1)];
  puts(right ? "ok" : "wrong");
  return !right;
}
