// Correct pipelined kernels, and mutants of them that each remove or weaken one barrier, wait or fence.
//
//   pipelines KERNEL [MUTANT]    prints "ok" if the results are right
//   pipelines gemm SIZE          the same product, of SIZE^3 and with no mutant compiled in
//   pipelines                    lists each kernel's mutants, and whether they are wrong, never end, or are harmless
#include <cuda_fp16.h>

#include <string>

#include "hopper.cuh"

// clang-format off
#define MUTANTS(X) \
  X(ring, no_commit, wrong) X(ring, no_group_wait, wrong) X(ring, group_wait_one_short, wrong) \
  X(ring, no_ring_barrier, wrong) X(ring, warp_barrier_only, wrong) X(ring, barrier_before_wait, wrong) \
  X(ring, refill_before_barrier, wrong) X(ring, wait_for_all_groups, harmless) \
  X(stream, no_init_barrier, wrong) X(stream, no_init_proxy_fence, harmless) X(stream, no_empty_wait, wrong) \
  X(stream, empty_parity_flipped, hangs) X(stream, no_expected_bytes, hangs) X(stream, half_the_bytes, hangs) \
  X(stream, twice_the_bytes, hangs) X(stream, no_full_wait, wrong) X(stream, full_wait_tried_once, wrong) \
  X(stream, full_parity_constant, wrong) X(stream, full_parity_flipped, wrong) X(stream, relaxed_full_wait, wrong) \
  X(stream, no_release, hangs) X(stream, release_before_read, wrong) X(stream, relaxed_release, wrong) \
  X(stream, no_warp_sync, wrong) X(stream, empty_count_short, wrong) X(stream, empty_count_long, hangs) \
  X(stream, no_store_wait, wrong) X(stream, no_barrier_after_store_wait, wrong) X(stream, no_proxy_fence, wrong) \
  X(stream, proxy_fence_before_write, wrong) X(stream, proxy_fence_in_issuer, harmless) \
  X(stream, no_barrier_before_store, wrong) X(stream, no_store_commit, wrong) X(stream, no_last_store_wait, wrong) \
  X(gemm, no_init_fence, wrong) X(gemm, block_barrier_at_start, wrong) X(gemm, no_stage_wait, wrong) \
  X(gemm, no_wgmma_fence, wrong) X(gemm, no_wgmma_commit, wrong) X(gemm, wgmma_wait_one_short, wrong) \
  X(gemm, release_current_stage, wrong) X(gemm, release_own_block_only, wrong) X(gemm, no_last_wgmma_wait, wrong) \
  X(gemm, no_last_cluster_sync, wrong) \
  X(exchange, no_first_sync, wrong) X(exchange, relaxed_first_arrive, harmless) X(exchange, no_second_sync, wrong) \
  X(exchange, block_barrier_only, wrong) X(exchange, relaxed_second_arrive, wrong) X(exchange, write_after_arrive, wrong) \
  X(exchange, no_second_wait, hangs) X(exchange, no_second_arrive, hangs) X(exchange, no_inbox_wait, wrong) \
  X(exchange, no_last_sync, wrong) \
  X(dependent, no_dependency_wait, wrong) X(dependent, wait_after_read, wrong) X(dependent, no_trigger, harmless)
// clang-format on

#define AS_NAME(kernel, name, verdict) name,
enum Mutant { none, MUTANTS(AS_NAME) };

constexpr int kThreads = 128, kStages = 3, kTiles = 8, kBlocks = 2, kTileBytes = kThreads * sizeof(int);
constexpr int kCount = kBlocks * kTiles * kThreads;

INLINE int tile_start(int tile) { return (blockIdx.x * kTiles + tile) * kThreads; }

