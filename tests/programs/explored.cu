// Small programs for `heddle explore`, chosen by argument. tests/e2e/test_explore.py has the outcomes of each.
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <cuda/atomic>

__device__ volatile int x, y;
__device__ __align__(16) int seen[64];
__device__ int counter;
__device__ float sum;

template <class T>
int fetch(const T& symbol, int index = 0) {
  int value = -1;
  cudaMemcpyFromSymbol(&value, symbol, sizeof value, index * sizeof value);
  return value;
}

__global__ void increment() { x = x + 1; }
__global__ void write(int value) { x = value; }
__global__ void write_own_number() { x = threadIdx.x; }
__global__ void wait_for_x() {
  while (x == 0) {
  }
}
__global__ void hand_off() {
  if (blockIdx.x == 0) x = 1;
  while (x == 0) {
  }
}
__global__ void say() { printf("%d", threadIdx.x); }
__global__ void add_up() { atomicAdd(&counter, threadIdx.x), atomicAdd(&sum, 1.0F); }
__global__ void add_floats() { atomicAdd(&sum, threadIdx.x == 0 ? 1.0F : threadIdx.x == 1 ? 1e8F : -1e8F); }

__global__ void pass_message() {
  if (blockIdx.x == 0) {
    x = 1;
    y = 1;
  } else if (y == 1) {
    assert(x == 1);
  }
}

__global__ void overrun(int* two) { two[atomicAdd(&counter, 1)] = 1; }

__global__ void reduce() {
  __shared__ int partial[256];
  partial[threadIdx.x] = threadIdx.x;
  for (int half = 128; half >= 32; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) partial[threadIdx.x] += partial[threadIdx.x + half];
  }
  if (threadIdx.x >= 32) return;
  int value = partial[threadIdx.x];
  for (int half = 16; half != 0; half /= 2) value += __shfl_down_sync(~0U, value, half);
  if (threadIdx.x == 0) atomicAdd(&counter, value);
}

// Whole blocks on both sides of a flag.
__global__ void publish() {
  cuda::atomic_ref<int, cuda::thread_scope_device> flag(const_cast<int&>(x));
  if (blockIdx.x == 0) {
    seen[threadIdx.x] = 1;
    __syncthreads();
    if (threadIdx.x == 0) flag.store(1, cuda::memory_order_release);
  } else {
    flag.wait(0, cuda::memory_order_acquire);
    atomicAdd(&counter, seen[threadIdx.x]);
  }
}

__global__ void count_lanes() { atomicMax(&counter, __popc(__activemask())); }

__global__ void be_polite() {
  volatile int& mine = threadIdx.x == 0 ? x : y;
  volatile int& theirs = threadIdx.x == 0 ? y : x;
  for (;;) {
    mine = 1;
    __threadfence();
    if (theirs == 0) break;
    __threadfence();
    mine = 0;
  }
  __threadfence();
  mine = 0;
}

__global__ void long_loop(int rounds) {
  for (int i = 0; i < rounds; ++i) seen[threadIdx.x] = seen[threadIdx.x] * 3 % 1000 + i % 2;
}

__global__ void copy_async(bool waits) {
  __shared__ int tile;
  tile = 1;
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(&tile));
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4; cp.async.commit_group;"
               :
               : "r"(to), "l"(__cvta_generic_to_global(seen))
               : "memory");
  if (waits) asm volatile("cp.async.wait_group 0;" : : : "memory");
  counter = tile;
}

// `omitted` is 1 for the proxy fence, and 2 for the wait.
__global__ void copy_bulk(int omitted) {
  __shared__ alignas(16) int tile[4];
  __shared__ unsigned long long full;
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(tile));
  const auto barrier = static_cast<unsigned>(__cvta_generic_to_shared(&full));
  if (threadIdx.x == 0) {
    tile[0] = 1;
    asm volatile("mbarrier.init.shared.b64 [%0], 1;" : : "r"(barrier) : "memory");
    if (omitted != 1) asm volatile("fence.proxy.async;" : : : "memory");
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared.b64 _, [%2], 16;"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 16, [%2];"
        :
        : "r"(to), "l"(__cvta_generic_to_global(seen)), "r"(barrier)
        : "memory");
  }
  for (int done = omitted == 2; !done;) {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], 0; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier)
                 : "memory");
  }
  if (threadIdx.x == 63) counter = tile[0];
}

