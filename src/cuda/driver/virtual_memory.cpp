// Virtual memory. Mappings that adjoin and have the same access form one Buffer, because a
// program treats them as one array; heddle's view of it maps their pages side by side.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/driver/virtual_memory.h"
#include "engine/multicast.h"

using namespace heddle::driver;

namespace {

/// The view owns the file, if it is given one.
View make_view(uint64_t size, int file = -1) {
  // A readable page on each side, for vector loads.
  void* whole = mmap(nullptr, size + (2 * kPageBytes), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(whole != MAP_FAILED, Status::out_of_memory);
  View view(static_cast<std::byte*>(whole) + kPageBytes, [=](std::byte*) {
    munmap(whole, size + (2 * kPageBytes));
    if (file >= 0) close(file);
  });
  const int flags = MAP_SHARED | MAP_NORESERVE | MAP_FIXED | (file < 0 ? MAP_ANONYMOUS : 0);
  require(mmap(view.get(), size, PROT_READ | PROT_WRITE, flags, file, 0) != MAP_FAILED, Status::out_of_memory);
  return view;
}

/// Aliases get the same view, by which they can be recognised.
View view_of(uint64_t address, uint64_t size) {
  const Mapping& first = virtual_memory().mappings.at(address);
  if (first.size == size) return {first.physical->view, first.physical->view.get() + first.offset};
  View view = make_view(size);
  for (uint64_t done = 0; done < size;) {
    const Mapping& mapping = virtual_memory().mappings.at(address + done);
    // With an old size of 0, this maps the same pages a second time.
    require(mremap(mapping.physical->view.get() + mapping.offset, 0, mapping.size, MREMAP_MAYMOVE | MREMAP_FIXED,
                   view.get() + done) != MAP_FAILED,
            Status::out_of_memory);
    done += mapping.size;
  }
  return view;
}

std::map<uint64_t, Run> wanted_runs() {
  std::map<uint64_t, Run> runs;
  for (const auto& [address, mapping] : virtual_memory().mappings) {
    if (mapping.devices == 0) continue;
    const auto last = runs.rbegin();
    if (last != runs.rend() && last->first + last->second.size == address && last->second.devices == mapping.devices &&
        !mapping.physical->team && !last->second.mappings.back().physical->team) {
      last->second.size += mapping.size;
    } else {
      runs[address] = {mapping.size, mapping.devices};
    }
    runs.rbegin()->second.mappings.push_back(mapping);
  }
  return runs;
}

void update_aliases() {
  Memory& memory = machine().memory;
  std::map<const std::byte*, heddle::Granule> first_mappings;
  memory.space.aliases.clear();
  for (const auto& [address, mapping] : virtual_memory().mappings) {
    for (uint64_t at = 0; mapping.devices != 0 && !mapping.physical->team && at < mapping.size;
         at += heddle::kGranuleBytes) {
      Buffer& buffer = required(memory.find(address));
      const auto [first, added] = first_mappings.try_emplace(mapping.physical->view.get() + mapping.offset + at,
                                                             &buffer, address + at - buffer.address);
      if (added) continue;
      memory.space.aliases[address + at] = first->second;
      // A write through one mapping would not define the other.
      mapping.physical->definedness.reset();
      buffer.definedness.define(address + at - buffer.address, heddle::kGranuleBytes);
      first->second.allocation->definedness.define(first->second.offset, heddle::kGranuleBytes);
    }
  }
}

void save_definedness(const Buffer& buffer, const Run& run) {
  for (uint64_t at = 0; const Mapping& mapping : run.mappings) {
    if (const auto& saved = mapping.physical->definedness)
      saved->copy(mapping.offset, buffer.definedness, at, mapping.size);
    at += mapping.size;
  }
}

void restore_definedness(Buffer& buffer, const Run& run) {
  for (uint64_t at = 0; const Mapping& mapping : run.mappings) {
    if (const auto& saved = mapping.physical->definedness)
      buffer.definedness.copy(at, *saved, mapping.offset, mapping.size);
    at += mapping.size;
  }
}

void tell_peers() {
  for (const auto& [address, run] : virtual_memory().runs) {
    for (uint64_t at = 0; const Mapping& mapping : run.mappings) {
      if (mapping.physical->is_shared)
        machine().peers.share(*machine().memory.find(address), {at, at + mapping.size}, mapping.physical->file,
                              mapping.offset);
      at += mapping.size;
    }
  }
}

/// Makes the buffers match the mappings. One that only grows or shrinks keeps its history.
void update_buffers() {
  Memory& memory = machine().memory;
  std::map<uint64_t, Run> runs = wanted_runs();
  std::map<uint64_t, History> histories;
  for (const auto& [address, old] : virtual_memory().runs) {
    Buffer& buffer = required(memory.find(address));
    const auto kept = runs.find(address);
    if (kept != runs.end() && kept->second.size == old.size) {
      kept->second.view = old.view;
    } else {
      histories[address] = std::move(buffer.history);
      save_definedness(buffer, old);
      memory.release(buffer, heddle::HostStack::here());
    }
  }
  for (auto& [address, run] : runs) {
    if (!run.view) {
      run.view = view_of(address, run.size);
      const unsigned device = virtual_memory().mappings.at(address).physical->properties.location.id;
      memory
          .allocate({.size = run.size, .device = device, .address = address, .internal = true, .bytes = run.view.get()})
          .history = std::move(histories[address]);
      restore_definedness(*memory.find(address), run);
    }
    Buffer& buffer = *memory.find(address);
    const bool is_multicast = run.mappings.front().physical->team.has_value();
    buffer.devices = is_multicast ? 0 : run.devices;
    if (is_multicast) buffer.name = heddle::kMulticastName;
  }
  virtual_memory().runs = std::move(runs);
  if (machine().checking()) update_aliases();
  update_multicast_objects();
  tell_peers();
}

/// The mappings that make up exactly this range.
std::vector<uint64_t> mappings_in(uint64_t address, uint64_t size) {
  std::vector<uint64_t> found;
  uint64_t done = 0;
  while (done < size) {
    const auto mapping = virtual_memory().mappings.find(address + done);
    require(mapping != virtual_memory().mappings.end());
    found.push_back(mapping->first);
    done += mapping->second.size;
  }
  require(done == size);
  return found;
}

bool is_unmapped(uint64_t address, uint64_t size) {
  const auto next = virtual_memory().mappings.lower_bound(address + size);
  return next == virtual_memory().mappings.begin() || std::prev(next)->first + std::prev(next)->second.size <= address;
}

unsigned device_of(CUmemLocation location) {
  require(location.type != CU_MEM_LOCATION_TYPE_INVALID);
  if (location.type != CU_MEM_LOCATION_TYPE_DEVICE) throw heddle::Unsupported("virtual memory on the host");
  return machine().device(location.id).ordinal;
}

void note_unchecked(const char* reason) {
  if (machine().settings.mode == heddle::Mode::check) machine().journal.incomplete(reason);
}

}  // namespace

namespace heddle::driver {

VirtualMemory& virtual_memory() {
  static auto& instance = *new VirtualMemory;
  return instance;
}

Mapping& mapping_at(uint64_t address) {
  auto next = virtual_memory().mappings.upper_bound(address);
  require(next != virtual_memory().mappings.begin() && address - std::prev(next)->first < std::prev(next)->second.size);
  return std::prev(next)->second;
}

CUmemGenericAllocationHandle add_physical(const CUmemAllocationProp& properties, uint64_t size, int file) {
  return as_address(
      &virtual_memory().physical.add(std::make_shared<Physical>(properties, size, make_view(size, file), file)));
}

}  // namespace heddle::driver

CUresult cuMemGetAllocationGranularity(size_t* bytes, const CUmemAllocationProp* properties,
                                       CUmemAllocationGranularity_flags /*kind*/) {
  return call([&] {
    required(properties);
    required(bytes) = heddle::kGranuleBytes;
  });
}

CUresult cuMemAddressReserve(CUdeviceptr* address, size_t size, size_t alignment, CUdeviceptr /*hint*/,
                             unsigned long long flags) {
  return call([&] {
    require(size != 0 && size % heddle::kGranuleBytes == 0 && (alignment & (alignment - 1)) == 0 && flags == 0);
    require(size < kRangeBytes && alignment < kRangeBytes, Status::out_of_memory);
    alignment = std::max(alignment, heddle::kGranuleBytes);
    required(address) = round_up(machine().memory.reserve(size + alignment), alignment);
    virtual_memory().reservations[*address] = size;
  });
}

CUresult cuMemAddressFree(CUdeviceptr address, size_t size) {
  return call([&] {
    const auto reservation = virtual_memory().reservations.find(address);
    require(reservation != virtual_memory().reservations.end() && reservation->second == size &&
            is_unmapped(address, size));
    virtual_memory().reservations.erase(reservation);
  });
}

CUresult cuMemCreate(CUmemGenericAllocationHandle* handle, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long flags) {
  return call([&] {
    require(handle != nullptr && size != 0 && size % heddle::kGranuleBytes == 0 && flags == 0);
    const Device& device = machine().devices[device_of(required(properties).location)];
    require(size <= memory_per_device() - device.used_bytes, Status::out_of_memory);
    require(properties->requestedHandleTypes <= CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, Status::not_supported);
    // Compression changes nothing that a program can see.
    const bool shared = properties->requestedHandleTypes != CU_MEM_HANDLE_TYPE_NONE;
    *handle = add_physical(*properties, size, shared ? make_memory_file(size) : -1);
    if (shared || !machine().checking()) return;
    auto& definedness = virtual_memory().physical[as_pointer(*handle)].definedness;
    definedness = std::make_unique<heddle::Definedness>();
    definedness->reset(size, false);
  });
}

CUresult cuMemExportToShareableHandle(void* exported, CUmemGenericAllocationHandle handle,
                                      CUmemAllocationHandleType type, unsigned long long flags) {
  return call([&] {
    Physical& physical = virtual_memory().physical[as_pointer(handle)];
    const int file = physical.file;
    if (physical.team) throw heddle::Unsupported("multicast objects that processes share");
    require(exported != nullptr && file >= 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && flags == 0);
    note_sharing();
    physical.is_shared = true;
    tell_peers();
    *static_cast<int*>(exported) = fcntl(file, F_DUPFD_CLOEXEC, 0);
    require(*static_cast<int*>(exported) >= 0, Status::operating_system);
  });
}

CUresult cuMemImportFromShareableHandle(CUmemGenericAllocationHandle* handle, void* exported,
                                        CUmemAllocationHandleType type) {
  return call([&] {
    const auto given = static_cast<int>(as_address(exported));
    struct stat status{};
    require(handle != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR && fstat(given, &status) == 0);
    // Only a file in memory has seals.
    require(fcntl(given, F_GET_SEALS) >= 0 && status.st_size != 0 && status.st_size % heddle::kGranuleBytes == 0);
    note_sharing();
    const int file = fcntl(given, F_DUPFD_CLOEXEC, 0);
    require(file >= 0, Status::operating_system);
    const CUmemLocation here{CU_MEM_LOCATION_TYPE_DEVICE, static_cast<int>(current_device().ordinal)};
    *handle = add_physical({CU_MEM_ALLOCATION_TYPE_PINNED, type, here}, status.st_size, file);
    virtual_memory().physical[as_pointer(*handle)].is_shared = true;
  });
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
  return call([&] {
    if (--virtual_memory().physical[as_pointer(handle)].references == 0)
      virtual_memory().physical.remove(as_pointer(handle));
  });
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle* handle, void* pointer) {
  return call([&] {
    const std::shared_ptr<Physical>& physical = mapping_at(as_address(pointer)).physical;
    required(handle) = as_address(physical.get());
    ++virtual_memory().physical.add(physical).references;
  });
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp* properties, CUmemGenericAllocationHandle handle) {
  return call([&] { required(properties) = virtual_memory().physical[as_pointer(handle)].properties; });
}

CUresult cuMemMap(CUdeviceptr address, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags) {
  return call([&] {
    const std::shared_ptr<Physical>& physical = virtual_memory().physical.share(as_pointer(handle));
    require(offset <= physical->size && size <= physical->size - offset, Status::not_supported);
    require(size != 0 && (address | size | offset) % heddle::kGranuleBytes == 0 && flags == 0 &&
            is_unmapped(address, size));
    const auto next = virtual_memory().reservations.upper_bound(address);
    require(next != virtual_memory().reservations.begin() &&
            address + size <= std::prev(next)->first + std::prev(next)->second);
    virtual_memory().mappings[address] = {physical, offset, size};
  });
}

CUresult cuMemUnmap(CUdeviceptr address, size_t size) {
  return call([&] {
    machine().queue.wait(machine().queue.submitted());
    for (const uint64_t mapping : mappings_in(address, size)) virtual_memory().mappings.erase(mapping);
    update_buffers();
  });
}

CUresult cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* grants, size_t count) {
  return call([&] {
    require(grants != nullptr);
    machine().queue.finish(machine().queue.submitted());
    for (const CUmemAccessDesc& grant : std::span(grants, count)) {
      const uint64_t bit = uint64_t{1} << device_of(grant.location);
      if (grant.flags == CU_MEM_ACCESS_FLAGS_PROT_READ) note_unchecked("writes to read-only mappings are not checked");
      for (const uint64_t mapping : mappings_in(address, size)) {
        uint64_t& devices = virtual_memory().mappings.at(mapping).devices;
        devices = grant.flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? devices | bit : devices & ~bit;
      }
    }
    update_buffers();
  });
}

CUresult cuMemGetAccess(unsigned long long* flags, const CUmemLocation* location, CUdeviceptr address) {
  return call([&] {
    const bool allowed = ((mapping_at(address).devices >> device_of(required(location))) & 1) != 0;
    required(flags) = allowed ? CU_MEM_ACCESS_FLAGS_PROT_READWRITE : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  });
}
