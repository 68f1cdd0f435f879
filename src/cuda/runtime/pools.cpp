// Memory pools.
#include "cuda/runtime/api.h"

using namespace heddle::runtime;

namespace {

void allocate(void** pointer, size_t size, Stream& stream, std::shared_ptr<Pool> pool) {
  required(pointer) = nullptr;
  if (size != 0) *pointer = as_pointer(allocate_in_order(stream, size, std::move(pool)));
}

bool is_switch(cudaMemPoolAttr attribute) {
  return attribute >= cudaMemPoolReuseFollowEventDependencies && attribute <= cudaMemPoolReuseAllowInternalDependencies;
}

bool is_high_mark(cudaMemPoolAttr attribute) {
  return attribute == cudaMemPoolAttrReservedMemHigh || attribute == cudaMemPoolAttrUsedMemHigh;
}

}  // namespace

unsigned heddle::runtime::device_at(cudaMemLocation location) {
  require(location.type != cudaMemLocationTypeInvalid);
  if (location.type != cudaMemLocationTypeDevice) throw Unsupported("memory pools on the host");
  return machine().device(location.id).ordinal;
}

cudaError_t cudaMallocAsync(void** pointer, size_t size, cudaStream_t handle) {
  return api([&] {
    Stream& stream = stream_of(handle);
    allocate(pointer, size, stream, machine().devices[stream.device].pool);
  });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, size_t size, cudaMemPool_t pool, cudaStream_t stream) {
  return api([&] { allocate(pointer, size, stream_of(stream), machine().pools.share(pool)); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return submit("stream-operation-refused", [&] {
    if (pointer != nullptr) free_in_order(stream_of(stream), as_address(pointer));
  });
}

cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) {
  return api([&] { hand_out(pool, *machine().device(device).default_pool); });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) {
  return api([&] { hand_out(pool, *machine().device(device).pool); });
}

cudaError_t cudaDeviceSetMemPool(int ordinal, cudaMemPool_t pool) {
  return api([&] {
    Device& device = machine().device(ordinal);
    require(machine().pools[pool].device == device.ordinal);
    device.pool = machine().pools.share(pool);
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* handle, const cudaMemPoolProps* properties) {
  return api([&] {
    require(handle != nullptr && required(properties).allocType == cudaMemAllocationTypePinned);
    require(properties->handleTypes <= cudaMemHandleTypePosixFileDescriptor, Status::not_supported);
    Pool& pool = machine().pools.add(make_pool(device_at(properties->location)));
    pool.shared = properties->handleTypes != cudaMemHandleTypeNone;
    if (properties->maxSize != 0) pool.capacity = properties->maxSize;
    hand_out(handle, pool);
  });
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t handle) {
  return api([&] {
    forbid_during_capture(machine());
    const Pool& pool = machine().pools[handle];
    Device& device = machine().devices[pool.device];
    require(&pool != device.default_pool.get());
    if (&pool == device.pool.get()) device.pool = device.default_pool;
    machine().pools.remove(handle);
  });
}

/// A pool here keeps nothing in reserve.
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*bytes_to_keep*/) {
  return api([&] {
    forbid_during_capture(machine());
    machine().pools.share(pool);
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return api([&] {
    forbid_during_capture(machine());
    Pool& pool = machine().pools[handle];
    require(value != nullptr);
    if (is_switch(attribute)) {
      pool.options[attribute] = *static_cast<int*>(value);
    } else if (attribute == cudaMemPoolAttrReleaseThreshold) {
      pool.options[attribute] = *static_cast<uint64_t*>(value);
    } else {
      require(is_high_mark(attribute) && *static_cast<uint64_t*>(value) == 0);
      pool.most_used = pool.used;
    }
  });
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t handle, cudaMemPoolAttr attribute, void* value) {
  return api([&] {
    forbid_during_capture(machine());
    Pool& pool = machine().pools[handle];
    require(value != nullptr && attribute > 0 && attribute <= cudaMemPoolAttrUsedMemHigh);
    if (is_switch(attribute)) {
      *static_cast<int*>(value) = static_cast<int>(pool.options.try_emplace(attribute, 1).first->second);
    } else if (attribute == cudaMemPoolAttrReleaseThreshold) {
      *static_cast<uint64_t*>(value) = pool.options[attribute];
    } else {
      *static_cast<uint64_t*>(value) = is_high_mark(attribute) ? pool.most_used : pool.used;
    }
  });
}

cudaError_t cudaMemPoolSetAccess(cudaMemPool_t handle, const cudaMemAccessDesc* grants, size_t count) {
  return api([&] {
    Pool& pool = machine().pools[handle];
    require(grants != nullptr || count == 0);
    for (const cudaMemAccessDesc& grant : std::span(grants, count)) {
      const unsigned device = device_at(grant.location);
      const bool enabled = grant.flags != cudaMemAccessFlagsProtNone;
      require(enabled || device != pool.device, Status::invalid_device);
      set_pool_access(machine(), device, pool, enabled);
    }
  });
}

cudaError_t cudaMemPoolGetAccess(cudaMemAccessFlags* flags, cudaMemPool_t pool, cudaMemLocation* location) {
  return api([&] {
    const bool enabled = ((machine().pools[pool].devices >> device_at(required(location))) & 1) != 0;
    required(flags) = enabled ? cudaMemAccessFlagsProtReadWrite : cudaMemAccessFlagsProtNone;
  });
}
