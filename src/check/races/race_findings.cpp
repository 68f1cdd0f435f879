// The detector says only that two accesses are unordered. This file decides why, and how much it matters: `judge` tries
// the particular explanations before the general ones, and the first that fits gives the cause and the severity.
//
// A plain load whose value nothing uses is not reported, since the compiler may have put it there (see Diagnosis).
#include "check/races/race_findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "engine/access.h"
#include "engine/fault.h"
#include "engine/load_store.h"
#include "engine/taint.h"
#include "support/assert.h"

namespace heddle {
namespace {

constexpr uint64_t kEnoughRaces = 4096;  // of one pair of instructions
constexpr uint64_t kRacesSearchedForValues = 16;

constexpr Cause kLibraryCollision = "library-writes-collide", kSeedsCas = "plain-load-seeds-cas";

/// `own` is a load or a store.
bool may_race(const Instruction& own, const Instruction& other) {
  if (other.op == Op::collective || other.op == Op::call || other.op == Op::other) return true;
  if (other.op != Op::load && other.op != Op::store && other.op != Op::atomic) return false;
  const auto is_in = [&](Space space) { return own.memory.space == space || other.memory.space == space; };
  return (own.op == Op::store || other.op != Op::load) && !(is_in(Space::global) && is_in(Space::shared));
}

Diagnosis::Word word_at(const Region& region, uint64_t offset) {
  return {region.owner == nullptr ? region.bytes : nullptr, offset};
}

Cause cause_for(Cure cure) {
  constexpr auto kCauses =
      std::to_array<Cause>({"shuffle-is-no-barrier", "narrow-acquire", "narrow-release", "narrow-fences",
                            "missing-acquire", "missing-release", "missing-fences"});
  return kCauses[static_cast<size_t>(cure)];
}

/// Memory has no type, so a word that looks like an everyday float is shown as one.
std::string spell_value(const std::byte* bytes, unsigned size) {
  int64_t value = 0;
  std::memcpy(&value, bytes, size);
  if (size == 4) value = static_cast<int32_t>(value);
  const double real = size == 4 ? std::bit_cast<float>(static_cast<int32_t>(value)) : std::bit_cast<double>(value);
  const bool looks_real = size >= 4 && std::abs(real) > 1e-9 && std::abs(real) < 1e9;
  return looks_real ? fmt::format("{:#x} ({:g})",
                                  size == 4 ? static_cast<uint32_t>(value) : static_cast<uint64_t>(value), real)
                    : std::to_string(value);
}

/// The bits are for a report that knows the type.
void add_value(Finding& finding, const std::string& name, const std::byte* bytes, unsigned size, bool defined = true) {
  finding.facts[name] = defined ? spell_value(bytes, size) : "an undefined value";
  finding.facts["value_size"] = std::to_string(size);
  uint64_t bits = 0;
  std::memcpy(&bits, bytes, size);
  if (defined) finding.facts[name + "_bits"] = fmt::format("{:#x}", bits);
}

/// Whether memory still holds what the earlier of two stores wrote, rather than some third thread's value.
bool is_intact(const Race& race) { return (race.bytes & ~race.earlier.intact) == 0; }

/// What raced with a store leaves or sees one of two values, depending on which goes first.
void add_values_at_store(Finding& finding, const Race& race) {
  const Access& access = race.access;
  const unsigned size = access.form.element_size;
  const uint64_t at = (race.line + first_byte(race.bytes) - access.offsets[race.later_lane]) / size * size;
  std::array<std::byte, 32> stored;
  access.stored_bytes(race.later_lane, stored);
  const std::byte* held = access.region.bytes + access.offsets[race.later_lane] + at;
  const bool defined = access.region.definedness.undefined(access.offsets[race.later_lane] + at, size) == 0;
  if (race.earlier.agent == race.later.agent && race.trail.pc == access.instruction.pc) return;
  if (defined && std::memcmp(held, &stored[at], size) == 0) return;
  if (race.trail.writes && !is_intact(race)) return;
  add_value(finding, race.trail.writes ? "left_first" : "read_before", held, size, defined);
  add_value(finding, "stored", &stored[at], size);
}

/// For kernels whose source check/fixes cannot read. Where a barrier would part the two accesses: after the one that
/// comes first in the code. If they already have one between them, it is the next round of their loop that catches up.
void add_barrier_place(Finding& finding, const Kernel& kernel, const Race& race) {
  const auto [low, high] = std::minmax(race.trail.pc, race.access.instruction.pc);
  const bool parted = std::any_of(&kernel.code[low], &kernel.code[high], [](auto& it) { return it.op == Op::barrier; });
  if (parted && kernel.blocks[kernel.block_of[low]].loop == kNone) {
    finding.facts["partial_barrier"] = "the barrier between them";
    return;
  }
  const auto line_of = [](const Site& site) {
    const auto frame = std::ranges::find_if_not(site.frames, is_library);
    return frame == site.frames.end() ? 0 : frame->line;
  };
  const std::array lines = {line_of(finding.sites[0]), line_of(finding.sites[1])};
  const uint32_t line = lines[(parted ? high : low) == race.trail.pc ? 0 : 1];
  if (line != 0 && lines[0] != lines[1]) finding.facts["after_line"] = std::to_string(line);
}

}  // namespace

RaceFindings::RaceFindings(const Launch& launch, const Orderings& orderings, Diagnosis& diagnosis)
    : launch_(launch),
      orderings_(orderings),
      diagnosis_(diagnosis),
      has_volatile_stores_(
          launch.kernel->has_strong_accesses &&
          std::ranges::any_of(launch.kernel->code, [](const Instruction& it) { return is_volatile(it, Op::store); })) {}

void RaceFindings::note_poll(const Access& access) {
  for (const unsigned lane : EachLane{has_volatile_stores_ ? access.lanes : 0}) {
    for (unsigned byte = 0; byte < access.form.size(); byte += access.form.element_size) {
      const Diagnosis::Word word = word_at(access.region, access.offsets[lane] + byte);
      accused_wrongly_ |= diagnosis_.polled.insert(word).second && accused_.contains(word);
    }
  }
}

/// Volatile stores may collide if they agree, or if they are moves in a protocol that polls the word.
bool RaceFindings::is_harmless(const Race& race) {
  if (race.access.region.space == Space::tensor) return is_harmless_in_tensor_memory(race);
  if (race.conflict != Conflict::volatile_stores) return false;
  const Diagnosis::Word word = word_at(race.access.region, race.line + first_byte(race.bytes));
  if (race.same_value || diagnosis_.polled.contains(word)) return true;
  accused_.insert(word);
  return false;
}

/// Whether a volatile load only steers, by a word that is written by atomics or with one value: a best cost, a stop
/// flag.
bool RaceFindings::is_mere_hint(const Race& race) {
  const Access& access = race.access;
  const MemoryForm& load = race.later_writes ? race.trail.form : access.form;
  const MemoryForm& write = race.later_writes ? access.form : race.trail.form;
  if (race.conflict != Conflict::volatile_data || !load.only_steers) return false;
  if (!write.is_volatile) return true;
  const uint64_t offset = race.line + first_byte(race.bytes);
  std::array<std::byte, 32> stored;
  const std::byte* value = access.region.bytes + offset;
  if (race.later_writes) {
    access.stored_bytes(race.later_lane, stored);
    value = &stored[offset - access.offsets[race.later_lane]];
  } else if ((race.bytes & ~race.earlier.intact) != 0) {
    return false;
  }
  std::array<std::byte, 8> word{};
  std::memcpy(word.data(), value, std::min<size_t>(write.element_size, word.size()));
  const uint32_t block = access.region.owner == nullptr ? kNone : orderings_.times.id_of(*access.region.owner);
  return hints_.try_emplace({access.region.bytes + offset, block}, word).first->second == word;
}

void RaceFindings::start_block(const Block& block) {
  if (recent_.size() <= block.serial) recent_.resize(block.serial + 1);
  recent_[block.serial] = {};
}

void RaceFindings::note_fence(const Warp& warp, const Instruction& fence) {
  recent_[warp.block->serial][warp.index].narrow_fence = fence.memory.scope < Scope::gpu ? fence.pc : kNone;
}

void RaceFindings::note_signals(const Access& access) {
  Recent& recent = recent_[access.warp.block->serial][access.warp.index];
  const uint32_t pc = access.instruction.pc;
  // Each lane may have a word of its own, of which only one holds a signal, perhaps from the lane before.
  bool is_looking = access.form.kind != AccessKind::write && access.instruction.result_count != 0;
  access.in_order([&](unsigned lane) {
    const std::byte* word = access.region.bytes + access.offsets[lane];
    if (const auto signal = is_looking ? signals_.find(word) : signals_.end(); signal != signals_.end()) {
      recent.read = pc;
      std::tie(recent.signal, recent.signal_fence) = signal->second;
      is_looking = false;
    }
    // Taking a lock writes its word too, but the signal is the unlock.
    if (!access.form.polls && has_lane(access.written, lane)) signals_[word] = {pc, recent.narrow_fence};
  });
}

void RaceFindings::note_access(const Access& access) {
  const Warp& warp = access.warp;
  const uint32_t pc = access.instruction.pc;
  for (const unsigned lane : EachLane{std::exchange(collided_, 0) & access.lanes}) {
    OriginId origin =
        origin_at(warp, access.instruction, lane, Undefined::racing_writes, &access.region, access.offsets[lane]);
    origin.computed = true;
    access.region.definedness.spoil(access.offsets[lane], lanes_below(access.form.size()), origin);
  }
  if (diagnosis_.explains() && access.form.is_strong()) note_signals(access);
  if (diagnosis_.doubted.empty() || !is_plain_load(access.form) || diagnosis_.used.contains(pc)) return;
  const uint32_t block = orderings_.times.id_of(*warp.block);
  for (const unsigned lane : EachLane{access.lanes}) {
    const auto found = diagnosis_.doubted.find(
        {pc, block, (warp.index * kWarpSize) + lane, orderings_.times[block].now, access.offsets[lane]});
    if (found != diagnosis_.doubted.end()) taint_loaded(access, lane, found->second, {.index = pc, .raced = true});
  }
}

void RaceFindings::note_write(const Access& access, uint64_t line, LineBytes bytes) {
  if (diagnosis_.depth != Diagnosis::Depth::everything) return;
  Replaced& replaced = replaced_[access.region.bytes + line];
  replaced.known &= ~bytes;
  if (access.form.kind != AccessKind::write || access.transfer != nullptr) return;
  replaced.known |= bytes;
  replaced.undefined &= ~bytes;
  for (LineBytes rest = bytes; rest != 0; rest &= rest - 1) {
    const unsigned at = first_byte(rest);
    replaced.bytes[at] = access.region.bytes[line + at];
    replaced.undefined |= LineBytes{access.region.definedness.undefined(line + at, 1)} << at;
  }
}

void RaceFindings::add_values_at_load(Finding& finding, const Race& race) const {
  const Region& region = race.access.region;
  const unsigned size = race.access.form.element_size;
  const unsigned at = first_byte(race.bytes) / size * size;
  const LineBytes element = bytes_from(static_cast<int>(at), size);
  const auto found = replaced_.find(region.bytes + race.line);
  if (found == replaced_.end() || (element & ~(found->second.known & race.earlier.intact)) != 0) return;
  const std::byte* before = &found->second.bytes[at];
  const std::byte* stored = region.bytes + race.line + at;
  const bool defined = (found->second.undefined & element) == 0;
  if (region.definedness.undefined(race.line + at, size) != 0) return;
  if (defined && std::memcmp(before, stored, size) == 0) return;
  add_value(finding, "read_before", before, size, defined);
  add_value(finding, "stored", stored, size);
}

void RaceFindings::confirm(OriginId origin) {
  confirmed_more_ |= diagnosis_.used.insert(uint32_t{origin.index}).second;
}

bool RaceFindings::exempts_both(Exemption exemption, const Race& race) const {
  return exemptions_.allow(exemption, race.trail.pc) && exemptions_.allow(exemption, race.access.instruction.pc);
}

RaceFindings::Verdict RaceFindings::judge_unordered(const Race& race, std::optional<Cure> cure) const {
  const bool overwrites = !race.trail.writes;
  const bool same_warp = race.earlier.agent == race.later.agent;
  if (cure == Cure::warp_sync && (overwrites || !same_warp)) return {"ordered-by-shuffle", Severity::warning};
  if (cure == Cure::acquire && race.conflict == Conflict::volatile_data)
    return {"volatile-without-acquire", Severity::warning};
  if (cure && overwrites && exempts_both(Exemption::overwrites_after_relaxed_signal, race)) {
    return {"overwrite-after-relaxed-signal", Severity::warning};
  }
  if ((cure == Cure::acquire && exempts_both(Exemption::reduces_without_acquire, race)) ||
      (same_warp && exempts_both(Exemption::reads_outside_warp_mask, race))) {
    return {"library-reduction", Severity::warning};
  }
  if (cure) return {cause_for(*cure)};
  const bool both_store = race.trail.form.kind == AccessKind::write && race.access.form.kind == AccessKind::write;
  if (both_store && same_warp && race.access.region.space == Space::shared &&
      exempts_both(Exemption::collides_in_tile, race)) {
    return {kLibraryCollision, Severity::warning};
  }
  if (race.earlier.agent.block != race.later.agent.block) return {"unordered-blocks"};
  const Block& block = *race.access.warp.block;
  const bool exited = !has_lane(block.warps[race.earlier.agent.warp].live, race.earlier_lane);
  if (exited && race.earlier.time <= orderings_.times[race.later.agent.block].last_barrier)
    return {"exit-before-barrier"};
  if (!same_warp) return {"missing-barrier"};
  const bool one_instruction = race.trail.pc == race.access.instruction.pc && race.earlier.time == race.later.time;
  return {one_instruction && race.later_writes ? Cause("lanes-write-one-address") : "missing-syncwarp"};
}

RaceFindings::Verdict RaceFindings::judge(const Race& race) {
  const MemoryForm& first = race.trail.form;
  const MemoryForm& second = race.access.form;
  const Kernel& kernel = *launch_.kernel;
  if (race.access.region.space == Space::tensor) return judge_in_tensor_memory(race);
  if (race.conflict == Conflict::non_coherent) {
    const bool is_exempt = exempts_both(Exemption::reads_non_coherently_in_place, race);
    return {"non-coherent-load", is_exempt ? Severity::warning : Severity::error};
  }
  if (race.earlier.agent.block != race.later.agent.block &&
      (exemptions_.allow(Exemption::owns_multiprocessor, race.trail.pc) ||
       exemptions_.allow(Exemption::owns_multiprocessor, race.access.instruction.pc))) {
    return {"unordered-blocks", Severity::warning};
  }
  if (race.conflict == Conflict::alias_proxy) return {"missing-alias-fence"};
  if (race.trail.mapping != race.access.mapping && !is_async(race)) return {"unordered-mappings"};
  if (is_async(race)) return judge_async(race);
  if (race.conflict == Conflict::narrow_scope) return {"narrow-atomic"};
  if (is_mere_hint(race)) return {"volatile-hint", Severity::warning};
  if (race.same_value) return {"same-value-writes", Severity::warning};
  if ((first.seeds_cas && second.kind == AccessKind::atomic) ||
      (second.seeds_cas && first.kind == AccessKind::atomic)) {
    return {kSeedsCas, Severity::warning};
  }
  const auto may_mean_neighbours = [&](const Instruction& instruction, const Record& record) {
    const bool is_narrowed =
        instruction.op == Op::atomic && __builtin_popcountg(record.bytes) < static_cast<int>(instruction.memory.size());
    return !is_narrowed && exemptions_.allow(Exemption::widens_atomic, instruction.pc);
  };
  if (may_mean_neighbours(kernel.code[race.trail.pc], race.earlier) ||
      may_mean_neighbours(race.access.instruction, race.later)) {
    return {"widened-atomic", Severity::warning};
  }
  if (race.conflict == Conflict::mixed_size) {
    return {"mixed-size", first.kind == AccessKind::atomic && second.kind == AccessKind::atomic ? Severity::warning
                                                                                                : Severity::error};
  }
  const std::optional<Cure> cure =
      orderings_.cure_for(race.earlier.agent, race.earlier.time, race.earlier_lane, race.access.warp, race.later_lane);
  const Verdict verdict = judge_unordered(race, cure);
  diagnosis_.traces_all |= cure && verdict.severity != Severity::error;
  const bool against_atomic =
      race.conflict == Conflict::plain && (first.kind == AccessKind::atomic || second.kind == AccessKind::atomic);
  return against_atomic && verdict.severity == Severity::error ? Verdict{"plain-against-atomic"} : verdict;
}

void RaceFindings::add_synchronization(Finding& finding, const Race& race) const {
  const Warp& warp = race.access.warp;
  const auto& warps = recent_[warp.block->serial];
  // After a barrier, another warp of the block may have done the waiting.
  const Recent* recent = &warps[warp.index];
  for (const Recent& other : warps) {
    if (recent->read == kNone) recent = &other;
  }
  if (recent->read == kNone) return;
  finding.sites.push_back(site_of(*launch_.kernel, recent->signal, Role::signal));
  finding.sites.push_back(site_of(*launch_.kernel, recent->read, Role::wait));
  if (!has_narrow_scope(finding.cause)) return;
  if (finding.cause != "narrow-acquire" && recent->signal_fence != kNone)
    finding.sites.push_back(site_of(*launch_.kernel, recent->signal_fence, Role::fence));
  if (finding.cause != "narrow-release" && recent->narrow_fence != kNone)
    finding.sites.push_back(site_of(*launch_.kernel, recent->narrow_fence, Role::fence));
}

Finding RaceFindings::describe(const Race& race, Verdict verdict) const {
  const Access& access = race.access;
  Site first = site_of(*launch_.kernel, race.trail.pc, role_of(race.trail.form.kind));
  const uint32_t issuer = orderings_.times[race.earlier.agent.block].cluster + race.earlier.issuer_rank;
  first.threads = Threads{launch_.grid.position_of(orderings_.times[issuer].index), race.earlier.issuer_warp,
                          lane_bit(race.earlier_lane)};
  Finding finding = make_finding(launch_, Kind::data_race, verdict.cause,
                                 {std::move(first), site_of(access.warp, access.instruction.pc,
                                                            lane_bit(race.later_lane), role_of(access.form.kind))});
  finding.severity = verdict.severity;
  finding.count = 0;
  const std::optional<Cure> cure =
      orderings_.cure_for(race.earlier.agent, race.earlier.time, race.earlier_lane, access.warp, race.later_lane);
  if (cure && cure != Cure::warp_sync &&
      (verdict.cause == cause_for(*cure) || verdict.cause == "volatile-without-acquire")) {
    add_synchronization(finding, race);
    const bool one_block = race.earlier.agent.block == race.later.agent.block;
    finding.facts["fence"] = one_block ? "__threadfence_block()" : "__threadfence()";
    finding.facts["scope"] = one_block ? "block" : "device";
  }
  describe_memory(finding, launch_, access.region, race.line + first_byte(race.bytes));
  finding.facts["size"] = std::to_string(__builtin_popcountg(race.bytes));
  if (race.conflict == Conflict::volatile_data || race.conflict == Conflict::volatile_stores)
    finding.facts["volatile"] = "volatile";
  if (is_async(race)) describe_async(finding, race);
  if (access.transfer == nullptr && access.form.kind == AccessKind::write) add_values_at_store(finding, race);
  if (access.transfer == nullptr && access.form.kind == AccessKind::read) add_values_at_load(finding, race);
  add_barrier_place(finding, *launch_.kernel, race);
  return finding;
}

void RaceFindings::add(const Race& race) {
  if (wants_closer_look_ || is_harmless(race)) return;
  const Verdict verdict = judge(race);
  const uint32_t earlier = race.earlier.agent.block, later = race.later.agent.block;
  const auto [low, high] = std::minmax(race.trail.pc, race.access.instruction.pc);
  const Span span{low, high, earlier != later};
  if (verdict.severity != Severity::error) {
    wants_closer_look_ = diagnosis_.traces_all && diagnosis_.traced;
    add_judged(race, span, verdict);
  } else if (const Finding* sample = diagnosis_.sample_for(span)) {
    add_sampled(span, *sample);
  } else if (diagnosis_.depth != Diagnosis::Depth::everything) {
    accusation_ = {span, earlier, {orderings_.times[earlier].index, orderings_.times[later].index}};
    wants_closer_look_ = true;
  } else if (traces(earlier)) {
    add_judged(race, span, verdict);
  } else if (++unjudged_.try_emplace(span, earlier).first->second.count >= kEnoughRaces) {
    note_enough(span);
  }
}

void RaceFindings::add_judged(const Race& race, Span span, Verdict verdict) {
  const bool is_error = verdict.severity == Severity::error;
  const auto [entry, added] = pairs_.try_emplace({span.low_pc, span.high_pc, verdict.cause});
  Pair& pair = entry->second;
  // What would cure a race within a block need not cure one between blocks.
  const bool is_wider = is_error && span.is_between_blocks && !pair.is_between_blocks;
  const bool may_show_values = pair.finding.count < kRacesSearchedForValues && is_error && race.trail.writes &&
                               is_intact(race) && !pair.finding.facts.contains("stored");
  if (added || is_wider || (may_show_values && span.is_between_blocks == pair.is_between_blocks)) {
    Finding clearer = describe(race, verdict);
    clearer.count = added ? 0 : pair.finding.count;
    if (added || is_wider || clearer.facts.contains("stored")) pair.finding = std::move(clearer);
    pair.is_between_blocks = span.is_between_blocks;
  }
  ++pair.finding.count;
  if (verdict.cause == kLibraryCollision) collided_ |= lane_bit(race.later_lane);
  // Other warnings depend on values or on order, so the same instructions may yet give an error.
  if (verdict.cause == kSeedsCas && pair.finding.count >= kEnoughRaces && launch_.memory->aliases.empty())
    note_enough(span);
  if (!is_error) return;
  pair.load = doubt(race);
  const bool has_doubts_to_add = !is_certain(pair) && doubts_by_pc_[pair.load] <= diagnosis_.most_doubted;
  if (pair.finding.count >= kEnoughRaces && !has_doubts_to_add) note_enough(span);
}

void RaceFindings::add_sampled(Span span, const Finding& sample) {
  const auto [entry, added] = pairs_.try_emplace({span.low_pc, span.high_pc, sample.cause});
  Pair& pair = entry->second;
  if (added || !is_certain(pair) || (span.is_between_blocks && !pair.is_between_blocks)) {
    const uint64_t count = added ? 0 : pair.finding.count;
    pair = {.finding = sample, .is_between_blocks = span.is_between_blocks};
    pair.finding.count = count;
  }
  if (++pair.finding.count >= kEnoughRaces) note_enough(span);
}

void RaceFindings::note_enough(Span span) {
  if (!enough_.emplace(span.low_pc, span.high_pc).second) return;
  // An asynchronous operation has accesses that its form does not show.
  if (launch_.kernel->is_pipelined) return;
  const std::vector<Instruction>& code = launch_.kernel->code;
  if (rivals_left_.empty()) rivals_left_.assign(code.size(), kNone);
  for (const uint32_t pc : std::set{span.low_pc, span.high_pc}) {
    const Instruction& own = code[pc];
    if ((own.op != Op::load && own.op != Op::store) || own.memory.is_strong()) continue;
    if (rivals_left_[pc] == kNone)
      rivals_left_[pc] = std::ranges::count_if(code, [&](const Instruction& other) { return may_race(own, other); });
    HEDDLE_ASSERT(may_race(own, code[pc == span.low_pc ? span.high_pc : span.low_pc]));
    --rivals_left_[pc];
  }
}

std::vector<Finding> RaceFindings::take() {
  for (const auto& [span, unjudged] : unjudged_) traced_error_for(span)->finding.count += unjudged.count;
  std::vector<Finding> findings;
  for (auto& [key, pair] : pairs_) {
    if (!is_certain(pair)) continue;
    if (pair.finding.severity == Severity::error)
      diagnosis_.errors.try_emplace({std::get<0>(key), std::get<1>(key), pair.is_between_blocks}, pair.finding);
    findings.push_back(std::move(pair.finding));
  }
  // Of the copies of an unrolled store, a report shows the first.
  const auto lacks_values = [](const Finding& it) {
    return it.sites[0].role == Role::write && it.sites[1].role == Role::write && !it.facts.contains("stored");
  };
  std::vector<Finding> in_order;
  for (const bool is_last : {false, true}) {
    std::ranges::copy_if(findings, std::back_inserter(in_order), [&](auto& it) { return lacks_values(it) == is_last; });
  }
  return in_order;
}

}  // namespace heddle
