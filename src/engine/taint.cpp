#include "engine/taint.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <unordered_map>

#include "engine/exemptions.h"
#include "engine/fault.h"
#include "engine/pure_regions.h"

namespace heddle {

class Taint {
 public:
  struct Register {
    uint32_t offset = 0;
    LaneMask lanes = 0;
    PerLane<LaneTaint> taints;
  };

  Register* find(const Operand& operand) {
    const uint32_t slot = operand.offset / kSlotBytes;
    if (!operand.is_register() || slot >= by_slot_.size() || by_slot_[slot] == 0) return nullptr;
    return &registers[by_slot_[slot] - 1];
  }

  Register& find_or_add(const Operand& operand) {
    if (Register* found = find(operand)) return *found;
    const uint32_t slot = operand.offset / kSlotBytes;
    if (slot >= by_slot_.size()) by_slot_.resize(slot + 1);
    registers.push_back({.offset = operand.offset});
    by_slot_[slot] = registers.size();
    return registers.back();
  }

  /// May move the last register into this one's place.
  void clear(Register& tainted, LaneMask lanes) {
    tainted.lanes &= ~lanes;
    if (tainted.lanes != 0) return;
    const uint32_t slot = tainted.offset / kSlotBytes;
    by_slot_[registers.back().offset / kSlotBytes] = by_slot_[slot];
    by_slot_[slot] = 0;
    tainted = registers.back();
    registers.pop_back();
  }

  bool is_empty() const { return registers.empty() && steered == 0; }

  /// Whether the lane is on a detour, whose results will stand for this value.
  bool is_passed_on(unsigned lane, OriginId origin) const {
    return has_lane(steered, lane) && (!origin.raced || detours[lane].origin.raced);
  }

  /// A pure region that a lane is in because of an undefined or raced value.
  struct Detour {
    std::shared_ptr<const PureRegion> region;
    OriginId origin;
  };

  std::vector<Register> registers;
  uint32_t terms = 0;
  std::unordered_map<uint32_t, uint32_t> spilled_terms;  // by home
  LaneMask steered = 0;                                  // the lanes that are on a detour
  PerLane<Detour> detours;

