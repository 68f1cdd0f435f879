#include "device/host/arrivals.h"

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

/// No alignment leaves a longer gap between fields, unless the program asks for it.
constexpr uint64_t kLongestPadding = 15;

struct Gaps {
  uint64_t count = 0, bytes = 0;
  ByteRange span{~uint64_t{0}, 0};

  void add(ByteRange gap) {
    ++count;
    bytes += gap.end - gap.first;
    span = {std::min(span.first, gap.first), std::max(span.end, gap.end)};
  }
};

/// The bytes that nothing wrote, but for what looks like the padding of structs.
Gaps unwritten_elements(const Buffer& source, const std::vector<ByteRange>& ranges) {
  Gaps all, long_ones;
  uint64_t copied = 0;
  bool whole_elements = source.stores.size != 0 && !source.stores.are_fields && !source.stores.are_vectors;
  for (const ByteRange range : ranges) {
    copied += range.end - range.first;
    source.definedness.for_each_unwritten(range.first, range.end - range.first, [&](uint64_t first, uint64_t end) {
      all.add({first, end});
      if (end - first > kLongestPadding) long_ones.add({first, end});
      whole_elements = whole_elements && (end - first) % source.stores.size == 0;
    });
  }
  // Padding comes back with every element, and is the smaller part of it.
  const bool recurs = all.count > 2 && all.bytes < copied / 2;
  return all.bytes == copied || (whole_elements && !recurs) ? all : long_ones;
}

void warn_of_unwritten(Machine& machine, const Buffer& source, const Gaps& gaps, const HostStack& stack) {
  Finding finding{.kind = Kind::uninitialized_read,
                  .cause = "copy-of-unwritten-memory",
                  .severity = Severity::warning,
                  .sites = {host_site(Role::copy, stack)}};
  const uint64_t size = source.stores.size;
  const bool in_elements = size != 0 && !source.stores.are_fields && gaps.bytes % size == 0;
  const uint64_t unit = in_elements ? size : 1;
  finding.facts[in_elements ? "elements" : "bytes"] = std::to_string(gaps.bytes / unit);
  if (in_elements) finding.facts["element_size"] = std::to_string(size);
  finding.facts["first"] = std::to_string(gaps.span.first / unit);
  finding.facts["last"] = std::to_string((gaps.span.end - 1) / unit);
  if (in_elements && gaps.bytes == size) finding.facts["only"] = finding.facts["first"];
  if (gaps.count > 1) finding.facts["runs"] = std::to_string(gaps.count);
  describe_allocation(finding, source, gaps.span.first);
  machine.journal.record(std::move(finding));
}

void note_stores(Buffer::Stores& stores, const Kernel& kernel, const AllocationUse& use) {
  for (const uint32_t pc : use.pcs) {
    const Instruction& instruction = kernel.code[pc];
    if (instruction.op != Op::store && instruction.op != Op::atomic) continue;
    const MemoryForm& form = instruction.memory;
    stores.are_fields |= stores.size != 0 && stores.size != form.element_size;
    stores.are_vectors |= form.elements > 1;
    stores.size = form.element_size;
  }
}

}  // namespace

bool report_computed_undefined(Machine& machine, const Allocation& allocation, ByteRange bytes, Site arrival,
                               Severity severity) {
  const auto offset = allocation.definedness.first_computed(bytes.first, bytes.end - bytes.first);
  if (!offset) return false;
  Finding finding{.kind = Kind::uninitialized_read,
                  .cause = "undefined-value-reaches-host",
                  .severity = severity,
                  .sites = {std::move(arrival)}};
  if (const OriginId id = allocation.definedness.origin(*offset); id.index != 0 && !id.raced) {
    const UndefinedOrigin& origin = origin_of(id);
    finding.kernel = origin.kernel;
    finding.sites.insert(finding.sites.begin(), origin.site);
    describe_origin(finding, origin);
  }
  describe_allocation(finding, allocation, *offset);
  machine.journal.record(std::move(finding));
  return true;
}

bool check_copy_to_host(Machine& machine, const Buffer& source, const std::vector<ByteRange>& ranges,
                        const HostStack& stack) {
  if (source.definedness.all_defined()) return false;
  for (const ByteRange range : ranges) {
    if (source.definedness.first_computed(range.first, range.end - range.first))
      return report_computed_undefined(machine, source, range, host_site(Role::copy, stack));
  }
  if (const Gaps gaps = unwritten_elements(source, ranges); gaps.count != 0)
    warn_of_unwritten(machine, source, gaps, stack);
  return false;
}

void follow_definedness(Machine& machine, const TaskRecord& task, Buffer& buffer, const AllocationUse& use) {
  if (!buffer.definedness.all_defined() && use.is_written()) {
    if (task.kernel) note_stores(buffer.stores, *task.kernel, use);
    if (buffer.registered) {
      // A tensor may be padded scratch memory that the host never looks at.
      if (buffer.definedness.first_computed(0, buffer.size)) {
        report_computed_undefined(machine, buffer, {0, buffer.size}, host_site(Role::launch, task.stack),
                                  buffer.view ? Severity::warning : Severity::error);
      }
      buffer.definedness.define(0, buffer.size);
    }
    buffer.definedness.settle();
  }
  if (buffer.host_can_touch() && !buffer.registered) machine.memory.host_definedness.note_device_use(buffer, use);
}

}  // namespace heddle::device
