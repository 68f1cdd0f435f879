// The classic litmus shapes, with each thread in a block of its own and relaxed accesses.
//   litmus_shapes SHAPE FENCE   runs one instance and prints its outcome, for `heddle explore`
//   litmus_shapes stress        runs millions of each on a real GPU, and prints every outcome with its count
// An outcome is the four registers, then the final x and y.
#include <cstdio>
#include <cstring>
#include <initializer_list>

enum Shape { MP, SB, LB, CoRR, S, R, TwoPlusTwoW, WRC, IRIW, kShapes };
const char* const shape_names[] = {"MP", "SB", "LB", "CoRR", "S", "R", "2+2W", "WRC", "IRIW"};
const int shape_threads[] = {2, 2, 2, 2, 2, 2, 2, 3, 4};
enum Fence { none, cta, acq_rel, sc, kFences };
const char* const fence_names[] = {"none", "cta", "acq_rel", "sc"};

constexpr int kValues = 6, kOutcomes = 1 << (2 * kValues);

__device__ __forceinline__ int load(int* at) {
  int value;
  asm volatile("ld.relaxed.gpu.b32 %0, [%1];" : "=r"(value) : "l"(at) : "memory");
  return value;
}
__device__ __forceinline__ void store(int* at, int value) {
  asm volatile("st.relaxed.gpu.b32 [%0], %1;" : : "l"(at), "r"(value) : "memory");
}

struct Instances {
  int *x, *y, *registers;
  unsigned count, stride;
};

template <Fence kFence>
__device__ __forceinline__ void fence() {
  if (kFence == cta) asm volatile("fence.sc.cta;" : : : "memory");
  if (kFence == acq_rel) asm volatile("fence.acq_rel.gpu;" : : : "memory");
  if (kFence == sc) asm volatile("fence.sc.gpu;" : : : "memory");
}

template <Fence kFence>
__device__ __forceinline__ void play(Shape shape, int role, int* x, int* y, int* r) {
  const auto write_write = [](int* a, int first, int* b, int second) {
    store(a, first), fence<kFence>(), store(b, second);
  };
  const auto write_read = [](int* a, int value, int* b, int* seen) {
    store(a, value), fence<kFence>(), *seen = load(b);
  };
  const auto read_write = [](int* a, int* b, int* seen) {
    const int value = load(a);
    fence<kFence>(), store(b, 1), *seen = value;
  };
  const auto read_read = [](int* a, int* b, int* seen) {
    const int first = load(a);
    fence<kFence>(), seen[1] = load(b), seen[0] = first;
  };
  switch (shape) {
    case MP: return role == 0 ? write_write(x, 1, y, 1) : read_read(y, x, r);
    case SB: return role == 0 ? write_read(x, 1, y, r) : write_read(y, 1, x, r + 1);
    case LB: return role == 0 ? read_write(x, y, r) : read_write(y, x, r + 1);
    case CoRR: return role == 0 ? store(x, 1) : read_read(x, x, r);
    case S: return role == 0 ? write_write(x, 2, y, 1) : read_write(y, x, r);
    case R: return role == 0 ? write_write(x, 1, y, 1) : write_read(y, 2, x, r);
    case TwoPlusTwoW: return role == 0 ? write_write(x, 1, y, 2) : write_write(y, 1, x, 2);
    case WRC: return role == 0 ? store(x, 1) : role == 1 ? read_write(x, y, r) : read_read(y, x, r + 1);
    default: return role < 2 ? store(role == 0 ? x : y, 1) : role == 2 ? read_read(x, y, r) : read_read(y, x, r + 2);
  }
}

// Each role walks the instances in its own order, so that the lanes of a warp scatter and their timing varies.
template <Fence kFence>
__global__ void litmus(Shape shape, int roles, Instances all, unsigned seed) {
  const unsigned role = blockIdx.x % roles, rank = blockIdx.x / roles * blockDim.x + threadIdx.x;
  const unsigned instance = (rank ^ (seed * (role + 1) >> 9 & (seed & 1 ? 31 : 1023))) % all.count;
  const unsigned elsewhere = (instance * (seed | 1)) % all.count;
  play<kFence>(shape, role, all.x + instance * all.stride, all.y + elsewhere * all.stride,
               all.registers + 4 * instance);
}

__global__ void tally_and_clear(Instances all, unsigned seed, unsigned* counts) {
  const unsigned instance = blockIdx.x * blockDim.x + threadIdx.x;
  int* r = all.registers + 4 * instance;
  int* x = all.x + instance * all.stride;
  int* y = all.y + (instance * (seed | 1)) % all.count * all.stride;
  unsigned outcome = 0;
  for (int* value : {r, r + 1, r + 2, r + 3, x, y}) outcome = outcome << 2 | *value, *value = 0;
  atomicAdd(&counts[outcome], 1);
}

void run(Shape shape, Fence fence, Instances all, int threads, int launches, unsigned* counts) {
  void (*const kernels[])(Shape, int, Instances, unsigned) = {litmus<none>, litmus<cta>, litmus<acq_rel>, litmus<sc>};
  const int roles = shape_threads[shape], blocks = all.count / threads;
  cudaMemset(counts, 0, kOutcomes * sizeof(unsigned));
  for (unsigned launch = 0, seed = 0; launch < launches; ++launch, seed = seed * 1664525 + 1013904223) {
    kernels[fence]<<<roles * blocks, threads>>>(shape, roles, all, seed);
    tally_and_clear<<<blocks, threads>>>(all, seed, counts);
  }
  static unsigned seen[kOutcomes];
  cudaMemcpy(seen, counts, sizeof seen, cudaMemcpyDeviceToHost);
  for (int outcome = 0; outcome < kOutcomes; ++outcome) {
    if (seen[outcome] == 0) continue;
    if (launches > 1) std::printf("%s,%s,%u,", shape_names[shape], fence_names[fence], seen[outcome]);
    for (int i = kValues - 1; i >= 0; --i) std::printf("%d", outcome >> 2 * i & 3);
    std::printf("\n");
  }
}

template <class T>
T* zeroed(size_t count) {
  T* memory;
  cudaMalloc(&memory, count * sizeof(T));
  cudaMemset(memory, 0, count * sizeof(T));
  return memory;
}

int main(int argc, char** argv) {
  const bool stress = argc == 2 && std::strcmp(argv[1], "stress") == 0;
  if (!stress && argc != 3) return std::fprintf(stderr, "usage: %s SHAPE FENCE | stress\n", argv[0]), 2;
  const unsigned count = stress ? 1 << 16 : 1, stride = 33;
  const Instances all{zeroed<int>(count * stride), zeroed<int>(count * stride), zeroed<int>(4 * count), count, stride};
  unsigned* counts = zeroed<unsigned>(kOutcomes);
  if (stress) std::puts("shape,fence,count,outcome");
  for (int shape = 0; shape < kShapes; ++shape) {
    for (int fence = 0; fence < kFences; ++fence) {
      if (stress || (!std::strcmp(argv[1], shape_names[shape]) && !std::strcmp(argv[2], fence_names[fence]))) {
        run(Shape(shape), Fence(fence), all, stress ? 256 : 1, stress ? 1000 : 1, counts);
      }
    }
  }
  return cudaDeviceSynchronize() != cudaSuccess;
}
