// Mistakes that CUTLASS or CuTe's tutorials make too, each named after its cause.
//
//   blackwell_idioms CAUSE
#include "blackwell.cuh"

enum Mistake { none, pair_allocates_early, mbarrier_init_not_released, lapped_waiter, exit_with_copy_in_flight };

// A test renames it to a vendor's symbol.
extern "C" __global__ __cluster_dims__(2, 1, 1) void pair(Mistake mistake, int* out) {
  __shared__ uint32_t slot;
  __shared__ uint64_t from_peer, rounds, third_has_run;
  __shared__ __align__(16) int row[4];
  const int thread = threadIdx.x, warp = thread / 32;
  if (mistake != pair_allocates_early) cluster_sync();
  // With a generic pointer for the shared address, as ThunderKittens has it.
  if (warp == 0) PTX("tcgen05.alloc.cta_group::2.sync.aligned.shared::cta.b32 [%0], 32;", "l"(&slot));

  if (thread == 0) init(&from_peer, 1), init(&rounds, 1), init(&third_has_run, 1);
  __syncthreads();
  if (mistake == mbarrier_init_not_released) {
    PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait;");
  } else {
    cluster_sync();
  }
  if (thread == 0) {
    PTX("{ .reg .b32 there; mapa.shared::cluster.u32 there, %0, %1;"
        "  mbarrier.arrive.release.cluster.shared::cluster.b64 _, [there]; }",
        "r"(shared(&from_peer)), "r"(blockIdx.x ^ 1));
    wait(&from_peer, 0);
  }
  __syncthreads();

  for (int round = 0; round < 2; ++round) {
    if (thread == 0) PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&rounds)));
    if (thread == 32) wait(&rounds, round);
    // Waiting for the third warp happens to give the second time to see the phase.
    if (round == 0 && thread == 64) PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(&third_has_run)));
    if (round == 0 && thread == 0) wait(&third_has_run, 0);
    if (mistake != lapped_waiter) __syncthreads();
  }
  cluster_sync();
  if (warp == 0) deallocate<2>(slot, 32);

  if (thread != 0) return;
  for (int& word : row) word = 1;
  PTX("fence.proxy.async; cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 16; cp.async.bulk.commit_group;",
      "l"(out + 4 * blockIdx.x), "r"(shared(row)));
  if (mistake != exit_with_copy_in_flight) PTX("cp.async.bulk.wait_group.read 0;");
}

/// Only one of its blocks fits on a multiprocessor. A test renames this one too.
extern "C" __global__ void own_map(CUtensorMap* maps, int* clashes) {
  extern __shared__ __align__(128) int edited[];
  edited[threadIdx.x] = blockIdx.x;
  __syncwarp();
  uint32_t multiprocessor;
  asm("mov.u32 %0, %%smid;" : "=r"(multiprocessor));
  PTX("tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%0], [%1], 128;",
      "l"(maps + multiprocessor), "r"(shared(edited)));
  for (int round = 0; round < 2000; ++round) PTX("nanosleep.u32 0;");
  if (reinterpret_cast<int*>(maps + multiprocessor)[threadIdx.x] != blockIdx.x) atomicAdd(clashes, 1);
}

void use_own_maps() {
  constexpr int kMostOfShared = 200 << 10;
  int* clashes = managed<int>(1);
  CUtensorMap* maps;
  *clashes = 0;
  cudaMalloc(&maps, 256 * sizeof *maps);
  cudaFuncSetAttribute(own_map, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostOfShared);
  own_map<<<64, 32, kMostOfShared>>>(maps, clashes);
  puts(cudaDeviceSynchronize() == cudaSuccess && *clashes == 0 ? "ok" : "wrong");
  cudaFree(maps), cudaFree(clashes);
}

int main(int, char** words) {
  if (strcmp(words[1], "unordered_blocks") == 0) return use_own_maps(), 0;
  Mistake mistake = none;
#define CHOOSE(name) \
  if (strcmp(words[1], #name) == 0) mistake = name;
  CHOOSE(pair_allocates_early) CHOOSE(mbarrier_init_not_released) CHOOSE(lapped_waiter) CHOOSE(exit_with_copy_in_flight)
  int* out = managed<int>(8);
  pair<<<2, 96>>>(mistake, out);
  puts(cudaDeviceSynchronize() == cudaSuccess && out[7] == 1 ? "ok" : "wrong");
  cudaFree(out);
}
