// Sharing between processes. A handle names a file of the exporting process, which holds the memory.
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include "cuda/runtime/api.h"

using namespace heddle::runtime;

namespace {

struct Handle {
  enum class Kind : uint64_t { memory = 0x7972'6f6d'656d, event = 0x74'6e65'7665 };  // their names, in ASCII
  Kind kind = Kind::memory;
  pid_t process = getpid();
  int file = -1;
  uint64_t inode = 0, size = 0;
  uint64_t event = 0;
};

template <class Opaque>
void pack(Opaque* opaque, const Handle& handle) {
  static_assert(sizeof handle <= sizeof *opaque);
  required(opaque) = {};
  std::memcpy(opaque, &handle, sizeof handle);
}

Handle unpack(const void* opaque, Handle::Kind kind) {
  Handle handle;
  std::memcpy(static_cast<void*>(&handle), opaque, sizeof handle);
  require(handle.kind == kind);
  require(handle.process != getpid(), Status::invalid_context);
  return handle;
}

uint64_t inode_of(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

Handle export_memory(const void* pointer, bool from_pool) {
  Machine& m = machine();
  note_sharing();
  m.queue.finish(m.queue.submitted());
  Buffer& buffer = required(m.memory.find(as_address(pointer)));
  require(buffer.kind == heddle::Allocation::Kind::device && !buffer.internal && from_pool == (buffer.pool != nullptr));
  buffer.bytes = buffer.storage.move_to_file(buffer.bytes, buffer.size);
  buffer.definedness.define(0, buffer.size);
  m.peers.share(buffer, {0, buffer.size}, buffer.storage.file(), 0);
  return {.file = buffer.storage.file(), .inode = inode_of(buffer.storage.file()), .size = buffer.size};
}

void* import_memory(const Handle& handle, std::shared_ptr<Pool> pool) {
  note_sharing();
  const std::string path = fmt::format("/proc/{}/fd/{}", handle.process, handle.file);
  // Once the memory is freed, the number may be another file's.
  struct stat status{};
  require(stat(path.c_str(), &status) == 0 && status.st_ino == handle.inode, Status::invalid_handle);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  require(file >= 0, Status::invalid_handle);
  Buffer& buffer = machine().memory.allocate(
      {.size = handle.size, .device = current_device().ordinal, .pool = std::move(pool), .file = file});
  buffer.definedness.define(0, buffer.size);
  machine().peers.share(buffer, {0, buffer.size}, file, 0);
  return as_pointer(buffer.address);
}

void require_file_handle(cudaMemAllocationHandleType type, unsigned flags) {
  require(type == cudaMemHandleTypePosixFileDescriptor && flags == 0);
}

}  // namespace

void heddle::runtime::note_sharing() {
  if (machine().settings.mode == Mode::explore) throw Unsupported("exploring processes that share memory or events");
  machine().peers.join();
}

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* handle, void* pointer) {
  return api([&] { pack(handle, export_memory(pointer, false)); });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t handle, unsigned flags) {
  return api([&] {
    require(pointer != nullptr && flags <= cudaIpcMemLazyEnablePeerAccess);
    *pointer = import_memory(unpack(&handle, Handle::Kind::memory), nullptr);
  });
}

cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return api([&] {
    Buffer& buffer = machine().memory.find_to_free(as_address(pointer), false);
    require(buffer.storage.file() >= 0);
    free_memory(machine(), buffer);
  });
}

// A record of a shared event returns only when the work before it has run. So the other process has nothing to wait
// for, and only learns which work that was.
cudaError_t cudaIpcGetEventHandle(cudaIpcEventHandle_t* handle, cudaEvent_t event) {
  return api([&] {
    static uint32_t count = 0;
    Event& shared = machine().events[event];
    require(shared.shared, Status::invalid_handle);
    note_sharing();
    if (shared.shared_id == 0) {
      shared.shared_id = (static_cast<uint64_t>(getpid()) << 32) | ++count;
      machine().peers.record_event(shared.shared_id, shared.clock);
    }
    pack(handle, {.kind = Handle::Kind::event, .event = shared.shared_id});
  });
}

cudaError_t cudaIpcOpenEventHandle(cudaEvent_t* event, cudaIpcEventHandle_t handle) {
  return api([&] {
    required(event);
    const uint64_t id = unpack(&handle, Handle::Kind::event).event;
    note_sharing();
    hand_out(event, machine().events.add(std::make_shared<Event>(
                        Event{.machine = machine(), .timed = false, .shared = true, .shared_id = id})));
  });
}

// Each pointer brings its own file, so that of a pool is empty.
cudaError_t cudaMemPoolExportToShareableHandle(void* handle, cudaMemPool_t pool, cudaMemAllocationHandleType type,
                                               unsigned flags) {
  return api([&] {
    require_file_handle(type, flags);
    require(handle != nullptr && machine().pools[pool].shared);
    *static_cast<int*>(handle) = make_memory_file(0);
  });
}

cudaError_t cudaMemPoolImportFromShareableHandle(cudaMemPool_t* handle, void* file, cudaMemAllocationHandleType type,
                                                 unsigned flags) {
  return api([&] {
    require_file_handle(type, flags);
    require(handle != nullptr && inode_of(static_cast<int>(as_address(file))) != 0);
    Pool& pool = machine().pools.add(make_pool(current_device().ordinal));
    pool.shared = true;
    hand_out(handle, pool);
  });
}

cudaError_t cudaMemPoolExportPointer(cudaMemPoolPtrExportData* data, void* pointer) {
  return api([&] {
    require(required(required(machine().memory.find(as_address(pointer))).pool.get()).shared);
    pack(data, export_memory(pointer, true));
  });
}

cudaError_t cudaMemPoolImportPointer(void** pointer, cudaMemPool_t pool, cudaMemPoolPtrExportData* data) {
  return api([&] {
    require(pointer != nullptr && machine().pools[pool].shared);
    *pointer = import_memory(unpack(&required(data), Handle::Kind::memory), machine().pools.share(pool));
  });
}