 private:
  std::vector<uint32_t> by_slot_;  // 1 + the index in `registers`
};

LaneMask tainted_lanes(const Warp& warp, const Operand& operand) {
  const Taint::Register* tainted = warp.tainted ? warp.taint->find(operand) : nullptr;
  return tainted == nullptr ? 0 : tainted->lanes;
}

LaneTaint taint_of(const Warp& warp, const Operand& operand, unsigned lane) {
  if (!has_lane(tainted_lanes(warp, operand), lane)) return {};
  return warp.taint->find(operand)->taints[lane];
}

LaneTaint visible_taint(const Warp& warp, const Operand& operand, unsigned lane) {
  LaneTaint taint = taint_of(warp, operand, lane);
  taint.bits &= operand.mask();
  return taint;
}

void set_taint(Warp& warp, const Operand& operand, unsigned lane, LaneTaint taint) {
  if (taint.bits == 0) {
    clear_taint(warp, operand, lane_bit(lane));
    return;
  }
  if (!warp.taint) warp.taint = std::make_shared<Taint>();
  Taint::Register& tainted = warp.taint->find_or_add(operand);
  tainted.lanes |= lane_bit(lane);
  if (taint.term == 0) taint.term = ++warp.taint->terms;
  tainted.taints[lane] = taint;
  warp.tainted = true;
}

void spill_term(Warp& warp, const std::byte* place, uint32_t term) { warp.taint->spilled_terms[home_of(place)] = term; }

uint32_t spilled_term(const Warp& warp, const std::byte* place) {
  if (!warp.taint) return 0;
  const auto found = warp.taint->spilled_terms.find(home_of(place));
  return found == warp.taint->spilled_terms.end() ? 0 : found->second;
}

void clear_taint(Warp& warp, const Operand& operand, LaneMask lanes) {
  if (tainted_lanes(warp, operand) == 0) return;
  warp.taint->clear(*warp.taint->find(operand), lanes);
  warp.tainted = !warp.taint->is_empty();
}

void keep_taint_only(Warp& warp, LaneMask lanes, std::span<const Operand> live) {
  std::vector<Taint::Register>& registers = warp.taint->registers;
  for (size_t i = registers.size(); i-- > 0;) {
    if (std::ranges::find(live, registers[i].offset, &Operand::offset) == live.end())
      warp.taint->clear(registers[i], lanes);
  }
  warp.tainted = !warp.taint->is_empty();
}

OriginId origin_at(const Warp& warp, const Instruction& instruction, unsigned lane, Undefined reason,
                   const Region* region, uint64_t offset) {
  const Launch& launch = *warp.block->launch;
  size_t key = instruction.pc;
  boost::hash_combine(key, reason);
  boost::hash_combine(key, launch.kernel->serial);
  const bool is_global = region != nullptr && region->space == Space::global;
  const Allocation* allocation = is_global ? static_cast<const Allocation*>(region) : nullptr;
  if (is_global) boost::hash_combine(key, allocation->id);
  if (const std::optional<OriginId> known = find_origin(key)) return *known;
  Site site = site_of(warp, instruction.pc, lane_bit(lane), Role::origin);
  site.threads.reset();  // which threads came first depends on the number of workers
  const std::string_view opcode = launch.kernel->sources[instruction.source].instruction->opcode;
  std::string variable = region == nullptr ? std::string(opcode) : place_of(launch, *region, offset).variable;
  return add_origin(key, {reason, std::move(site), std::move(variable), launch.kernel->name,
                          is_global ? allocation->allocated_at : HostStack()});
}

void report_use(Warp& warp, const Instruction& instruction, unsigned lane, OriginId origin, Cause cause) {
  Worker& worker = *warp.block->worker;
  if (origin.raced) {
    for (Observer* observer : worker.observers) observer->on_raced_use(origin);
    return;
  }
  worker.report(finding_key(cause, instruction.pc, origin.index), 1, [&] {
    const UndefinedOrigin& source = origin_of(origin);
    Finding finding = make_finding(worker.launch, Kind::uninitialized_read, cause,
                                   {source.site, site_of(warp, instruction.pc, lane_bit(lane), Role::use)});
    describe_origin(finding, source);
    if (source.is_unwritten()) finding.facts["variable"] = source.variable;
    const bool is_own = source.reason == Undefined::unwritten_scratch || source.reason == Undefined::unset_register;
    if (is_own && !is_users_callee(source.site.frames) &&
        is_exempt(Exemption::uses_unwritten_tile, *worker.launch.kernel, instruction.pc)) {
      finding.severity = Severity::warning;
    }
    return finding;
  });
}

void use_operand(Warp& warp, const Instruction& instruction, const Operand& operand, LaneMask lanes, Cause cause) {
  for (const unsigned lane : EachLane{tainted_lanes(warp, operand) & lanes}) {
    const LaneTaint taint = visible_taint(warp, operand, lane);
    if (taint.bits == 0 || warp.taint->is_passed_on(lane, taint.origin)) continue;
    report_use(warp, instruction, lane, taint.origin, cause);
    clear_taint(warp, operand, lane_bit(lane));
  }
}

namespace {

/// The origin of what a guard chooses: that of its condition, with the first branch that this decided.
OriginId chosen_at(const Warp& warp, const Instruction& guarded, OriginId condition) {
  if (condition.raced) return condition;
  OriginId chosen = condition;
  if (const UndefinedOrigin& source = origin_of(condition); !source.branch && guarded.op == Op::branch) {
    const Kernel& kernel = *warp.block->launch->kernel;
    size_t key = finding_key("undefined-branch", guarded.pc, condition.index);
    boost::hash_combine(key, kernel.serial);
    const std::optional<OriginId> known = find_origin(key);
    chosen = known ? *known
                   : add_origin(key, {source.reason, source.site, source.variable, source.kernel, source.allocated_at,
                                      site_of(kernel, guarded.pc, Role::branch)});
  }
  chosen.computed = true;
  return chosen;
}

void end_detours(Warp& warp, uint32_t pc) {
  Taint& taint = *warp.taint;
  for (const unsigned lane : EachLane{taint.steered & warp.active}) {
    const auto& [region, origin] = taint.detours[lane];
    if (region->end != pc) continue;
    taint.steered &= ~lane_bit(lane);
    for (const Operand& result : region->results) {
      if (!taint_of(warp, result, lane).origin.raced) set_taint(warp, result, lane, {~uint64_t{0}, origin});
    }
  }
  warp.tainted = !taint.is_empty();
}

}  // namespace

void judge_guard(Warp& warp, const Instruction& instruction) {
  Taint& taint = *warp.taint;
  if (taint.steered != 0) end_detours(warp, instruction.pc);
  const LaneMask undecided = instruction.guard ? tainted_lanes(warp, instruction.guard) & warp.active : 0;
  if (undecided == 0) return;
  if (const auto region = pure_region_under(*warp.block->launch->kernel, instruction)) {
    for (const unsigned lane : EachLane{undecided & ~taint.steered}) {
      const LaneTaint condition = visible_taint(warp, instruction.guard, lane);
      // A wait on a plain variable compiles to an empty loop.
      if (condition.bits == 0 || (condition.origin.raced && region->has_loop)) continue;
      taint.detours[lane] = {region, chosen_at(warp, instruction, condition.origin)};
      taint.steered |= lane_bit(lane);
    }
  }
  use_operand(warp, instruction, instruction.guard, warp.active, "undefined-branch");
}

Flow run_unset(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (!warp.block->worker->rules.tracks_definedness) return Flow::next;
  const auto& reg = instruction.detail_as<Operand>();
  const OriginId origin = origin_at(warp, instruction, first_lane(lanes), Undefined::unset_register);
  // Counted down, to stay clear of the terms that `set_taint` makes.
  const uint32_t term = 0 - instruction.argument;
  for (const unsigned lane : EachLane{lanes})
    set_taint(warp, reg, lane, {.bits = ~uint64_t{0}, .origin = origin, .term = term});
  return Flow::next;
}

}  // namespace heddle
