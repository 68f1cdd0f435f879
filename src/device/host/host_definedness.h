// Undefined values in pinned and managed memory, which the host reads and writes without telling anyone.
//
// What CUDA writes is tracked by the byte, as in any other memory. The host's part is learnt in two ways:
// - A page that nothing has touched is a hole in the file behind the host range. If it is no longer one when the
//   device's next work starts, the host has touched it.
// - A page that the device has used stays protected (host_guard.h) while it has undefined bytes: against writes, and
//   if some were computed, against reads too. So a result is reported when the host reads it, and padding never is.
// Either way the host defines a whole page at once, which is what this misses.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "device/order/history.h"

namespace heddle::device {

struct Machine;

struct Buffer;

/// Which of the host's accesses to a page have to be seen.
enum class PageWatch : uint8_t { nothing, writes, reads_and_writes };

class HostDefinedness {
 public:
  explicit HostDefinedness(Machine& machine) : machine_(machine) {}

  /// The buffer is new, and wholly undefined.
  void add(Buffer& buffer);
  void forget(const Buffer& buffer);

  /// To be called before the device reads or writes the buffer, or any buffer.
  void find_host_writes(const Buffer& buffer);
  void find_host_writes() { find_host_writes({0, ~uint64_t{0}}); }
  void note_device_use(Buffer& buffer, const AllocationUse& use);
  /// `pc` is the instruction, or 0 for a system call. A range of one byte stands for all that the instruction touches.
  void note_host_access(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc);

  /// By page; empty if none is watched.
  std::span<const PageWatch> watches_of(const Buffer& buffer) const;

 private:
  struct Untouched {
    uint64_t end = 0;
    Buffer* buffer = nullptr;
  };

  void find_host_writes(ByteRange addresses);
  /// Returns the first to the last of these pages that were untouched until now.
  ByteRange take_untouched(ByteRange addresses);
  void review(const Buffer& buffer, ByteRange pages);

  Machine& machine_;
  std::map<uint64_t, Untouched> untouched_;                       // runs of whole pages, by address
  std::unordered_map<uint64_t, std::vector<PageWatch>> watches_;  // by the buffer's address
  uint64_t harmless_accesses_ = 0;
};

}  // namespace heddle::device
