// Stands in for PyTorch's caching allocator. Each tensor has an allocation of its own, so its bounds are exact, it
// starts undefined, and a stale pointer meets freed memory.
//
// The real allocator hands a freed block to the next tensor of the same stream at once, whatever work still uses it.
// To find the races that follow from this, a new tensor inherits the uses of those that were freed in its stream, as
// if they had written all of it. `record_stream` takes a stream's uses out, as the real allocator waits for them.
//
// Of a block's size, only whether it is from the small or the large pool counts here. So a race may be reported between
// two tensors that would not have got the same block this time.
#pragma once

#include <array>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "device/streams/stream.h"

namespace heddle::device {

struct Machine;

class TensorAllocator {
 public:
  explicit TensorAllocator(Machine& machine) : machine_(machine) {}

  /// Refuses if the device is full.
  uint64_t allocate(Stream& stream, uint64_t size);
  void record_stream(uint64_t address, Stream& stream);
  void free(uint64_t address);

 private:
  struct Block {
    std::shared_ptr<Stream> home;
    std::vector<std::shared_ptr<Stream>> recorded;
    std::shared_ptr<void> share;  // of one that a capture allocated. Its graphs hold the others
  };
  /// A use of a freed tensor, for which the host has not waited.
  struct Legacy {
    std::shared_ptr<const TaskRecord> task;
    bool is_ordered = false;  // before the later work of the tensor's own stream
    std::shared_ptr<const TaskRecord> as_allocation;
  };
  struct Release {
    uint64_t address;
    Clock after;
    HostStack stack;
  };

  std::vector<Legacy>& legacies_of(const Stream& stream, uint64_t size);
  void bequeath(const Buffer& buffer, const Block& block);
  void inherit(Buffer& buffer, const Stream& stream);
  void release(uint64_t address);
  void release_unused();

  Machine& machine_;
  std::unordered_map<uint64_t, Block> blocks_;                                 // by address
  std::unordered_map<uint64_t, std::array<std::vector<Legacy>, 2>> legacies_;  // by Stream::id and pool
  std::deque<Release> releases_;                                               // that wait for queued work to run
};

/// The machine's lock guards it.

}  // namespace heddle::device
