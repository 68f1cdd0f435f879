// The everyday kernels as CUDA.
#include "../cuda_device.h"

#define KERNEL __global__
#define FUNCTION __device__
#define GLOBAL
#define SHARED __shared__
#define THREAD_X threadIdx.x
#define THREAD_Y threadIdx.y
#define BLOCK_X blockIdx.x
#define BLOCK_Y blockIdx.y
#define GLOBAL_X (blockIdx.x * blockDim.x + threadIdx.x)
#define GLOBAL_Y (blockIdx.y * blockDim.y + threadIdx.y)
#define GRID_THREADS_X (gridDim.x * blockDim.x)
#define BARRIER __syncthreads
#define ATOMIC_ADD atomicAdd
#define FABS fabsf
#define SQRT sqrtf
#define RSQRT rsqrtf
#define EXP expf
#define LOG logf

namespace kernels {
#include "kernels.inc"
}

#include "workloads.h"

int main(int argc, char** argv) { return bench::run_everyday(argc, argv); }