/// Mirrors each tile, through a ring of cp.async stages.
__global__ void ring(const int* in, int* out, Mutant m) {
  __shared__ int stages[kStages][kThreads];
  const int t = threadIdx.x;
  const auto fetch = [&](int tile) {
    if (tile < kTiles)
      PTX("cp.async.ca.shared.global [%0], [%1], 4;", "r"(shared(&stages[tile % kStages][t])),
          "l"(in + tile_start(tile) + t));
    if (m != no_commit) PTX("cp.async.commit_group;");
  };
  fetch(0);
  fetch(1);
#pragma unroll 1
  for (int tile = 0; tile < kTiles; ++tile) {
    if (m == refill_before_barrier) fetch(tile + 2);
    if (m == barrier_before_wait) __syncthreads();
    if (m == group_wait_one_short || m == refill_before_barrier) {
      PTX("cp.async.wait_group 2;");
    } else if (m == wait_for_all_groups) {
      PTX("cp.async.wait_all;");
    } else if (m != no_group_wait) {
      PTX("cp.async.wait_group 1;");
    }
    if (m == warp_barrier_only) {
      __syncwarp();
    } else if (m != no_ring_barrier && m != barrier_before_wait) {
      __syncthreads();
    }
    if (m != refill_before_barrier) fetch(tile + 2);
    out[tile_start(tile) + t] = stages[tile % kStages][kThreads - 1 - t];
  }
}

struct alignas(16) Stream {
  int stages[kStages][kThreads], result[kThreads];
};

INLINE void produce(const int* in, Stream& s, uint64_t* full, uint64_t* empty, Mutant m) {
#pragma unroll 1
  for (int tile = 0; tile < kTiles; ++tile) {
    const int stage = tile % kStages, lap = tile / kStages;
    if (m != no_empty_wait) wait(&empty[stage], (lap + (m != empty_parity_flipped)) % 2);
    const int halves = m == no_expected_bytes ? 0 : m == half_the_bytes ? 1 : m == twice_the_bytes ? 4 : 2;
    arrive_expecting(&full[stage], halves * kTileBytes / 2);
    PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];",
        "r"(shared(s.stages[stage])), "l"(in + tile_start(tile)), "n"(kTileBytes), "r"(shared(&full[stage])));
  }
}

INLINE int consume(int tile, Stream& s, uint64_t* full, uint64_t* empty, Mutant m) {
  const int t = threadIdx.x, stage = tile % kStages, lap = tile / kStages;
  const auto release = [&] {
    if (m != no_warp_sync) __syncwarp();
    if (t % 32 != 0 || m == no_release) return;
    if (m == relaxed_release) {
      PTX("mbarrier.arrive.relaxed.cta.shared.b64 _, [%0];", "r"(shared(&empty[stage])));
    } else {
      arrive(&empty[stage]);
    }
  };
  if (m == full_wait_tried_once) {
    try_wait(&full[stage], lap % 2);
  } else if (m != no_full_wait) {
    wait(&full[stage], m == full_parity_constant ? 0 : (lap + (m == full_parity_flipped)) % 2, m == relaxed_full_wait);
  }
  if (m == release_before_read) release();
  const int value = s.stages[stage][kThreads - 1 - t];
  if (m != release_before_read) release();
  return value;
}

INLINE void store(int value, int* to, Stream& s, Mutant m) {
  const int t = threadIdx.x;
  if (t == 0 && m != no_store_wait) PTX("cp.async.bulk.wait_group.read 0;");
  if (m != no_barrier_after_store_wait) PTX("bar.sync 1, %0;", "n"(kThreads));
  if (m == proxy_fence_before_write) PTX("fence.proxy.async;");
  s.result[t] = value;
  if (m != no_proxy_fence && m != proxy_fence_before_write && m != proxy_fence_in_issuer) PTX("fence.proxy.async;");
  if (m != no_barrier_before_store) PTX("bar.sync 1, %0;", "n"(kThreads));
  if (t != 0) return;
  if (m == proxy_fence_in_issuer) PTX("fence.proxy.async;");
  PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;", "l"(to), "r"(shared(s.result)), "n"(kTileBytes));
  if (m != no_store_commit) PTX("cp.async.bulk.commit_group;");
}

