#include "device/memory/memory.h"

#include "device/findings.h"
#include "device/machine.h"
#include "jit/jit.h"

namespace heddle::device {
namespace {

void charge(Machine& machine, const Buffer& buffer, int64_t bytes) {
  if (!buffer.host_can_touch()) machine.devices[buffer.device].used_bytes += bytes;
  if (buffer.pool) {
    buffer.pool->used += bytes;
    buffer.pool->most_used = std::max(buffer.pool->most_used, buffer.pool->used);
  }
}

bool is_the_programs_to_free(const Buffer& buffer) { return !buffer.internal && !buffer.registered; }

}  // namespace

Buffer& Memory::allocate(const Request& request) {
  const Device& device = machine_.devices[request.device];
  auto buffer = std::make_shared<Buffer>();
  buffer->size = request.size;
  buffer->kind = request.kind;
  buffer->device = request.device;
  buffer->flags = request.flags;
  buffer->pool = request.pool;
  buffer->internal = request.internal;
  buffer->name = request.name;
  if (buffer->host_can_touch()) {
    // Managed memory may exceed the device's.
    require(request.size <= 2 * memory_per_device(), Status::out_of_memory);
    buffer->address = ranges_.next_host_address(request.size);
    buffer->bytes = ranges_.host_bytes(buffer->address);
  } else {
    require(request.size <= memory_per_device() - device.used_bytes, Status::out_of_memory);
    require(!request.pool || request.size <= request.pool->capacity - request.pool->used, Status::out_of_memory);
    buffer->bytes = request.file >= 0 ? buffer->storage.attach(request.file, request.size) : request.bytes;
    if (buffer->bytes == nullptr) buffer->bytes = buffer->storage.acquire(request.size);
    buffer->address = request.address != 0 ? request.address : reserve(request.size);
    buffer->devices = request.pool ? request.pool->devices | request.peers : device.reachable_from;
  }
  if (checking_) {
    const bool defined = request.internal && request.kind != Buffer::Kind::heap;
    buffer->definedness.reset(request.size, defined);
    if (!defined && buffer->host_can_touch()) host_definedness.add(*buffer);
  }
  jit::expect_work(device.used_bytes + request.size, machine_.settings);
  return add(std::move(buffer));
}

Buffer& Memory::adopt(void* bytes, uint64_t size, unsigned device, unsigned flags) {
  const uint64_t address = as_address(bytes);
  require(bytes != nullptr && size != 0 && !in_device_range(address) && !in_host_range(address));
  const auto next = buffers_.lower_bound(address);
  require(find(address) == nullptr && (next == buffers_.end() || next->first - address >= size),
          Status::already_registered);
  auto buffer = std::make_shared<Buffer>();
  buffer->bytes = static_cast<std::byte*>(bytes);
  buffer->address = address;
  buffer->size = size;
  buffer->kind = Buffer::Kind::host;
  buffer->device = device;
  buffer->flags = flags;
  buffer->registered = true;
  if (checking_) buffer->definedness.reset(size, true);
  return add(std::move(buffer));
}

Buffer& Memory::add(std::shared_ptr<Buffer> buffer) {
  note_process_at_work();
  if (!buffer->internal) buffer->allocated_at = HostStack::here();
  charge(machine_, *buffer, static_cast<int64_t>(buffer->size));
  space.add(buffer);
  if (checking_ && in_host_range(buffer->address))
    machine_.guard.bounds.add(*buffer, ranges_.is_fenced(buffer->address));
  const uint64_t address = buffer->address;
  return *(buffers_[address] = std::move(buffer));
}

void Memory::release(Buffer& buffer, HostStack freed_at) {
  machine_.guard.bounds.remove(buffer);
  machine_.guard.forget(buffer);
  host_definedness.forget(buffer);
  machine_.peers.forget(buffer);
  charge(machine_, buffer, -static_cast<int64_t>(buffer.size));
  released_.push_back(std::move(buffers_.extract(buffer.address).mapped()));
  space.remove(buffer, std::move(freed_at));
  if (machine_.queue.idle()) sweep();
}

void Memory::sweep() {
  for (const auto& buffer : released_) {
    if (in_host_range(buffer->address)) ranges_.discard_host_pages(buffer->address, buffer->size, buffer->internal);
    buffer->storage.release();
    buffer->bytes = nullptr;
    buffer->history = {};
  }
  released_.clear();
}

Buffer& Memory::find_to_free(uint64_t address, bool as_pinned) const {
  Buffer* buffer = find(address);
  if (buffer != nullptr && buffer->address == address && is_the_programs_to_free(*buffer) &&
      as_pinned == (buffer->kind == Buffer::Kind::host)) {
    return *buffer;
  }
  report_memory_error(machine_, cause_of_bad_free(address), host_site(Role::free), address);
  throw already_reported(Status::invalid_value);
}

Cause Memory::cause_of_bad_free(uint64_t address) const {
  const auto nearest = space.nearest(address);
  if (!nearest || !nearest->contains(address, 1)) return "free-of-unknown-pointer";
  if (nearest->address != address) return "free-of-interior-pointer";
  return nearest->freed ? Cause("double-free") : "mismatched-free";
}

std::vector<Buffer*> Memory::live() const {
  std::vector<Buffer*> buffers;
  for (const auto& [address, buffer] : buffers_) buffers.push_back(buffer.get());
  return buffers;
}

void Memory::report_leaks() const {
  std::map<std::vector<void*>, std::vector<const Buffer*>> by_stack;
  for (const auto& [address, buffer] : buffers_) {
    if (is_the_programs_to_free(*buffer) && !buffer->allocated_at.returns.empty())
      by_stack[buffer->allocated_at.returns].push_back(buffer.get());
  }
  std::map<uint64_t, Finding> leaks;  // in the order of allocation; the stacks' addresses vary from run to run
  for (const auto& [stack, buffers] : by_stack) {
    uint64_t bytes = 0;
    for (const Buffer* buffer : buffers) bytes += buffer->size;
    leaks[buffers[0]->id] = {.kind = heddle::Kind::memory_error,
                             .cause = "leak",
                             .severity = Severity::warning,
                             .sites = {host_site(Role::allocation, buffers[0]->allocated_at)},
                             .facts = {{"bytes", std::to_string(bytes)}},
                             .count = buffers.size()};
  }
  for (auto& [id, leak] : leaks) machine_.journal.record(std::move(leak));
}

}  // namespace heddle::device
