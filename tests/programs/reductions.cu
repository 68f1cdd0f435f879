// The races of Kokkos's and CUTLASS's reductions, in their namespaces and in one of the user's. The argument picks one.
#include <cstdio>
#include <string>

__device__ void join(int* to, const int* from) { *to += *from; }

#define REDUCTIONS                                                                  \
  __device__ void inter_block_reduction(int* p) {                                   \
    p[2 + blockIdx.x] = 1;                                                          \
    __threadfence();                                                                \
    if (atomicAdd(p, 1) == 1) join(p + 1, p + 3 - blockIdx.x);                      \
  }                                                                                 \
  __device__ void intra_warp_reduction(int* p) {                                    \
    if (threadIdx.x == 0) join(p, p + 8);                                           \
    if (threadIdx.x != 0) p[threadIdx.x] = p[threadIdx.x / 2];                      \
  }                                                                                 \
  __global__ void blocks(int* p) { inter_block_reduction(p); }                      \
  __global__ void lanes(int* p) { intra_warp_reduction(p); }

namespace Kokkos::Impl {
REDUCTIONS
}
namespace cutlass::fusion {
__global__ void Sm90ColReduction(int* p) {
  p[2 + blockIdx.x] = 1;
  __threadfence();
  if (atomicAdd(p, 1) == 1) p[1] = p[3 - blockIdx.x];
}
}  // namespace cutlass::fusion
namespace own {
REDUCTIONS
}

int main(int, char** argv) {
  const std::string name = argv[1];
  int* p;
  cudaMalloc(&p, 64);
  cudaMemset(p, 0, 64);
  if (name == "kokkos-blocks") Kokkos::Impl::blocks<<<2, 1>>>(p);
  if (name == "kokkos-lanes") Kokkos::Impl::lanes<<<1, 2>>>(p);
  if (name == "cutlass-blocks") cutlass::fusion::Sm90ColReduction<<<2, 1>>>(p);
  if (name == "own-blocks") own::blocks<<<2, 1>>>(p);
  if (name == "own-lanes") own::lanes<<<1, 2>>>(p);
  cudaDeviceReset();
  puts("ok");
}
