#include "device/python/tensor_allocator.h"

#include <algorithm>
#include <utility>

#include "device/machine.h"
#include "device/python/tensor_layouts.h"

namespace heddle::device {
namespace {

constexpr uint64_t kLargestSmallBlock = 1 << 20;

std::shared_ptr<const TaskRecord> as_allocation(const TaskRecord& use) {
  return std::make_shared<const TaskRecord>(TaskRecord{.epoch = use.epoch,
                                                       .role = Role::allocation,
                                                       .operation = use.operation,
                                                       .device = use.device,
                                                       .gpu = use.gpu,
                                                       .stream = use.stream,
                                                       .stack = use.stack,
                                                       .kernel = use.kernel});
}

}  // namespace

uint64_t TensorAllocator::allocate(Stream& stream, uint64_t size) {
  release_unused();
  Buffer& buffer = machine_.memory.allocate(
      {.size = size, .device = stream.device, .pool = machine_.devices[stream.device].default_pool});
  tensor_layouts().add(buffer, stream.name);
  Block& block = blocks_[buffer.address] = {.home = stream.shared_from_this()};
  if (stream.capture) {
    block.share = {as_pointer(buffer.address), [this](void* first) { release(as_address(first)); }};
    stream.capture->graph->retained.push_back(block.share);
  } else if (machine_.checking()) {
    inherit(buffer, stream);
  }
  return buffer.address;
}

void TensorAllocator::record_stream(uint64_t address, Stream& stream) {
  const auto block = blocks_.find(address);
  if (block == blocks_.end()) return;
  auto& recorded = block->second.recorded;
  if (std::ranges::count(recorded, stream.shared_from_this()) == 0) recorded.push_back(stream.shared_from_this());
}

void TensorAllocator::free(uint64_t address) {
  const auto block = blocks_.extract(address);
  if (block.empty() || block.mapped().share) return;
  if (const Buffer* buffer = machine_.memory.find(address); buffer != nullptr && machine_.checking())
    bequeath(*buffer, block.mapped());
  release(address);
}

std::vector<TensorAllocator::Legacy>& TensorAllocator::legacies_of(const Stream& stream, uint64_t size) {
  return legacies_[stream.id][size > kLargestSmallBlock ? 1 : 0];
}

void TensorAllocator::bequeath(const Buffer& buffer, const Block& block) {
  std::vector<Legacy>& legacies = legacies_of(*block.home, buffer.size);
  buffer.history.for_each({0, buffer.size}, machine_.queue.host(), [&](const Mark& mark, ByteRange) {
    const std::shared_ptr<const TaskRecord>& task = mark.visit->task;
    const auto covers_it = [&](const auto& stream) { return stream->position.clock.covers(task->epoch); };
    if (task->role == Role::allocation || task->foreign || std::ranges::any_of(block.recorded, covers_it)) return;
    const auto precedes = [](const TaskRecord& a, const TaskRecord& b) {
      return a.epoch == b.epoch || b.known.covers(a.epoch);
    };
    const bool is_ordered = covers_it(block.home);
    const auto stands_for_it = [&](const Legacy& it) {
      return it.is_ordered == is_ordered && precedes(*task, *it.task);
    };
    if (std::ranges::any_of(legacies, stands_for_it)) return;
    std::erase_if(legacies, [&](const Legacy& it) { return it.is_ordered == is_ordered && precedes(*it.task, *task); });
    legacies.push_back({task, is_ordered});
  });
}

void TensorAllocator::inherit(Buffer& buffer, const Stream& stream) {
  const Queue& queue = machine_.queue;
  std::vector<Legacy>& legacies = legacies_of(stream, buffer.size);
  std::erase_if(legacies, [&](const Legacy& legacy) { return queue.host().covers(legacy.task->epoch); });
  for (Legacy& legacy : legacies) {
    if (!legacy.as_allocation) legacy.as_allocation = as_allocation(*legacy.task);
    AllocationUse whole{.allocation = &buffer, .writes = {{0, buffer.size}}};
    buffer.history.add(std::make_shared<const Visit>(legacy.as_allocation, std::move(whole)), queue.horizon(),
                       [](const Mark&, const Mark&, ByteRange) {});
  }
  // One missing `record_stream` is one finding, and not one for every later tensor.
  std::erase_if(legacies, [](const Legacy& legacy) { return !legacy.is_ordered; });
}

void TensorAllocator::release(uint64_t address) {
  releases_.push_back({address, machine_.queue.idle() ? Clock() : machine_.queue.submitted(), HostStack::here()});
  release_unused();
}

void TensorAllocator::release_unused() {
  for (; !releases_.empty() && machine_.queue.finished().covers(releases_.front().after); releases_.pop_front()) {
    Buffer* buffer = machine_.memory.find(releases_.front().address);
    if (buffer == nullptr) continue;  // the device has been reset
    tensor_layouts().retire(*buffer);
    machine_.memory.release(*buffer, std::move(releases_.front().stack));
  }
}

}  // namespace heddle::device
