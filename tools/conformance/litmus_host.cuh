// The host's part of a memory-model litmus test. litmus_to_cuda.py appends the kernels and `main`.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

#include "engine/texture.h"

constexpr int kMostAddresses = 16, kMostResults = 64;

struct Location {
  bool has_aliases;
  int initial;
};

struct Memory {
  struct Handles {
    int* pointer;
    cudaTextureObject_t texture;
    cudaSurfaceObject_t surface;
  } at[kMostAddresses];
  int* results;
};

struct Test {
  void (*kernel)(Memory, int);
  int gpus, blocks, threads;
  std::initializer_list<Location> locations;
  std::initializer_list<int> addresses;  // the location of each
  std::initializer_list<int> printed;    // an address, or -1 for a register
};

template <class Status>
void must(Status status) {
  if (status != 0) std::fprintf(stderr, "CUDA error %d\n", static_cast<int>(status)), std::exit(1);
}

template <class Function>
Function* driver(const char* name) {
  void* function = nullptr;
  must(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault));
  must(function == nullptr);
  return reinterpret_cast<Function*>(function);
}
#define DRIVER(name, ...) must(driver<decltype(name)>(#name)(__VA_ARGS__))

/// Another virtual address for the physical memory, which is made if `handle` is 0.
int* map_again(CUmemGenericAllocationHandle& handle) {
  CUmemAllocationProp properties{};
  properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  size_t size;
  DRIVER(cuMemGetAllocationGranularity, &size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (handle == 0) DRIVER(cuMemCreate, &handle, size, &properties, 0);
  CUdeviceptr address;
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  DRIVER(cuMemAddressReserve, &address, size, 0, 0, 0);
  DRIVER(cuMemMap, address, size, 0, handle, 0);
  DRIVER(cuMemSetAccess, address, size, &access, 1);
  return reinterpret_cast<int*>(address);
}

constexpr cudaChannelFormatDesc kOneInt{32, 0, 0, 0, cudaChannelFormatKindSigned};

/// PTX can use a surface and a pointer on one word, but CUDA's API lays surfaces only over arrays, which have no
/// pointer. So this moves the surface, by changing the object that heddle keeps for it.
cudaSurfaceObject_t surface_over(int* pointer) {
  cudaResourceDesc resource{cudaResourceTypeArray};
  must(cudaMallocArray(&resource.res.array.array, &kOneInt, 1, 0, cudaArraySurfaceLoadStore));
  cudaSurfaceObject_t surface;
  must(cudaCreateSurfaceObject(&surface, &resource));
  auto* object = reinterpret_cast<heddle::Texture*>(surface);
  must(cudaMemcpy(&object->image.levels[0].address, &pointer, sizeof pointer, cudaMemcpyDefault));
  return surface;
}

Memory::Handles set_up(int slot, const Test& test, CUmemGenericAllocationHandle* physical) {
  const int index = test.addresses.begin()[slot];
  const Location& location = test.locations.begin()[index];
  Memory::Handles at{};
  if (location.has_aliases) {
    at.pointer = map_again(physical[index]);
  } else {
    must(test.gpus > 1 ? cudaMallocManaged(&at.pointer, sizeof(int)) : cudaMalloc(&at.pointer, sizeof(int)));
  }
  must(cudaMemcpy(at.pointer, &location.initial, sizeof(int), cudaMemcpyDefault));
  cudaResourceDesc resource{cudaResourceTypeLinear};
  resource.res.linear = {at.pointer, kOneInt, sizeof(int)};
  const cudaTextureDesc plain{};
  must(cudaCreateTextureObject(&at.texture, &resource, &plain, nullptr));
  at.surface = surface_over(at.pointer);
  return at;
}

int run(const Test& test) {
  must(test.addresses.size() > kMostAddresses || test.printed.size() > kMostResults);
  Memory memory{};
  CUmemGenericAllocationHandle physical[kMostAddresses]{};
  must(cudaMallocManaged(&memory.results, kMostResults * sizeof(int)));
  for (int slot = 0; slot < test.addresses.size(); ++slot) memory.at[slot] = set_up(slot, test, physical);
  must(cudaDeviceSynchronize());
  for (int gpu = 0; gpu < test.gpus; ++gpu) {
    must(cudaSetDevice(gpu));
    test.kernel<<<test.blocks, test.threads>>>(memory, gpu);
  }
  for (int gpu = 0; gpu < test.gpus; ++gpu) must(cudaSetDevice(gpu)), must(cudaDeviceSynchronize());
  for (int i = 0; i < test.printed.size(); ++i) {
    const int slot = test.printed.begin()[i];
    int value = slot < 0 ? memory.results[i] : 0;
    if (slot >= 0) must(cudaMemcpy(&value, memory.at[slot].pointer, sizeof value, cudaMemcpyDefault));
    std::printf("%d ", value);
  }
  return 0;
}
