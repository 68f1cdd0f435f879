// Work that is mostly atomics, waiting or launching.
#include <cuda/atomic>
#include <deque>

#include "../cuda_device.h"

using namespace bench;

namespace {

constexpr int kDegree = 8, kBins = 4096, kStreams = 64;
using Atomic = cuda::atomic_ref<int, cuda::thread_scope_device>;

__device__ int global_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void visit_frontier(const int* edges, const int* frontier, int count, int depth, int* depths, int* next,
                               int* next_count) {
  if (global_index() >= count) return;
  const int node = frontier[global_index()];
  for (int k = 0; k < kDegree; ++k) {
    const int neighbour = edges[node * kDegree + k];
    if (atomicCAS(&depths[neighbour], 0, depth) == 0) next[atomicAdd(next_count, 1)] = neighbour;
  }
}

__global__ void count_keys(const int* keys, int* bins) { atomicAdd(&bins[keys[global_index()]], 1); }

__global__ void add_under_lock(int* lock, int* total) {
  if (threadIdx.x != 0) return;
  while (atomicCAS(lock, 0, 1) != 0) {
  }
  __threadfence();
  *total += 1;
  __threadfence();
  atomicExch(lock, 0);
}

/// Blocks draw tickets, and each waits for the sum of those before it.
__global__ void look_back(int* tickets, int* ready, int* sums) {
  if (threadIdx.x != 0) return;
  const int ticket = atomicAdd(tickets, 1);
  while (ticket > 0 && Atomic(ready[ticket - 1]).load(cuda::memory_order_acquire) == 0) {
  }
  sums[ticket] = (ticket > 0 ? sums[ticket - 1] : 0) + 1;
  Atomic(ready[ticket]).store(1, cuda::memory_order_release);
}

__global__ void do_nothing() {}
__global__ void increment(int* values) { values[global_index()] += 1; }
__global__ void fill_bytes(unsigned char* bytes) { bytes[global_index()] = global_index() % 251; }

void bfs(int n) {
  const std::vector<int> edges = random_ints(n * kDegree, n);
  std::vector<int> depths(n);
  depths[0] = 1;
  Buffer<int> device_edges(edges), device_depths(n), first(n), second(n), next_count(1);
  measure([&] { device_depths.write(depths), first.clear(); },
          [&] {
            int *frontier = first.get(), *next = second.get();
            for (int count = 1, depth = 2; count != 0; count = next_count.read()[0], ++depth) {
              next_count.clear();
              visit_frontier<<<(count + 255) / 256, 256>>>(device_edges.get(), frontier, count, depth,
                                                           device_depths.get(), next, next_count.get());
              std::swap(frontier, next);
            }
          });
  for (std::deque<int> queue{0}; !queue.empty(); queue.pop_front()) {
    for (int k = 0; k < kDegree; ++k) {
      const int neighbour = edges[queue.front() * kDegree + k];
      if (depths[neighbour] != 0) continue;
      depths[neighbour] = depths[queue.front()] + 1;
      queue.push_back(neighbour);
    }
  }
  require(device_depths.read() == depths, "wrong result");
}

void atomics(int n) {
  const std::vector<int> keys = random_ints(n, kBins);
  Buffer<int> device_keys(keys), device_bins(kBins);
  measure([&] { device_bins.clear(); }, [&] { count_keys<<<n / 256, 256>>>(device_keys.get(), device_bins.get()); });
  std::vector<int> bins(kBins);
  for (const int key : keys) ++bins[key];
  require(device_bins.read() == bins, "wrong result");
}

void lock(int blocks) {
  Buffer<int> lock(1), total(1);
  measure([&] { lock.clear(), total.clear(); }, [&] { add_under_lock<<<blocks, 32>>>(lock.get(), total.get()); });
  require(total.read()[0] == blocks, "wrong result");
}

void look_back_scan(int blocks) {
  Buffer<int> tickets(1), ready(blocks), sums(blocks);
  measure([&] { tickets.clear(), ready.clear(); },
          [&] { look_back<<<blocks, 32>>>(tickets.get(), ready.get(), sums.get()); });
  require(sums.read().back() == blocks, "wrong result");
}

void threads(int n) {
  Buffer<unsigned char> device_bytes(n);
  measure([&] { fill_bytes<<<n / 250, 250>>>(device_bytes.get()); });
  const std::vector<unsigned char> bytes = device_bytes.read();
  verify_all(n, [&](int i) { return bytes[i] == i % 251; });
}

void empty_launches(int count) {
  measure([&] {
    for (int i = 0; i < count; ++i) do_nothing<<<1, 32>>>();
  });
}

/// Each launch touches the next 256 words of a large allocation, in one of `stream_count` streams.
void launch_over_streams(int count, int stream_count) {
  constexpr int kPlaces = 1 << 16;
  Buffer<int> device_values(kPlaces * 256);
  std::vector<cudaStream_t> streams(stream_count);
  for (cudaStream_t& stream : streams) check(cudaStreamCreate(&stream));
  measure([&] { device_values.clear(); },
          [&] {
            for (int i = 0; i < count; ++i) {
              increment<<<2, 128, 0, streams[i % stream_count]>>>(device_values.get() + i % kPlaces * 256);
            }
          });
  for (cudaStream_t stream : streams) check(cudaStreamDestroy(stream));
  const std::vector<int> values = device_values.read();
  verify_all(kPlaces * 256, [&](int i) { return values[i] == (count - i / 256 + kPlaces - 1) / kPlaces; });
}

}  // namespace

int main(int argc, char** argv) {
  return run_workload(argc, argv,
                      {{"bfs", bfs},
                       {"atomics", atomics},
                       {"lock", lock},
                       {"look-back", look_back_scan},
                       {"threads", threads},
                       {"empty-launches", empty_launches},
                       {"tiny-launches", [](int count) { launch_over_streams(count, 1); }},
                       {"streams", [](int count) { launch_over_streams(count, kStreams); }}});
}
