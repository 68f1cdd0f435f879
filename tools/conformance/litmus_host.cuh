// The host's part of a memory-model litmus test. litmus_to_cuda.py appends the kernels and `main`.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

constexpr int kMostAddresses = 16, kMostResults = 64;

enum Backing { linear, mapped, array };
struct Location {
  Backing backing;
  int initial;
};
struct Address {
  int location;
  bool has_texture;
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
  std::initializer_list<Address> addresses;
  std::initializer_list<int> printed;  // an address, or -1 for a register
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

/// Returns the array, if it is one.
cudaArray_t set_up(Memory::Handles& at, int slot, const Test& test, CUmemGenericAllocationHandle* physical) {
  const Address& address = test.addresses.begin()[slot];
  const Location& location = test.locations.begin()[address.location];
  const cudaChannelFormatDesc format{32, 0, 0, 0, cudaChannelFormatKindSigned};
  cudaResourceDesc resource{};
  if (location.backing == array) {
    resource.resType = cudaResourceTypeArray;
    must(cudaMallocArray(&resource.res.array.array, &format, 1, 0, cudaArraySurfaceLoadStore));
    must(cudaMemcpy2DToArray(resource.res.array.array, 0, 0, &location.initial, sizeof(int), sizeof(int), 1,
                             cudaMemcpyDefault));
    must(cudaCreateSurfaceObject(&at.surface, &resource));
  } else {
    if (location.backing == linear)
      must(test.gpus > 1 ? cudaMallocManaged(&at.pointer, sizeof(int)) : cudaMalloc(&at.pointer, sizeof(int)));
    if (location.backing == mapped) at.pointer = map_again(physical[address.location]);
    must(cudaMemcpy(at.pointer, &location.initial, sizeof(int), cudaMemcpyDefault));
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {at.pointer, format, sizeof(int)};
  }
  const cudaTextureDesc plain{};
  if (address.has_texture) must(cudaCreateTextureObject(&at.texture, &resource, &plain, nullptr));
  return location.backing == array ? resource.res.array.array : nullptr;
}

int run(const Test& test) {
  must(test.addresses.size() > kMostAddresses || test.printed.size() > kMostResults);
  Memory memory{};
  CUmemGenericAllocationHandle physical[kMostAddresses]{};
  cudaArray_t arrays[kMostAddresses];
  must(cudaMallocManaged(&memory.results, kMostResults * sizeof(int)));
  for (int slot = 0; slot < test.addresses.size(); ++slot) arrays[slot] = set_up(memory.at[slot], slot, test, physical);
  must(cudaDeviceSynchronize());
  for (int gpu = 0; gpu < test.gpus; ++gpu) {
    must(cudaSetDevice(gpu));
    test.kernel<<<test.blocks, test.threads>>>(memory, gpu);
  }
  for (int gpu = 0; gpu < test.gpus; ++gpu) must(cudaSetDevice(gpu)), must(cudaDeviceSynchronize());
  for (int i = 0; i < test.printed.size(); ++i) {
    const int slot = test.printed.begin()[i];
    int value = slot < 0 ? memory.results[i] : 0;
    if (slot >= 0 && arrays[slot] != nullptr) {
      must(cudaMemcpy2DFromArray(&value, sizeof value, arrays[slot], 0, 0, sizeof value, 1, cudaMemcpyDefault));
    } else if (slot >= 0) {
      must(cudaMemcpy(&value, memory.at[slot].pointer, sizeof value, cudaMemcpyDefault));
    }
    std::printf("%d ", value);
  }
  return 0;
}
