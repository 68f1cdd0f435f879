#include "device/memory/copies.h"

#include <cstring>

#include "device/findings.h"
#include "device/host/arrivals.h"
#include "device/machine.h"
#include "device/memory/overlap.h"
#include "engine/annotated_pools.h"
#include "screen/screen.h"

namespace heddle::device {
namespace {

/// One end of a transfer.
struct End {
  Pitched layout;
  Buffer* buffer = nullptr;  // null for pageable memory

  uint64_t address(uint64_t y, uint64_t z) const { return layout.address + (y * layout.row) + (z * layout.slice); }
  uint64_t offset(uint64_t y, uint64_t z) const { return address(y, z) - buffer->address; }
  std::byte* bytes(uint64_t y, uint64_t z) const {
    return buffer != nullptr ? buffer->bytes + offset(y, z) : as_pointer(address(y, z));
  }
  bool is_tracked() const { return buffer != nullptr && !buffer->registered; }
  bool on_host() const { return buffer == nullptr || buffer->host_can_touch(); }
};

template <class Visitor>
void for_each_row(Extent extent, Visitor visit) {
  for (uint64_t z = 0; z < extent.depth; ++z) {
    for (uint64_t y = 0; y < extent.height; ++y) visit(y, z);
  }
}

/// From the first byte to the last, saturating.
uint64_t span_of(Pitched layout, Extent extent) {
  using Wide = unsigned __int128;
  const Wide span = (Wide{extent.depth - 1} * layout.slice) + (Wide{extent.height - 1} * layout.row) + extent.width;
  return std::min<Wide>(span, ~uint64_t{0});
}

/// CUDA knows nothing of a pool's regions, so the copy goes ahead.
void check_region(Machine& machine, Stretch bytes, const HostStack& stack) {
  if (!annotated_pools().forbids(bytes)) return;
  Finding finding{.kind = Kind::memory_error, .sites = {host_site(Role::copy, stack)}};
  annotated_pools().describe(finding, bytes);
  machine.journal.record(std::move(finding));
}

/// A null `stack` stands for the current call's.
End resolve(Machine& machine, Pitched layout, Extent extent, bool claimed_device, const HostStack* stack = nullptr) {
  const Memory& memory = machine.memory;
  const uint64_t address = layout.address, span = span_of(layout, extent);
  Buffer* buffer = memory.find(address);
  Cause cause = "copy-out-of-bounds";
  if (buffer != nullptr) {
    if (buffer->kind == Allocation::Kind::heap) throw misuse(Status::invalid_value, "copy-of-heap-memory");
    if (buffer->contains(address, span)) {
      if (stack != nullptr) check_region(machine, {address, span}, *stack);
      return {layout, buffer};
    }
  } else if (in_device_range(address) || in_host_range(address)) {
    if (const auto nearest = memory.space.nearest(address); nearest && nearest->freed) cause = "copy-of-freed-memory";
  } else if (claimed_device || address < kPageBytes) {
    cause = "copy-of-foreign-memory";
  } else {
    return {layout};
  }
  report_memory_error(machine, cause, stack != nullptr ? host_site(Role::copy, *stack) : host_site(Role::copy), address,
                      span);
  throw already_reported(Status::invalid_value);
}

void check_pitch(Pitched layout, Extent extent) {
  if (extent.height > 1) require(layout.row >= extent.width && layout.row <= kMaxPitch, Status::invalid_pitch);
  if (extent.depth > 1) require(layout.slice >= span_of(layout, {extent.width, extent.height}));
}

void note_use(Footprint& footprint, const End& end, Extent extent, std::vector<ByteRange> AllocationUse::* list) {
  if (end.buffer == nullptr) return;
  if (footprint.empty() || footprint.back().allocation != end.buffer) footprint.push_back({end.buffer});
  std::vector<ByteRange>& ranges = footprint.back().*list;
  for_each_row(extent, [&](uint64_t y, uint64_t z) {
    const uint64_t first = end.offset(y, z);
    if (ranges.empty() || ranges.back().end != first) ranges.push_back({first, first});
    ranges.back().end += extent.width;
  });
}

void find_host_writes(Machine& machine, const End& end) {
  if (end.is_tracked() && end.on_host()) machine.memory.host_definedness.find_host_writes(*end.buffer);
}

void carry_definedness(const End& to, const End& from, Extent extent) {
  if (!to.is_tracked()) return;
  Definedness& definedness = to.buffer->definedness;
  for_each_row(extent, [&](uint64_t y, uint64_t z) {
    if (!from.is_tracked()) {
      definedness.define(to.offset(y, z), extent.width);
    } else {
      definedness.copy(to.offset(y, z), from.buffer->definedness, from.offset(y, z), extent.width);
    }
  });
}

/// The program may reuse a pageable source as soon as the call returns.
void stage(CopyWork& work) {
  const std::byte* first = as_pointer(work.from.address);
  work.staged = std::make_shared<const std::vector<std::byte>>(first, first + span_of(work.from, work.extent));
  work.from.address = as_address(work.staged->data());
}

}  // namespace

void validate(Machine& machine, const CopyWork& work, Direction claimed) {
  check_pitch(work.to, work.extent);
  check_pitch(work.from, work.extent);
  // Memory that a graph allocates does not exist before the graph runs.
  for (const auto& [layout, on_device] : {std::pair{work.to, claimed.to_device}, {work.from, claimed.from_device}}) {
    if (!machine.graphs.will_allocate(layout.address)) resolve(machine, layout, work.extent, on_device);
  }
  report_overlap(machine, work);
}

void validate(Machine& machine, const FillWork& work) {
  require(work.element_size == 1 || work.element_size == 2 || work.element_size == 4);
  require(work.extent.height <= 1 || work.to.row >= work.extent.width);
  check_pitch(work.to, work.extent);
  if (!machine.graphs.will_allocate(work.to.address)) resolve(machine, work.to, work.extent, true);
}

void copy(Stream& stream, CopyWork work, Direction claimed, bool asynchronous) {
  if (work.extent.bytes() == 0) return;
  validate(stream.machine, work, claimed);
  if (stream.capture) return enqueue(stream, std::move(work));

  const Memory& memory = stream.machine.memory;
  const End to{work.to, memory.find(work.to.address)}, from{work.from, memory.find(work.from.address)};
  const bool from_pageable = from.buffer == nullptr;
  const bool from_host = from.on_host(), between_devices = !to.on_host() && !from_host;
  const bool only_staged = from_pageable && !to.on_host();
  // CUDA promises that a copy between two places on the host has ended when the call returns.
  const auto is_hosts = [](const End& end) {
    return end.buffer == nullptr || end.buffer->kind == Allocation::Kind::host;
  };
  const bool within_host = is_hosts(to) && is_hosts(from) && !claimed.to_device && !claimed.from_device;
  if (only_staged && !asynchronous) synchronize(stream);
  // A host function ahead of the copy may be what fills its source.
  if (from_pageable) stream.machine.queue.call_host_functions(stream.position.clock);
  if (from_pageable && (!stream.machine.queue.idle() || stream.machine.settings.mode == Mode::explore)) stage(work);
  enqueue(stream, std::move(work));
  if (within_host || (!asynchronous && !between_devices && !only_staged)) {
    synchronize(stream);
  } else if (to.buffer == nullptr) {
    // The host's accesses to pageable memory are not seen, so a copy to it has to count as waiting. On a GPU it does.
    if (!from_host) stream.machine.queue.expect_wait_for(stream.position.clock);
    stream.machine.queue.wait_unasked(stream.position.clock);
    stream.machine.devices[stream.device].require_working();
  }
}

void copy_after_devices(Stream& stream, CopyWork work, unsigned from_device, unsigned to_device) {
  const std::array peers{stream.machine.devices[from_device].legacy, stream.machine.devices[to_device].legacy};
  Event event{stream.machine};
  for (const auto& peer : peers) {
    record(event, *peer);
    wait(stream, event);
  }
  copy(stream, std::move(work), {true, true}, false);
  record(event, stream);
  for (const auto& peer : peers) wait(*peer, event);
}

void fill(Stream& stream, FillWork work, bool asynchronous) {
  if (work.extent.bytes() == 0) return;
  validate(stream.machine, work);
  enqueue(stream, work);
  const Buffer* target = stream.machine.memory.find(work.to.address);
  if (!asynchronous && target != nullptr && target->host_can_touch()) synchronize(stream);
}

Footprint destination_of(Machine& machine, Pitched to, Extent extent) {
  Buffer* buffer = machine.memory.find(to.address);
  Footprint footprint;
  if (extent.bytes() != 0 && buffer != nullptr && buffer->contains(to.address, span_of(to, extent)))
    note_use(footprint, {to, buffer}, extent, &AllocationUse::writes);
  return footprint;
}

Footprint perform(Machine& machine, const CopyWork& work, const HostStack& stack) {
  const Extent extent = work.extent;
  if (extent.bytes() == 0) return {};
  const End to = resolve(machine, work.to, extent, false, &stack),
            from = resolve(machine, work.from, extent, false, &stack);
  find_host_writes(machine, from);
  find_host_writes(machine, to);
  if (machine.checking() && machine.settings.jobs > 1 && !to.on_host()) expect_to_screen(extent.bytes());
  for_each_row(extent, [&](uint64_t y, uint64_t z) { std::memmove(to.bytes(y, z), from.bytes(y, z), extent.width); });
  if (!machine.checking()) return {};

  Footprint footprint;
  note_use(footprint, from, extent, &AllocationUse::reads);
  // What goes to managed memory may never be read by the host, which is seen if it is.
  const bool arrives =
      from.is_tracked() && to.on_host() && (to.buffer == nullptr || to.buffer->kind != Allocation::Kind::managed);
  const bool is_reported = arrives && check_copy_to_host(machine, *from.buffer, footprint[0].reads, stack);
  note_use(footprint, to, extent, &AllocationUse::writes);
  carry_definedness(to, is_reported ? End{} : from, extent);
  return footprint;
}

Footprint perform(Machine& machine, const FillWork& work, const HostStack& stack) {
  const Extent extent = work.extent;
  if (extent.bytes() == 0) return {};
  const End to = resolve(machine, work.to, extent, true, &stack);
  find_host_writes(machine, to);
  for_each_row(extent, [&](uint64_t y, uint64_t z) {
    std::byte* row = to.bytes(y, z);
    switch (work.element_size) {
      case 1: std::memset(row, static_cast<uint8_t>(work.value), extent.width); break;
      case 2: std::fill_n(reinterpret_cast<uint16_t*>(row), extent.width / 2, work.value); break;
      default: std::fill_n(reinterpret_cast<uint32_t*>(row), extent.width / 4, work.value);
    }
  });
  if (!machine.checking()) return {};

  Footprint footprint;
  note_use(footprint, to, extent, &AllocationUse::writes);
  carry_definedness(to, End{}, extent);
  return footprint;
}

}  // namespace heddle::device
