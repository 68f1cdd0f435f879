// Allocating and freeing.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "device/host/host_definedness.h"
#include "device/memory/storage.h"
#include "device/order/history.h"
#include "engine/memory.h"

namespace heddle::device {

struct Machine;

struct Pool {
  unsigned device = 0;
  uint64_t devices = 0;  // those that may touch its memory, as bits
  uint64_t capacity = ~uint64_t{0};
  uint64_t used = 0, most_used = 0;
  bool shared = false;              // with other processes
  std::map<int, uint64_t> options;  // they tune reuse, and heddle reuses no address
};

inline std::shared_ptr<Pool> make_pool(unsigned device) {
  return std::make_shared<Pool>(Pool{.device = device, .devices = uint64_t{1} << device});
}

/// Every Allocation in the device's address space is one of these.
struct Buffer : Allocation {
  unsigned device = 0;
  unsigned flags = 0;       // as the program gave them
  bool registered = false;  // the program's own memory
  bool internal = false;    // the program did not ask for it, and cannot free it
  std::shared_ptr<Pool> pool;
  DeviceBytes storage;
  History history;
  std::optional<ByteRange> view;  // if it is a tensor's storage, the part that the program passed
  /// How kernels have written it, which is all that tells what an element is.
  struct Stores {
    uint8_t size = 0;
    bool are_fields = false;  // they differ in size
    bool are_vectors = false;
  } stores;

  bool host_can_touch() const { return kind == Kind::managed || kind == Kind::host; }
};

/// What to allocate.
struct Request {
  uint64_t size = 0;
  Allocation::Kind kind = Allocation::Kind::device;
  unsigned device = 0;
  unsigned flags = 0;
  std::shared_ptr<Pool> pool;
  uint64_t peers = 0;    // devices, as bits, that may touch it besides the pool's
  uint64_t address = 0;  // from Memory::reserve, or 0 for a new one
  bool internal = false;
  std::byte* bytes = nullptr;  // heddle's view of device memory that the caller keeps, or null for new memory
  int file = -1;               // that holds the bytes, if they are another process's
  std::string name;
};

class Memory {
 public:
  Memory(Machine& machine, bool checking)
      : host_definedness(machine), machine_(machine), checking_(checking), ranges_(checking) {}

  Buffer& allocate(const Request& request);
  /// An address for device memory that is allocated later, perhaps many times.
  uint64_t reserve(uint64_t size) { return ranges_.next_device_address(size); }
  /// In a forked child, before its first allocation.
  void leave_parent() { ranges_.leave_parent(); }
  /// Lets kernels reach the program's own memory.
  Buffer& adopt(void* bytes, uint64_t size, unsigned device, unsigned flags);
  void release(Buffer& buffer, HostStack freed_at);
  /// Returns the bytes of released buffers to the system. Not to be called while a launch is suspended.
  void sweep();

  Buffer* find(uint64_t address) const { return static_cast<Buffer*>(space.find(address)); }
  /// The buffer that a free of this address would end. Reports any other address, and refuses it.
  Buffer& find_to_free(uint64_t address, bool as_pinned) const;
  Cause cause_of_bad_free(uint64_t address) const;
  std::vector<Buffer*> live() const;
  void report_leaks() const;

  const Ranges& ranges() const { return ranges_; }

  AddressSpace space;
  HostDefinedness host_definedness;

 private:
  Buffer& add(std::shared_ptr<Buffer> buffer);

  Machine& machine_;
  bool checking_;
  Ranges ranges_;
  std::map<uint64_t, std::shared_ptr<Buffer>> buffers_;  // by address
  std::vector<std::shared_ptr<Buffer>> released_;
};

}  // namespace heddle::device
