// Cluster launch control, with which a running cluster cancels one that has not started and does its work instead.
// Which requests succeed is the schedule's choice (Schedule::takeover).
#include <cstring>

#include "engine/mbarrier.h"
#include "engine/taint.h"
#include "isa/arithmetic/families.h"
#include "isa/async/definitions.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

/// heddle's contents of the opaque reply.
struct Reply {
  Dim3 first_block{0, 0, 0};
  uint32_t is_cancelled = 0;
};
static_assert(sizeof(Reply) == kChunkBytes);

Reply cancel_next(const Block& block) {
  const Launch& launch = *block.launch;
  Cluster& cluster = *block.cluster;
  const uint64_t next = cluster.index + cluster.cancelled + 1;
  if (next % block.worker->rules.takeover == 0 || next == launch.clusters()) return {};
  ++cluster.cancelled;
  const Dim3 extent = launch.cluster;
  const Dim3 at = Dim3{launch.grid.x / extent.x, launch.grid.y / extent.y, launch.grid.z / extent.z}.position_of(next);
  return {{at.x * extent.x, at.y * extent.y, at.z * extent.z}, 1};
}

void deliver_reply(Warp& warp, const Instruction& instruction, unsigned lane, const Reply& reply,
                   std::optional<unsigned> rank) {
  const auto address = [&](unsigned input) {
    const uint64_t own = warp.value(instruction.input(input), lane);
    return rank ? in_block_of_rank(own, *rank) : own;
  };
  MbarrierOperation signal(warp, instruction, lane_bit(lane), address(1), AccessKind::atomic);
  Parcel parcel(warp, instruction, {.channel = Channel::bulk, .issuer = lane, .signals = signal.mbarrier()});
  std::memcpy(parcel.chunk(0).data(), &reply, sizeof reply);
  parcel.deliver({.addresses = {address(0)}, .whole = 1}, {});
  signal.complete_bytes(sizeof reply, Channel::bulk);
}

/// Inputs: the reply's address, the mbarrier's, and whether every block of the cluster gets the reply.
Flow run_try_cancel(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Block& block = *warp.block;
  for (const unsigned lane : EachLane{lanes}) {
    if (block.failed_cancel_pc != kNone) {
      block.worker->report(finding_key("cancel-after-failure", instruction.pc), 1, [&] {
        return make_finding(*block.launch, Kind::barrier_misuse, "cancel-after-failure",
                            {site_of(*block.launch->kernel, block.failed_cancel_pc, Role::read),
                             site_of(warp, instruction.pc, lane_bit(lane), Role::fault)});
      });
    }
    const Reply reply = cancel_next(block);
    if (warp.value(instruction.input(2), lane) == 0) {
      deliver_reply(warp, instruction, lane, reply, std::nullopt);
      continue;
    }
    for (unsigned rank = 0; rank < block.cluster->blocks.size(); ++rank)
      deliver_reply(warp, instruction, lane, reply, rank);
  }
  return Flow::next;
}

/// Inputs: the reply's two halves.
Reply reply_in(const Warp& warp, const Instruction& instruction, unsigned lane) {
  return std::bit_cast<Reply>(
      std::array{warp.value(instruction.input(0), lane), warp.value(instruction.input(1), lane)});
}

Flow run_is_cancelled(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  LaneMask cancelled = 0;
  for (const unsigned lane : EachLane{lanes})
    cancelled |= reply_in(warp, instruction, lane).is_cancelled != 0 ? lane_bit(lane) : 0;
  if (cancelled != lanes) warp.block->failed_cancel_pc = instruction.pc;
  warp.write_predicate(instruction.result(), cancelled, lanes);
  return Flow::next;
}

/// The results are the coordinates from axis `argument` on. A fourth is undefined, and so are all of a failed request.
Flow run_first_block(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  for (const unsigned lane : EachLane{lanes}) {
    const Reply reply = reply_in(warp, instruction, lane);
    for (unsigned axis = instruction.argument; const Operand& result : instruction.results()) {
      const bool is_defined = reply.is_cancelled != 0 && axis < 3;
      warp.set_value(result, lane, is_defined ? reply.first_block[axis] : 0);
      if (!is_defined && !result.temporary && warp.block->worker->rules.tracks_definedness)
        set_taint(warp, result, lane, {~uint64_t{0}, origin_at(warp, instruction, lane, Undefined::failed_cancel)});
      ++axis;
    }
  }
  return Flow::next;
}

void try_cancel(Decoding& decoding) {
  if (!decoding.take("async") || !decoding.take("mbarrier::complete_tx::bytes")) decoding.unsupported();
  const Space space = take_space(decoding);
  const std::array inputs{generic_address(decoding, 0, space), generic_address(decoding, 1, space),
                          arithmetic::setting(decoding, decoding.take("multicast::cluster::all"))};
  emit_pipelined(decoding, run_try_cancel, {}, inputs);
}

void query_cancel(Decoding& decoding) {
  const std::vector<Operand> reply = decoding.inputs(decoding.operand(1), Type::b128);
  if (decoding.take("is_canceled") && decoding.take("pred")) {
    const Operand result = decoding.result(0, Type::pred);
    decoding.emit(Op::other, run_is_cancelled, {&result, 1}, reply);
    return;
  }
  const unsigned form = arithmetic::take_required(
      decoding, {"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z", "get_first_ctaid"});
  const bool is_vector = form == 3;
  if (!decoding.take("b32") || is_vector != decoding.take("v4")) decoding.unsupported();
  const std::vector<Operand> results = decoding.results(decoding.operand(0), Type::b32);
  if (results.size() != (is_vector ? 4 : 1)) throw Error("the operand's length does not match the vector's");
  decoding.emit(Op::other, run_first_block, results, reply).argument = is_vector ? 0 : form;
}

}  // namespace

void cluster_launch_control(Decoding& decoding) {
  if (!decoding.take("b128")) decoding.unsupported();
  (arithmetic::take_required(decoding, {"try_cancel", "query_cancel"}) == 0 ? try_cancel : query_cancel)(decoding);
}

}  // namespace heddle
