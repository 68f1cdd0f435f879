#include "check/pipelines/pipelines.h"

#include <algorithm>
#include <utility>

#include "isa/async/tensor_map.h"

namespace heddle {

using Event = AsyncEvent::Kind;

template <class Learn>
void Pipelines::Groups::wait(LaneMask lanes, uint32_t pending, Learn learn) {
  PerLane<uint32_t> newer{};
  LaneMask done = 0;
  for (auto commit = commits_.rbegin(); commit != commits_.rend(); ++commit) {
    const LaneMask open = commit->lanes & lanes & ~done;
    const LaneMask ending = open & lanes_where(load_lanes(newer.data()) >= pending);
    for (const unsigned lane : EachLane{open & ~ending}) ++newer[lane];
    if (ending != 0) learn(ending, commit->time);
    done |= ending;
    commit->lanes &= ~done;
  }
  std::erase_if(commits_, [](const Commit& commit) { return commit.lanes == 0; });
}

void Pipelines::start_block(const Block& block) {
  blocks_.start(block);
  BlockState& state = blocks_[block];
  state.warps.resize(block.warps.size());
  state.cluster_gathered = state.cluster_offered = orderings_.empty_clocks();
  mbarriers.start_block(block);
  lifetimes.start_block(block);
  tensor.start_block(block);
}

void Pipelines::commit(const AsyncEvent& event, Actor actor) {
  state_of(event.warp).groups[actor].commit(event.lanes, orderings_.times.of(*event.warp.block).now);
}

void Pipelines::wait(const AsyncEvent& event, Actor actor) {
  state_of(event.warp).groups[actor].wait(event.lanes, event.count, [&](LaneMask lanes, uint32_t time) {
    orderings_.each([&](HappensBefore& order) { order.learn_of_own(event.warp, lanes, actor, time); });
  });
}

void Pipelines::on_group_event(const AsyncEvent& event) {
  const auto act = event.kind == Event::commit ? &Pipelines::commit : &Pipelines::wait;
  if (event.channel != Channel::bulk_group)
    return (this->*act)(event, event.channel == Channel::copy ? Actor::copy : Actor::wgmma);
  (this->*act)(event, Actor::bulk_read);
  if (event.kind != Event::wait_for_reads) (this->*act)(event, Actor::bulk_write);
}

void Pipelines::on_cluster_event(const AsyncEvent& event) {
  BlockState& state = blocks_[event.warp.block->cluster->blocks.front()];
  if (event.kind == Event::cluster_arrive) {
    orderings_.release(state.cluster_gathered, event.warp, event.lanes, event.instruction.memory.order, Scope::cluster);
  } else if (event.kind == Event::cluster_phase_end) {
    state.cluster_offered = state.cluster_gathered;
  } else {
    orderings_.acquire(state.cluster_offered, event.warp, event.lanes, Order::acquire);
  }
}

void Pipelines::issue_product(const AsyncEvent& event) {
  WarpState& state = state_of(event.warp);
  const PastOperation product = operation_by(event.warp, event.instruction.pc, event.lanes, orderings_.times,
                                             agent_for(Actor::wgmma, orderings_.times.agent_of(event.warp)));
  state.products[product.pc] = product;
  const bool follows_other_use = event.count != 0;
  if (!state.has_fenced || (follows_other_use && !state.fenced_since_wait))
    misuses.add(Kind::data_race, "missing-wgmma-fence", {{product, Role::use}});
}

/// The four warps have one operation, so each sees the end of the others' parts too.
void Pipelines::await_products(const AsyncEvent& event) {
  const std::span<Warp> warps = warpgroup_of(event.warp);
  Clock done;
  for (const Warp& warp : warps) {
    const Agent agent = agent_for(Actor::wgmma, orderings_.times.agent_of(warp));
    state_of(warp).fenced_since_wait = false;
    state_of(warp).groups[Actor::wgmma].wait(warp.live, event.count,
                                             [&](LaneMask lanes, uint32_t time) { done.join({agent, lanes, time}); });
  }
  orderings_.each([&](HappensBefore& order) { order.on_warpgroup_meeting(warps, done); });
}

void Pipelines::check_accumulator(const AsyncEvent& event) {
  const WarpState& state = state_of(event.warp);
  const auto product = state.products.find(event.count);
  if (product == state.products.end() ||
      product->second.is_partly_known_to(orderings_.actual().known_by_any(event.warp, event.lanes)))
    return;
  misuses.add(Kind::data_race, "wgmma-register-in-flight",
              {{product->second, Role::write},
               {operation_by(event.warp, event.instruction.pc, event.lanes, orderings_.times), Role::use}});
}

void Pipelines::acquire_tensor_map(const AsyncEvent& event) {
  fences.add(event);
  const PastOperation fence = operation_by(event.warp, event.instruction.pc, event.lanes, orderings_.times);
  std::vector<PastOperation>& earlier = blocks_[*event.warp.block].acquired_maps[event.address];
  if (std::ranges::find(earlier, fence.agent, &PastOperation::agent) == earlier.end()) earlier.push_back(fence);
}

/// The start of a launch acquires no map in global memory: a multiprocessor may still hold an older one from there.
void Pipelines::check_tensor_map(const Access& access, LaneMask lanes) {
  const auto& allocation = static_cast<const Allocation&>(access.region);
  if (allocation.kind == Allocation::Kind::constant || !has_lane(access.lanes, 0)) return;
  const PastOperation use = operation_by(access.warp, access.instruction.pc, lanes, orderings_.times);
  const std::vector<PastOperation>& acquired =
      blocks_[*access.warp.block].acquired_maps[allocation.address + access.offsets[0]];
  const auto precedes = [&](const PastOperation& fence) {
    return fence.agent == use.agent || fence.is_partly_known_to(orderings_.actual().known_by_any(access.warp, lanes));
  };
  if (std::ranges::any_of(acquired, precedes)) return;
  // Many kernels leave the fence out for a map that the host has copied, which works if it is the first at its address.
  const bool is_edited = allocation.bytes[access.offsets[0] + offsetof(TensorMap, edited_by_kernel)] != std::byte{0};
  Finding* finding =
      misuses.add(Kind::data_race, is_edited ? Cause("tensor-map-not-acquired") : "copied-tensor-map-not-acquired",
                  {{use, Role::use}});
  if (finding != nullptr && !is_edited) finding->severity = Severity::warning;
}

void Pipelines::advance(const Block& block) {
  BlockTimes::Life& life = orderings_.times.of(block);
  if (block.cluster->blocks.size() > 1) life.published = life.now;
  ++life.now;
}

bool Pipelines::take_news(const Warp& warp, LaneMask lanes) {
  bool& has_news = state_of(warp).has_news;
  return lanes == warp.live ? std::exchange(has_news, false) : has_news;
}

void Pipelines::on_event(const AsyncEvent& event) {
  state_of(event.warp).has_news |= event.lanes != event.warp.live;
  switch (event.kind) {
    case Event::commit:
    case Event::wait:
    case Event::wait_for_reads: on_group_event(event); break;
    case Event::cluster_arrive:
    case Event::cluster_phase_end:
    case Event::cluster_wait: on_cluster_event(event); break;
    case Event::init_fence: mbarriers.on_init_fence(event); break;
    case Event::async_proxy_fence:
    case Event::tensor_map_release: fences.add(event); break;
    case Event::tensor_map_acquire: acquire_tensor_map(event); break;
    case Event::wgmma_fence: state_of(event.warp).has_fenced = state_of(event.warp).fenced_since_wait = true; return;
    case Event::wgmma_issue: return issue_product(event);
    case Event::warpgroup_meeting: await_products(event); break;
    case Event::accumulator_use: return check_accumulator(event);
    case Event::tensor_commit: mbarriers.on_commit(event); break;
    case Event::tensor_load:
    case Event::tensor_load_used:
    case Event::tensor_wait:
    case Event::tensor_fence_before:
    case Event::tensor_fence_after:
    case Event::tensor_request:
    case Event::tensor_grant:
    case Event::tensor_free:
    case Event::tensor_relinquish: tensor.on_event(event); break;
    case Event::alias_fence:
    case Event::launch_dependents:
    case Event::wait_for_prerequisites: return;
    case Event::init:
    case Event::inval:
    case Event::arrive:
    case Event::arrive_after_copies:
    case Event::expect_bytes:
    case Event::complete_bytes:
    case Event::phase_end:
    case Event::phase_seen: mbarriers.on_event(event);
  }
  const Block* owner = event.mbarrier.block;
  if (owner != nullptr && owner != event.warp.block) {
    if (event.kind == Event::arrive || event.kind == Event::expect_bytes)
      lifetimes.on_visit(*owner, event.warp,
                         operation_by(event.warp, event.instruction.pc, event.lanes, orderings_.times));
    if (event.channel == Channel::tensor_core) lifetimes.on_visit(*owner, event.warp, mbarriers.latest_commit());
    advance(*owner);
  }
  advance(*event.warp.block);
}

void Pipelines::on_access(const Access& access, LaneMask lanes) {
  const Block* owner = access.region.owner;
  const std::optional<Channel> channel = channel_of(access);
  state_of(access.warp).has_news |= access.form.is_strong() || (owner != nullptr && owner != access.warp.block);
  if (owner == nullptr && channel && access.transfer != nullptr &&
      access.transfer->operand == Transfer::Operand::tensor_map)
    check_tensor_map(access, lanes);
  // Tensor memory is freed before its block ends, and a later access races with that.
  if (access.region.space == Space::tensor) return;
  if (owner == nullptr || (owner == access.warp.block && channel.value_or(Channel::copy) == Channel::copy)) return;
  lifetimes.on_visit(*owner, access.warp,
                     operation_by(access.warp, access.instruction.pc, lanes, orderings_.times,
                                  agent_behind(access, orderings_.times)));
}

}  // namespace heddle
