// Each primitive of <heddle/sync.cuh>, guarding plain data. Prints `ok` if every result is right.
// Usage: sync_primitives SCENARIO BLOCKS THREADS ROUNDS. Small sizes suit `heddle explore`, large ones stress a GPU.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <heddle/sync.cuh>

constexpr int kMostBlocks = 8192, kBins = 2;

struct Data {
  heddle::mutex<> mutex, bins[kBins];
  heddle::once_flag<> once;
  heddle::block_counter counter;
  heddle::grid_barrier barrier;
  heddle::flag<> flags[kMostBlocks];
  unsigned values[kMostBlocks];
  unsigned total, wrong;
};

__device__ void expect(Data* data, bool right) {
  if (!right) atomicAdd(&data->wrong, 1);
}

__shared__ unsigned slots[1024];

// Each thread of the range hands a value to its mirror image, round after round.
template <class Sync>
__device__ void mirror(Data* data, unsigned first, unsigned last, int round, Sync sync) {
  const unsigned me = threadIdx.x, other = first + last - me;
  const bool member = first <= me && me <= last;
  if (member) slots[me] = me + round;
  sync();
  if (member) expect(data, slots[other] == other + round);
  sync();
}

template <unsigned First, unsigned Last>
__device__ void mirror(Data* data, int round) {
  mirror(data, First, Last, round, [] { heddle::local_barrier<First, Last>(); });
}

template <unsigned First, unsigned Last>
__global__ void fixed_range(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) mirror<First, Last>(data, round);
}

// The halves of a warp call from different places, and the next warp has split as well.
__global__ void split_warp(Data* data, int rounds) {
  const auto sync = [] { heddle::local_barrier<0, 31>(); };
  for (int round = 0; round < rounds; ++round) {
    if ((threadIdx.x + round) % 2 == 0) {
      mirror(data, 0, 31, round, sync);
    } else {
      __nanosleep(round % 64);
      mirror(data, 0, 31, round, sync);
    }
  }
}

__global__ void overlapping_ranges(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    mirror<0, 63>(data, round);
    mirror<32, 95>(data, round);
    mirror<0, 95>(data, round);
    mirror<30, 33>(data, round);
  }
}

// More ranges of whole warps than there are named barriers.
template <unsigned Warp = 0>
__device__ void mirror_each_pair(Data* data, int round) {
  mirror<Warp * 32, Warp * 32 + 63>(data, round);
  if constexpr (Warp < 16) mirror_each_pair<Warp + 1>(data, round);
}
__global__ void out_of_ids(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) mirror_each_pair(data, round);
}

__global__ void runtime_range(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const unsigned first = (30 + round * 7) % blockDim.x, last = blockDim.x - 1 - round % (blockDim.x - first);
    mirror(data, first, last, round, [=] { heddle::local_barrier(first, last); });
  }
}

__global__ void runtime_block(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    mirror(data, 0, blockDim.x - 1, round, [] { heddle::local_barrier(0, blockDim.x - 1); });
  }
}

__global__ void split(Data* data, int rounds) {
  __shared__ heddle::range_barrier::storage storage;
  heddle::range_barrier barrier(storage, 30, blockDim.x - 1);
  for (int round = 0; round < rounds; ++round) {
    mirror(data, 30, blockDim.x - 1, round, [&] {
      barrier.arrive();
      barrier.wait();
    });
  }
}

__global__ void locked(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    heddle::scoped_lock lock(data->mutex);
    ++data->total;
  }
}

// The lanes of a warp want different mutexes, and then all want one more.
__global__ void nested_locked(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    const unsigned bin = (threadIdx.x + round) % kBins;
    heddle::scoped_lock outer(data->bins[bin]);
    const unsigned before = data->values[bin]++;
    heddle::scoped_lock inner(data->mutex);
    ++data->total;
    expect(data, data->values[bin] == before + 1);
  }
}

__global__ void try_locked(Data* data, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    if (!data->mutex.try_lock()) data->mutex.lock();
    ++data->total;
    data->mutex.unlock();
  }
}

