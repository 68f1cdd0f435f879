// One thin wrapper for each instruction, so that the programs compile quickly and hide no synchronization.
#pragma once

#include <cuda.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#define PTX(text, ...) asm volatile(text ::__VA_ARGS__ : "memory")
#define INLINE __device__ __forceinline__

INLINE uint32_t shared(const void* pointer) { return __cvta_generic_to_shared(pointer); }

INLINE uint32_t in_block(const void* pointer, uint32_t rank) {
  uint32_t address;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared(pointer)), "r"(rank));
  return address;
}

INLINE void init(uint64_t* mbarrier, int count) {
  PTX("mbarrier.init.shared.b64 [%0], %1;", "r"(shared(mbarrier)), "r"(count));
}

INLINE void arrive(uint64_t* mbarrier) { PTX("mbarrier.arrive.shared.b64 _, [%0];", "r"(shared(mbarrier))); }

INLINE void arrive_expecting(uint64_t* mbarrier, int bytes) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;", "r"(shared(mbarrier)), "r"(bytes));
}

#define TRY_WAIT(semantics)                                                                                            \
  asm volatile("{ .reg .pred p; mbarrier.try_wait.parity" semantics ".shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }" \
               : "=r"(over)                                                                                            \
               : "r"(shared(mbarrier)), "r"(parity)                                                                    \
               : "memory")

INLINE bool try_wait(uint64_t* mbarrier, int parity, bool relaxed = false) {
  uint32_t over;
  if (relaxed) {
    TRY_WAIT(".relaxed.cluster");
  } else {
    TRY_WAIT(".acquire.cluster");
  }
  return over;
}

/// On a GPU, build with -DPATIENCE=cycles, so that a wrong kernel still ends.
INLINE void wait(uint64_t* mbarrier, int parity, bool relaxed = false) {
#ifdef PATIENCE
  for (const long long start = clock64(); !try_wait(mbarrier, parity, relaxed) && clock64() - start < PATIENCE;) {
  }
#else
  while (!try_wait(mbarrier, parity, relaxed)) {
  }
#endif
}

INLINE void cluster_sync() {
  PTX("barrier.cluster.arrive;");
  PTX("barrier.cluster.wait;");
}

template <class T>
T* managed(size_t count) {
  T* values = nullptr;
  cudaMallocManaged(&values, count * sizeof(T));
  memset(values, 0, count * sizeof(T));
  return values;
}

inline void* driver_function(const char* name) {
  void* function = nullptr;
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
  return function;
}

#define DRIVER(name) reinterpret_cast<decltype(&name)>(driver_function(#name))
