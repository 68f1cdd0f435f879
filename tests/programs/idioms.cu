// Correct synchronization as people and NVIDIA's headers write it. The argument picks a scenario, which prints "ok".
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda_fp16.h>

#include <cstdio>
#include <cuda/atomic>
#include <cuda/latch>
#include <cuda/semaphore>
#include <map>
#include <string>

namespace cg = cooperative_groups;
using DeviceAtomic = cuda::atomic_ref<int, cuda::thread_scope_device>;

constexpr int kBlocks = 6, kThreads = 96, kAll = kBlocks * kThreads, kSum = kAll * (kAll - 1) / 2;

struct State {
  int result, next, serving;
  unsigned count;
  int data[kAll], flags[kAll];
  unsigned long long packed[kBlocks];
  double real;
  unsigned char bytes[8];
  __half half;
  cuda::latch<cuda::thread_scope_device> written{kAll};
};

__device__ int id() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void ticket_lock(State* s) {
  const int ticket = atomicAdd(&s->next, 1);
  while (*(volatile int*)&s->serving != ticket) {
  }
  __threadfence();
  s->result += id();
  __threadfence();
  *(volatile int*)&s->serving = ticket + 1;
}

__global__ void lock_inside_the_loop(State* s) {
  for (bool done = false; !done;) {
    if (atomicExch(&s->next, 1) != 0) continue;
    __threadfence();
    s->result += id();
    __threadfence();
    atomicExch(&s->next, 0);
    done = true;
  }
}

__global__ void block_lock(State* s) {
  __shared__ int held, sum;
  if (threadIdx.x == 0) held = sum = 0;
  __syncthreads();
  for (unsigned pause = 8; atomicCAS_block(&held, 0, 1) != 0; pause = min(2 * pause, 256u)) __nanosleep(pause);
  __threadfence_block();
  sum += id();
  __threadfence_block();
  atomicExch_block(&held, 0);
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&s->result, sum);
}

__global__ void last_block(State* s) {
  __shared__ bool last;
  s->data[id()] = id();
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0) {
    last = atomicInc(&s->count, gridDim.x) == gridDim.x - 1;
    __threadfence();
  }
  __syncthreads();
  if (!last) return;
  for (int i = threadIdx.x; i < kAll; i += blockDim.x) atomicAdd(&s->result, s->data[i]);
  if (threadIdx.x == 0) s->count = 0;
}

__global__ void chained_scan(State* s) {
  __shared__ int place, sum;
  if (threadIdx.x == 0) place = atomicAdd(&s->next, 1), sum = 0;
  __syncthreads();
  atomicAdd(&sum, place * kThreads + threadIdx.x);
  __syncthreads();
  if (threadIdx.x != 0) return;
  volatile unsigned long long* packed = s->packed;
  unsigned long long before = place == 0 ? 1ull << 32 : packed[place - 1];
  while (before >> 32 == 0) before = packed[place - 1];
  packed[place] = before + sum;
  if (place == kBlocks - 1) s->result = int(before + sum);
}

__global__ void cas_loop(State* s) {
  auto* word = (unsigned long long*)&s->real;
  unsigned long long old = *word, guess;
  do {
    guess = old;
    old = atomicCAS(word, guess, __double_as_longlong(__longlong_as_double(guess) + 1));
  } while (guess != old);
  atomicAdd(&s->half, __half(0));
  atomicAdd(&s->result, int(__longlong_as_double(old)));
}

__global__ void narrow_atomics(State* s) {
  if (id() == 0) s->bytes[1] = 7;
  cuda::atomic_ref<unsigned char, cuda::thread_scope_device>(s->bytes[0]).fetch_add(1);
  atomicAdd(&s->result, id());
}

__global__ void aggregated_append(State* s) {
  const cg::coalesced_group active = cg::coalesced_threads();
  int first = 0;
  if (active.thread_rank() == 0) first = atomicAdd(&s->next, active.size());
  const int slot = active.shfl(first, 0) + active.thread_rank();
  s->data[slot] = id();
  atomicAdd(&s->result, slot);
}

__global__ void wait_and_notify(State* s) {
  if (threadIdx.x < 32) {
    s->data[id()] = id() + id() + 32 + id() + 64;
    DeviceAtomic(s->flags[id()]).store(1, cuda::memory_order_release);
    DeviceAtomic(s->flags[id()]).notify_all();
  } else if (threadIdx.x < 64) {
    DeviceAtomic(s->flags[id() - 32]).wait(0, cuda::memory_order_acquire);
    atomicAdd(&s->result, s->data[id() - 32]);
  }
}

__device__ cuda::binary_semaphore<cuda::thread_scope_device> turn(1);
__global__ void semaphore(State* s) {
  turn.acquire();
  s->result += id();
  turn.release();
}

__global__ void latch(State* s) {
  s->data[id()] = id();
  s->written.arrive_and_wait();
  atomicAdd(&s->result, s->data[kAll - 1 - id()]);
}

__global__ void grid_syncs(State* s) {
  s->data[id()] = id();
  for (int round = 0; round < 3; ++round) {
    cg::this_grid().sync();
    const int other = s->data[(id() + 100) % kAll];
    cg::this_grid().sync();
    s->data[id()] = other;
  }
  atomicAdd(&s->result, s->data[id()]);
}

__global__ void wide_tiles(State* s) {
  const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
  const int value = id() < kAll ? id() : 0;
  const int sum = cg::reduce(tile, value, cg::plus<int>());
  if (cg::inclusive_scan(tile, value) == sum && tile.thread_rank() == 63) atomicAdd(&s->result, sum);
}

int main(int, char** argv) {
  State* state;
  cudaMalloc(&state, sizeof(State));
  static State initial;
  cudaMemcpy(state, &initial, sizeof initial, cudaMemcpyHostToDevice);
  const std::map<std::string, void (*)(State*)> kernels = {{"ticket-lock", ticket_lock},
                                                           {"lock-inside-the-loop", lock_inside_the_loop},
                                                           {"block-lock", block_lock},
                                                           {"last-block", last_block},
                                                           {"chained-scan", chained_scan},
                                                           {"cas-loop", cas_loop},
                                                           {"narrow-atomics", narrow_atomics},
                                                           {"aggregated-append", aggregated_append},
                                                           {"wait-and-notify", wait_and_notify},
                                                           {"semaphore", semaphore},
                                                           {"latch", latch},
                                                           {"grid-syncs", grid_syncs},
                                                           {"wide-tiles", wide_tiles}};
  const auto kernel = kernels.at(argv[1]);
  void* arguments[] = {&state};
  if (kernel == latch || kernel == grid_syncs) {
    cudaLaunchCooperativeKernel(kernel, kBlocks, kThreads, arguments);
  } else {
    kernel<<<kBlocks, kernel == wide_tiles ? 128 : kThreads>>>(state);
  }
  int result = 0;
  const bool ok =
      cudaMemcpy(&result, &state->result, sizeof result, cudaMemcpyDeviceToHost) == cudaSuccess && result == kSum;
  cudaFree(state);
  std::puts(ok ? "ok" : "wrong");
  return !ok;
}
