// Times <heddle/sync.cuh> beside what the toolkit offers, on a real GPU. Each figure is the best of five launches.
#include <cooperative_groups.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cuda/barrier>
#include <cuda/semaphore>
#include <heddle/sync.cuh>

namespace cg = cooperative_groups;

constexpr unsigned kBlockThreads = 256;
__device__ unsigned sink;

template <class Launch>
double nanoseconds_each(double operations, Launch launch) {
  cudaEvent_t start, stop;
  cudaEventCreate(&start);
  cudaEventCreate(&stop);
  float best = 1e30F;
  for (int attempt = 0; attempt < 5; ++attempt) {
    cudaEventRecord(start);
    launch();
    cudaEventRecord(stop);
    cudaEventSynchronize(stop);
    if (const cudaError_t error = cudaGetLastError()) std::printf("%s\n", cudaGetErrorString(error)), std::exit(1);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, stop);
    best = std::min(best, milliseconds);
  }
  return best * 1e6 / operations;
}

// Barriers: threads First to Last of one block meet, again and again.

enum class Way { local, runtime, object, toolkit, tile, block };
/// Who runs the loop. With `everyone`, each round must also tell the members from the rest.
enum class Loop { members, everyone };

template <class Sync>
__device__ __forceinline__ void repeat(int rounds, Sync sync) {
  __shared__ volatile unsigned slots[kBlockThreads];
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
    slots[threadIdx.x] = round;  // gives the barrier something to order
    sync();
  }
}

template <Loop loop, Way way, unsigned First, unsigned Last>
__global__ void meet(int rounds, unsigned first, unsigned last) {
  const cg::thread_block block = cg::this_thread_block();
  const bool member = block.thread_rank() - First <= Last - First;
  const auto repeat_if = [&](bool member, auto sync) {
    if (member || loop == Loop::everyone) repeat(rounds, sync);
  };
  if constexpr (way == Way::local) {
    repeat_if(member, [] { heddle::local_barrier<First, Last>(); });
  } else if constexpr (way == Way::runtime) {
    repeat_if(member, [&] { heddle::local_barrier(first, last); });
  } else if constexpr (way == Way::object) {
    __shared__ heddle::range_barrier::storage storage;
    heddle::range_barrier barrier(storage, first, last);
    repeat_if(barrier.is_member(), [&] { barrier.sync(); });
  } else if constexpr (way == Way::toolkit) {
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    if (threadIdx.x == 0) init(&barrier, Last - First + 1);
    block.sync();
    repeat_if(member, [&] { member ? barrier.arrive_and_wait() : void(); });
  } else if constexpr (way == Way::tile) {
    const auto tile = cg::tiled_partition<Last - First + 1>(block);
    repeat_if(member, [&] { member ? tile.sync() : void(); });
  } else {
    repeat(rounds, [] { __syncthreads(); });
  }
}

constexpr int kBarrierRounds = 50000;

template <Loop loop, Way way, unsigned First, unsigned Last>
void time_barrier() {
  std::printf(" %14.1f", nanoseconds_each(kBarrierRounds, [] {
                meet<loop, way, First, Last><<<1, kBlockThreads>>>(kBarrierRounds, First, Last);
              }));
}

template <Loop loop, unsigned First, unsigned Last>
void time_range() {
  std::printf("%3u-%-5u", First, Last);
  time_barrier<loop, Way::local, First, Last>();
  time_barrier<loop, Way::runtime, First, Last>();
  time_barrier<loop, Way::object, First, Last>();
  time_barrier<loop, Way::toolkit, First, Last>();
  time_barrier<loop, Way::block, 0, kBlockThreads - 1>();
  if constexpr (First == 0) time_barrier<loop, Way::tile, First, Last>();
  std::printf("\n");
}

template <Loop loop>
void time_ranges() {
  std::printf("\n%-9s  local_barrier  run-time form  range_barrier  cuda::barrier  __syncthreads           tile\n",
              loop == Loop::members ? "members" : "everyone");
  time_range<loop, 0, 15>();
  time_range<loop, 0, 31>();
  time_range<loop, 0, 63>();
  time_range<loop, 0, 127>();
  time_range<loop, 0, 255>();
  time_range<loop, 5, 40>();
  time_range<loop, 5, 200>();
}

/// The least that any barrier in shared memory must do: store, load, and branch on the value.
__global__ void echo(int rounds) {
  __shared__ volatile int slots[32];
  int round = 0;
#pragma unroll 8
  do slots[threadIdx.x] = ++round;
  while (slots[threadIdx.x] < rounds);
}

// Locks: the critical section increments a word of global memory.

/// The last two are bounds, not locks: the section and the fence that a release needs, and blocks that go in a fixed
/// order, so that nobody competes.
enum class Lock { scoped, plain, semaphore, fence_only, fixed_turns };

/// The locks share a cache line, because the time to reach memory depends on the address.
struct Guarded {
  heddle::mutex<> mutex{};
  cuda::binary_semaphore<cuda::thread_scope_device> semaphore{1};
  cuda::atomic<unsigned, cuda::thread_scope_device> turn{0};
  alignas(128) unsigned count = 0;
};

