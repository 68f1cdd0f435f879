// Mistakes that GPUs usually forgive. The argument picks one; the comment on its faulty line names it and its cause.
#include <cooperative_groups.h>

#include <cassert>
#include <cuda/atomic>
#include <map>
#include <string>

namespace cg = cooperative_groups;

constexpr int kBlocks = 4, kThreads = 64, kAll = kBlocks * kThreads;

struct State {
  int flag, count, data[kAll], out[kAll];
};

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fence_before_barrier(State* s) {
  __shared__ bool last;
  if (threadIdx.x == 0) __threadfence();
  s->data[id()] = 1;  // fence_before_barrier: missing-release
  __syncthreads();
  if (threadIdx.x == 0) last = atomicAdd(&s->count, 1) == kBlocks - 1, __threadfence();
  __syncthreads();
  if (last) s->out[threadIdx.x] = s->data[threadIdx.x] + s->data[kAll - 1 - threadIdx.x];
}

__global__ void double_checked(State* s) {
  if (threadIdx.x != 0) return;
  if (s->count == 0) {  // double_checked: unordered-blocks
    while (atomicCAS(&s->flag, 0, 1) != 0) {
    }
    __threadfence();
    if (*(volatile int*)&s->count == 0) s->count = 1;
    __threadfence();
    atomicExch(&s->flag, 0);
  }
}

__global__ void reset_too_early(State* s) {
  if (id() == kAll - 1) s->count = 0;  // reset_too_early: plain-against-atomic
  atomicAdd(&s->count, 1);
}

__global__ void read_own_atomic(State* s) {
  atomicAdd(&s->count, 1);
  if (id() == kAll - 1) s->out[0] = s->count;  // read_own_atomic: plain-against-atomic
}

__global__ void cached_load(State* s) {
  s->data[id()] = id();
  __syncthreads();
  s->out[id()] = __ldg(&s->data[id() ^ 1]);  // cached_load: non-coherent-load
}

__global__ void hint_as_flag(State* s) {
  if (id() == 0) __stcg(&s->flag, 1);
  if (id() == 32) s->out[0] = __ldcg(&s->flag);  // hint_as_flag: missing-barrier
}

__global__ void uneven_loop(State* s) {
  for (int i = threadIdx.x; i < 80; i += blockDim.x) {
    s->out[id()] += i;
    __syncthreads();  // uneven_loop: divergent-barrier
  }
  __syncthreads();
  s->data[id()] = 1;
}

__global__ void full_mask_in_branch(State* s) {
  int value = id();
  if (threadIdx.x % 32 < 16) value += __shfl_xor_sync(~0u, value, 1);  // full_mask_in_branch: named-lane-never-joins
  __syncthreads();
  s->out[id()] = value;
}

__global__ void trusts_active_mask(State* s) {
  if (threadIdx.x % 32 >= 8) return;
  const int sum = __reduce_add_sync(__activemask(), 1);
  assert(sum == 8);  // trusts_active_mask: assert
  s->out[id()] = sum;
}

__global__ void skips_grid_sync(State*) {
  if (blockIdx.x != 0) cg::this_grid().sync();  // skips_grid_sync: wait-never-ends
}

__global__ void lock_order(State* s) {
  if (threadIdx.x != 0) return;
  int* const locks[] = {&s->flag, &s->count};
  while (atomicCAS(locks[blockIdx.x % 2], 0, 1) != 0) {
  }
  while (atomicCAS(locks[1 - blockIdx.x % 2], 0, 1) != 0) {  // lock_order: hangs-in-some-orders
  }
  atomicExch(locks[0], 0);
  atomicExch(locks[1], 0);
}

__global__ void library_wait(State* s) {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(s->flag);
  if (id() == 0) flag.store(1), flag.notify_all();
  if (id() == kThreads) flag.wait(0);  // library_wait: waits-for-unstarted-block
}

__global__ void local_overrun(State* s) {
  int digits[4] = {};
  for (int i = 0; i <= 4 + s->flag; ++i) digits[i] += i;  // local_overrun: out-of-bounds
  s->out[id()] = digits[threadIdx.x % 4];
}

__global__ void forgotten_shared_size(State* s) {
  extern __shared__ int buffer[];
  buffer[threadIdx.x] = 1;  // forgotten_shared_size: out-of-bounds
}

__global__ void unset_histogram(State* s) {
  __shared__ int bins[8];
  atomicAdd(&bins[threadIdx.x % 8], 1);  // unset_histogram: undefined-value-reaches-host
  __syncthreads();
  if (threadIdx.x < 8) s->out[id()] = bins[threadIdx.x];
}

__global__ void resets_narrow_atomic(State* s) {
  unsigned char* bytes = reinterpret_cast<unsigned char*>(s->data);
  if (id() == 0) bytes[1] = 7;  // resets_narrow_atomic: plain-against-atomic
  if (id() == kThreads) cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(bytes[1]).fetch_add(1);
}

#define SCENARIO(name) {#name, name}

int main(int, char** argv) {
  const std::map<std::string, void (*)(State*)> kernels = {
      SCENARIO(fence_before_barrier), SCENARIO(double_checked),
      SCENARIO(reset_too_early),      SCENARIO(read_own_atomic),
      SCENARIO(cached_load),          SCENARIO(hint_as_flag),
      SCENARIO(uneven_loop),          SCENARIO(full_mask_in_branch),
      SCENARIO(trusts_active_mask),   SCENARIO(skips_grid_sync),
      SCENARIO(lock_order),           SCENARIO(library_wait),
      SCENARIO(local_overrun),        SCENARIO(forgotten_shared_size),
      SCENARIO(unset_histogram),      SCENARIO(resets_narrow_atomic)};
  const auto kernel = kernels.at(argv[1]);
  State* state;
  cudaMalloc(&state, sizeof(State));
  cudaMemset(state, 0, sizeof(State));
  void* arguments[] = {&state};
  if (kernel == skips_grid_sync) {
    cudaLaunchCooperativeKernel(kernel, kBlocks, kThreads, arguments);
  } else {
    kernel<<<kBlocks, kThreads>>>(state);
  }
  static State result;
  cudaMemcpy(&result, state, sizeof result, cudaMemcpyDeviceToHost);
  cudaFree(state);
}
