#include "device/host/host_definedness.h"

#include <fmt/format.h>

#include "device/host/arrivals.h"
#include "device/machine.h"
#include "engine/fault.h"
#include "processor/stopped_thread.h"

namespace heddle::device {
namespace {

// Each costs two signals, so this is some tens of seconds.
constexpr uint64_t kMostHarmlessAccesses = 2'000'000;

ByteRange pages_around(ByteRange addresses) { return {page_of(addresses.first), round_up(addresses.end, kPageBytes)}; }

/// The buffer has them to itself.
ByteRange pages_of(const Buffer& buffer) { return pages_around({buffer.address, buffer.address + buffer.size}); }

/// The offsets of those addresses that are the buffer's.
ByteRange offsets_in(const Buffer& buffer, ByteRange addresses) {
  const auto offset_of = [&](uint64_t address) {
    return std::clamp(address, buffer.address, buffer.address + buffer.size) - buffer.address;
  };
  return {offset_of(addresses.first), offset_of(addresses.end)};
}

void define(Buffer& buffer, ByteRange addresses) {
  const auto [first, end] = offsets_in(buffer, addresses);
  buffer.definedness.define(first, end - first);
}

PageWatch watch_for(const Buffer& buffer, ByteRange addresses) {
  const auto [first, end] = offsets_in(buffer, addresses);
  if (!buffer.definedness.first_undefined(first, end - first)) return PageWatch::nothing;
  return buffer.definedness.first_computed(first, end - first) ? PageWatch::reads_and_writes : PageWatch::writes;
}

}  // namespace

void HostDefinedness::add(Buffer& buffer) {
  if (buffer.size != 0) untouched_[pages_of(buffer).first] = {pages_of(buffer).end, &buffer};
}

void HostDefinedness::forget(const Buffer& buffer) {
  if (!buffer.host_can_touch() || buffer.registered) return;
  take_untouched(pages_of(buffer));
  watches_.erase(buffer.address);
}

ByteRange HostDefinedness::take_untouched(ByteRange addresses) {
  auto run = untouched_.upper_bound(addresses.first);
  if (run != untouched_.begin() && std::prev(run)->second.end > addresses.first) --run;
  ByteRange taken{addresses.end, addresses.first};
  while (run != untouched_.end() && run->first < addresses.end) {
    const auto [first, rest] = *run;
    run = untouched_.erase(run);
    if (first < addresses.first) untouched_[first] = {addresses.first, rest.buffer};
    if (rest.end > addresses.end) untouched_[addresses.end] = rest;
    taken = {std::min(taken.first, std::max(first, addresses.first)), std::min(rest.end, addresses.end)};
  }
  return taken;
}

void HostDefinedness::find_host_writes(const Buffer& buffer) { find_host_writes(pages_of(buffer)); }

void HostDefinedness::find_host_writes(ByteRange addresses) {
  const Ranges& ranges = machine_.memory.ranges();
  uint64_t touched = 0;  // no page between the last run and this one is
  for (auto run = untouched_.lower_bound(addresses.first); run != untouched_.end() && run->first < addresses.end;) {
    if (touched <= run->first) touched = ranges.next_touched_page(run->first);
    if (touched >= run->second.end) {
      ++run;
      continue;
    }
    Buffer& buffer = *run->second.buffer;
    const uint64_t end = std::min(ranges.next_untouched_page(touched), run->second.end);
    define(buffer, {touched, end});
    buffer.definedness.settle();
    take_untouched({touched, end});
    run = untouched_.lower_bound(end);
  }
}

void HostDefinedness::review(const Buffer& buffer, ByteRange pages) {
  if (buffer.definedness.all_defined()) {
    watches_.erase(buffer.address);
    return;
  }
  const ByteRange all = pages_of(buffer);
  for (uint64_t page = pages.first; page < pages.end; page += kPageBytes) {
    const PageWatch watch = watch_for(buffer, {page, page + kPageBytes});
    if (watch == PageWatch::nothing && !watches_.contains(buffer.address)) continue;
    std::vector<PageWatch>& watches = watches_[buffer.address];
    watches.resize((all.end - all.first) / kPageBytes);
    watches[(page - all.first) / kPageBytes] = watch;
  }
}

// The guard protects the same pages: from the first to the last of each list.
void HostDefinedness::note_device_use(Buffer& buffer, const AllocationUse& use) {
  for (const UseList& list : kUseLists) {
    const std::vector<ByteRange>* ranges = &(use.*list.ranges);
    if (ranges->empty()) continue;
    const ByteRange pages = pages_around({buffer.address + ranges->front().first, buffer.address + ranges->back().end});
    const ByteRange taken = take_untouched(pages);
    review(buffer, list.access.writes ? pages : taken);
  }
}

void HostDefinedness::note_host_access(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc) {
  const std::span<const PageWatch> watches = watches_of(buffer);
  if (watches.empty()) return;
  if (pc != 0 && addresses.end == addresses.first + 1) addresses.end = addresses.first + processor::access_width(pc);
  const ByteRange bytes = offsets_in(buffer, addresses);
  if (bytes.first == bytes.end) return;
  const ByteRange pages = pages_around({buffer.address + bytes.first, buffer.address + bytes.end});
  const bool is_beside_results =
      watches[(pages.first - pages_of(buffer).first) / kPageBytes] == PageWatch::reads_and_writes;
  if (is_beside_results && ++harmless_accesses_ > kMostHarmlessAccesses) {
    machine_.journal.incomplete(fmt::format(
        "{} holds values that were computed from undefined ones, and the host has used the bytes beside them too often "
        "for heddle to watch. Give the kernel's inputs a value, padding included",
        name_of(buffer)));
  } else if (writes) {
    define(buffer, addresses);
    for (uint64_t page = pages.first; page < pages.end; page += kPageBytes) {
      if (watch_for(buffer, {page, page + kPageBytes}) == PageWatch::writes) define(buffer, {page, page + kPageBytes});
    }
    buffer.definedness.settle();
    return review(buffer, pages);
  } else if (watch_for(buffer, addresses) != PageWatch::reads_and_writes) {
    return;
  } else {
    report_computed_undefined(machine_, buffer, bytes, faulting_site(Role::read, pc));
  }
  // The rest of the loop that made this access would only say the same.
  define(buffer, pages_of(buffer));
  watches_.erase(buffer.address);
}

std::span<const PageWatch> HostDefinedness::watches_of(const Buffer& buffer) const {
  const auto found = watches_.find(buffer.address);
  return found == watches_.end() ? std::span<const PageWatch>() : found->second;
}

}  // namespace heddle::device