template <Lock lock>
__global__ void contend(int rounds, Guarded* all) {
  Guarded& it = all[blockIdx.y];  // keeps the address in registers, or some loops would fetch it each time
  for (int round = 0; round < rounds; ++round) {
    if constexpr (lock == Lock::scoped) {
      heddle::scoped_lock hold(it.mutex);
      ++it.count;
    } else if constexpr (lock == Lock::plain) {
      it.mutex.lock();
      ++it.count;
      it.mutex.unlock();
    } else if constexpr (lock == Lock::semaphore) {
      it.semaphore.acquire();
      ++it.count;
      it.semaphore.release();
    } else if constexpr (lock == Lock::fence_only) {
      ++it.count;
      asm volatile("fence.acq_rel.gpu;" : : : "memory");
    } else {
      const unsigned mine = round * gridDim.x + blockIdx.x;
      while (it.turn.load(cuda::memory_order_acquire) != mine) {
      }
      ++it.count;
      it.turn.store(mine + 1 == rounds * gridDim.x ? 0 : mine + 1, cuda::memory_order_release);
    }
  }
}

template <Lock... locks>
void time_locks(Guarded* guarded, unsigned blocks, unsigned threads) {
  const int rounds = std::max(1U, 8192 / (blocks * threads));
  std::printf("%4d x %-3d", blocks, threads);
  for (auto* kernel : {contend<locks>...}) {
    std::printf(" %14.0f", nanoseconds_each(rounds * blocks * threads, [&] {
                  if (kernel != contend<Lock::fixed_turns>) return kernel<<<blocks, threads>>>(rounds, guarded);
                  if (heddle::launch_resident(kernel, {blocks, threads}, rounds, guarded) != cudaSuccess) std::exit(1);
                }));
  }
  std::printf("\n");
}

void time_all_locks(int multiprocessors) {
  const Guarded initial;
  Guarded* guarded;
  cudaMalloc(&guarded, sizeof(Guarded));
  cudaMemcpy(guarded, &initial, sizeof(Guarded), cudaMemcpyHostToDevice);
  const auto compare = time_locks<Lock::scoped, Lock::plain, Lock::semaphore>;
  std::puts("\ncontenders    scoped_lock   lock, unlock      semaphore");
  for (const int blocks : {1, 8, multiprocessors, 8 * multiprocessors, 8192}) compare(guarded, blocks, 1);
  for (const int blocks : {1, 8, multiprocessors}) compare(guarded, blocks, 32);
  compare(guarded, multiprocessors, 256);
  std::puts("\nthe section and a fence, with no lock");
  time_locks<Lock::fence_only>(guarded, 1, 1);
  std::puts("blocks in a fixed order, with no lock");
  time_locks<Lock::fixed_turns>(guarded, 8, 1);
  cudaFree(guarded);
}

// Grid barriers.

__device__ heddle::grid_barrier barrier;

template <bool Ours>
__global__ void meet_grid(int rounds) {
  const cg::grid_group grid = cg::this_grid();
  for (int round = 0; round < rounds; ++round) Ours ? barrier.sync() : grid.sync();
}

void time_grid(unsigned blocks) {
  constexpr int kRounds = 5000;
  std::printf("%-10u", blocks);
  for (auto* kernel : {meet_grid<true>, meet_grid<false>}) {
    std::printf(" %14.0f", nanoseconds_each(kRounds, [&] {
                  if (heddle::launch_resident(kernel, {blocks, kBlockThreads}, kRounds) != cudaSuccess) std::exit(1);
                }));
  }
  std::printf("\n");
}

// A binomial tree for each warp: at every step a node takes a mix of itself and its neighbour.

template <bool WholeBlock>
__global__ void binomial(int steps, float up) {
  __shared__ float nodes[kBlockThreads + 1];
  const unsigned neighbour = threadIdx.x + (threadIdx.x % 32 != 31);
  float value = threadIdx.x;
  for (int step = 0; step < steps; ++step) {
    nodes[threadIdx.x] = value;
    WholeBlock ? __syncthreads() : __syncwarp();
    value = up * nodes[neighbour] + (1 - up) * value;
    WholeBlock ? __syncthreads() : __syncwarp();
  }
  if (value < 0) sink = 1;
}

void time_binomial(int blocks) {
  constexpr int kSteps = 50000;
  std::printf("%-10d", blocks);
  for (auto* kernel : {binomial<true>, binomial<false>}) {
    std::printf(" %14.1f", nanoseconds_each(kSteps, [&] { kernel<<<blocks, kBlockThreads>>>(kSteps, 0.5F); }));
  }
  std::printf("\n");
}

int main() {
  cudaDeviceProp device;
  if (cudaGetDeviceProperties(&device, 0) != cudaSuccess) return std::puts("no GPU"), 1;
  const int multiprocessors = device.multiProcessorCount;
  std::printf("%s; all times in ns\n", device.name);

  time_ranges<Loop::members>();
  time_ranges<Loop::everyone>();
  std::printf("\na store, a load and a branch %.1f\n",
              nanoseconds_each(kBarrierRounds, [] { echo<<<1, 32>>>(kBarrierRounds); }));
  time_all_locks(multiprocessors);

  std::puts("\nblocks       grid_barrier    grid.sync()");
  for (const int blocks : {8, multiprocessors, 4 * multiprocessors}) time_grid(blocks);

  std::puts("\nblocks      __syncthreads     __syncwarp");
  for (const int blocks : {multiprocessors, 8 * multiprocessors}) time_binomial(blocks);
}
