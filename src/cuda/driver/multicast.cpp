// Multicast objects. A team has up to eight devices of one process, and its memory must also be mapped on its own.
#include "engine/multicast.h"

#include <cstring>

#include "cuda/driver/virtual_memory.h"

using namespace heddle::driver;

namespace {

Physical& multicast_object(CUmemGenericAllocationHandle handle) {
  Physical& object = virtual_memory().physical[as_pointer(handle)];
  require(object.team.has_value());
  return object;
}

/// 0 if the memory is not mapped.
uint64_t address_of(const MulticastTeam::Binding& binding) {
  for (const auto& [address, mapping] : virtual_memory().mappings) {
    if (mapping.physical == binding.memory && mapping.devices != 0 && binding.offset - mapping.offset < mapping.size)
      return address + (binding.offset - mapping.offset);
  }
  return 0;
}

void require_range(const Physical& physical, uint64_t offset, uint64_t size) {
  require(size != 0 && (offset | size) % heddle::kGranuleBytes == 0 && offset <= physical.size &&
          size <= physical.size - offset);
}

void bind(Physical& object, uint64_t offset, const MulticastTeam::Binding& first, uint64_t size) {
  MulticastTeam& team = *object.team;
  const unsigned device = first.memory->properties.location.id;
  require_range(object, offset, size);
  require_range(*first.memory, first.offset, size);
  require(!first.memory->team && ((team.devices >> device) & 1) != 0);
  for (uint64_t at = 0; at < size; at += heddle::kGranuleBytes)
    team.granules[offset + at][device] = {first.memory, first.offset + at};
}

}  // namespace

void heddle::driver::update_multicast_objects() {
  for (const auto& [address, mapping] : virtual_memory().mappings) {
    const Physical& object = *mapping.physical;
    if (!object.team) continue;
    for (const auto& [offset, bindings] : object.team->granules) {
      MulticastGranule granule;
      for (const auto& [device, binding] : bindings) {
        if (const uint64_t member = address_of(binding)) granule.addresses[granule.count++] = member;
      }
      if (granule.count != object.team->size) granule.count = 0;
      granule.is_bound = bindings.size() == object.team->size;
      std::memcpy(object.view.get() + offset, &granule, sizeof granule);
    }
  }
}

CUresult cuMulticastGetGranularity(size_t* bytes, const CUmulticastObjectProp* properties,
                                   CUmulticastGranularity_flags /*kind*/) {
  return call([&] {
    required(properties);
    required(bytes) = heddle::kGranuleBytes;
  });
}

CUresult cuMulticastCreate(CUmemGenericAllocationHandle* handle, const CUmulticastObjectProp* properties) {
  return call([&] {
    const auto& [devices, size, handle_types, flags] = required(properties);
    require(handle != nullptr && devices != 0 && size != 0 && size % heddle::kGranuleBytes == 0 && flags == 0);
    if (devices > heddle::kMostMulticastDevices)
      throw heddle::Unsupported("a multicast team of more than eight devices");
    *handle = add_physical({}, size, -1);
    virtual_memory().physical[as_pointer(*handle)].team = {.size = devices};
  });
}

CUresult cuMulticastAddDevice(CUmemGenericAllocationHandle handle, CUdevice device) {
  return call([&] {
    MulticastTeam& team = *multicast_object(handle).team;
    const uint64_t bit = uint64_t{1} << machine().device(device).ordinal;
    require((team.devices & bit) == 0 && std::cmp_less(std::popcount(team.devices), team.size));
    team.devices |= bit;
  });
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle handle, size_t offset, CUmemGenericAllocationHandle memory,
                            size_t memory_offset, size_t size, unsigned long long flags) {
  return call([&] {
    require(flags == 0);
    bind(multicast_object(handle), offset, {virtual_memory().physical.share(as_pointer(memory)), memory_offset}, size);
    update_multicast_objects();
  });
}

CUresult cuMulticastBindAddr(CUmemGenericAllocationHandle handle, size_t offset, CUdeviceptr address, size_t size,
                             unsigned long long flags) {
  return call([&] {
    Physical& object = multicast_object(handle);
    require(flags == 0 && address % heddle::kGranuleBytes == 0);
    require_range(object, offset, size);
    if (const Buffer* buffer = machine().memory.find(address); buffer != nullptr && buffer->pool)
      throw heddle::Unsupported("binding memory from a pool to a multicast object");
    for (uint64_t at = 0; at < size; at += heddle::kGranuleBytes) {
      const Mapping& mapping = mapping_at(address + at);
      const uint64_t start = std::prev(virtual_memory().mappings.upper_bound(address + at))->first;
      bind(object, offset + at, {mapping.physical, mapping.offset + (address + at - start)}, heddle::kGranuleBytes);
    }
    update_multicast_objects();
  });
}

CUresult cuMulticastUnbind(CUmemGenericAllocationHandle handle, CUdevice device, size_t offset, size_t size) {
  return call([&] {
    Physical& object = multicast_object(handle);
    require_range(object, offset, size);
    const unsigned ordinal = machine().device(device).ordinal;
    machine().queue.finish(machine().queue.submitted());
    for (uint64_t at = 0; at < size; at += heddle::kGranuleBytes) object.team->granules[offset + at].erase(ordinal);
    update_multicast_objects();
  });
}