__global__ void block_locked(Data* data, int rounds) {
  __shared__ heddle::mutex<cuda::thread_scope_block> mutex;
  __shared__ unsigned total;
  if (threadIdx.x == 0) mutex.reset(), total = 0;
  __syncthreads();
  for (int round = 0; round < rounds; ++round) {
    heddle::scoped_lock lock(mutex);
    ++total;
  }
  __syncthreads();
  if (threadIdx.x == 0) atomicAdd(&data->total, total);
}

__global__ void once(Data* data, int) {
  heddle::call_once(data->once, [&] { data->values[0] += 42; });
  expect(data, data->values[0] == 42);
}

// A running sum, passed from each block to the next.
__global__ void chain(Data* data, int) {
  const unsigned id = heddle::ordered_block_id(data->counter);
  if (threadIdx.x != 0) return;
  if (id > 0) data->flags[id - 1].wait();
  data->values[id] = (id > 0 ? data->values[id - 1] : 0) + 1;
  expect(data, data->values[id] == id + 1);
  data->flags[id].publish();
}

__global__ void last(Data* data, int rounds) {
  if (threadIdx.x == blockDim.x - 1) data->values[blockIdx.x] = blockDim.x * rounds;
  if (!heddle::last_block(data->counter)) return;
  for (unsigned i = threadIdx.x; i < gridDim.x; i += blockDim.x) atomicAdd(&data->total, data->values[i]);
}

__global__ void grid(Data* data, int rounds) {
  const unsigned next = (blockIdx.x + 1) % gridDim.x;
  for (int round = 0; round < rounds; ++round) {
    if (threadIdx.x == blockDim.x - 1) data->values[blockIdx.x] = blockIdx.x + round;
    data->barrier.sync();
    if (threadIdx.x == 0) expect(data, data->values[next] == next + round);
    data->barrier.sync();
  }
}

struct Scenario {
  const char* name;
  void (*kernel)(Data*, int);
  bool counts = false;  // `total` must come to one for each thread and round
};

const Scenario scenarios[] = {
    {"one-thread", fixed_range<3, 3>},
    {"in-warp", fixed_range<3, 9>},
    {"split-warp", split_warp},
    {"whole-warps", fixed_range<32, 95>},
    {"ragged", fixed_range<30, 33>},
    {"ragged-three", fixed_range<31, 64>},
    {"ragged-wide", fixed_range<5, 70>},
    {"overlapping", overlapping_ranges},
    {"out-of-ids", out_of_ids},
    {"runtime-range", runtime_range},
    {"runtime-block", runtime_block},
    {"split", split},
    {"mutex", locked, true},
    {"mutex-nested", nested_locked, true},
    {"mutex-try", try_locked, true},
    {"mutex-block", block_locked, true},
    {"once", once},
    {"chain", chain},
    {"last-block", last, true},
    {"grid", grid},
};

int run(const Scenario& scenario, unsigned blocks, unsigned threads, int rounds) {
  Data* data;
  cudaMalloc(&data, sizeof(Data));
  cudaMemset(data, 0, sizeof(Data));
  cudaError_t error = cudaSuccess;
  if (scenario.kernel == grid) {
    error = heddle::launch_resident(grid, {blocks, threads}, data, rounds);
  } else {
    scenario.kernel<<<blocks, threads>>>(data, rounds);
  }
  static Data result;
  if (error == cudaSuccess) error = cudaMemcpy(&result, data, sizeof(Data), cudaMemcpyDeviceToHost);
  cudaFree(data);
  if (error != cudaSuccess) return std::printf("%s\n", cudaGetErrorName(error)), 1;
  const unsigned total = scenario.counts ? blocks * threads * rounds : 0;
  if (result.wrong == 0 && result.total == total && result.counter.count == 0) return std::puts("ok"), 0;
  return std::printf("%u wrong, total %u of %u\n", result.wrong, result.total, total), 1;
}

int main(int argc, char** argv) {
  for (const Scenario& scenario : scenarios) {
    if (argc == 5 && std::strcmp(argv[1], scenario.name) == 0) {
      return run(scenario, std::atoi(argv[2]), std::atoi(argv[3]), std::atoi(argv[4]));
    }
  }
  std::fprintf(stderr, "usage: %s SCENARIO BLOCKS THREADS ROUNDS\n", argv[0]);
  return 2;
}
