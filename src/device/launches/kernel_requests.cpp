#include "device/launches/kernel_requests.h"

#include <fmt/format.h>

#include <atomic>
#include <cstring>

#include "check/races/ledger_writer.h"
#include "device/findings.h"
#include "device/launches/launch.h"
#include "device/machine.h"
#include "device/misuse.h"
#include "engine/fault.h"
#include "session/wire.h"

namespace heddle::device {
namespace {

constexpr uint64_t kFirstHandle = 16;
constexpr const char* kHeapName = "memory from malloc";

/// The buffer keeps its bytes and its shadow until `commit`.
void mark_freed(Buffer& buffer, bool freed) { std::atomic_ref(buffer.freed).store(freed); }

uint64_t code_of(Status status) { return static_cast<uint64_t>(status); }

uint64_t description_of(Machine& machine, uint32_t error) {
  static auto& texts = *new std::map<uint32_t, uint64_t>;
  uint64_t& address = texts[error];
  if (address == 0) {
    const std::string text = error == 0 ? "no error" : fmt::format("CUDA error {}", error);
    const Buffer& buffer = machine.memory.allocate(
        {.size = text.size() + 1, .kind = Allocation::Kind::host, .internal = true, .name = "an error's description"});
    std::memcpy(buffer.bytes, text.data(), text.size());
    address = buffer.address;
  }
  return address;
}

}  // namespace

void KernelRequests::begin_attempt() {
  for (Buffer* buffer : std::exchange(freed_, {})) mark_freed(*buffer, false);
  for (const auto& [key, buffer] : obtained_) mark_freed(*buffer, true);
  operations.clear();
  threads_.clear();
  prepared_.clear();
  heap_growth_ = 0;
  handles_ = children_ = 0;
}

uint64_t KernelRequests::call(Service service, Warp& warp, const Instruction& instruction, unsigned lane) {
  const std::scoped_lock lock(mutex_);
  const auto argument = [&](unsigned index) { return warp.value(instruction.input(index), lane); };
  const auto word = [&](unsigned index) { return static_cast<uint32_t>(argument(index)); };
  const ThreadId thread{warp.block->index, (uint64_t{warp.index} * kWarpSize) + lane};
  const auto operation = [&](NestedOperation::Kind kind, uint64_t stream, uint64_t event) {
    return NestedOperation{kind, thread.first, thread.second, stream, event, operations.size()};
  };
  const auto launch_site = [&] { return heddle::site_of(warp, instruction.pc, lane_bit(lane), Role::launch); };
  switch (service) {
    case Service::allocate: return allocate(thread, argument(instruction.input_count - 1));
    case Service::free: free(argument(0), warp, instruction, lane); break;
    case Service::parameter_buffer:
      if (Function* child = module_.kernel_at(argument(0)))
        return prepare(thread, *child, {{word(1), word(2), word(3)}, {word(4), word(5), word(6)}, word(7)});
      refuse(thread, misuse(Status::invalid_function, "child-launch-refused"), launch_site());
      return 0;
    case Service::launch: {
      NestedOperation child = operation(NestedOperation::Kind::launch, argument(1), 0);
      for (Observer* observer : warp.block->worker->observers) {
        if (auto* ledger = dynamic_cast<LedgerWriter*>(observer)) child.known = ledger->hand_over(warp, lane);
      }
      auto refusal = launch(argument(0), std::move(child));
      if (!refusal) return code_of(Status::success);
      return code_of(refuse(thread, std::move(*refusal), launch_site()));
    }
    case Service::create_handle: return kFirstHandle + handles_++;
    case Service::destroy_handle: break;
    case Service::record_event:
      operations.push_back(operation(NestedOperation::Kind::record, argument(1), argument(0)));
      break;
    case Service::wait_for_event:
      operations.push_back(operation(NestedOperation::Kind::wait, argument(0), argument(1)));
      break;
    case Service::take_last_error: {
      const Status error = fetch_error(thread);
      threads_[thread].last_error = Status::success;
      return code_of(error);
    }
    case Service::peek_last_error: return code_of(fetch_error(thread));
    case Service::describe_error: return description_of(machine_, word(0));
    case Service::set_condition: return word(1);
  }
  return code_of(Status::success);
}

Buffer& KernelRequests::obtain(ThreadId thread, uint64_t size, const char* name) {
  Memory& memory = machine_.memory;
  const std::tuple key{thread, threads_[thread].requests++, size};
  if (const auto known = obtained_.find(key); known != obtained_.end()) {
    mark_freed(*known->second, false);
    return *known->second;
  }
  Buffer& buffer = memory.allocate(
      {.size = size, .kind = Allocation::Kind::heap, .device = device_, .internal = true, .name = name});
  return *(obtained_[key] = &buffer);
}

uint64_t KernelRequests::allocate(ThreadId thread, uint64_t size) {
  const Device& device = machine_.devices[device_];
  const uint64_t limit = device.limit(Limit::heap_bytes), used = device.heap_bytes + heap_growth_;
  size = std::max<uint64_t>(size, 1);
  if (used > limit || size > limit - used) return 0;
  try {
    const uint64_t address = obtain(thread, size, kHeapName).address;
    heap_growth_ += static_cast<int64_t>(size);
    return address;
  } catch (const Refusal&) {
    return 0;
  }
}

void KernelRequests::free(uint64_t address, Warp& warp, const Instruction& instruction, unsigned lane) {
  if (address == 0) return;
  Memory& memory = machine_.memory;
  Buffer* buffer = memory.find(address);
  if (buffer == nullptr || buffer->address != address || buffer->name != kHeapName) {
    Finding finding = make_finding(*warp.block->launch, Kind::memory_error, memory.cause_of_bad_free(address),
                                   {heddle::site_of(warp, instruction.pc, lane_bit(lane), Role::free)});
    describe_address(machine_, finding, address);
    throw Fault{Failure::illegal_address, std::move(finding)};
  }
  mark_freed(*buffer, true);
  freed_.push_back(buffer);
  heap_growth_ -= static_cast<int64_t>(buffer->size);
  for (SiteCache& site : warp.block->worker->sites) {
    if (site.allocation == buffer) site = {};
  }
}

uint64_t KernelRequests::prepare(ThreadId thread, Function& child, LaunchShape shape) {
  const uint64_t size = child.kernel(device_)->parameter_bytes;
  const uint64_t address = obtain(thread, std::max<uint64_t>(size, 1), "a child's parameters").address;
  prepared_[address] = {&child, shape, std::vector<std::byte>(size)};
  return address;
}

std::optional<Refusal> KernelRequests::launch(uint64_t parameters, NestedOperation operation) {
  auto prepared = prepared_.extract(parameters);
  if (!prepared) return misuse(Status::invalid_value, "child-launch-refused");
  Function& function = *prepared.mapped().function;
  if (auto refusal = refusal_of_launch(function, device_, prepared.mapped().shape)) return refusal;
  if (const uint64_t limit = machine_.devices[device_].limit(Limit::pending_launches); children_ >= limit) {
    return misuse(Status::too_many_pending_launches, "too-many-pending-launches", {{"limit", std::to_string(limit)}});
  }
  ++children_;
  for (auto& [refusal, fetched] : threads_[{operation.block, operation.thread}].refused) {
    const std::string name = brief_name(refusal.finding->kernel);
    if (fetched && name == brief_name(function.kernel(device_)->name)) excuse(*refusal.finding, name);
  }
  Buffer& buffer = *machine_.memory.find(parameters);
  operation.work = std::move(prepared.mapped());
  std::copy_n(buffer.bytes, operation.work.parameters.size(), operation.work.parameters.begin());
  mark_freed(buffer, true);
  operations.push_back(std::move(operation));
  return std::nullopt;
}

Status KernelRequests::refuse(ThreadId thread, Refusal refusal, Site site) {
  refusal.finding->sites = {std::move(site)};
  Thread& launcher = threads_[thread];
  launcher.last_error = refusal.status;
  // A loop may be refused any number of times.
  if (!launcher.refused.empty() && merge_key(*launcher.refused.back().refusal.finding) == merge_key(*refusal.finding)) {
    ++launcher.refused.back().refusal.finding->count;
    launcher.refused.back().fetched = false;
  } else {
    launcher.refused.emplace_back(std::move(refusal));
  }
  return launcher.last_error;
}

Status KernelRequests::fetch_error(ThreadId thread) {
  Thread& asking = threads_[thread];
  for (auto& [refusal, fetched] : asking.refused) fetched |= refusal.status == asking.last_error;
  return asking.last_error;
}

void KernelRequests::report_refusals() {
  for (auto& [id, thread] : threads_) {
    for (auto& [refusal, fetched] : thread.refused) machine_.journal.record(std::move(*refusal.finding));
  }
}

void KernelRequests::commit() {
  report_refusals();
  std::map<uint64_t, Buffer*> dead;
  for (Buffer* buffer : freed_) dead[buffer->address] = buffer;
  for (const auto& [key, buffer] : obtained_) {
    if (buffer->freed) dead[buffer->address] = buffer;
  }
  for (const auto& [address, buffer] : dead) machine_.memory.release(*buffer, {});
  machine_.devices[device_].heap_bytes += heap_growth_;
  std::ranges::sort(operations, {}, [](const NestedOperation& operation) {
    return std::tuple(operation.stream == NestedOperation::kTailStream, operation.block, operation.serial);
  });
}

}  // namespace heddle::device
