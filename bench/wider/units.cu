// Tensor cores through mma and wgmma, and textures.
#include <cuda_fp16.h>

#include <numeric>

#include "../cuda_device.h"

using namespace bench;

namespace {

constexpr int kTile = 64, kLookups = 16;

__device__ int size() { return gridDim.x * kTile; }

// A block of four warps computes a 64 x 64 tile of C = A * transpose(B), 16 rows to a warp. The tiles in shared memory
// have their 16-byte pieces swizzled in 128-byte rows.
__device__ void stage(uint4* tile, const half* matrix, int first_row, int k) {
  for (int i = threadIdx.x; i < kTile * 8; i += 128)
    tile[i ^ (i / 8 % 8)] = *reinterpret_cast<const uint4*>(matrix + (first_row + i / 8) * size() + k + i % 8 * 8);
}

template <class Multiply>
__device__ void for_each_tile(const half* a, const half* b, Multiply multiply) {
  __shared__ __align__(1024) uint4 tiles[2][kTile * 8];
  for (int k = 0; k < size(); k += kTile) {
    stage(tiles[0], a, blockIdx.y * kTile, k);
    stage(tiles[1], b, blockIdx.x * kTile, k);
    asm volatile("fence.proxy.async;" ::: "memory");
    __syncthreads();
    multiply(tiles[0], tiles[1]);
    __syncthreads();
  }
}

__device__ float* warp_rows(float* c) {
  return c + (blockIdx.y * kTile + threadIdx.x / 32 * 16) * size() + blockIdx.x * kTile;
}

__device__ void store(float* c, const float (&sums)[32]) {
  for (int i = 0; i < 32; ++i)
    warp_rows(c)[(threadIdx.x % 32 / 4 + i / 2 % 2 * 8) * size() + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2] = sums[i];
}

__device__ uint4 load_cores(const uint4* tile, int row, int piece) {
  uint4 r;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w)
               : "l"(tile + row * 8 + (piece ^ row % 8))
               : "memory");
  return r;
}

#define FOUR(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])

__global__ void with_mma(const half* a, const half* b, float* c) {
  float sums[32] = {};
  for_each_tile(a, b, [&](const uint4* left, const uint4* right) {
    const int lane = threadIdx.x % 32;
    for (int k = 0; k < 8; k += 2) {
      const uint4 rows = load_cores(left, threadIdx.x / 32 * 16 + lane % 16, k + lane / 16);
#pragma unroll
      for (int n = 0; n < 4; ++n) {
        const uint4 columns = load_cores(right, n * 16 + lane % 16, k + lane / 16);
#pragma unroll
        for (int upper = 0; upper < 2; ++upper)
          asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
              : FOUR(8 * n + 4 * upper)
              : "r"(rows.x), "r"(rows.y), "r"(rows.z), "r"(rows.w), "r"(upper ? columns.y : columns.x),
                "r"(upper ? columns.w : columns.z));
      }
    }
  });
  store(c, sums);
}

__global__ void with_wgmma(const half* a, const half* b, float* c) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  float sums[32] = {};
  for_each_tile(a, b, [&](const uint4* left, const uint4* right) {
    const auto describe = [](const uint4* start) {
      return __cvta_generic_to_shared(start) >> 4 | 64ull << 32 | 1ull << 62;
    };
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    for (int k = 0; k < 8; k += 2)
      asm volatile(
          "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,"
          "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, %32, %33, 1, 1, 1, 0, 0;"
          : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)
          : "l"(describe(left + k)), "l"(describe(right + k)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : FOUR(0), FOUR(4), FOUR(8), FOUR(12), FOUR(16), FOUR(20), FOUR(24), FOUR(28)::"memory");
  });
  store(c, sums);
#endif
}

__global__ void blur(cudaTextureObject_t image, float* out) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0;
  for (int i = 0; i < kLookups; ++i) sum += tex2D<float>(image, x + i + 0.25f, blockIdx.y + 0.25f);
  out[blockIdx.y * gridDim.y + x] = sum;
}

template <auto kernel>
void multiply(int n) {
  std::vector<int> values(2 * n * n);
  for (int& value : values) value = int(next_random() % 9) - 4;
  const Buffer<half> halves(std::vector<half>(values.begin(), values.end()));
  const Buffer<float> product(n * n);
  measure([&] { kernel<<<dim3(n / kTile, n / kTile), 128>>>(halves.get(), halves.get() + n * n, product.get()); });
  const std::vector<float> c = product.read();
  verify_spread(n * n, [&](int i) {
    const int* row = &values[i / n * n];
    return c[i] == std::inner_product(row, row + n, &values[(n + i % n) * n], 0);
  });
}

// Each texel holds its row's number, so a lookup a quarter of the way down a row blends in the row above.
template <cudaTextureFilterMode filter>
void look_up(int n) {
  std::vector<float> texels(n * n);
  for (int i = 0; i < n * n; ++i) texels[i] = i / n;
  const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
  cudaResourceDesc resource = {cudaResourceTypeArray};
  cudaArray_t& array = resource.res.array.array;
  check(cudaMallocArray(&array, &channels, n, n));
  check(cudaMemcpy2DToArray(array, 0, 0, texels.data(), n * 4, n * 4, n, cudaMemcpyHostToDevice));
  const cudaTextureDesc sampler = {{}, filter};
  cudaTextureObject_t image;
  check(cudaCreateTextureObject(&image, &resource, &sampler, nullptr));
  const Buffer<float> sums(n * n);
  measure([&] { blur<<<dim3(n / 128, n), 128>>>(image, sums.get()); });
  const std::vector<float> out = sums.read();
  verify_spread(n * n, [&](int i) {
    return out[i] == kLookups * (texels[i] - (filter == cudaFilterModeLinear && i >= n ? 0.25f : 0));
  });
  check(cudaDestroyTextureObject(image));
  check(cudaFreeArray(array));
}

}  // namespace

int main(int argc, char** argv) {
  return run_workload(argc, argv,
                      {{"mma-gemm", multiply<with_mma>},
                       {"wgmma-gemm", multiply<with_wgmma>},
                       {"texture-point", look_up<cudaFilterModePoint>},
                       {"texture-linear", look_up<cudaFilterModeLinear>}});
}
