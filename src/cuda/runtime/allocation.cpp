// Allocation.
#include "cuda/runtime/api.h"

using namespace heddle::runtime;

namespace {

void allocate(void** pointer, size_t size, Buffer::Kind kind, unsigned flags = 0) {
  required(pointer) = nullptr;
  const Device& device = current_device();
  device.require_working();
  if (size == 0) return;
  forbid_during_capture(machine());
  *pointer = as_pointer(
      machine().memory.allocate({.size = size, .kind = kind, .device = device.ordinal, .flags = flags}).address);
}

size_t allocate_rows(void** pointer, size_t width, size_t height, size_t depth) {
  require(width <= kMaxPitch);
  const size_t pitch = round_up(width, kPitchAlignment);
  size_t size = 0;
  require(!__builtin_mul_overflow(pitch, height, &size) && !__builtin_mul_overflow(size, depth, &size),
          Status::out_of_memory);
  allocate(pointer, size, Buffer::Kind::device);
  return pitch;
}

void deallocate(void* pointer, bool as_pinned) {
  forbid_during_capture(machine());
  if (pointer == nullptr) return current_device().require_working();
  free_memory(machine(), machine().memory.find_to_free(as_address(pointer), as_pinned));
}

Buffer& host_buffer(const void* pointer) {
  Buffer& buffer = required(machine().memory.find(as_address(pointer)));
  require(buffer.kind == Buffer::Kind::host);
  return buffer;
}

cudaMemoryType memory_type_of(const Buffer& buffer) {
  if (buffer.kind == Buffer::Kind::managed) return cudaMemoryTypeManaged;
  return buffer.kind == Buffer::Kind::host ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
}

/// Managed memory never moves here, so advice about where to keep it is only validated.
const Buffer& validate_managed(const void* pointer, size_t count) {
  const Buffer& buffer = required(machine().memory.find(as_address(pointer)));
  require(buffer.kind == Buffer::Kind::managed && count != 0 && buffer.contains(as_address(pointer), count));
  return buffer;
}

void validate_location(cudaMemLocation location) {
  require(location.type != cudaMemLocationTypeInvalid);
  if (location.type == cudaMemLocationTypeDevice) machine().device(location.id);
}

}  // namespace

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return api([&] { allocate(pointer, size, Buffer::Kind::device); });
}

cudaError_t cudaMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return api([&] { required(pitch) = allocate_rows(pointer, width, height, 1); });
}

cudaError_t cudaMalloc3D(cudaPitchedPtr* result, cudaExtent extent) {
  return api([&] {
    required(result) = {.xsize = extent.width, .ysize = extent.height};
    result->pitch = allocate_rows(&result->ptr, extent.width, extent.height, extent.depth);
  });
}

cudaError_t cudaMallocManaged(void** pointer, size_t size, unsigned flags) {
  return api([&] {
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost);
    allocate(pointer, size, Buffer::Kind::managed, flags);
  });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned flags) {
  return api([&] {
    if (size != 0) forbid_during_capture(machine());
    require((flags & ~(cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined)) == 0);
    allocate(pointer, size, Buffer::Kind::host, flags);
  });
}

cudaError_t cudaMallocHost(void** pointer, size_t size) { return cudaHostAlloc(pointer, size, cudaHostAllocDefault); }

cudaError_t cudaFree(void* pointer) {
  return api([&] { deallocate(pointer, false); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return api([&] { deallocate(pointer, true); });
}

cudaError_t cudaHostRegister(void* pointer, size_t size, unsigned flags) {
  return api([&] {
    require((flags & (cudaHostRegisterIoMemory | cudaHostRegisterReadOnly)) == 0, Status::not_supported);
    forbid_during_capture(machine());
    machine().memory.adopt(pointer, size, current_device().ordinal, flags);
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return api([&] {
    forbid_during_capture(machine());
    Buffer* buffer = machine().memory.find(as_address(pointer));
    require(buffer != nullptr, Status::not_registered);
    require(buffer->registered && buffer->address == as_address(pointer));
    free_memory(machine(), *buffer);
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned flags) {
  return api([&] {
    require(flags == 0);
    host_buffer(on_host);
    required(on_device) = on_host;
  });
}

cudaError_t cudaHostGetFlags(unsigned* flags, void* pointer) {
  return api([&] { required(flags) = host_buffer(pointer).flags | cudaHostAllocMapped; });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return api([&] {
    current_device().require_working();
    if (free != nullptr) *free = memory_per_device() - current_device().used_bytes;
    if (total != nullptr) *total = memory_per_device();
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return api([&] {
    const Buffer* buffer = machine().memory.find(as_address(pointer));
    void* address = const_cast<void*>(pointer);
    // Field by field, because the structure is shorter in CUDA 12.
    required(attributes).type = buffer != nullptr ? memory_type_of(*buffer) : cudaMemoryTypeUnregistered;
    attributes->device = buffer != nullptr ? static_cast<int>(buffer->device) : cudaInvalidDeviceId;
    attributes->devicePointer = buffer != nullptr ? address : nullptr;
    attributes->hostPointer = buffer == nullptr || buffer->host_can_touch() ? address : nullptr;
  });
}

cudaError_t cudaMemAdvise(const void* pointer, size_t count, cudaMemoryAdvise advice, cudaMemLocation location) {
  return api([&] {
    forbid_during_capture(machine());
    validate_managed(pointer, count);
    require(advice >= cudaMemAdviseSetReadMostly && advice <= cudaMemAdviseUnsetAccessedBy);
    if (advice == cudaMemAdviseSetPreferredLocation || advice >= cudaMemAdviseSetAccessedBy)
      validate_location(location);
  });
}

cudaError_t cudaMemPrefetchAsync(const void* pointer, size_t count, cudaMemLocation location, unsigned flags,
                                 cudaStream_t stream) {
  return api([&] {
    forbid_capture(stream_of(stream));
    validate_managed(pointer, count);
    validate_location(location);
    require(flags == 0);
    pass_through(stream_of(stream));
  });
}

/// Attaching restricts nothing on a device with concurrent managed access.
cudaError_t cudaStreamAttachMemAsync(cudaStream_t stream, void* pointer, size_t length, unsigned flags) {
  return api([&] {
    forbid_capture(stream_of(stream));
    forbid_during_capture(machine());
    const Buffer& buffer = validate_managed(pointer, 1);
    require(buffer.address == as_address(pointer) && (length == 0 || length == buffer.size));
    require(flags != cudaMemAttachSingle || stream_of(stream).kind != Stream::Kind::legacy);
    require(flags == cudaMemAttachGlobal || flags == cudaMemAttachHost || flags == cudaMemAttachSingle);
    pass_through(stream_of(stream));
  });
}
