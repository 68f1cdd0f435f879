// The table of this folder's instructions, and those of them that only tell the observers.
#include "engine/access.h"
#include "engine/fault.h"
#include "engine/register_pool.h"
#include "engine/rendezvous.h"
#include "isa/async/definitions.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

using Event = AsyncEvent::Kind;

struct EventForm {
  Event kind;
  Channel channel;
};

Flow run_event(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& form = instruction.detail_as<EventForm>();
  announce({form.kind, warp, instruction, lanes, form.channel, instruction.argument});
  return Flow::next;
}

Flow run_tensor_map_acquire(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto* maps = warp.read<uint64_t>(instruction.input(0));
  while (lanes != 0) {
    const uint64_t map = maps[first_lane(lanes)];
    const LaneMask alike = lanes & lanes_where(load_lanes(maps) == map);
    announce(
        {.kind = Event::tensor_map_acquire, .warp = warp, .instruction = instruction, .lanes = alike, .address = map});
    lanes &= ~alike;
  }
  return Flow::next;
}

bool group_operation(Decoding& decoding, Channel channel) {
  const bool all = decoding.take("wait_all");
  const bool commits = all || decoding.take("commit_group");
  const bool waits = all || decoding.take("wait_group");
  if (commits) emit_event(decoding, Event::commit, channel);
  if (waits)
    emit_event(decoding, decoding.take("read") ? Event::wait_for_reads : Event::wait, channel,
               all ? 0 : immediate(decoding, 0));
  return commits || waits;
}

void cp(Decoding& decoding) {
  const bool reduces = decoding.take("reduce");
  if (!decoding.take("async")) decoding.unsupported();
  const bool bulk = decoding.take("bulk");
  if (group_operation(decoding, bulk ? Channel::bulk_group : Channel::copy)) return;
  if (decoding.take("prefetch")) {
    while (decoding.take_prefixed("")) {
    }
  } else if (bulk) {
    bulk_copy(decoding, reduces);
  } else if (decoding.take("mbarrier")) {
    copy_arrival(decoding);
  } else {
    async_copy(decoding);
  }
}

void setmaxnreg(Decoding& decoding) {
  const auto releases = decoding.take_one_of({"inc", "dec"});
  if (!releases) decoding.unsupported();
  decoding.take("sync");
  decoding.take("aligned");
  decoding.take_type();
  decoding.emit(Op::other, *releases == 1 ? run_release_registers : run_request_registers, {}, {}).argument =
      immediate(decoding, 0);
}

/// A launch starts once the one before it has ended, so there is nothing to wait for.
void griddepcontrol(Decoding& decoding) {
  const auto waits = decoding.take_one_of({"launch_dependents", "wait"});
  if (!waits) decoding.unsupported();
  emit_event(decoding, *waits == 1 ? Event::wait_for_prerequisites : Event::launch_dependents).pipelines = false;
}

}  // namespace

Instruction& emit_pipelined(Decoding& decoding, Handler run, std::span<const Operand> results,
                            std::span<const Operand> inputs) {
  Instruction& instruction = decoding.emit(Op::other, run, results, inputs);
  instruction.pipelines = true;
  return instruction;
}

Instruction& emit_event(Decoding& decoding, Event kind, Channel channel, uint32_t count) {
  const EventForm* form = decoding.keep(EventForm{kind, channel});
  Instruction& instruction = emit_pipelined(decoding, run_event, {}, {});
  instruction.detail = form;
  instruction.argument = count;
  return instruction;
}

Operand generic_address(Decoding& decoding, size_t index, Space space) {
  const Address address = decoding.address(decoding.operand(index), space);
  const Operand generic = decoding.temporary(Type::u64);
  const Operand offset = decoding.constant(address.offset, Type::u64);
  const Operand window = decoding.constant(window_of(space), Type::u64);
  if (address.base.width == Width::b32) {
    lanewise(decoding, generic, {address.base, offset, window},
             [](uint32_t base, uint64_t by, uint64_t first) { return first + static_cast<uint32_t>(base + by); });
  } else {
    lanewise(decoding, generic, {address.base, offset, window}, [](uint64_t base, uint64_t by, uint64_t first) {
      return first == 0 ? base + by : first + static_cast<uint32_t>(base + by);
    });
  }
  return generic;
}

uint32_t immediate(const Decoding& decoding, size_t index) {
  const ptx::Operand& operand = decoding.operand(index);
  if (operand.kind != ptx::Operand::Kind::integer) throw Error("a whole number is expected");
  return operand.bits;
}

void refuse_operand(Warp& warp, const Instruction& instruction, unsigned lane, Cause cause, uint64_t amount,
                    Failure failure) {
  Finding finding = make_finding(*warp.block->launch, Kind::memory_error, cause,
                                 {site_of(warp, instruction.pc, lane_bit(lane), Role::copy)});
  finding.facts["amount"] = std::to_string(amount);
  throw Fault{failure, std::move(finding)};
}

uint32_t multicast_ranks(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t mask) {
  const auto ranks = static_cast<uint16_t>(mask);
  if ((ranks >> warp.block->cluster->blocks.size()) != 0)
    refuse_operand(warp, instruction, lane, "multicast-outside-cluster", ranks);
  return ranks;
}

void proxy_fence(Decoding& decoding) {
  if (decoding.take("alias")) {
    emit_event(decoding, Event::alias_fence).pipelines = false;
    return;
  }
  const std::optional<Order> order = take_order(decoding);
  take_scope(decoding);
  if (decoding.take("tensormap::generic")) {
    if (order == Order::acquire) {
      const Operand map = generic_address(decoding, 0, Space::generic);
      emit_pipelined(decoding, run_tensor_map_acquire, {}, {&map, 1});
    } else {
      emit_event(decoding, Event::tensor_map_release);
    }
    return;
  }
  if (!decoding.take_one_of({"async", "async::generic"})) decoding.unsupported();
  const Space space = decoding.take_prefixed("sync_restrict::") ? Space::shared : take_space(decoding);
  emit_event(decoding, Event::async_proxy_fence).memory.space = space;
}

void mbarrier_init_fence(Decoding& decoding) {
  if (!decoding.take("release") || !decoding.take("cluster")) decoding.unsupported();
  emit_event(decoding, Event::init_fence);
}

void emit_wgmma_issue(Decoding& decoding) { emit_event(decoding, Event::wgmma_issue, Channel::wgmma); }

bool wgmma_synchronization(Decoding& decoding) {
  const auto which = decoding.take_one_of({"fence", "commit_group", "wait_group"});
  if (!which) return false;
  // The warps meet at a fence too, but wait for no group there.
  if (*which != 1) {
    const uint32_t pending = *which == 2 ? immediate(decoding, 0) : kNone;
    emit_pipelined(decoding, run_warpgroup_meeting, {}, {}).argument = pending;
  }
  if (*which != 2) emit_event(decoding, *which == 0 ? Event::wgmma_fence : Event::commit, Channel::wgmma);
  return true;
}

void add_async(InstructionSet& set) {
  set.insert({{"cp", cp}, {"mbarrier", mbarrier}, {"tensormap", tensormap}});
  set.insert({{"mapa", mapa}, {"getctarank", getctarank}, {"clusterlaunchcontrol", cluster_launch_control}});
  set.insert({{"setmaxnreg", setmaxnreg}, {"griddepcontrol", griddepcontrol}});
}

}  // namespace heddle
