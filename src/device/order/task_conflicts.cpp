#include "device/order/task_conflicts.h"

#include <fmt/format.h>

#include "device/findings.h"
#include "device/machine.h"
#include "screen/ranges.h"

namespace heddle::device {

struct TaskConflicts::Suspect {
  Mark earlier, later;
  ByteRange bytes;
};

struct TaskConflicts::Race {
  const Suspect& suspect;
  Ledger::Race exact;  // without parties if neither task has a ledger
  uint64_t offset;
};

namespace {

struct Verdict {
  Cause cause;
  Severity severity = Severity::error;
};

/// One of the two accesses, as exactly as it is known.
struct Side {
  const Mark& mark;
  Ledger::Party party;

  const TaskRecord& task() const { return *mark.visit->task; }
  const Ledger::Form* form() const { return party.entry ? &task().ledger->forms[party.entry->form] : nullptr; }
  AccessClass access() const { return party.entry ? form()->access() : mark.access; }
  bool is_atomic() const { return party.entry && form()->memory.kind == AccessKind::atomic; }
  bool seeds_cas() const { return party.entry && form()->memory.seeds_cas; }
  bool only_steers() const {
    return !access().writes && (party.entry ? form()->memory.only_steers : mark.visit->only_steers);
  }
};

/// Calls `visit(offset, place, bytes)` for each line of the range.
template <class Visitor>
void for_each_line(const Visit& visit, ByteRange range, const Places& places, Visitor on_line) {
  for (uint64_t line = range.first / kLineBytes * kLineBytes; line < range.end; line += kLineBytes) {
    const uint64_t first = std::max(range.first, line) - line, end = std::min<uint64_t>(range.end - line, kLineBytes);
    const LineBytes bytes = (~LineBytes{0} >> (kLineBytes - (end - first))) << first;
    on_line(line, visit.origin ? line : places.of(visit.use.allocation->address + line), bytes);
  }
}

/// A ledger lacks a line if the memory has been shared since.
const Ledger* ledger_of(const TaskRecord& task, PlaceId line) {
  return task.ledger && !task.ledger->at(line).empty() ? task.ledger.get() : nullptr;
}

Ledger::Stranger stranger(AccessClass access, LineBytes bytes, Scope distance) {
  access.element_size = access.size = 0;
  return {access, bytes, distance};
}

bool changes(const Visit& visit, ByteRange bytes) {
  const uint64_t base = visit.use.allocation->address - visit.origin.value_or(0);
  const std::vector<Signal>& signals = visit.task->signals;
  return signals.size() >= kMaxSignals || std::ranges::any_of(signals, [&](const Signal& signal) {
           return signal.address < base + bytes.end && base + bytes.first < signal.address + signal.size;
         });
}

bool polls(const Visit& visit, uint64_t offset) {
  return overlap(visit.use.strong_reads, std::array{ByteRange{offset, offset + 1}});
}

bool is_in_graph(const TaskRecord& task) { return task.stream.starts_with(kInGraph); }

/// Some mistakes in where work is sent look like a missing event.
void diagnose(Finding& finding, const TaskRecord& first, const TaskRecord& second, const Buffer& buffer) {
  if (finding.cause == "unordered-graph-nodes" && first.stream != second.stream)
    finding.facts["diagnosis"] = "different-graphs";
  const TaskRecord& stray = first.device == buffer.device ? second : first;
  const TaskRecord& at_home = first.device == buffer.device ? first : second;
  if (finding.cause != "unordered-streams" || buffer.kind != Allocation::Kind::device || !stray.kernel ||
      stray.device == buffer.device || at_home.device != buffer.device)
    return;
  // A kernel that waits for others, as an all-reduce does, reaches their memory on purpose.
  if (std::ranges::any_of(stray.kernel->code, &Instruction::waits)) return;
  finding.facts["diagnosis"] = "wrong-device";
  finding.facts["stray_task"] = name_of(stray);
  finding.facts["stray_device"] = std::to_string(stray.device);
  finding.facts["home_device"] = std::to_string(buffer.device);
}

Cause cause_of_unordered(const Side& earlier, const Side& later, std::optional<Cure> cure) {
  const TaskRecord &first = earlier.task(), &second = later.task();
  const auto has_fences = [](const TaskRecord& task) { return task.ledger && !task.ledger->only_relaxed; };
  if (cure || (has_fences(first) && has_fences(second))) return "launches-do-not-synchronize";
  if (first.foreign) return "unordered-processes";
  if (static_cast<const Buffer*>(later.mark.visit->use.allocation)->view) return "unordered-torch-streams";
  return is_in_graph(first) && is_in_graph(second) ? Cause("unordered-graph-nodes") : "unordered-streams";
}

Verdict verdict_on(const Side& earlier, const Side& later, const Ledger::Race& race, bool is_ancestor) {
  const TaskRecord &first = earlier.task(), &second = later.task();
  if (second.by_free.covers(first.epoch)) return {"ordered-only-by-free", Severity::warning};
  if (first.role == Role::allocation) return {"use-not-after-allocation"};
  if (second.role == Role::free) return {"free-not-after-use"};
  if (race.conflict == Conflict::narrow_scope)
    return {first.gpu == second.gpu ? Cause("narrow-atomic") : "scope-excludes-peer"};
  if (race.conflict == Conflict::mixed_size)
    return {"mixed-size", earlier.is_atomic() && later.is_atomic() ? Severity::warning : Severity::error};
  if ((earlier.seeds_cas() && later.is_atomic()) || (later.seeds_cas() && earlier.is_atomic()))
    return {"plain-load-seeds-cas", Severity::warning};
  if (race.conflict == Conflict::non_coherent && !is_ancestor && !second.ledger->only_relaxed)
    return {"read-only-load-of-running-kernel"};
  if (race.cure == Cure::warp_sync) return {"ordered-by-shuffle", Severity::warning};
  if (race.conflict == Conflict::volatile_data) {
    if (race.cure == Cure::acquire) return {"volatile-without-acquire", Severity::warning};
    if (earlier.only_steers() || later.only_steers()) return {"volatile-hint", Severity::warning};
  }
  return {is_ancestor ? Cause("parent-races-with-child") : cause_of_unordered(earlier, later, race.cure)};
}

/// A report names one block, as that of the later kernel, so threads are shown only if both are known.
Site site_of(const Side& side, bool with_threads) {
  if (side.party.entry == nullptr) return site_of(side.mark);
  Site site = site_of(side.task(), side.form()->pc, side.form()->writes ? Role::write : Role::read);
  if (with_threads)
    site.threads = Threads{side.task().grid.position_of(side.party.entry->block), side.party.entry->record.issuer_warp,
                           lane_bit(side.party.lane)};
  return site;
}

void describe_cure(Finding& finding, Cure cure, Scope distance) {
  constexpr std::array<const char*, kCureCount> kFacts{"shuffle",    "narrow_acquire", "narrow_release", "narrow_both",
                                                       "no_acquire", "no_release",     "no_fences"};
  finding.facts["fence"] = distance == Scope::sys ? "__threadfence_system()" : "__threadfence()";
  finding.facts[kFacts[static_cast<size_t>(cure)]] = distance == Scope::sys ? "system" : "device";
}

}  // namespace

void note_undecided(Machine& machine, const std::string& first, const std::string& second,
                    const Allocation& allocation) {
  machine.journal.incomplete(
      fmt::format("{} and {} may use {} at once, and heddle could not follow the synchronisation between launches "
                  "that may order them: they are too large, or their memory is gone. Give them a smaller input, or "
                  "order them with an event",
                  first, second, name_of(allocation)));
}

bool is_known(const Mark& mark, ByteRange bytes, const AccessClass& access, const Clock& known, const Places& places) {
  if (known.covers(mark.epoch())) return true;
  bool is_covered = mark.visit->task->ledger != nullptr;
  if (!is_covered) return false;
  for_each_line(*mark.visit, bytes, places, [&](uint64_t, PlaceId line, LineBytes some) {
    const Ledger* ledger = ledger_of(*mark.visit->task, line);
    is_covered &= ledger != nullptr;
    if (is_covered)
      ledger->compare_with_later({access, some, Scope::sys}, known, line, [&](auto&) { is_covered = false; });
  });
  return is_covered;
}

TaskConflicts::Pair TaskConflicts::pair_of(const TaskRecord& first, const TaskRecord& second) {
  return {first.stack.returns, second.stack.returns, first.kernel_name(), second.kernel_name()};
}

bool TaskConflicts::is_new(const TaskRecord& first, const TaskRecord& second, Severity severity) {
  errors_ += severity == Severity::error ? 1 : 0;
  return reported_[pair_of(first, second)].insert(severity).second;
}

bool TaskConflicts::has_reported(const TaskRecord& first, const TaskRecord& second) const {
  return reported_.contains(pair_of(first, second));
}

void TaskConflicts::add(History& history, std::shared_ptr<const Visit> visit, const Setting& setting) {
  std::vector<std::vector<Suspect>> suspects;  // by earlier visit
  std::map<const Visit*, size_t> numbers;
  history.add(std::move(visit), setting.host, [&](const Mark& earlier, const Mark& later, ByteRange bytes) {
    if (later.visit->task->foreign || (later.visit->origin && !earlier.visit->task->foreign)) return;
    const auto [number, is_first] = numbers.try_emplace(earlier.visit.get(), suspects.size());
    (is_first ? suspects.emplace_back() : suspects[number->second]).push_back({earlier, later, bytes});
  });
  for (const std::vector<Suspect>& some : suspects) judge(some, setting);
}

void TaskConflicts::judge(std::span<const Suspect> suspects, const Setting& setting) {
  const Visit &earlier = *suspects.front().earlier.visit, &later = *suspects.front().later.visit;
  const TaskRecord &first = *earlier.task, &second = *later.task;
  const Scope distance = distance_between(first, second);
  const uint64_t errors = errors_;
  std::set<PlaceId> compared;
  for (const Suspect& suspect : suspects) {
    const auto by_footprints = [&](ByteRange bytes) {
      const Conflict conflict = conflict_between(suspect.earlier.access, suspect.later.access, distance);
      if (conflict != Conflict::volatile_stores || changes(later, bytes))
        report({suspect, {.conflict = conflict}, bytes.first}, setting);
    };
    if (errors_ != errors) return;
    if (!first.ledger && !second.ledger) {
      by_footprints(suspect.bytes);
      continue;
    }
    for_each_line(later, suspect.bytes, setting.places, [&](uint64_t offset, PlaceId line, LineBytes bytes) {
      if (errors_ != errors) return;
      const auto on_race = [&](const Ledger::Race& race) { report({suspect, race, offset + race.byte}, setting); };
      const Ledger *one = ledger_of(first, line), *other = ledger_of(second, line);
      if (one != nullptr && other != nullptr) {
        if (compared.insert(line).second && !one->compare(first.epoch, *other, line, distance, on_race))
          note_undecided(machine_, name_of(first), name_of(second), *later.use.allocation);
      } else if (one != nullptr) {
        one->compare_with_later(stranger(suspect.later.access, bytes, distance), second.known, line, on_race);
      } else if (other != nullptr) {
        other->compare_with_earlier(stranger(suspect.earlier.access, bytes, distance), first.epoch, line, on_race);
      } else {
        by_footprints({offset + first_byte(bytes), suspect.bytes.end});
      }
    });
  }
}

void TaskConflicts::report(const Race& race, const Setting& setting) {
  const Side earlier{race.suspect.earlier, race.exact.earlier}, later{race.suspect.later, race.exact.later};
  const TaskRecord &first = earlier.task(), &second = later.task();
  const Visit& visit = *later.mark.visit;
  const Conflict conflict = race.exact.conflict;
  if (conflict == Conflict::volatile_stores) {
    const bool is_harmless = !later.party.entry && !changes(visit, {race.offset, race.offset + 1});
    if (is_harmless || polls(*earlier.mark.visit, race.offset) || polls(visit, race.offset)) return;
  }
  const auto is_vague = [&](const Side& side) {
    return !side.party.entry && side.mark.is_vague() &&
           (conflict == Conflict::narrow_scope || conflict == Conflict::mixed_size);
  };
  const Verdict verdict =
      verdict_on(earlier, later, race.exact, setting.ancestors != nullptr && setting.ancestors->contains(&first));
  if (is_vague(earlier) || is_vague(later) || second.unsure.covers(first.epoch)) {
    if (verdict.severity == Severity::error)
      note_undecided(machine_, name_of(first), name_of(second), *visit.use.allocation);
    return;
  }
  if (!is_new(first, second, verdict.severity)) return;

  const bool is_exact = earlier.party.entry != nullptr && later.party.entry != nullptr;
  const bool about_lifetime = first.role == Role::allocation || second.role == Role::free;
  Finding finding{.kind = about_lifetime ? Kind::memory_error : Kind::data_race,
                  .cause = verdict.cause,
                  .severity = verdict.severity,
                  .sites = {site_of(earlier, is_exact), site_of(later, is_exact)}};
  describe_task(finding, "first", first, earlier.access().writes);
  describe_task(finding, "second", second, later.access().writes);
  if (first.gpu != second.gpu && !first.foreign) {
    finding.facts["first_stream"] += fmt::format(" of device {}", first.device);
    finding.facts["second_stream"] += fmt::format(" of device {}", second.device);
  }
  describe_allocation(finding, *visit.use.allocation, race.offset - visit.origin.value_or(0));
  if (race.exact.cure) describe_cure(finding, *race.exact.cure, distance_between(first, second));
  if (conflict == Conflict::volatile_data || conflict == Conflict::volatile_stores)
    finding.facts["volatile"] = "volatile";
  diagnose(finding, first, second, static_cast<const Buffer&>(*visit.use.allocation));
  if (setting.annotate) setting.annotate(finding);
  machine_.journal.record(std::move(finding));
}

}  // namespace heddle::device
