// Catches host code that runs off the ends of pinned or managed memory, or uses it after it was freed.
//
// The program can touch only the pages of live buffers, which leaves the rest of a buffer's first and last page: its
// margins. Those pages stay closed at first, and host_faults.h steps through each access to them. A step costs two
// signals, so buffers are placed with fewer than 256 of their bytes on the page of the upper margin, and each page is
// opened after a number of steps. The margins hold a pattern, so a later write is still found, though without a line.
//
// What this can miss: a read of a margin once its page is open, or one that starts within the buffer.
#pragma once

#include <map>
#include <ranges>

#include "device/memory/memory.h"

namespace heddle::device {

struct Machine;

/// For a fault in the host range, on a page that belongs to no live buffer. Returns whether the program can go on.
bool report_stray_access(Machine& machine, uint64_t address, bool writes, uint64_t pc);

class HostBounds {
 public:
  explicit HostBounds(Machine& machine) : machine_(machine) {}

  /// Unless `can_close`, the margins only get their pattern.
  void add(Buffer& buffer, bool can_close);
  /// Checks the pattern for the last time.
  void remove(const Buffer& buffer);
  void check_patterns();

  /// The buffer that has a margin on this address's page, or null.
  Buffer* owner(uint64_t address) const;
  bool keeps_closed(uint64_t page) const;

  /// Reports the instruction at `pc` if it leaves the buffer, and lets it at these addresses until `close`.
  void open(const Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc);
  void close(ByteRange addresses, uint64_t pc);
  /// For a system call, which would fail on a closed page.
  void open_for_good(ByteRange addresses);

 private:
  struct Margin {
    Buffer* buffer = nullptr;
    ByteRange addresses;
    unsigned steps_left = 0;  // the page is closed while there are any
    bool has_pattern = false;
  };
  using Margins = std::map<uint64_t, Margin>;  // by page

  std::ranges::subrange<Margins::iterator> margins_on(ByteRange addresses);
  void add_margin(Buffer& buffer, ByteRange addresses, unsigned steps);
  static void write_pattern(Margin& margin);
  void check_pattern(Margin& margin, uint64_t pc);

  Machine& machine_;
  Margins margins_;
  std::map<std::pair<std::vector<void*>, uint64_t>, unsigned> buffers_made_;  // by stack and size
  uint64_t steps_ = 0;
};

}  // namespace heddle::device
