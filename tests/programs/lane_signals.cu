// Races in which each lane has a word of its own to signal through. The argument picks one.
#include <string>

constexpr int kThreads = 128, kCount = 1 << 15;

__device__ unsigned scatter(unsigned key) { return (key * 2654435761u) >> 9; }

// The second child to arrive at a node sums both.
__global__ void refit(int* sums, int* visits) {
  int node = kCount + blockIdx.x * kThreads + threadIdx.x;
  sums[node] = 1;
  for (node /= 2; node >= 1; node /= 2) {
    if (atomicAdd(&visits[node], 1) == 0) return;
    sums[node] = sums[2 * node] + sums[2 * node + 1];
  }
}

__global__ void buckets(int* totals, int* locks) {
  const int bucket = scatter(blockIdx.x * kThreads + threadIdx.x) % (kCount / 4);
  while (atomicCAS(&locks[bucket], 0, 1) != 0) {
  }
  __threadfence();
  totals[bucket] += 1;
  __threadfence_block();
  atomicExch(&locks[bucket], 0);
}

// A barrier would remove the races within a block, but not those between blocks.
__global__ void lists(int* next, int* heads) {
  const int self = blockIdx.x * kThreads + threadIdx.x;
  const int before = atomicExch(&heads[scatter(self) % 256], self + 1);
  next[self] = before;
  if (before != 0) next[kCount + self] = next[before - 1];
}

int main(int, char** argv) {
  int *data, *signals;
  for (int** array : {&data, &signals}) {
    cudaMalloc(array, 2 * kCount * sizeof(int));
    cudaMemset(*array, 0, 2 * kCount * sizeof(int));
  }
  const std::string name = argv[1];
  (name == "refit" ? refit : name == "buckets" ? buckets : lists)<<<kCount / kThreads, kThreads>>>(data, signals);
  return cudaDeviceSynchronize();
}
