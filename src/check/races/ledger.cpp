#include "check/races/ledger.h"

#include <algorithm>
#include <map>

namespace heddle {
namespace {

constexpr uint64_t kMostPairs = uint64_t{1} << 27;  // of one line

/// The entries of one instruction in one line.
struct SameForm {
  LineBytes bytes = 0;
  std::vector<const Ledger::Entry*> entries;
};

/// The lanes of the entry that touched the bytes, and whose access `known` does not cover.
LaneMask unknown_lanes(const Ledger& ledger, const Ledger::Entry& entry, LineBytes bytes, const Clock& known) {
  const Record& record = entry.record;
  const Ledger::Form& form = ledger.forms[entry.form];
  LaneMask lanes = record.lanes_on(bytes, form.memory.size()) & ~known.covers(record.agent, record.time);
  for (const unsigned lane : EachLane{form.writes && form.memory.is_strong() ? lanes : 0}) {
    const PlaceId place = entry.line + first_byte(record.bytes_of(lane, form.memory.size()));
    if (known.covers(Epoch{chain_of_writes(place), static_cast<uint32_t>(record.serial)})) lanes &= ~lane_bit(lane);
  }
  return lanes;
}

/// For two entries of one ledger on the same bytes.
bool follows(const Ledger& ledger, const Ledger::Entry& later, const Ledger::Entry& earlier) {
  const Record &first = earlier.record, &second = later.record;
  return (first.agent == second.agent && first.lanes == second.lanes && first.lane_zero == second.lane_zero &&
          first.agent.actor == Actor::thread) ||
         unknown_lanes(ledger, earlier, first.bytes, ledger.known_by(later).front()) == 0;
}

/// A plain write conflicts with everything, so it stands for the accesses that it follows or precedes. That leaves one
/// entry at either end of a lock's history. Returns the rest by form: the last ones, or else the first.
std::map<uint32_t, SameForm> outermost(const Ledger& ledger, PlaceId line, bool last) {
  const std::span<const Ledger::Entry> entries = ledger.at(line);
  std::map<uint32_t, SameForm> groups;
  std::map<LineBytes, const Ledger::Entry*> writes;
  for (size_t index = 0; index < entries.size(); ++index) {
    const Ledger::Entry& entry = entries[last ? entries.size() - 1 - index : index];
    const auto write = writes.find(entry.record.bytes);
    if (write == writes.end() ||
        !(last ? follows(ledger, *write->second, entry) : follows(ledger, entry, *write->second))) {
      groups[entry.form].bytes |= entry.record.bytes;
      groups[entry.form].entries.push_back(&entry);
    }
    const Ledger::Form& form = ledger.forms[entry.form];
    if (form.writes && !form.memory.is_strong()) writes[entry.record.bytes] = &entry;
  }
  return groups;
}

template <class Orders>
std::optional<Cure> first_cure(std::span<const Clock> known, Orders orders) {
  const auto cured = std::ranges::find_if(known.subspan(1), orders);
  return cured == known.end() ? std::nullopt : std::optional(static_cast<Cure>(cured - known.begin() - 1));
}

Ledger::Party party_on(const Ledger& ledger, const Ledger::Entry& entry, unsigned byte) {
  return {&entry, first_lane(entry.record.lanes_on(LineBytes{1} << byte, ledger.forms[entry.form].memory.size()))};
}

/// A race with the earlier entry, unless `known` covers what it did to the bytes.
std::optional<Ledger::Race> race_with(const Ledger& ledger, const Ledger::Entry& earlier, LineBytes bytes,
                                      const Clock& known, Conflict conflict) {
  bytes &= earlier.record.bytes;
  const LaneMask lanes = bytes == 0 ? 0 : unknown_lanes(ledger, earlier, bytes, known);
  const unsigned size = ledger.forms[earlier.form].memory.size();
  for (const unsigned lane : EachLane{lanes}) {
    const LineBytes raced = earlier.record.bytes_of(lane, size) & bytes;
    if (raced != 0) return Ledger::Race{.earlier = {&earlier, lane}, .conflict = conflict, .byte = first_byte(raced)};
  }
  return std::nullopt;
}

}  // namespace

std::span<const Ledger::Entry> Ledger::at(PlaceId line) const {
  return std::ranges::equal_range(entries, line, {}, &Ledger::Entry::line);
}

bool Ledger::compare(Epoch epoch, const Ledger& later, PlaceId line, Scope distance, const OnRace& on_race) const {
  uint64_t pairs = 0;
  const auto find_race = [&](const SameForm& firsts, const SameForm& seconds,
                             Conflict conflict) -> std::optional<Race> {
    for (const Ledger::Entry* second : seconds.entries) {
      if (conflict == Conflict::volatile_stores && !second->changes) continue;
      const std::span<const Clock> known = later.known_by(*second);
      if (known.front().covers(epoch)) continue;
      if ((pairs += firsts.entries.size()) > kMostPairs) break;
      for (const Ledger::Entry* first : firsts.entries) {
        std::optional<Race> race = race_with(*this, *first, second->record.bytes, known.front(), conflict);
        if (!race) continue;
        race->later = party_on(later, *second, race->byte);
        race->cure = first_cure(known, [&](const Clock& cured) {
          return cured.covers(epoch) ||
                 has_lane(cured.covers(first->record.agent, first->record.time), race->earlier.lane);
        });
        // An order that some fence would give can make a race a mere warning, which must not hide an error.
        if (!race->cure || second == seconds.entries.back()) return race;
        on_race(*race);
        break;
      }
    }
    return std::nullopt;
  };
  const std::map<uint32_t, SameForm> seconds = outermost(later, line, false);
  for (const auto& [one, firsts] : outermost(*this, line, true)) {
    for (const auto& [other, group] : seconds) {
      const Conflict conflict = conflict_between(forms[one].access(), later.forms[other].access(), distance);
      if (conflict == Conflict::none || (firsts.bytes & group.bytes) == 0) continue;
      if (const std::optional<Race> race = find_race(firsts, group, conflict)) on_race(*race);
    }
  }
  return pairs <= kMostPairs;
}

void Ledger::compare_with_later(const Stranger& later, const Clock& known, PlaceId line, const OnRace& on_race) const {
  for (const Ledger::Entry& entry : at(line)) {
    AccessClass access = forms[entry.form].access();
    access.element_size = access.size = 0;
    const Conflict conflict = conflict_between(access, later.access, later.distance);
    if (conflict == Conflict::none) continue;
    if (const std::optional<Race> race = race_with(*this, entry, later.bytes, known, conflict)) on_race(*race);
  }
}

void Ledger::compare_with_earlier(const Stranger& earlier, Epoch epoch, PlaceId line, const OnRace& on_race) const {
  const auto orders = [&](const Clock& known) { return known.covers(epoch); };
  for (const Ledger::Entry& entry : at(line)) {
    AccessClass access = forms[entry.form].access();
    access.element_size = access.size = 0;
    const Conflict conflict = conflict_between(earlier.access, access, earlier.distance);
    const LineBytes bytes = earlier.bytes & entry.record.bytes;
    if (conflict == Conflict::none || bytes == 0 || orders(known_by(entry).front())) continue;
    if (conflict == Conflict::volatile_stores && !entry.changes) continue;
    const unsigned byte = first_byte(bytes);
    on_race({{}, party_on(*this, entry, byte), conflict, first_cure(known_by(entry), orders), byte});
  }
}

}  // namespace heddle
