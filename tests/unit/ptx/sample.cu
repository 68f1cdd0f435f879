// clang-format off: tests name lines of this file
__device__ int table[4] = {1,2,3,4};
__device__ int* where = &table[1];
__device__ __forceinline__ void put(int* p, int v) {
  p[threadIdx.x] = v;
}
__device__ __noinline__ int far(int* p) { return p[7] * 3; }
extern "C" __global__ void first(int* p, int* q) {
  __shared__ int s[64];
  put(s, q[threadIdx.x]);
  __syncthreads();
  put(p, s[63 - threadIdx.x] + *where);
}
extern "C" __global__ void second(int* p) {
  p[0] = far(p);
  atomicAdd(p + 1, 2);
}