__global__ void __cluster_dims__(2) meet_in_cluster(bool orders) {
  if (blockIdx.x == 0) x = 1;
  if (orders) asm volatile("barrier.cluster.arrive;" : : : "memory");
  if (!orders) asm volatile("barrier.cluster.arrive.relaxed;" : : : "memory");
  asm volatile("barrier.cluster.wait;" : : : "memory");
  if (blockIdx.x == 1) counter = x;
}

__global__ void read_through_cache() {
  seen[0] = 1;
  asm volatile("ld.global.nc.b32 %0, [%1];" : "=r"(counter) : "l"(__cvta_generic_to_global(seen)) : "memory");
}

__global__ void read_clock() { counter = clock() > 1000; }

int main(int argc, char** argv) {
  const auto is = [&](const char* name) { return argc > 1 && std::strcmp(argv[1], name) == 0; };
  const int number = argc > 2 ? std::atoi(argv[2]) : 2;
  cudaStream_t one, two;
  cudaStreamCreate(&one);
  cudaStreamCreate(&two);
  int* address_of_x;
  cudaGetSymbolAddress(reinterpret_cast<void**>(&address_of_x), x);

  if (is("increment") || is("status") || is("abort")) increment<<<1, number>>>();
  if (is("status")) return fetch(x);
  if (is("abort") && fetch(x) == 1) std::abort();
  if (is("two-launches")) increment<<<2, 1>>>(), increment<<<1, 2>>>();
  if (is("input")) {
    int threads = 0;
    if (std::scanf("%d", &threads) == 1) increment<<<1, threads>>>();
  }
  if (is("last-lane")) write_own_number<<<1, number>>>();
  if (is("hand-off")) hand_off<<<2, 1>>>();
  if (is("say")) say<<<1, number>>>();
  if (is("assert")) pass_message<<<2, 1>>>();
  if (is("livelock")) be_polite<<<1, 2>>>();
  if (is("long-loop")) long_loop<<<1, 2>>>(20000);

  if (is("streams")) increment<<<1, 1, 0, one>>>(), increment<<<1, 1, 0, two>>>();
  if (is("stream-waits")) write<<<1, 1, 0, one>>>(1), wait_for_x<<<1, 1, 0, two>>>();
  if (is("memset-overlaps")) cudaMemsetAsync(address_of_x, 1, 1, one), increment<<<1, 1, 0, two>>>();
  if (is("event")) {
    cudaEvent_t event;
    cudaEventCreate(&event);
    increment<<<1, 1, 0, one>>>();
    cudaEventRecord(event, one);
    cudaStreamWaitEvent(two, event);
    increment<<<1, 1, 0, two>>>();
    write_own_number<<<1, 1, 0, one>>>();
  }
  if (is("query")) {
    write<<<1, 1, 0, one>>>(1);
    std::printf("%s ", cudaStreamQuery(one) == cudaSuccess ? "done" : "busy");
  }
  if (is("partial-wait")) {
    increment<<<1, 1, 0, one>>>();
    say<<<1, 1, 0, two>>>();
    cudaStreamSynchronize(two);
    increment<<<1, 1, 0, two>>>();
  }
  if (is("host-race")) {
    int* managed;
    cudaMallocManaged(&managed, 2 * sizeof(int));
    managed[0] = 0;
    overrun<<<1, 1>>>(managed);
    std::printf("%d ", managed[0]);
  }

  if (is("overrun")) {
    int* two_words;
    cudaMalloc(&two_words, 2 * sizeof(int));
    overrun<<<1, 3>>>(two_words);
  }
  if (is("add-up")) add_up<<<8, 128>>>();
  if (is("add-floats")) return add_floats<<<1, 3>>>(), std::printf("%#x\n", fetch(sum)), 0;
  if (is("reduce")) reduce<<<4, 256>>>();
  if (is("publish")) publish<<<2, 64>>>();
  if (is("active-mask")) count_lanes<<<1, number>>>();
  if (is("copy-async")) copy_async<<<1, 1>>>(number);
  if (is("copy-bulk")) copy_bulk<<<1, 64>>>(number);
  if (is("cluster")) meet_in_cluster<<<2, 1>>>(number);
  if (is("non-coherent")) read_through_cache<<<1, 1>>>();
  if (is("clock")) read_clock<<<1, 1>>>();

  if (const cudaError_t error = cudaDeviceSynchronize()) return std::puts(cudaGetErrorName(error)), 1;
  std::printf("%d %d\n", fetch(x), fetch(counter));
}
