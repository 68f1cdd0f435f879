// The kernels of machine learning.
#include <cuda_fp16.h>
#include <mma.h>

#include <numeric>

#include "../cuda_device.h"

using namespace bench;

namespace {

constexpr unsigned kWarp = 0xffffffff;
constexpr int kRow = 1024, kHead = 32, kTile = 64;

template <class Combine>
__device__ float reduce_block(float value, float* scratch, Combine combine) {
  for (int step = 16; step > 0; step /= 2) value = combine(value, __shfl_xor_sync(kWarp, value, step));
  if (threadIdx.x % 32 == 0) scratch[threadIdx.x / 32] = value;
  __syncthreads();
  value = scratch[0];
  for (int warp = 1; warp < blockDim.x / 32; ++warp) value = combine(value, scratch[warp]);
  __syncthreads();
  return value;
}

__global__ void softmax_rows(const float* in, float* out, int columns) {
  __shared__ float scratch[32];
  in += size_t{blockIdx.x} * columns;
  out += size_t{blockIdx.x} * columns;
  float largest = -INFINITY, sum = 0;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) largest = fmaxf(largest, in[i]);
  largest = reduce_block(largest, scratch, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < columns; i += blockDim.x) sum += out[i] = expf(in[i] - largest);
  sum = reduce_block(sum, scratch, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < columns; i += blockDim.x) out[i] /= sum;
}

/// A thread for each query, with keys and values tiled through shared memory and a running softmax.
__global__ void attend(const float* queries, const float* keys, const float* values, float* out, int n) {
  __shared__ float key_tile[kTile][kHead], value_tile[kTile][kHead];
  const int row = blockIdx.x * kTile + threadIdx.x;
  float query[kHead], mixed[kHead] = {}, largest = -INFINITY, total = 0;
  for (int d = 0; d < kHead; ++d) query[d] = queries[row * kHead + d];
  for (int start = 0; start < n; start += kTile) {
    for (int i = threadIdx.x; i < kTile * kHead; i += kTile) {
      key_tile[i / kHead][i % kHead] = keys[start * kHead + i];
      value_tile[i / kHead][i % kHead] = values[start * kHead + i];
    }
    __syncthreads();
    for (int k = 0; k < kTile; ++k) {
      float score = 0;
      for (int d = 0; d < kHead; ++d) score += query[d] * key_tile[k][d];
      const float next = fmaxf(largest, score), keep = __expf(largest - next), weight = __expf(score - next);
      total = total * keep + weight;
      for (int d = 0; d < kHead; ++d) mixed[d] = mixed[d] * keep + weight * value_tile[k][d];
      largest = next;
    }
    __syncthreads();
  }
  for (int d = 0; d < kHead; ++d) out[row * kHead + d] = mixed[d] / total;
}

__global__ void multiply_tiles(const half* a, const half* b, float* c, int n) {
  using namespace nvcuda::wmma;
  const int row = (blockIdx.y * blockDim.y + threadIdx.y) * 16, column = blockIdx.x * 16;
  fragment<matrix_a, 16, 16, 16, half, row_major> tile_a;
  fragment<matrix_b, 16, 16, 16, half, col_major> tile_b;
  fragment<accumulator, 16, 16, 16, float> sum;
  fill_fragment(sum, 0);
  for (int k = 0; k < n; k += 16) {
    load_matrix_sync(tile_a, a + row * n + k, n);
    load_matrix_sync(tile_b, b + column * n + k, n);
    mma_sync(sum, tile_a, tile_b, sum);
  }
  store_matrix_sync(c + row * n + column, sum, n, mem_row_major);
}

void softmax(int rows) {
  const std::vector<float> in = random_floats(rows * kRow, -4, 4);
  Buffer<float> device_in(in), device_out(in.size());
  measure([&] { softmax_rows<<<rows, 256>>>(device_in.get(), device_out.get(), kRow); });
  const std::vector<float> out = device_out.read();
  verify_spread(rows * kRow, [&](int i) {
    double sum = 0;
    for (int k = 0; k < kRow; ++k) sum += std::exp(in[i / kRow * kRow + k]);
    return near(out[i] * sum, std::exp(in[i]));
  });
}

void attention(int n) {
  const std::vector<float> q = random_floats(n * kHead, -1, 1), k = random_floats(n * kHead),
                           v = random_floats(n * kHead);
  Buffer<float> device_q(q), device_k(k), device_v(v), device_out(n * kHead);
  measure([&] { attend<<<n / kTile, kTile>>>(device_q.get(), device_k.get(), device_v.get(), device_out.get(), n); });
  const std::vector<float> out = device_out.read();
  verify_spread(n * kHead, [&](int i) {
    double mixed = 0, total = 0;
    for (int j = 0; j < n; ++j) {
      const double weight =
          std::exp(std::inner_product(&k[j * kHead], &k[j * kHead] + kHead, &q[i / kHead * kHead], 0.0));
      mixed += weight * v[j * kHead + i % kHead];
      total += weight;
    }
    return near(out[i], mixed / total);
  });
}

void tensor_gemm(int n) {
  const std::vector<int> a = random_ints(n * n, 8), b = random_ints(n * n, 8);
  Buffer<half> device_a({a.begin(), a.end()}), device_b({b.begin(), b.end()});
  Buffer<float> device_c(n * n);
  measure([&] {
    multiply_tiles<<<dim3(n / 16, n / 64), dim3(32, 4)>>>(device_a.get(), device_b.get(), device_c.get(), n);
  });
  const std::vector<float> c = device_c.read();
  verify_spread(n * n,
                [&](int i) { return c[i] == std::inner_product(&a[i / n * n], &a[i / n * n] + n, &b[i % n * n], 0); });
}

}  // namespace

int main(int argc, char** argv) {
  return run_workload(argc, argv, {{"softmax", softmax}, {"attention", attention}, {"tensor-gemm", tensor_gemm}});
}
