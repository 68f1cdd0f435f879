// One small program for the many ways of linking. PART picks a half of it, for separate compilation.
#include <cstdio>

__device__ int scaled(int x);

#if PART != 1
__device__ int factor = 3;
__device__ int scaled(int x) { return factor * x; }
#endif

#if PART != 2
__global__ void kernel(int* out) { *out = scaled(7); }

extern "C" int enter() {
  cudaStream_t blocking;
  cudaStreamCreate(&blocking);
  int *out, result = 0;
  cudaMalloc(&out, sizeof(int));
  kernel<<<1, 1, 0, blocking>>>(out);
  // The legacy default stream waits for the kernel; a per-thread one does not.
  cudaMemcpy(&result, out, sizeof(int), cudaMemcpyDeviceToHost);
  cudaDeviceProp device;
  cudaGetDeviceProperties(&device, 0);
  printf("%d on %d.%d\n", result, device.major, device.minor);
  return 0;
}

int main() { return enter(); }
#endif
