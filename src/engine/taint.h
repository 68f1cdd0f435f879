// Undefined and raced values in registers. Loading or copying one is harmless; it is reported where it is used.
// A warp pays for this only while it holds such a value.
#pragma once

#include <string_view>

#include "engine/worker.h"

namespace heddle {

struct LaneTaint {
  uint64_t bits = 0;
  OriginId origin;
  uint32_t home = 0;  // where it was loaded from, as `home_of` gives it, while its bits are in their places
  /// Two values with one term differ by something defined. `set_taint` makes a new one of 0.
  uint32_t term = 0;
};

inline uint32_t home_of(const std::byte* place) { return static_cast<uint32_t>(reinterpret_cast<uintptr_t>(place)); }

LaneMask tainted_lanes(const Warp& warp, const Operand& operand);
LaneTaint taint_of(const Warp& warp, const Operand& operand, unsigned lane);
/// Only the bits that the instruction looks at.
LaneTaint visible_taint(const Warp& warp, const Operand& operand, unsigned lane);
/// Replaces the lane's taint; no bits clear it.
void set_taint(Warp& warp, const Operand& operand, unsigned lane, LaneTaint taint);
/// A term outlasts a stay in local memory, where unoptimized code keeps its variables.
void spill_term(Warp& warp, const std::byte* place, uint32_t term);
uint32_t spilled_term(const Warp& warp, const std::byte* place);
void clear_taint(Warp& warp, const Operand& operand, LaneMask lanes);
/// Forgets what these lanes can no longer read, so that the warp may become clean again.
void keep_taint_only(Warp& warp, LaneMask lanes, std::span<const Operand> live);

/// The origin for an undefined value that this instruction makes, or is the first to read (then with `region`).
OriginId origin_at(const Warp& warp, const Instruction& instruction, unsigned lane, Undefined reason,
                   const Region* region = nullptr, uint64_t offset = 0);
void report_use(Warp& warp, const Instruction& instruction, unsigned lane, OriginId origin, Cause cause);
/// Reports any taint on the operand as a use, and clears it so that one value is reported once.
void use_operand(Warp& warp, const Instruction& instruction, const Operand& operand, LaneMask lanes, Cause cause);

/// Before each instruction that a tainted warp reaches. An undefined guard is a use, unless it only chooses between
/// values (pure_regions.h): then those become undefined where the paths meet.
void judge_guard(Warp& warp, const Instruction& instruction);
/// The handler of Op::unset. Registers with one `argument`, unless it is 0, hold the same undefined value.
Flow run_unset(Warp& warp, const Instruction& instruction, LaneMask lanes);

/// Runs an instruction of a tainted warp.
Flow run_tainted(Warp& warp, const Instruction& instruction, LaneMask lanes);
/// Likewise for a collective whose lanes have all arrived.
void act_tainted(Warp& warp, const Instruction& instruction, LaneMask lanes);

}  // namespace heddle
