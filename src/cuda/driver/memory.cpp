// Memory, copies and fills.
#include <cstring>

#include "cuda/driver/api.h"

using namespace heddle::driver;

namespace {

void** slot(CUdeviceptr* address) { return reinterpret_cast<void**>(address); }

/// Gives what the runtime has just allocated to the current context.
CUresult own(cudaError_t allocated, void* const* pointer) {
  if (allocated != cudaSuccess) return result_of(allocated);
  return call([&] {
    require(*pointer != nullptr);  // the driver refuses a size of 0
    Context& context = current_context();
    if (!context.primary) context.allocations.push_back(as_address(*pointer));
  });
}

CUresult fill_words(CUdeviceptr to, size_t pitch, uint32_t value, uint32_t size, size_t width, size_t height,
                    CUstream stream, bool asynchronous) {
  return result_of(submit("copy-refused", [&] {
    require_usable(stream_of(stream));
    if (width == 0 || height == 0) return;
    require(to % size == 0 && (height == 1 || pitch % size == 0) && width <= ~size_t{0} / size);
    fill(stream_of(stream), {{to, pitch}, {width * size, height}, value, size}, asynchronous);
  }));
}

template <class T>
void put(void* to, T value) {
  require(to != nullptr);
  std::memcpy(to, &value, sizeof value);
}

/// Memory that CUDA does not know has zeros for attributes.
void describe(void* to, CUpointer_attribute attribute, CUdeviceptr address) {
  static const Buffer kUnknown{};
  const Buffer* found = machine().memory.find(address);
  const bool known = found != nullptr;
  const Buffer& buffer = known ? *found : kUnknown;
  const int type = buffer.kind == Buffer::Kind::host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT: return put(to, known ? context_on(buffer.device) : nullptr);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: return put(to, known ? type : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return put(to, known ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: return put(to, buffer.host_can_touch() ? address : 0);
    case CU_POINTER_ATTRIBUTE_BUFFER_ID: return put(to, buffer.id);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return put<int>(to, buffer.kind == Buffer::Kind::managed ? 1 : 0);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return put<int>(to, known ? buffer.device : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return put(to, buffer.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return put(to, buffer.size);
    case CU_POINTER_ATTRIBUTE_MAPPED: return put(to, known);
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: return put(to, buffer.pool.get());
    default: throw heddle::Unsupported("pointer attribute " + std::to_string(attribute));
  }
}

}  // namespace

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) { return own(cudaMalloc(slot(address), size), slot(address)); }

CUresult cuMemAllocPitch(CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned /*element*/) {
  return own(cudaMallocPitch(slot(address), pitch, width, height), slot(address));
}

CUresult cuMemAllocManaged(CUdeviceptr* address, size_t size, unsigned flags) {
  return own(cudaMallocManaged(slot(address), size, flags), slot(address));
}

CUresult cuMemHostAlloc(void** pointer, size_t size, unsigned flags) {
  return own(cudaHostAlloc(pointer, size, flags), pointer);
}

CUresult cuMemAllocHost(void** pointer, size_t size) { return cuMemHostAlloc(pointer, size, 0); }

CUresult cuMemGetAddressRange(CUdeviceptr* first, size_t* size, CUdeviceptr address) {
  return call([&] {
    const Buffer* buffer = machine().memory.find(address);
    require(buffer != nullptr, Status::not_found);
    if (first != nullptr) *first = buffer->address;
    if (size != nullptr) *size = buffer->size;
  });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
  return call([&] {
    require(machine().memory.find(address) != nullptr);
    describe(value, attribute, address);
  });
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** values, CUdeviceptr address) {
  return call([&] {
    require(attributes != nullptr && values != nullptr);
    for (unsigned i = 0; i < count; ++i) describe(values[i], attributes[i], address);
  });
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t count) {
  return result_of(cudaMemcpy(as_pointer(to), as_pointer(from), count, cudaMemcpyDefault));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t count, CUstream stream) {
  return result_of(cudaMemcpyAsync(as_pointer(to), as_pointer(from), count, cudaMemcpyDefault, stream));
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t count) {
  return result_of(cudaMemcpy(as_pointer(to), from, count, cudaMemcpyHostToDevice));
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t count, CUstream stream) {
  return result_of(cudaMemcpyAsync(as_pointer(to), from, count, cudaMemcpyHostToDevice, stream));
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t count) {
  return result_of(cudaMemcpy(to, as_pointer(from), count, cudaMemcpyDeviceToHost));
}

CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t count, CUstream stream) {
  return result_of(cudaMemcpyAsync(to, as_pointer(from), count, cudaMemcpyDeviceToHost, stream));
}

CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t count) {
  return result_of(cudaMemcpy(as_pointer(to), as_pointer(from), count, cudaMemcpyDeviceToDevice));
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t count, CUstream stream) {
  return result_of(cudaMemcpyAsync(as_pointer(to), as_pointer(from), count, cudaMemcpyDeviceToDevice, stream));
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t count) {
  return result_of(submit("copy-refused", [&] {
    copy_after_devices(stream_of(nullptr), copy_of(as_pointer(to), as_pointer(from), count),
                       context_of(from_context).device, context_of(to_context).device);
  }));
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext /*to_context*/, CUdeviceptr from, CUcontext /*from_context*/,
                           size_t count, CUstream stream) {
  return cuMemcpyDtoDAsync(to, from, count, stream);
}

CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) {
  return fill_words(to, 0, value, 2, count, 1, nullptr, kWaits);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill_words(to, 0, value, 1, count, 1, stream, kAsynchronous);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill_words(to, 0, value, 2, count, 1, stream, kAsynchronous);
}

CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) {
  return fill_words(to, 0, value, 4, count, 1, nullptr, kWaits);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill_words(to, 0, value, 4, count, 1, stream, kAsynchronous);
}

CUresult cuMemsetD2D16(CUdeviceptr to, size_t pitch, unsigned short value, size_t width, size_t height) {
  return fill_words(to, pitch, value, 2, width, height, nullptr, kWaits);
}

CUresult cuMemsetD2D16Async(CUdeviceptr to, size_t pitch, unsigned short value, size_t width, size_t height,
                            CUstream stream) {
  return fill_words(to, pitch, value, 2, width, height, stream, kAsynchronous);
}

CUresult cuMemsetD2D32(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height) {
  return fill_words(to, pitch, value, 4, width, height, nullptr, kWaits);
}

CUresult cuMemsetD2D32Async(CUdeviceptr to, size_t pitch, unsigned value, size_t width, size_t height,
                            CUstream stream) {
  return fill_words(to, pitch, value, 4, width, height, stream, kAsynchronous);
}
