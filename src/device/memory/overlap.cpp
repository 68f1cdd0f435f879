#include "device/memory/overlap.h"

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

uint64_t start_of(uint64_t row, Pitched layout, Extent extent) {
  return layout.address + (row % extent.height * layout.row) + (row / extent.height * layout.slice);
}

/// The rows of each end ascend, so they can be merged. Rows that only interleave do not overlap.
std::optional<uint64_t> first_shared_byte(const CopyWork& work) {
  const Extent extent = work.extent;
  const uint64_t rows = extent.height * extent.depth;
  const auto ends_before = [&](Pitched first, Pitched second) {
    return start_of(rows - 1, first, extent) + extent.width <= second.address;
  };
  if (ends_before(work.to, work.from) || ends_before(work.from, work.to)) return std::nullopt;
  for (uint64_t to_row = 0, from_row = 0; to_row < rows && from_row < rows;) {
    const uint64_t to = start_of(to_row, work.to, extent), from = start_of(from_row, work.from, extent);
    if (std::max(to, from) - std::min(to, from) < extent.width) return std::max(to, from);
    ++(to < from ? to_row : from_row);
  }
  return std::nullopt;
}

bool copies_each_byte_to_itself(const CopyWork& work) {
  return work.to.address == work.from.address && (work.extent.height == 1 || work.to.row == work.from.row) &&
         (work.extent.depth == 1 || work.to.slice == work.from.slice);
}

}  // namespace

void report_overlap(Machine& machine, const CopyWork& work) {
  const auto address = work.extent.bytes() != 0 ? first_shared_byte(work) : std::nullopt;
  if (!address) return;
  const bool harmless = copies_each_byte_to_itself(work);
  Finding finding{.kind = Kind::api_misuse,
                  .cause = harmless ? Cause("copy-onto-itself") : "copy-overlaps",
                  .severity = harmless ? Severity::warning : Severity::error,
                  .sites = {host_site(Role::copy)}};
  if (const Buffer* buffer = machine.memory.find(*address)) {
    describe_allocation(finding, *buffer, *address - buffer->address);
  }
  machine.journal.record(std::move(finding));
}

}  // namespace heddle::device
