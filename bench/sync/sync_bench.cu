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

enum class Way { local, runtime, object, toolkit, block, tile };

template <class Sync>
__device__ __forceinline__ void repeat(int rounds, Sync sync) {
  __shared__ volatile unsigned slots[kBlockThreads];
#pragma unroll 8
  for (int round = 0; round < rounds; ++round) {
    slots[threadIdx.x] = round;  // gives the barrier something to order
    sync();
  }
}

template <Way way, unsigned First, unsigned Last>
__global__ void meet(int rounds, unsigned first, unsigned last) {
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> toolkit;
  __shared__ heddle::range_barrier::storage storage;
  if (threadIdx.x == 0) init(&toolkit, Last - First + 1);
  heddle::range_barrier object(storage, first, last);
  const bool member = threadIdx.x - First <= Last - First;
  if constexpr (way == Way::block) {
    repeat(rounds, [] { __syncthreads(); });
  } else if constexpr (way == Way::tile) {
    const auto tile = cg::tiled_partition<Last - First + 1>(cg::this_thread_block());
    if (member) repeat(rounds, [&] { tile.sync(); });
  } else if (member) {
    repeat(rounds, [&] {
      if constexpr (way == Way::local) heddle::local_barrier<First, Last>();
      if constexpr (way == Way::runtime) heddle::local_barrier(first, last);
      if constexpr (way == Way::object) object.sync();
      if constexpr (way == Way::toolkit) toolkit.arrive_and_wait();
    });
  }
}

template <Way way, unsigned First, unsigned Last>
void time_barrier() {
  constexpr int kRounds = 50000;
  std::printf(" %14.1f",
              nanoseconds_each(kRounds, [] { meet<way, First, Last><<<1, kBlockThreads>>>(kRounds, First, Last); }));
}

template <unsigned First, unsigned Last>
void time_barriers() {
  std::printf("%3u-%-5u", First, Last);
  time_barrier<Way::local, First, Last>();
  time_barrier<Way::runtime, First, Last>();
  time_barrier<Way::object, First, Last>();
  time_barrier<Way::toolkit, First, Last>();
  time_barrier<Way::block, First, Last>();
  if constexpr (First == 0) time_barrier<Way::tile, First, Last>();
  std::printf("\n");
}

// Locks: the critical section increments a word of global memory.

enum class Lock { mutex, plain, semaphore };
__device__ heddle::mutex<> mutex;
__device__ cuda::binary_semaphore<cuda::thread_scope_device> semaphore(1);
__device__ unsigned guarded[64];

template <Lock lock>
__global__ void contend(int rounds) {
  for (int round = 0; round < rounds; ++round) {
    if constexpr (lock == Lock::mutex) {
      heddle::scoped_lock hold(mutex);
      ++guarded[32];
    } else if constexpr (lock == Lock::plain) {
      mutex.lock();
      ++guarded[32];
      mutex.unlock();
    } else {
      semaphore.acquire();
      ++guarded[32];
      semaphore.release();
    }
  }
}

void time_locks(int blocks, int threads) {
  const int rounds = std::max(1, 8192 / (blocks * threads));
  std::printf("%4d x %-3d", blocks, threads);
  for (auto* kernel : {contend<Lock::mutex>, contend<Lock::plain>, contend<Lock::semaphore>}) {
    std::printf(" %14.0f", nanoseconds_each(rounds * blocks * threads, [&] { kernel<<<blocks, threads>>>(rounds); }));
  }
  std::printf("\n");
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

  std::puts("\nthreads    local_barrier  run-time form  range_barrier  cuda::barrier  __syncthreads           tile");
  time_barriers<0, 15>();
  time_barriers<0, 31>();
  time_barriers<0, 63>();
  time_barriers<0, 127>();
  time_barriers<0, 255>();
  time_barriers<5, 40>();
  time_barriers<5, 200>();

  std::puts("\ncontenders    scoped_lock   lock, unlock      semaphore");
  time_locks(1, 1);
  for (const int threads : {1, 32, 256}) {
    for (const int blocks : {8, multiprocessors, 8 * multiprocessors}) {
      if (blocks * threads < 40000) time_locks(blocks, threads);
    }
  }

  std::puts("\nblocks       grid_barrier    grid.sync()");
  for (const int blocks : {8, multiprocessors, 4 * multiprocessors}) time_grid(blocks);

  std::puts("\nblocks      __syncthreads     __syncwarp");
  for (const int blocks : {multiprocessors, 8 * multiprocessors}) time_binomial(blocks);
}
