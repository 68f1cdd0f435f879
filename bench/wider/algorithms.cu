// Thrust and CUB.
#include <thrust/execution_policy.h>
#include <thrust/scan.h>
#include <thrust/sort.h>

#include <algorithm>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_select.cuh>
#include <functional>
#include <numeric>

#include "../cuda_device.h"

using namespace bench;

namespace {

struct IsOdd {
  __host__ __device__ bool operator()(int value) const { return value % 2 != 0; }
};

/// CUB is called twice: for the size of its scratch memory, then for the work.
template <class Algorithm>
void measure_cub(Algorithm algorithm) {
  size_t bytes = 0;
  check(algorithm(nullptr, bytes));
  Buffer<char> scratch(bytes);
  measure([&] { check(algorithm(scratch.get(), bytes)); });
}

void thrust_sort(int n) {
  std::vector<int> keys = random_ints(n, 1 << 30);
  Buffer<int> device_keys(n);
  measure([&] { device_keys.write(keys); },
          [&] { thrust::sort(thrust::device, device_keys.get(), device_keys.get() + n); });
  std::sort(keys.begin(), keys.end());
  require(device_keys.read() == keys, "wrong result");
}

void thrust_scan(int n) {
  std::vector<int> values = random_ints(n, 16);
  Buffer<int> in(values), out(n);
  measure([&] { thrust::inclusive_scan(thrust::device, in.get(), in.get() + n, out.get()); });
  std::partial_sum(values.begin(), values.end(), values.begin());
  require(out.read() == values, "wrong result");
}

void cub_reduce(int n) {
  const std::vector<int> values = random_ints(n, 16);
  Buffer<int> in(values), sum(1);
  measure_cub(
      [&](void* scratch, size_t& bytes) { return cub::DeviceReduce::Sum(scratch, bytes, in.get(), sum.get(), n); });
  require(sum.read()[0] == std::reduce(values.begin(), values.end()), "wrong result");
}

void cub_select(int n) {
  std::vector<int> values = random_ints(n, 1000);
  const size_t odd = std::count_if(values.begin(), values.end(), IsOdd{});
  Buffer<int> in(values), out(odd), count(1);
  measure_cub([&](void* scratch, size_t& bytes) {
    return cub::DeviceSelect::If(scratch, bytes, in.get(), out.get(), count.get(), n, IsOdd{});
  });
  std::erase_if(values, std::not_fn(IsOdd{}));
  require(out.read() == values, "wrong result");
}

}  // namespace

int main(int argc, char** argv) {
  return run_workload(argc, argv,
                      {{"thrust-sort", thrust_sort},
                       {"thrust-scan", thrust_scan},
                       {"cub-reduce", cub_reduce},
                       {"cub-select", cub_select}});
}