/// The same, with one thread that issues bulk loads, and bulk stores.
__global__ void stream(const int* in, int* out, Mutant m) {
  __shared__ Stream s;
  __shared__ uint64_t full[kStages], empty[kStages];
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < kStages; ++stage) {
      init(&full[stage], 1);
      init(&empty[stage], kThreads / 32 - (m == empty_count_short) + (m == empty_count_long));
    }
    if (m != no_init_proxy_fence) PTX("fence.proxy.async;");
  }
  if (m != no_init_barrier) __syncthreads();
  if (threadIdx.x == kThreads) produce(in, s, full, empty, m);
  if (threadIdx.x >= kThreads) return;
#pragma unroll 1
  for (int tile = 0; tile < kTiles; ++tile) store(consume(tile, s, full, empty, m), out + tile_start(tile), s, m);
  if (threadIdx.x == 0 && m != no_last_store_wait) PTX("cp.async.bulk.wait_group.read 0;");
}

constexpr int kSide = 64;  // of every tile of the product

struct alignas(1024) Operands {
  half a[kSide * kSide], b[kSide * kSide];
};

/// Rows of 128 bytes, swizzled, with eight rows to 1024 bytes.
INLINE uint64_t descriptor(const half* tile) { return (shared(tile) & 0x3ffff) >> 4 | 64ULL << 32 | 1ULL << 62; }

#define EIGHT(i)                                                                                              \
  "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3]), "+f"(d[i + 4]), "+f"(d[i + 5]), "+f"(d[i + 6]), \
      "+f"(d[i + 7])

INLINE void multiply(float (&d)[32], const Operands& operands) {
#pragma unroll
  for (int k = 0; k < kSide; k += 16) {
    asm volatile(
        "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
        "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, %32, %33, 1, 1, 1, 0, 0;"
        : EIGHT(0), EIGHT(8), EIGHT(16), EIGHT(24)
        : "l"(descriptor(operands.a + k)), "l"(descriptor(operands.b + k))
        : "memory");
  }
}

/// C = A * B^T. The two blocks of a cluster each load half of their common tile of B, and multicast it.
template <bool mutates>
__global__ void __cluster_dims__(2, 1, 1)
    gemm(const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, float* c, int n, int depth,
         Mutant chosen) {
  constexpr int kRing = 2;
  __shared__ Operands stages[kRing];
  __shared__ uint64_t full[kRing], empty[kRing];
  const Mutant m = mutates ? chosen : none;
  const int t = threadIdx.x, rank = blockIdx.x % 2, row = blockIdx.x * kSide, column = blockIdx.y * kSide;
  const int steps = depth / kSide;
  if (t < kRing) {
    init(&full[t], 1);
    init(&empty[t], m == release_own_block_only ? 1 : 2);
    if (m != no_init_fence) PTX("fence.mbarrier_init.release.cluster;");
  }
  __syncthreads();
  if (m != block_barrier_at_start) {
    PTX("barrier.cluster.arrive.relaxed;");
    PTX("barrier.cluster.wait;");
  }

  if (t == kThreads) {
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = step % kRing;
      wait(&empty[stage], (step / kRing + 1) % 2);
      arrive_expecting(&full[stage], sizeof(Operands));
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3}], [%4];",
          "r"(shared(stages[stage].a)), "l"(&a), "r"(step * kSide), "r"(row), "r"(shared(&full[stage])));
      PTX("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster "
          "[%0], [%1, {%2, %3}], [%4], 3;",
          "r"(shared(stages[stage].b + rank * kSide * kSide / 2)), "l"(&b), "r"(step * kSide),
          "r"(column + rank * kSide / 2), "r"(shared(&full[stage])));
    }
  } else if (t < kThreads) {
    float d[32] = {};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (m != no_stage_wait) wait(&full[step % kRing], step / kRing % 2);
      if (m != no_wgmma_fence) PTX("wgmma.fence.sync.aligned;");
      multiply(d, stages[step % kRing]);
      if (m != no_wgmma_commit) PTX("wgmma.commit_group.sync.aligned;");
      if (m == wgmma_wait_one_short) {
        PTX("wgmma.wait_group.sync.aligned 2;");
      } else {
        PTX("wgmma.wait_group.sync.aligned 1;");
      }
      const int done = m == release_current_stage ? step : step - 1;
      if (done >= 0 && t < 2 && (m != release_own_block_only || t == rank))
        PTX("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];", "r"(in_block(&empty[done % kRing], t)));
    }
    if (m != no_last_wgmma_wait) PTX("wgmma.wait_group.sync.aligned 0;");
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      asm volatile("" : "+f"(d[i])::"memory");
      c[(row + t / 32 * 16 + t % 32 / 4 + i / 2 % 2 * 8) * n + column + i / 4 * 8 + t % 4 * 2 + i % 2] = d[i];
    }
  }
  if (m != no_last_cluster_sync) cluster_sync();
}

