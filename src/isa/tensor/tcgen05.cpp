// The table of this folder's instructions, and those of them that only synchronize.
#include "isa/tensor/tcgen05.h"

#include <fmt/core.h>

#include "engine/mbarrier.h"
#include "isa/async/definitions.h"
#include "isa/lanewise.h"
#include "isa/matrix/fragment.h"
#include "isa/memory/modifiers.h"
#include "isa/tensor/definitions.h"
#include "support/error.h"

namespace heddle::tensor {
namespace {

using Event = AsyncEvent::Kind;

struct CommitForm {
  unsigned cta_group = 1;
  bool multicasts = false;
};

/// On a GPU the products take so long that the other warps catch up, and kernels that are not quite right rely on it.
Flow run_give_way(Warp& warp, const Instruction& /*instruction*/, LaneMask /*lanes*/) {
  warp.yielded |= warp.live;
  return Flow::regroup;
}

/// Inputs: the mbarrier's generic address, and the blocks of a multicast.
Flow run_commit(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& form = instruction.detail_as<CommitForm>();
  for (const unsigned lane : EachLane{lanes}) {
    const Issue issue{warp, instruction, lane_bit(lane)};
    issue.blocks(form.cta_group);
    const auto arrive = [&](uint64_t address) {
      MbarrierOperation(warp, instruction, issue.lanes, address, AccessKind::atomic).arrive_after_commit();
    };
    issue.tell(Event::tensor_commit, Channel::tensor_core);
    if (!form.multicasts) {
      arrive(issue.input(0));
      continue;
    }
    for (const unsigned rank : EachLane{multicast_ranks(warp, instruction, lane, issue.input(1))})
      arrive(in_block_of_rank(issue.input(0), rank));
  }
  return run_give_way(warp, instruction, lanes);
}

void define_commit(Decoding& decoding) {
  const CommitForm* form = decoding.keep(CommitForm{take_cta_group(decoding), decoding.take("multicast::cluster")});
  if (!decoding.take("mbarrier::arrive::one") || !decoding.take("b64")) decoding.unsupported();
  // Its address may be a shared one even without the modifier.
  Space space = take_space(decoding);
  const ptx::Operand& base = decoding.operand(0).items.empty() ? decoding.operand(0) : decoding.operand(0).items[0];
  if (base.kind == ptx::Operand::Kind::reg && width_of(decoding.declared_type(base)) == Width::b32)
    space = Space::shared;
  const std::array inputs{generic_address(decoding, 0, space),
                          form->multicasts ? decoding.input(1, Type::b16) : decoding.constant(0, Type::u32)};
  emit_pipelined(decoding, run_commit, {}, inputs).detail = form;
  // The first time may only make compiled code hand the block back, whereupon this warp has the next turn.
  emit_pipelined(decoding, run_give_way, {}, {});
}

template <Channel channel>
void await(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  Issue{warp, instruction, lanes}.tell(Event::tensor_wait, channel);
}

template <Channel channel>
void define_wait(Decoding& decoding) {
  static constexpr Collective kWait = matrix::whole_warp(await<channel>);
  matrix::take_convergence(decoding);
  emit_warp_wide(decoding, kWait, {}, {});
}

template <Event kind>
void define_fence(Decoding& decoding) {
  emit_event(decoding, kind);
}

void define_tcgen05(Decoding& decoding) {
  static constexpr auto kDefinitions = std::to_array<std::pair<std::string_view, Definition>>({
      {"alloc", define_alloc},
      {"dealloc", define_dealloc},
      {"relinquish_alloc_permit", define_relinquish},
      {"ld", define_load},
      {"st", define_store},
      {"cp", define_copy},
      {"shift", define_shift},
      {"mma", define_product},
      {"commit", define_commit},
      {"wait::ld", define_wait<Channel::tensor_load>},
      {"wait::st", define_wait<Channel::tensor_store>},
      {"fence::before_thread_sync", define_fence<Event::tensor_fence_before>},
      {"fence::after_thread_sync", define_fence<Event::tensor_fence_after>},
  });
  for (const auto& [name, define] : kDefinitions) {
    if (decoding.take(name)) return define(decoding);
  }
  decoding.unsupported();
}

}  // namespace

unsigned take_cta_group(Decoding& decoding) {
  const std::optional<unsigned> choice = decoding.take_one_of({"cta_group::1", "cta_group::2"});
  if (!choice) decoding.unsupported();
  return *choice + 1;
}

Operand tensor_address(Decoding& decoding, size_t index) {
  const ptx::Operand& operand = decoding.operand(index);
  if (operand.kind != ptx::Operand::Kind::address || operand.items.size() != 1)
    throw Error("an address in brackets is expected");
  const Operand base = decoding.input(operand.items[0], Type::u32);
  if (operand.offset == 0) return base;
  const auto inputs = {base, decoding.constant(operand.offset, Type::u32)};
  const Operand address = decoding.temporary(Type::u32);
  lanewise(decoding, address, inputs, [](uint32_t a, uint32_t by) { return a + by; });
  return address;
}

Instruction& emit_warp_wide(Decoding& decoding, const Collective& collective, std::span<const Operand> results,
                            std::span<const Operand> inputs) {
  // Its first lane stands for the warp, so the lanes first tell each other what they have waited for.
  static constexpr Collective kMeet = matrix::whole_warp(nullptr);
  decoding.emit_collective(kMeet, {}, {});
  Instruction& instruction = decoding.emit_collective(collective, results, inputs);
  instruction.op = Op::other;
  instruction.pipelines = true;
  return instruction;
}

uint32_t Issue::uniform_input(unsigned index) const {
  const auto* values = warp.read<uint32_t>(instruction.input(index));
  if (const LaneMask others = lanes & lanes_where(load_lanes(values) != values[lane()]); others != 0) {
    Issue{warp, instruction, others}.report(
        "tensor-operand-not-uniform",
        {{"first", fmt::format("{:#x}", values[lane()])}, {"other", fmt::format("{:#x}", values[first_lane(others)])}});
  }
  return values[lane()];
}

boost::container::static_vector<Block*, 2> Issue::blocks(unsigned cta_group) const {
  Block& own = *warp.block;
  uint8_t& used = tensor_memory_of(own).cta_group;
  if (used != 0 && used != cta_group) refuse("cta-groups-mixed");
  used = cta_group;
  if (cta_group == 1) return {&own};
  Block* peer = peer_of(own);
  if (own.cluster->blocks.size() % 2 != 0)
    refuse("pair-without-peer", {{"blocks", std::to_string(own.cluster->blocks.size())}});
  return {std::min(&own, peer), std::max(&own, peer)};
}

void Issue::tell(Event kind, Channel channel, uint32_t count) const {
  announce({kind, warp, instruction, lanes, channel, count});
}

Finding Issue::misuse(Cause cause, Facts facts) const {
  Finding finding =
      make_finding(*warp.block->launch, Kind::memory_error, cause, {site_of(warp, instruction.pc, lanes, Role::fault)});
  finding.facts = std::move(facts);
  return finding;
}

void Issue::report(Cause cause, const Facts& facts) const {
  warp.block->worker->report(finding_key(cause, instruction.pc), 1, [&] { return misuse(cause, facts); });
}

void Issue::refuse(Cause cause, Facts facts) const {
  throw Fault{Failure::illegal_instruction, misuse(cause, std::move(facts))};
}

void add_tcgen05(InstructionSet& set) { set["tcgen05"] = define_tcgen05; }

}  // namespace heddle::tensor
