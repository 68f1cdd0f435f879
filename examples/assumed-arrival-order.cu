// expect: assertion
// The assert holds whenever blocks start in order, as they mostly do on a GPU. CUDA does not promise that.
#include <cassert>
#include <cstdio>

__managed__ int next, owner[4];

__global__ void enrol() {
  int ticket = atomicAdd(&next, 1);
#ifdef FIXED
  assert(ticket < gridDim.x);
#else
  assert(ticket == blockIdx.x);  // <-
#endif
  owner[ticket] = blockIdx.x;
}

int main() {
  enrol<<<4, 1>>>();
  bool ok = cudaDeviceSynchronize() == cudaSuccess && next == 4;
  std::puts(ok ? "ok" : "wrong");
  return !ok;
}
