// Scenarios for the command line's tests. Each argument names one, and they run in turn.
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

__managed__ int cells[64], flag;

__global__ void calm() { cells[threadIdx.x] = threadIdx.x; }

__device__ void put(int* cell, int value) {
  *cell = value;  // put
}

__global__ void clash() {
  put(&cells[0], threadIdx.x);  // clash
}

__global__ void shift() {
  __shared__ int tile[64];
  tile[threadIdx.x] = threadIdx.x;
  cells[threadIdx.x] = tile[63 - threadIdx.x];
}

__global__ void dawdle(int* result) {
  int value = 0;
  for (long round = 0; round < 1L << 50; ++round) value = value * value + round;
  *result = value;
}
__global__ void stray(int* pointer) { *pointer = 1; }

__global__ void follow() {
  if (blockIdx.x == 0) atomicExch(&flag, 1);
  while (atomicAdd(&flag, 0) == 0) {}
}

__device__ int descend(int depth) { return depth == 0 ? flag : descend(depth - 1) ^ cells[depth % 64] ^ descend(depth / 2); }

__global__ void recurse(int depth) { cells[0] = descend(depth); }

static inline __attribute__((always_inline)) int* too_small() {
  int* pointer;
  cudaMalloc(&pointer, 4);  // allocate
  return pointer;
}

void play(const std::string& name) {
  if (name == "calm") calm<<<1, 64>>>();
  if (name == "clash") clash<<<1, 64>>>();  // launch
  if (name == "shift") shift<<<1, 64>>>();
  if (name == "follow") follow<<<2, 1>>>();
  if (name == "wild") stray<<<1, 1>>>(reinterpret_cast<int*>(0xdead0000));
  if (name == "overrun") stray<<<1, 1>>>(too_small() + 1);  // overrun
  if (name == "recurse") recurse<<<1, 1>>>(1 << 30);
  cudaDeviceSynchronize();
  if (name == "touch") std::printf("%d\n", *too_small());
  if (name == "leak") too_small(), too_small();
  if (name == "huge") {
    void* pointer;
    std::puts(cudaGetErrorName(cudaMalloc(&pointer, size_t{1} << 40)));
  }
  if (name == "crash") std::raise(SIGSEGV);
  if (name == "time-out") {
    std::signal(SIGALRM, [](int) { std::exit(0); });
    alarm(1);
    dawdle<<<1, 1>>>(too_small());
  }
  if (name == "fail") std::exit(3);
  if (name == "close") closefrom(3);
  if (name == "fork" && fork() == 0) std::exit(0);
  if (name == "fork") wait(nullptr);
  if (name == "pause") {
    std::puts("waiting");
    std::fflush(stdout);
    sleep(60);
  }
}

int main(int count, char** arguments) {
  for (int i = 1; i < count; ++i) play(arguments[i]);
  std::puts("ok");
}