/// Mirrors each tile by way of the other block's shared memory, and an asynchronous store back.
__global__ void __cluster_dims__(2, 1, 1) exchange(const int* in, int* out, Mutant m) {
  __shared__ int mailbox[kThreads], inbox[kThreads];
  __shared__ uint64_t delivered;
  const int t = threadIdx.x, other = blockIdx.x ^ 1;
  if (t == 0) {
    init(&delivered, 1);
    arrive_expecting(&delivered, kTileBytes);
  }
  if (m == relaxed_first_arrive) {
    PTX("barrier.cluster.arrive.relaxed;");
    PTX("barrier.cluster.wait;");
  } else if (m != no_first_sync) {
    cluster_sync();
  }
  const auto send = [&] {
    PTX("st.shared::cluster.u32 [%0], %1;", "r"(in_block(&mailbox[t], other)), "r"(in[tile_start(0) + t]));
  };
  if (m != write_after_arrive) send();
  if (m == block_barrier_only) {
    __syncthreads();
  } else if (m != no_second_sync) {
    if (m == relaxed_second_arrive) {
      PTX("barrier.cluster.arrive.relaxed;");
    } else if (m != no_second_arrive) {
      PTX("barrier.cluster.arrive;");
    }
    if (m == write_after_arrive) send();
    if (m != no_second_wait) PTX("barrier.cluster.wait;");
  }
  PTX("st.async.shared::cluster.mbarrier::complete_tx::bytes.u32 [%0], %1, [%2];", "r"(in_block(&inbox[t], other)),
      "r"(mailbox[kThreads - 1 - t]), "r"(in_block(&delivered, other)));
  if (m != no_inbox_wait) wait(&delivered, 0);
  int sent;
  asm volatile("ld.shared::cluster.u32 %0, [%1];" : "=r"(sent) : "r"(in_block(&mailbox[t], other)) : "memory");
  out[tile_start(0) + t] = inbox[t] + sent - in[tile_start(0) + t];
  if (m != no_last_sync) cluster_sync();
}

__global__ void primary(const int* in, int* between, Mutant m) {
  if (m != no_trigger) PTX("griddepcontrol.launch_dependents;");
  between[tile_start(0) + threadIdx.x] = in[tile_start(0) + threadIdx.x];
}

__global__ void dependent(const volatile int* between, int* out, Mutant m) {
  out[tile_start(0) + threadIdx.x] = 0;
  if (m != no_dependency_wait && m != wait_after_read) PTX("griddepcontrol.wait;");
  const int value = between[tile_start(0) + kThreads - 1 - threadIdx.x];
  if (m == wait_after_read) PTX("griddepcontrol.wait;");
  out[tile_start(0) + threadIdx.x] = value;
}

