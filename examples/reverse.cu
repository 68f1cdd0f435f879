// expect: data-race
// Each thread reads what a thread of the other warp writes, with no barrier between.
#include <cstdio>

__managed__ float in[64], out[64];

__global__ void reverse() {
  __shared__ float tile[64];
  int t = threadIdx.x;
  tile[t] = in[t];  // <-
#ifdef FIXED
  __syncthreads();
#endif
  out[t] = tile[63 - t];  // <-
}

int main() {
  for (int i = 0; i < 64; ++i) in[i] = i;
  reverse<<<1, 64>>>();
  bool ok = cudaDeviceSynchronize() == cudaSuccess;
  for (int i = 0; i < 64; ++i) ok &= out[i] == 63 - i;
  std::puts(ok ? "ok" : "wrong");
  return !ok;
}
