#include "device/order/dependent_launches.h"

#include "device/findings.h"
#include "device/machine.h"
#include "engine/exemptions.h"

namespace heddle::device {
namespace {

/// Whether the ledgers show that the instruction's accesses to the bytes come after those of the earlier task.
bool ledgers_order(Machine& machine, const Mark& earlier, const TaskRecord& later, uint32_t pc, ByteRange bytes) {
  const TaskRecord& first = *earlier.visit->task;
  if (!first.ledger || !later.ledger) return false;
  // The later launch counts the earlier among the tasks before it, which holds only after its wait.
  constexpr Epoch kNever{0, UINT32_MAX};
  bool is_ordered = true;
  const auto on_race = [&](const Ledger::Race& race) {
    is_ordered &= later.ledger->forms[race.later.entry->form].pc != pc;
  };
  for (uint64_t line = bytes.first / kLineBytes * kLineBytes; line < bytes.end; line += kLineBytes) {
    const PlaceId place = machine.races.order.exchange.places.of(earlier.visit->use.allocation->address + line);
    if (!first.ledger->compare(kNever, *later.ledger, place, Scope::gpu, on_race)) return false;
  }
  return is_ordered;
}

void report(Machine& machine, const Mark& earlier, const Mark& later, uint64_t offset, bool only_steers) {
  const TaskRecord &first = *earlier.visit->task, &task = *later.visit->task;
  const uint32_t pc = later.visit->use.pcs[0];
  const bool is_excused = !later.access.writes && is_exempt(Exemption::reads_before_dependency_wait, *task.kernel, pc);
  const Severity severity = only_steers || is_excused ? Severity::warning : Severity::error;
  if (!machine.races.conflicts.is_new(first, task, severity)) return;
  const bool is_hoisted = task.form_at(pc).non_coherent;
  Finding finding{.cause = is_hoisted ? Cause("read-only-load-in-dependent-launch") : "access-before-dependency-wait",
                  .severity = severity,
                  .in_library = is_excused,
                  .kernel = task.kernel->name,
                  .grid = task.grid,
                  .block = task.block,
                  .sites = {site_of(earlier), site_of(later), host_site(Role::launch, task.stack)},
                  .facts = {{"first_task", name_of(first)}}};
  if (first.epoch.chain != task.epoch.chain || first.epoch.time + 1 != task.epoch.time)
    finding.facts["further_back"] = name_of(first);
  describe_allocation(finding, *later.visit->use.allocation, offset);
  machine.journal.record(std::move(finding));
}

}  // namespace

bool triggers_dependents(const Kernel& kernel) {
  return std::ranges::any_of(kernel.sources, [](const Source& source) {
    return source.instruction->opcode == "griddepcontrol" && source.instruction->modifiers[0] == "launch_dependents";
  });
}

Overlap overlap_after(const TaskRecord& launch, const Overlap* own) {
  Overlap overlap = own != nullptr ? *own : Overlap{.ended = launch.known};
  overlap.issued.join(launch.epoch);
  return overlap;
}

void check_dependent_launch(Machine& machine, const std::shared_ptr<const TaskRecord>& task,
                            std::span<const AllocationUse> early, const Overlap& overlap,
                            const std::function<void(const TaskRecord&)>& follow_both) {
  Clock ended = overlap.ended;
  ended.join(task->awaited);
  ended.join(task->by_free);
  std::map<const Kernel*, bool> triggers;
  const auto compare = [&](const Mark& earlier, const Mark& later, ByteRange bytes) {
    const TaskRecord& first = *earlier.visit->task;
    if (!first.kernel || !overlap.issued.covers(first.epoch) || first.stream != task->stream) return;
    const uint32_t pc = later.visit->use.pcs[0];
    const MemoryForm& form = task->form_at(pc);
    const Conflict conflict = conflict_between(earlier.access, later.access, Scope::gpu);
    if (conflict == Conflict::none || conflict == Conflict::volatile_stores) return;
    if (conflict == Conflict::mixed_size && earlier.is_vague()) return;
    // Without a trigger, the next kernel starts only as this one's blocks exit, when their reads are over.
    const auto [triggering, is_new] = triggers.try_emplace(first.kernel.get());
    if (is_new) triggering->second = triggers_dependents(*first.kernel);
    if (!earlier.access.writes && !triggering->second) return;
    if (!form.non_coherent) follow_both(first);
    if (!form.non_coherent && ledgers_order(machine, earlier, *task, pc, bytes)) return;
    const bool steers =
        conflict == Conflict::volatile_data && (later.access.writes ? earlier.visit->only_steers : form.only_steers);
    report(machine, earlier, later, bytes.first, steers);
  };
  for (const AllocationUse& use : early) {
    const History& history = static_cast<const Buffer&>(*use.allocation).history;
    if (history.precedes(ended)) continue;
    const auto visit = std::make_shared<const Visit>(task, use);
    for (const UseList& list : kUseLists) {
      for (const ByteRange range : use.*list.ranges)
        history.for_each(range, ended,
                         [&](const Mark& earlier, ByteRange bytes) { compare(earlier, {visit, list}, bytes); });
    }
  }
}

}  // namespace heddle::device
