// All of CUDA's state. The runtime and the driver are two sets of entry points over it (process.h).
#pragma once

#include <mutex>
#include <set>

#include "device/handles.h"
#include "device/hardware.h"
#include "device/host/host_guard.h"
#include "device/launches/module.h"
#include "device/memory/arrays.h"
#include "device/memory/tensor_storages.h"
#include "device/order/task_races.h"
#include "device/peers/peers.h"
#include "device/python/tensor_allocator.h"
#include "device/streams/graph.h"
#include "device/streams/stream.h"

namespace heddle::device {

/// Numbered as in CUDA.
// clang-format off
enum class Limit : uint8_t {
  stack_bytes, printf_bytes, heap_bytes, sync_depth, pending_launches, l2_fetch_bytes, persisting_l2_bytes,
};
// clang-format on

struct Device {
  Device(Machine& machine, unsigned ordinal);

  unsigned ordinal;
  Status failure = Status::success;  // sticky, until a reset
  uint64_t reachable_from;           // the devices, as bits, whose kernels may touch its memory
  uint64_t used_bytes = 0, heap_bytes = 0;
  unsigned flags = 0;
  int cache_preference = 0;
  std::array<uint64_t, 7> limits{1024, 8 << 20, 8 << 20, 2, 2048, 64, 0};
  std::set<Function*> launched;

  std::shared_ptr<Stream> legacy;
  Clock blocking_work, all_work;
  std::shared_ptr<Pool> default_pool, pool, graph_pool;

  uint64_t limit(Limit which) const { return limits[static_cast<unsigned>(which)]; }
  void require_working() const { require(failure == Status::success, failure); }
};

struct Machine {
  Machine(const Settings& settings, Journal& findings);

  bool checking() const { return settings.mode == Mode::check; }
  /// A stack costs more than an empty launch. Without checks, findings arise only during the call that they are about.
  HostStack stack_if_checking() const { return checking() ? HostStack::here() : HostStack{}; }
  /// Refuses a device that does not exist.
  Device& device(int ordinal);

  std::recursive_mutex mutex;  // guards the rest; a fault on guarded memory can take it again
  const Settings& settings;
  Journal& journal;
  std::vector<Device> devices;
  Memory memory;
  Modules modules{*this};
  Launcher launcher;
  uint64_t launches = 0;
  uint64_t time = 0;  // the latest that a kernel has read
  Queue queue{*this};
  TaskRaces races{*this};
  Peers peers{*this};
  HostGuard guard{*this};
  TensorStorages tensors{*this};
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Pool, Status::invalid_value> pools;
  Graphs graphs{*this};
  Textures textures{*this};
  TensorAllocator tensor_allocator{*this};
  std::vector<std::shared_ptr<Capture>> captures;  // those under way
};

/// These wait for the device first, as CUDA does.
void free_memory(Machine& machine, Buffer& buffer);
void reset_device(Machine& machine, Device& device);
/// Whether kernels on `accessor` may touch the memory of `owner`.
void set_peer_access(Machine& machine, const Device& accessor, Device& owner, bool enabled);
void set_pool_access(Machine& machine, unsigned accessor, Pool& pool, bool enabled);

/// Makes sure that the host functions which are to run late do so before the destructors of objects that they may use.
void call_host_functions_at_exit();

constexpr int kFoundErrors = 66, kCouldNotCheck = 125;
[[noreturn]] void end_process(int status);
/// Ends the process because heddle cannot go on.
[[noreturn]] void stop(const std::string& reason);

/// Runs `body` with the machine locked. Only a Refusal gets out; any other exception ends the process.
template <class Body>
auto locked(Machine& machine, Body body) {
  try {
    const std::scoped_lock lock(machine.mutex);
    return body();
  } catch (const std::bad_alloc&) {
    stop("heddle ran out of memory; give the program a smaller input");
  } catch (const std::exception& error) {
    stop(error.what());
  }
}

}  // namespace heddle::device
