#include "device/host/host_atomics.h"

#include "device/findings.h"
#include "device/machine.h"
#include "processor/stopped_thread.h"

namespace heddle::device {
namespace {

/// A footprint does not say which instruction touched which bytes, so all that could have must be atomics.
bool is_atomic_update(const Mark& mark) {
  const Visit& visit = *mark.visit;
  return mark.access.strong && mark.access.writes && mark.access.scope == Scope::sys && visit.task->kernel &&
         std::ranges::none_of(visit.use.pcs, [&](uint32_t pc) {
           const MemoryForm& form = visit.task->kernel->code[pc].memory;
           return form.kind == AccessKind::write && form.is_strong();
         });
}

}  // namespace

void check_host_atomic(Machine& machine, const Buffer& buffer, ByteRange addresses, uint64_t pc) {
  if (buffer.kind != Allocation::Kind::host || !processor::is_atomic_update(pc)) return;
  static auto& reported = *new std::set<uint64_t>;
  const ByteRange offsets{addresses.first - buffer.address, addresses.end - buffer.address};
  buffer.history.for_each(offsets, machine.queue.host(), [&](const Mark& mark, ByteRange bytes) {
    if (machine.queue.by_free().covers(mark.epoch())) return;
    if (!is_atomic_update(mark) || !reported.insert(pc).second) return;
    Finding finding{.kind = Kind::data_race,
                    .cause = "host-atomic-on-pinned-memory",
                    .sites = {site_of(mark), faulting_site(Role::atomic, pc)}};
    describe_task(finding, "first", mark);
    describe_allocation(finding, buffer, bytes.first);
    machine.journal.record(std::move(finding));
  });
}

}  // namespace heddle::device
