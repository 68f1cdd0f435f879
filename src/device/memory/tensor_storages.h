// The storage of PyTorch's tensors is lent for one launch at a time, but its uses have to be remembered until the host
// has waited for them. PyTorch's own operators run on the CPU; they enter the streams only as what they would touch.
#pragma once

#include <map>
#include <set>
#include <span>

#include "device/memory/memory.h"
#include "device/streams/work.h"

namespace heddle::device {

struct Machine;

/// How an operator uses one tensor. Python lays it out in the same way.
struct TensorUse {
  uint64_t storage, storage_bytes;
  uint64_t offset, element_bytes;
  uint64_t axes;
  const uint64_t *sizes, *strides;  // in elements
  uint64_t writes;
};

class TensorStorages {
 public:
  explicit TensorStorages(Machine& machine) : machine_(machine) {}

  /// Gives a buffer that has just been lent the earlier uses of its bytes.
  void resume(Buffer& loan);
  /// Ends a loan, without the host waiting for anything. Its launches must have run.
  void take_back(Buffer& loan);
  /// The storage at this address has been freed, or is new.
  void forget(uint64_t address) { records_.erase(address); }
  NativeWork operator_of(const char* name, std::span<const TensorUse> uses);

 private:
  Buffer& record_of(uint64_t address, uint64_t size);

  Machine& machine_;
  std::map<uint64_t, Buffer> records_;  // by address; none is in the address space
  std::set<std::string, std::less<>> names_;
};

}  // namespace heddle::device
