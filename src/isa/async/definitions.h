// What the files of this folder share.
#pragma once

#include "engine/async.h"
#include "engine/fault.h"
#include "engine/parcel.h"
#include "isa/async/async.h"

namespace heddle {

void mbarrier(Decoding& decoding);
void copy_arrival(Decoding& decoding);
void async_copy(Decoding& decoding);
void bulk_copy(Decoding& decoding, bool reduces);
void tensormap(Decoding& decoding);
void cluster_launch_control(Decoding& decoding);
void mapa(Decoding& decoding);
void getctarank(Decoding& decoding);

Instruction& emit_pipelined(Decoding& decoding, Handler run, std::span<const Operand> results,
                            std::span<const Operand> inputs);
/// An instruction that does nothing but tell the observers.
Instruction& emit_event(Decoding& decoding, AsyncEvent::Kind kind, Channel channel = Channel::mbarrier,
                        uint32_t count = 0);
/// The generic address that an operand in brackets names, as a .u64.
Operand generic_address(Decoding& decoding, size_t index, Space space);
/// The generic address of the same place in another block of the cluster.
constexpr uint64_t in_block_of_rank(uint64_t address, unsigned rank) {
  return kSharedWindow + ((rank + uint64_t{1}) << kSharedRankShift) + (address % (uint64_t{1} << kSharedRankShift));
}
/// The blocks that a multicast's mask names. Refuses one outside the cluster.
uint32_t multicast_ranks(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t mask);
uint32_t immediate(const Decoding& decoding, size_t index);
/// Ends the launch over an operand that the hardware refuses.
[[noreturn]] void refuse_operand(Warp& warp, const Instruction& instruction, unsigned lane, Cause cause,
                                 uint64_t amount, Failure failure = Failure::illegal_instruction);

}  // namespace heddle
