// The handlers of Op::parameter, Op::load, Op::store, Op::atomic and Op::fence.
#pragma once

#include "engine/observer.h"

namespace heddle {

/// The detail of Op::atomic. A 128-bit value is two elements that change together.
struct AtomicForm {
  // clang-format off
  enum class Kind : uint8_t {
    add, bit_and, bit_or, bit_xor, inc, dec, min_signed, min_unsigned, max_signed, max_unsigned, add_f32, add_f64,
    exchange, compare_and_swap, other,
  };
  // clang-format on
  Kind kind = Kind::other;
  /// One element's new value. Exchanges have none.
  uint64_t (*combine)(uint64_t old, uint64_t operand) = nullptr;
};

Flow run_parameter(Warp& warp, const Instruction& instruction, LaneMask lanes);
Flow run_load(Warp& warp, const Instruction& instruction, LaneMask lanes);
Flow run_store(Warp& warp, const Instruction& instruction, LaneMask lanes);
Flow run_atomic(Warp& warp, const Instruction& instruction, LaneMask lanes);
Flow run_fence(Warp& warp, const Instruction& instruction, LaneMask lanes);

/// Sets one lane's results as if the load had found these bytes.
void deliver(Warp& warp, const Instruction& instruction, unsigned lane, const std::byte* bytes);
/// Taints the part of one lane's results that came from these bytes of the access.
void taint_loaded(const Access& access, unsigned lane, uint32_t bytes, OriginId origin);

}  // namespace heddle