void launch_dependent(const int* in, int* out, Mutant m) {
  int* between = managed<int>(kCount);
  primary<<<kBlocks, kThreads>>>(in, between, m);
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{kBlocks, kThreads, 0, nullptr, &early, 1};
  cudaLaunchKernelEx(&config, dependent, between, out, m);
}

bool mirrors(const std::string& kernel, Mutant m) {
  int *in = managed<int>(kCount), *out = managed<int>(kCount);
  for (int i = 0; i < kCount; ++i) in[i] = 7 * i + 1;
  if (kernel == "ring") ring<<<kBlocks, kThreads>>>(in, out, m);
  if (kernel == "stream") stream<<<kBlocks, kThreads + 32>>>(in, out, m);
  if (kernel == "exchange") exchange<<<kBlocks, kThreads>>>(in, out, m);
  if (kernel == "dependent") launch_dependent(in, out, m);
  bool right = cudaDeviceSynchronize() == cudaSuccess;
  const int tiles = kernel == "ring" || kernel == "stream" ? kTiles : 1;
  for (int i = 0; right && i < kCount; ++i) right = i / kThreads % kTiles >= tiles || out[i] == in[i ^ (kThreads - 1)];
  return right;
}

CUtensorMap map_of(half* matrix, cuuint64_t rows, cuuint64_t depth, cuuint32_t box_rows) {
  const cuuint64_t extents[] = {depth, rows}, strides[] = {depth * sizeof(half)};
  const cuuint32_t box[] = {kSide, box_rows}, steps[] = {1, 1};
  CUtensorMap map;
  DRIVER(cuTensorMapEncodeTiled)(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, matrix, extents, strides, box, steps,
                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B,
                                 CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  return map;
}

/// Small whole numbers keep every sum exact.
template <bool mutates>
bool multiplies(int rows, int n, int depth, Mutant m) {
  constexpr int kPeriod = 7;
  const auto left = [](int row, int k) { return (row % kPeriod * 3 + k * k) % 5 - 2; };
  const auto right = [](int column, int k) { return (column % kPeriod * (k % 11) + k / 3) % 7 - 3; };
  half *a = managed<half>(rows * depth), *b = managed<half>(n * depth);
  float* c = managed<float>(rows * n);
  for (int i = 0; i < rows * depth; ++i) a[i] = left(i / depth, i % depth);
  for (int i = 0; i < n * depth; ++i) b[i] = right(i / depth, i % depth);
  gemm<mutates><<<dim3(rows / kSide, n / kSide), kThreads + 32>>>(map_of(a, rows, depth, kSide),
                                                                  map_of(b, n, depth, kSide / 2), c, n, depth, m);
  int sums[kPeriod * kPeriod] = {};
  for (int i = 0; i < kPeriod * kPeriod * depth; ++i)
    sums[i / depth] += left(i / depth / kPeriod, i % depth) * right(i / depth, i % depth);
  bool same = cudaDeviceSynchronize() == cudaSuccess;
  for (int i = 0; same && i < rows * n; ++i) same = c[i] == sums[i / n % kPeriod * kPeriod + i % n % kPeriod];
  return same;
}

int main(int argc, char** argv) {
#define AS_LINE(kernel, name, verdict) #kernel " " #name " " #verdict "\n"
  if (argc < 2) return fputs(MUTANTS(AS_LINE), stdout) < 0;
  const std::string kernel = argv[1], word = argc > 2 ? argv[2] : "";
#define AS_CHOICE(kernel, name, verdict) word == #name ? name:
  const Mutant m = MUTANTS(AS_CHOICE) none;
  const int size = atoi(word.c_str());
  const bool right = kernel != "gemm" ? mirrors(kernel, m)
                     : size != 0      ? multiplies<false>(size, size, size, m)
                                      : multiplies<true>(2 * kSide, kSide, 6 * kSide, m);
  puts(right ? "ok" : "wrong");
  return cudaDeviceReset() != cudaSuccess || !right;
}
