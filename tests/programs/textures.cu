// textures SCENARIO: mistakes with textures, surfaces and arrays, and "correct", which makes none.
#include <cstdio>
#include <cstdlib>
#include <string>

#define EXPECT(condition) \
  if (!(condition)) return printf("line %d failed\n", __LINE__)

constexpr int kWidth = 8, kHeight = 4;

__global__ void count_positive(cudaTextureObject_t texture, int* count) {
  if (tex2D<float>(texture, threadIdx.x + 0.5f, threadIdx.y + 0.5f) > 0) atomicAdd(count, 1);
}

__global__ void shift_in_place(cudaTextureObject_t texture, float* texels) {
  texels[threadIdx.x] = threadIdx.x;
  __syncthreads();
  texels[32 + threadIdx.x] = tex1Dfetch<float>(texture, threadIdx.x ^ 1);
}

__global__ void paint(cudaSurfaceObject_t surface, int shift, bool twice) {
  surf2Dwrite(1.0f + threadIdx.y, surface, (threadIdx.x + shift) * 4, threadIdx.y);
  if (twice) surf2Dwrite(1.0f + threadIdx.x, surface, 0, 0);
}

__global__ void measure(cudaTextureObject_t texture, int* size) {
  asm("txq.width.b32 %0, [%2]; txq.height.b32 %1, [%2];" : "=r"(size[0]), "=r"(size[1]) : "l"(texture));
}

int check_array_calls(cudaArray_t array, cudaTextureObject_t texture) {
  const cudaChannelFormatDesc three = cudaCreateChannelDesc(8, 8, 8, 0, cudaChannelFormatKindUnsigned);
  cudaArray_t other;
  EXPECT(cudaMallocArray(&other, &three, 4) == cudaErrorInvalidChannelDescriptor);
  cudaChannelFormatDesc channels;
  EXPECT(cudaGetChannelDesc(&channels, array) == cudaSuccess && channels.x == 32 && channels.y == 0);
  EXPECT(cudaMallocArray(&other, &channels, 1 << 20) == cudaErrorInvalidValue);
  EXPECT(cudaMallocArray(&other, &channels, 2, 2) == cudaSuccess);

  float corner[4] = {};
  EXPECT(cudaMemcpy2DArrayToArray(other, 0, 0, array, 24, 2, 8, 2) == cudaSuccess);
  EXPECT(cudaMemcpy2DFromArray(corner, 8, other, 0, 0, 8, 2, cudaMemcpyDeviceToHost) == cudaSuccess);
  EXPECT(corner[1] == 3 && corner[2] == 4);
  EXPECT(cudaMemcpy2DToArray(other, 4, 0, corner, 8, 8, 1, cudaMemcpyHostToDevice) == cudaErrorInvalidValue);
  EXPECT(cudaMemcpy2DToArray(other, 0, 0, corner, 8, 8, 1, cudaMemcpyDeviceToHost) == cudaErrorInvalidMemcpyDirection);
  EXPECT(cudaFreeArray(other) == cudaSuccess && cudaFreeArray(other) != cudaSuccess);

  cudaResourceDesc resource;
  EXPECT(cudaGetTextureObjectResourceDesc(&resource, texture) == cudaSuccess && resource.res.array.array == array);
  EXPECT(cudaDestroySurfaceObject(texture) == cudaErrorInvalidValue);
  return 0;
}

int main(int, char** argv) {
  const std::string scenario = argv[1];
  const cudaChannelFormatDesc channels = cudaCreateChannelDesc<float>();
  cudaArray_t array;
  cudaMallocArray(&array, &channels, kWidth, kHeight, cudaArraySurfaceLoadStore);
  cudaResourceDesc resource = {cudaResourceTypeArray};
  resource.res.array.array = array;
  const cudaTextureDesc sampler = {{}, cudaFilterModeLinear};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
  cudaCreateSurfaceObject(&surface, &resource);
  int* numbers;
  cudaMallocManaged(&numbers, 3 * sizeof(int));
  numbers[0] = 0;

  const dim3 threads(kWidth, kHeight);
  if (scenario != "unwritten") paint<<<1, threads>>>(surface, scenario == "outside", scenario == "racing");
  if (scenario == "destroyed") cudaDestroyTextureObject(texture);
  if (scenario == "freed") cudaFreeArray(array);
  count_positive<<<1, threads>>>(texture, numbers);
  if (scenario == "stale") {
    float* texels;
    cudaMalloc(&texels, 64 * sizeof(float));
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {texels, channels, 32 * sizeof(float)};
    cudaCreateTextureObject(&texture, &resource, &sampler, nullptr);
    shift_in_place<<<1, 32>>>(texture, texels);
  }
  cudaDeviceSynchronize();
  if (scenario != "correct") return 0;

  measure<<<1, 1>>>(texture, numbers + 1);
  EXPECT(cudaDeviceSynchronize() == cudaSuccess);
  EXPECT(numbers[0] == kWidth * kHeight && numbers[1] == kWidth && numbers[2] == kHeight);
  EXPECT(check_array_calls(array, texture) == 0);
  EXPECT(cudaDestroyTextureObject(texture) == cudaSuccess && cudaDestroySurfaceObject(surface) == cudaSuccess);
  EXPECT(cudaFreeArray(array) == cudaSuccess && cudaFree(numbers) == cudaSuccess);
  puts("ok");
}
