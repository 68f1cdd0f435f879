// Classic locks and a grid barrier, for `heddle explore`. Prints `ok` if the plain data that they guard comes out
// right. Usage: locks ALGORITHM BLOCKS THREADS [WEAKENED]. WEAKENED numbers one of the algorithm's fences, which
// becomes the next weaker kind.
#include <cstdio>
#include <cstdlib>
#include <cstring>

struct Data {
  volatile unsigned lock, next, serving, wants[2], victim;
  unsigned total, values[32];
};

/// Fence number `Number`. An SC fence weakens to acq_rel, and any other to nothing.
template <int Number, int Weakened, bool Sc = false>
__device__ void fence() {
  if (Sc && Number != Weakened) asm volatile("fence.sc.gpu;" : : : "memory");
  if (Sc == (Number == Weakened)) asm volatile("fence.acq_rel.gpu;" : : : "memory");
  asm volatile("" : : : "memory");
}

__device__ unsigned* plain(volatile unsigned& word) { return const_cast<unsigned*>(&word); }
__device__ unsigned thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }

// Every contender also leaves its own mark, so that symmetry does not make the search easy.
__device__ void critical_section(Data* data) {
  data->values[thread_number()] = 1;
  ++data->total;
}

template <int Weakened>
__global__ void cas(Data* data) {
  while (atomicCAS(plain(data->lock), 0, 1) != 0) {
  }
  fence<1, Weakened>();
  critical_section(data);
  fence<2, Weakened>();
  data->lock = 0;
}

template <int Weakened>
__global__ void ticket(Data* data) {
  const unsigned mine = atomicAdd(plain(data->next), 1);
  while (data->serving != mine) {
  }
  fence<1, Weakened>();
  critical_section(data);
  fence<2, Weakened>();
  data->serving = mine + 1;
}

template <int Weakened>
__global__ void peterson(Data* data) {
  const unsigned me = thread_number();
  data->wants[me] = 1;
  fence<1, Weakened, true>();
  data->victim = me;
  fence<2, Weakened, true>();
  while (data->wants[1 - me] && data->victim == me) {
  }
  fence<3, Weakened>();
  critical_section(data);
  fence<4, Weakened>();
  data->wants[me] = 0;
}

// The last block to arrive starts the next generation. There are two rounds, so the barrier is also reused.
template <int Weakened>
__device__ void grid_barrier(Data* data, unsigned generation) {
  __syncthreads();
  if (threadIdx.x == 0) {
    fence<1, Weakened>();
    if (atomicInc(plain(data->next), gridDim.x - 1) == gridDim.x - 1) {
      fence<2, Weakened>();
      data->serving = generation;
    }
    while (data->serving != generation) {
    }
    fence<3, Weakened>();
  }
  __syncthreads();
}

template <int Weakened>
__global__ void barrier(Data* data) {
  data->values[thread_number()] = 1;
  grid_barrier<Weakened>(data, 1);
  const unsigned neighbours = data->values[(thread_number() + blockDim.x) % (gridDim.x * blockDim.x)];
  grid_barrier<Weakened>(data, 2);
  data->values[thread_number()] = 0;
  atomicAdd(&data->total, neighbours);
}

struct Algorithm {
  const char* name;
  void (*kernels[5])(Data*);
};
const Algorithm algorithms[] = {
    {"cas", {cas<0>, cas<1>, cas<2>}},
    {"ticket", {ticket<0>, ticket<1>, ticket<2>}},
    {"peterson", {peterson<0>, peterson<1>, peterson<2>, peterson<3>, peterson<4>}},
    {"barrier", {barrier<0>, barrier<1>, barrier<2>, barrier<3>}},
};

int main(int argc, char** argv) {
  for (const Algorithm& algorithm : algorithms) {
    if (argc < 4 || std::strcmp(argv[1], algorithm.name) != 0) continue;
    const unsigned blocks = std::atoi(argv[2]), threads = std::atoi(argv[3]);
    const void* kernel = reinterpret_cast<const void*>(algorithm.kernels[argc > 4 ? std::atoi(argv[4]) : 0]);
    Data* data;
    cudaMalloc(&data, sizeof(Data));
    cudaMemset(data, 0, sizeof(Data));
    void* arguments[] = {&data};
    if (std::strcmp(algorithm.name, "barrier") == 0) {
      cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments);
    } else {
      cudaLaunchKernel(kernel, blocks, threads, arguments);
    }
    unsigned total = 0;
    cudaMemcpy(&total, &data->total, sizeof total, cudaMemcpyDeviceToHost);
    std::puts(total == blocks * threads ? "ok" : "wrong");
    return 0;
  }
  std::fprintf(stderr, "usage: %s cas|ticket|peterson|barrier BLOCKS THREADS [WEAKENED]\n", argv[0]);
  return 2;
}
