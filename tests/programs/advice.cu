// With -DFOLLOWED, all of heddle's advice on this program is taken.
#include <cstdio>
#include <heddle/sync.cuh>

__managed__ int out[256];

__global__ void mix() {
  __shared__ int tile[128], pairs[128];
  const int t = threadIdx.x;
  tile[t] = t;
#ifdef FOLLOWED
  __syncwarp();
  pairs[t] = tile[t ^ 1];
  if (t < 64) heddle::local_barrier<0, 63>();
  const int value = t < 64 ? pairs[63 - t] : t;
#else
  __syncthreads();  // barrier-within-warps
  pairs[t] = tile[t ^ 1];
  __syncthreads();  // barrier-for-some-warps
  const int value = t < 64 ? pairs[63 - t] : t;
  __syncthreads();  // barrier-orders-nothing
#endif
  out[blockIdx.x * 128 + t] = value;
}

int main() {
  mix<<<2, 128>>>();
  bool ok = cudaDeviceSynchronize() == cudaSuccess;
  for (int i = 0; i < 256; ++i) ok &= out[i] == (i % 128 < 64 ? (63 - i % 128) ^ 1 : i % 128);
  std::puts(ok ? "ok" : "wrong");
  return !ok;
}
