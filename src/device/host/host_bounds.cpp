#include "device/host/host_bounds.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/mman.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

#include "device/findings.h"
#include "device/machine.h"
#include "processor/stopped_thread.h"
#include "support/assert.h"

namespace heddle::device {
namespace {

constexpr std::byte kPattern{0xa5};
// A loop that starts too low does so at once. One that runs too far first passes the rest of the buffer on that page.
constexpr unsigned kStepsBelow = 4, kStepsAbove = 1024;
// Of the buffers that one call makes with one size.
constexpr unsigned kMostSteppedAlike = 4;
constexpr uint64_t kMostSteps = 1 << 16;

void protect(uint64_t page, int protection) {
  if (mprotect(as_pointer(page), kPageBytes, protection) != 0)
    stop("too many pieces of pinned or managed memory are in use at once; raise the sysctl vm.max_map_count");
}

/// The C library's searches and comparisons read whole vectors wherever that stays on the page. Its copies do not.
bool may_read_ahead(uint64_t pc) {
  static void* const library = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
  static const std::array copies{dlsym(library, "memmove"), dlsym(library, "memcpy")};
  const auto function_at = [](void* code) { return _Unwind_FindEnclosingFunction(static_cast<char*>(code) + 1); };
  Dl_info reader, copier;
  return dladdr(as_pointer(pc), &reader) != 0 && dladdr(copies[0], &copier) != 0 &&
         reader.dli_fbase == copier.dli_fbase &&
         std::ranges::none_of(copies, [&](void* copy) { return function_at(copy) == function_at(as_pointer(pc)); });
}

void report(Machine& machine, Cause cause, const Allocation& buffer, uint64_t address, std::vector<Site> sites) {
  Finding finding{.kind = Kind::memory_error, .cause = cause, .sites = std::move(sites)};
  describe_allocation(finding, buffer, address - buffer.address);
  machine.journal.record(std::move(finding));
}

void report_access(Machine& machine, const Allocation& buffer, uint64_t address, bool writes, uint64_t pc) {
  report(machine, buffer.freed ? Cause("host-use-after-free") : "host-out-of-bounds", buffer, address,
         {faulting_site(writes ? Role::write : Role::read, pc)});
}

}  // namespace

bool report_stray_access(Machine& machine, uint64_t address, bool writes, uint64_t pc) {
  const auto nearest = machine.memory.space.nearest(address);
  if (!nearest) {
    report_memory_error(machine, "host-out-of-bounds", faulting_site(writes ? Role::write : Role::read, pc), address);
    return false;
  }
  report_access(machine, *nearest, address, writes, pc);
  return mprotect(as_pointer(page_of(address)), kPageBytes, PROT_READ | PROT_WRITE) == 0;
}

void HostBounds::add(Buffer& buffer, bool can_close) {
  const uint64_t first = buffer.address, end = first + buffer.size;
  if (first % kPageBytes == 0 && end % kPageBytes == 0) return;
  const bool is_stepped = can_close && steps_ < kMostSteps &&
                          ++buffers_made_[{buffer.allocated_at.returns, buffer.size}] <= kMostSteppedAlike;
  // The first step writes the pattern. To write it now would make the page count as touched.
  const unsigned least = can_close ? 1 : 0;
  add_margin(buffer, {page_of(first), first}, is_stepped ? kStepsBelow : least);
  add_margin(buffer, {end, round_up(end, kPageBytes)}, is_stepped ? kStepsAbove : least);
}

void HostBounds::add_margin(Buffer& buffer, ByteRange addresses, unsigned steps) {
  if (addresses.first == addresses.end) return;
  const auto [entry, is_new] = margins_.try_emplace(page_of(addresses.first), Margin{&buffer, addresses, steps});
  HEDDLE_ASSERT(is_new);
  if (steps != 0) {
    protect(entry->first, PROT_NONE);
  } else {
    write_pattern(entry->second);
  }
}

std::ranges::subrange<HostBounds::Margins::iterator> HostBounds::margins_on(ByteRange addresses) {
  return {margins_.lower_bound(page_of(addresses.first)),
          margins_.lower_bound(std::max(addresses.first, addresses.end))};
}

void HostBounds::remove(const Buffer& buffer) {
  const ByteRange addresses{buffer.address, buffer.address + buffer.size};
  // A module's variables stay readable, for the program's destructors.
  if (buffer.internal) open_for_good(addresses);
  const auto margins = margins_on(addresses);
  for (auto& [page, margin] : margins) check_pattern(margin, 0);
  margins_.erase(margins.begin(), margins.end());
}

void HostBounds::check_patterns() {
  for (auto& [page, margin] : margins_) check_pattern(margin, 0);
}

void HostBounds::write_pattern(Margin& margin) {
  const auto [first, end] = margin.addresses;
  std::fill_n(margin.buffer->bytes + static_cast<int64_t>(first - margin.buffer->address), end - first, kPattern);
  margin.has_pattern = true;
}

void HostBounds::check_pattern(Margin& margin, uint64_t pc) {
  if (!margin.has_pattern) return;
  const auto [first, end] = margin.addresses;
  const std::span bytes(margin.buffer->bytes + static_cast<int64_t>(first - margin.buffer->address), end - first);
  if (bytes[0] == kPattern && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0) return;
  const uint64_t address =
      first + (std::ranges::find_if(bytes, [](std::byte it) { return it != kPattern; }) - bytes.begin());
  if (pc != 0) {
    report_access(machine_, *margin.buffer, address, true, pc);
  } else {
    report(machine_, "host-wrote-out-of-bounds", *margin.buffer, address, {});
  }
  write_pattern(margin);
}

Buffer* HostBounds::owner(uint64_t address) const {
  const auto found = margins_.find(page_of(address));
  return found == margins_.end() ? nullptr : found->second.buffer;
}

bool HostBounds::keeps_closed(uint64_t page) const {
  const auto found = margins_.find(page);
  return found != margins_.end() && found->second.steps_left != 0;
}

void HostBounds::open(const Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc) {
  if (buffer.registered) return;
  const bool leaves = !buffer.contains(addresses.first, addresses.end - addresses.first);
  if (leaves && (writes || !may_read_ahead(pc))) {
    const bool starts_inside = buffer.contains(addresses.first, 1);
    report_access(machine_, buffer, starts_inside ? buffer.address + buffer.size : addresses.first, writes, pc);
  }
  // A mutex lives there, perhaps, and the system must be able to read its word.
  const bool locks = processor::is_atomic_update(pc);
  for (auto& [page, margin] : margins_on(addresses)) {
    if (!margin.has_pattern) write_pattern(margin);
    check_pattern(margin, 0);
    if (margin.steps_left == 0) continue;
    protect(page, PROT_READ | PROT_WRITE);
    margin.steps_left = locks ? 0 : margin.steps_left - 1;
    ++steps_;
  }
}

void HostBounds::close(ByteRange addresses, uint64_t pc) {
  for (auto& [page, margin] : margins_on(addresses)) {
    check_pattern(margin, pc);
    if (margin.steps_left != 0) protect(page, PROT_NONE);
  }
}

void HostBounds::open_for_good(ByteRange addresses) {
  for (auto& [page, margin] : margins_on(addresses)) {
    if (!margin.has_pattern) write_pattern(margin);
    if (std::exchange(margin.steps_left, 0) != 0) protect(page, PROT_READ | PROT_WRITE);
  }
}

}  // namespace heddle::device
