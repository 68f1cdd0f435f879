// What the files of this folder share.
#pragma once

#include <boost/container/static_vector.hpp>
#include <map>

#include "engine/fault.h"
#include "engine/tensor_memory.h"
#include "isa/decoding.h"

namespace heddle::tensor {

constexpr unsigned kQuarterLanes = TensorMemory::kLanes / kWarpsPerWarpgroup;
/// A row of A, and what a shift moves, is 32 bytes wide.
constexpr unsigned kShiftedColumns = 8;

void define_alloc(Decoding& decoding);
void define_dealloc(Decoding& decoding);
void define_relinquish(Decoding& decoding);
void define_load(Decoding& decoding);
void define_store(Decoding& decoding);
void define_copy(Decoding& decoding);
void define_shift(Decoding& decoding);
void define_product(Decoding& decoding);

struct TensorAddress {
  uint32_t lane, column;
  explicit TensorAddress(uint64_t bits) : lane(static_cast<uint32_t>(bits) >> 16), column(bits & 0xffff) {}
};

/// 1 or 2.
unsigned take_cta_group(Decoding& decoding);
/// An operand in brackets, as a .u32.
Operand tensor_address(Decoding& decoding, size_t index);
/// An instruction that the whole warp makes as one, once all its lanes have come. `collective` must outlive the kernel.
Instruction& emit_warp_wide(Decoding& decoding, const Collective& collective, std::span<const Operand> results,
                            std::span<const Operand> inputs);

using Facts = std::map<std::string, std::string>;

/// Some lanes' part in an instruction.
struct Issue {
  Warp& warp;
  const Instruction& instruction;
  LaneMask lanes;

  unsigned lane() const { return first_lane(lanes); }
  uint64_t input(unsigned index) const { return warp.value(instruction.input(index), lane()); }
  /// An input in which all the lanes must agree.
  uint32_t uniform_input(unsigned index) const;
  Transfer transfer(Channel channel) const { return {.channel = channel, .issuer = lane()}; }
  /// The block, or its pair in the order of their ranks.
  boost::container::static_vector<Block*, 2> blocks(unsigned cta_group) const;
  void tell(AsyncEvent::Kind kind, Channel channel = Channel::mbarrier, uint32_t count = 0) const;

  Finding misuse(Cause cause, Facts facts = {}) const;
  /// For a mistake after which the launch can go on.
  void report(Cause cause, const Facts& facts = {}) const;
  [[noreturn]] void refuse(Cause cause, Facts facts = {}) const;
};

/// Moves each of 32 lanes to the one before it. The last keeps its value.
void shift_quarter(TensorMemory& memory, unsigned first_lane, unsigned column);

}  // namespace heddle::tensor
