// Catches host code that touches pinned or managed memory before it has waited for the device.
//
// Pages that unawaited tasks have used are protected in the program's view. A fault there is judged against the
// allocation's history, to the byte; host_faults.h then lets the instruction through. What this can miss:
// - An instruction is judged by the first byte that it touches on a page.
// - Registered memory shares its first and last page with other data, so those stay open. Writes there are found by
//   comparing bytes, without a line; reads are not found.
// - The host's atomics look like plain accesses, so any access to a word that the device touches only with
//   system-scope atomics or volatile is taken to be one.
#pragma once

#include <atomic>
#include <chrono>
#include <map>
#include <set>

#include "device/host/host_bounds.h"
#include "device/memory/memory.h"

namespace heddle::device {

struct Machine;

/// The host code that is stopped at `pc` in a signal handler, or else that is calling heddle if `pc` is 0.
Site faulting_site(Role role, uint64_t pc);

class HostGuard {
 public:
  explicit HostGuard(Machine& machine) : bounds(machine), machine_(machine) {}

  /// Registered memory has only the program's view, so it is opened while a task runs.
  class Opening {
   public:
    explicit Opening(HostGuard& guard) : guard_(guard) { guard_.open_registered(); }
    Opening(const Opening&) = delete;
    Opening& operator=(const Opening&) = delete;
    ~Opening() { guard_.close_registered(); }

   private:
    HostGuard& guard_;
  };

  /// A task has made this use of the buffer.
  void protect(Buffer& buffer, const AllocationUse& use);
  /// The host has waited for something.
  void relax();
  void forget(const Buffer& buffer);
  /// Looks for writes to the edges of registered memory. To be called before the host's clock moves.
  void check_registered();
  /// The host has made a call during which the device has to make progress.
  void note_progress();

  /// A rough test that needs no lock: a thread that only prints should not wait for a launch to end.
  bool may_guard(uint64_t address) const {
    return in_host_range(address) || (address >= lowest_registered_ && address < end_of_registered_);
  }
  /// The buffer with protected pages that holds the address or shares its page.
  Buffer* guarding(uint64_t address) const;
  /// Reports the access if it is too early. `pc` is the instruction, or 0 for a system call. Returns the value that a
  /// read is to see in place of the device's.
  std::optional<Signal> judge(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc);
  /// Lets the program at the pages of these addresses, until `close`.
  void open(const Buffer& buffer, ByteRange addresses);
  void close(const Buffer& buffer, ByteRange addresses);
  /// In place of those two, for an access that goes round the page. Opens it only if the next need not fault.
  void reconsider(const Buffer& buffer, uint64_t address, bool writes);

  HostBounds bounds;

 private:
  enum class Level : uint8_t { open, read_only, closed };
  struct Guarded {
    Buffer* buffer = nullptr;
    uint64_t first_page = 0;       // an address
    std::vector<Level> pages;      // those that the buffer has to itself
    std::vector<std::byte> edges;  // a copy of its bytes on the other pages
    bool is_in_use = false;        // by a task, rather than only watched for its undefined bytes
  };
  struct Poll {
    uint64_t reads = 0, calls = 0;
    std::chrono::steady_clock::time_point since;
  };

  static ByteRange pages_of(const Guarded& guarded, ByteRange addresses);
  /// `at_most` limits its own levels. A page that `bounds` keeps closed stays so unless `for_step`.
  void apply(const Guarded& guarded, ByteRange pages, Level at_most, bool for_step = false) const;
  void raise(Guarded& guarded, ByteRange offsets, Level level) const;
  void refresh(Guarded& guarded, ByteRange pages) const;
  void lower(Guarded& guarded) const;
  void open_registered();
  void close_registered();
  std::optional<Signal> poll(Buffer& buffer, const Mark& signaller, uint64_t address, uint64_t pc);
  void report(Kind kind, Cause cause, const Buffer& buffer, const Mark& mark, uint64_t offset, Site site);

  Machine& machine_;
  std::map<uint64_t, Guarded> guarded_;  // by address
  std::set<uint64_t> registered_;        // the keys of those that are registered
  std::atomic<uint64_t> lowest_registered_ = ~uint64_t{0}, end_of_registered_ = 0;
  bool registered_are_open_ = false;
  std::map<uint64_t, Poll> polls_;  // by address
  Clock announced_;                 // launches whose flag the host has seen, which may still be suspended
  std::set<uint64_t> host_written_;
  std::set<std::pair<uint64_t, std::vector<void*>>> reported_;  // the host's instruction, and the task's stack
};

}  // namespace heddle::device
