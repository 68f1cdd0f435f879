#include "check/order/happens_before.h"

#include <algorithm>
#include <utility>

#include "engine/load_store.h"

namespace heddle {
namespace {

bool sums_floats(const Instruction& instruction) {
  if (instruction.op != Op::atomic) return false;
  const AtomicForm::Kind kind = instruction.detail_as<AtomicForm>().kind;
  return kind == AtomicForm::Kind::add_f32 || kind == AtomicForm::Kind::add_f64 || kind == AtomicForm::Kind::other;
}

}  // namespace

unsigned HappensBefore::level_of(Scope scope, bool widened) const {
  return widened ? widest_ : std::min(static_cast<unsigned>(scope), widest_);
}

PlaceId HappensBefore::place_of(const Access& access, unsigned lane) const {
  if (access.region.owner != nullptr) return access.offsets[lane];
  const uint64_t address = static_cast<const Allocation&>(access.region).address + access.offsets[lane];
  return outside_ ? outside_->places.of(address) : address;
}

std::span<const HappensBefore::Share> HappensBefore::shares_of(const Warp& warp) const {
  const Shares& shares = blocks_[warp.block->serial].warps[warp.index];
  return {shares.data(), shares.size()};
}

const HappensBefore::Knowledge& HappensBefore::knowledge_of(const Warp& warp, unsigned lane) const {
  return std::ranges::find_if(shares_of(warp), [&](const Share& share) { return has_lane(share.lanes, lane); })
      ->knowledge;
}

const Clock& HappensBefore::known_by(const Warp& warp, unsigned lane) const { return knowledge_of(warp, lane).known; }

template <class Change>
void HappensBefore::update(const Warp& warp, LaneMask lanes, Change change) {
  Shares& shares = blocks_[warp.block->serial].warps[warp.index];
  for (size_t index = 0, count = shares.size(); index < count; ++index) {
    const LaneMask chosen = shares[index].lanes & lanes;
    if (chosen == 0) continue;
    if (chosen != shares[index].lanes) {
      shares.push_back(Share{shares[index].lanes & ~lanes, shares[index].knowledge});
      shares[index].lanes = chosen;
    }
    change(shares[index].knowledge);
  }
  if (shares.size() == 1) return;
  for (size_t index = 0; index < shares.size(); ++index) {
    if ((shares[index].lanes & lanes) == 0) continue;
    for (size_t other = 0; other < shares.size(); ++other) {
      if (other != index && shares[other].lanes != 0 && shares[other].knowledge == shares[index].knowledge) {
        shares[index].lanes |= std::exchange(shares[other].lanes, 0);
      }
    }
  }
  shares.erase(std::remove_if(shares.begin(), shares.end(), [](const Share& share) { return share.lanes == 0; }),
               shares.end());
}

void HappensBefore::learn(const Warp& warp, LaneMask lanes, const Clock& clock) {
  update(warp, lanes, [&](Knowledge& knowledge) { knowledge.known.join(clock); });
}

void HappensBefore::add_past(Clock& clock, const Warp& warp, LaneMask lanes, uint32_t time) const {
  if (traces(warp)) clock.join({times_.agent_of(warp), lanes, time});
}

void HappensBefore::add_landed(Clock& clock, const Knowledge& knowledge, const Warp& warp, LaneMask lanes) const {
  for (const Actor actor : {Actor::copy, Actor::bulk_read, Actor::bulk_write}) {
    if (const uint32_t time = knowledge.landed[Knowledge::index_of(actor)]; time != 0)
      clock.join({agent_for(actor, times_.agent_of(warp)), lanes, time});
  }
}

void HappensBefore::learn_of_own(const Warp& warp, LaneMask lanes, Actor actor, uint32_t time) {
  update(warp, lanes, [&](Knowledge& knowledge) { knowledge.landed[Knowledge::index_of(actor)] = time; });
}

Clock HappensBefore::known_by_any(const Warp& warp, LaneMask lanes) const {
  Clock clock;
  for (const Share& share : shares_of(warp)) {
    if ((share.lanes & lanes) == 0) continue;
    clock.join(share.knowledge.known);
    add_landed(clock, share.knowledge, warp, share.lanes & lanes);
  }
  return clock;
}

Clock HappensBefore::released_by(const Warp& warp, LaneMask lanes, Order order, Scope scope) const {
  Clock clock;
  if (assumed_.releases || releases(order)) {
    clock = known_by_any(warp, lanes);
    add_past(clock, warp, lanes, times_.of(*warp.block).now);
    return clock;
  }
  const unsigned level = assumed_.wide_releases ? 0 : level_of(scope, false);
  for (const Share& share : shares_of(warp)) {
    if ((share.lanes & lanes) == 0 || share.knowledge.released_at[level] == 0) continue;
    clock.join(share.knowledge.released[level]);
    add_past(clock, warp, share.lanes & lanes, share.knowledge.released_at[level]);
  }
  return clock;
}

void HappensBefore::receive(const Warp& warp, LaneMask lanes, const Clock& released, Order order) {
  const bool acquiring = assumed_.acquires || acquires(order);
  update(warp, lanes,
         [&](Knowledge& knowledge) { (acquiring ? knowledge.known : knowledge.pending[0]).join(released); });
}

void HappensBefore::on_warpgroup_meeting(std::span<const Warp> warps, const Clock& products) {
  Clock shared = products;
  for (const Warp& warp : assumed_.warpgroups ? warps : warps.first(0))
    shared.join(released_by(warp, warp.live, Order::release, Scope::cta));
  for (const Warp& warp : warps) learn(warp, warp.live, shared);
}

void HappensBefore::start_block(const Block& block) {
  if (blocks_.size() <= block.serial) blocks_.resize(block.serial + 1);
  BlockState& state = blocks_[block.serial];
  state.warps.assign(block.warps.size(),
                     Shares(1, Share{kAllLanes, {.known = outside_ ? outside_->inherited : Clock()}}));
  state.arrivals = {};
  if (!state.shared.empty()) state.shared = {};
}

void HappensBefore::gather(Gathered& gathered, const Warp& warp, LaneMask lanes) const {
  for (const Share& share : shares_of(warp)) {
    if ((share.lanes & lanes) == 0) continue;
    gathered.known.join(share.knowledge.known);
    add_landed(gathered.known, share.knowledge, warp, share.lanes & lanes);
    for (unsigned level = kDeviceLevel; level <= widest_; ++level) {
      const Fenced& fenced = share.knowledge.fenced[level - kDeviceLevel];
      Clock& all = gathered.fenced[level - kDeviceLevel];
      all.join(fenced.met);
      if (fenced.own == 0) continue;
      if (fenced.own == share.knowledge.released_at[level]) all.join(share.knowledge.released[level]);
      add_past(all, warp, share.lanes & lanes, fenced.own);
    }
  }
}

void HappensBefore::spread(const Gathered& gathered, const Warp& warp, LaneMask lanes) {
  update(warp, lanes, [&](Knowledge& knowledge) {
    knowledge.known = gathered.known;
    for (size_t index = 0; index < gathered.fenced.size(); ++index) {
      knowledge.fenced[index].met = gathered.fenced[index];
      knowledge.fenced[index].own = 0;
    }
    knowledge.landed = {};
  });
}

void HappensBefore::meet(const Warp& warp, LaneMask lanes) {
  Gathered gathered;
  gather(gathered, warp, lanes);
  add_past(gathered.known, warp, lanes, times_.of(*warp.block).now);
  spread(gathered, warp, lanes);
}

void HappensBefore::on_collective(const Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (assumed_.collectives || instruction.detail_as<Collective>().kind == Collective::Kind::sync) meet(warp, lanes);
}

void HappensBefore::on_barrier_arrive(const Warp& warp, unsigned number) {
  Gathered& gathered = blocks_[warp.block->serial].arrivals[number];
  gather(gathered, warp, warp.live);
  add_past(gathered.known, warp, warp.live, times_.of(*warp.block).now);
}

void HappensBefore::on_barrier(const BarrierPhase& phase) {
  const Block& block = phase.block;
  const BlockTimes::Life& life = times_.of(block);
  const bool everyone = life.known_to_all == life.now;
  Gathered gathered = std::exchange(blocks_[block.serial].arrivals[phase.number], {});
  for (const unsigned index : EachLane{phase.waiting}) {
    const Warp& warp = block.warps[index];
    gather(gathered, warp, warp.live);
    if (!everyone) add_past(gathered.known, warp, warp.live, life.now);
  }
  if (everyone && traces(block.warps.front()))
    gathered.known.join({{times_.id_of(block), Agent::kWholeBlock}, kAllLanes, life.now});
  for (const unsigned index : EachLane{phase.waiting}) spread(gathered, block.warps[index], block.warps[index].live);
}

void HappensBefore::on_fence(const Warp& warp, const MemoryForm& form, LaneMask lanes) {
  const uint32_t now = times_.of(*warp.block).now;
  const bool forces = form.order == Order::sc && form.scope >= Scope::gpu;
  const auto forced = [&](Knowledge& knowledge, bool widened) {
    return std::span(knowledge.fenced).first(forces ? level_of(form.scope, widened) + 1 - kDeviceLevel : 0);
  };
  update(warp, lanes, [&](Knowledge& knowledge) {
    for (unsigned level = 0; acquires(form.order) && level <= level_of(form.scope, assumed_.wide_acquires); ++level) {
      knowledge.known.join(std::exchange(knowledge.pending[level], {}));
    }
    for (Fenced& fenced : forced(knowledge, assumed_.wide_acquires))
      knowledge.known.join(std::exchange(fenced.pending, {}));
    for (unsigned level = 0; releases(form.order) && level <= level_of(form.scope, assumed_.wide_releases); ++level) {
      knowledge.released[level] = knowledge.known;
      add_landed(knowledge.released[level], knowledge, warp, lanes);
      knowledge.released_at[level] = now;
    }
    for (Fenced& fenced : forced(knowledge, assumed_.wide_releases)) fenced.own = now;
  });
}

uint32_t HappensBefore::group_of(const Warp& warp, unsigned level) const {
  if (level >= kDeviceLevel) return outside_->device;
  const uint32_t block = times_.id_of(*warp.block);
  return level == 0 ? block : times_[block].cluster;
}

void HappensBefore::acquire(const Access& access, LaneMask lanes, const Releases& releases) {
  std::array<Clock, Releases::kFencedInDevice + 1> offered;
  offered[widest_] = releases.wide;
  for (const Releases::Narrow& narrow : releases.narrow) {
    if (narrow.group == group_of(access.warp, narrow.level)) offered[narrow.level] = narrow.clock;
  }
  if (releases.fenced.empty() && std::ranges::all_of(offered, &Clock::empty)) return;
  const bool acquiring = assumed_.acquires || acquires(access.form.order);
  const unsigned reach = level_of(access.form.scope, assumed_.acquires || assumed_.wide_acquires);
  update(access.warp, lanes, [&](Knowledge& knowledge) {
    for (unsigned level = 0; level <= widest_; ++level) {
      (acquiring && level <= reach ? knowledge.known : knowledge.pending[level]).join(offered[level]);
    }
    (assumed_.acquires ? knowledge.known : knowledge.fenced[widest_ - kDeviceLevel].pending).join(releases.fenced);
    (assumed_.acquires ? knowledge.known : knowledge.fenced[0].pending).join(offered[Releases::kFencedInDevice]);
  });
}

void HappensBefore::publish(Releases& releases, const Warp& warp, unsigned level, const Clock& clock) {
  if (clock.empty()) return;
  if (level == widest_) {
    releases.wide.join(clock);
    return;
  }
  if (level == 1 && warp.block->cluster->blocks.size() == 1) return;
  const uint32_t group = group_of(warp, level);
  auto& narrow = releases.narrow;
  const auto own =
      std::ranges::find_if(narrow, [&](const Releases::Narrow& it) { return it.level == level && it.group == group; });
  if (own != narrow.end()) {
    own->clock.join(clock);
    return;
  }
  const uint32_t cluster_size = warp.block->cluster->blocks.size();
  const auto is_gone = [&](const Releases::Narrow& it) {
    if (it.level >= kDeviceLevel) return false;
    for (uint32_t block = it.group; block < it.group + (it.level == 0 ? 1 : cluster_size); ++block) {
      if (times_.holds(block) && !times_[block].finished) return false;
    }
    return true;
  };
  narrow.erase(std::remove_if(narrow.begin(), narrow.end(), is_gone), narrow.end());
  narrow.push_back({level, group, clock});
}

bool HappensBefore::publishes(const Knowledge& knowledge, const Access& write) const {
  const bool releasing = assumed_.releases || releases(write.form.order) || knowledge.released_at[0] != 0;
  return (releasing && (traces(write.warp) || !knowledge.known.empty())) || !knowledge.fenced[0].met.empty();
}

void HappensBefore::release(const Access& access, unsigned lane, Locations& locations) {
  const Warp& warp = access.warp;
  const Knowledge& knowledge = knowledge_of(warp, lane);
  const bool releasing = assumed_.releases || releases(access.form.order);
  const bool has_news = publishes(knowledge, access);
  const PlaceId address = place_of(access, lane);
  if (!has_news && !locations.contains(address)) return;

  Location& location = locations[address];
  const Agent agent = times_.agent_of(warp);
  location.previous = location.latest;
  // A store ends the chain, unless it follows its own thread's release.
  const bool follows_own = location.releaser == agent && location.releaser_lane == lane_bit(lane);
  if (access.form.kind == AccessKind::write && !follows_own) location.latest = {};
  location.releaser = agent;
  location.releaser_lane = releasing || follows_own ? lane_bit(lane) : 0;
  if (!has_news) return;

  BlockTimes::Life& life = times_.of(*warp.block);
  if (traces(warp)) life.published = life.now;
  location.latest.fenced.join(knowledge.fenced[widest_ - kDeviceLevel].met);
  if (outside_ && !knowledge.fenced[0].met.empty())
    publish(location.latest, warp, Releases::kFencedInDevice, knowledge.fenced[0].met);
  const unsigned reach = level_of(access.form.scope, assumed_.releases || assumed_.wide_releases);
  Clock clock;
  uint32_t clock_time = 0;
  for (unsigned level = narrowest_; level <= widest_; ++level) {
    const bool by_itself = releasing && level <= reach;
    const uint32_t time = by_itself ? life.now : knowledge.released_at[level];
    if (time == 0) break;
    if (time != clock_time) {
      clock = by_itself ? knowledge.known : knowledge.released[level];
      add_past(clock, warp, lane_bit(lane), time);
      if (by_itself) add_landed(clock, knowledge, warp, lane_bit(lane));
      clock_time = time;
    }
    publish(location.latest, warp, level, clock);
  }
}

void HappensBefore::on_strong_access(const Access& access, LaneMask stale) {
  Locations& global = outside_ ? outside_->global : global_;
  Locations& locations = access.region.owner == nullptr ? global : blocks_[access.region.owner->serial].shared;
  // No fence would make a signal of such a sum, and pretending so would chain every thread's clock to every other's.
  const bool is_unread = access.instruction.result_count == 0 && access.form.order == Order::relaxed;
  if ((assumed_.acquires || assumed_.releases) && is_unread && sums_floats(access.instruction)) return;
  const auto has_news = [&](const Share& share) { return publishes(share.knowledge, access); };
  if (locations.empty() && std::ranges::none_of(shares_of(access.warp), has_news)) return;
  const bool reads =
      access.form.kind != AccessKind::write && !access.form.reduction && !(assumed_.acquires && is_unread);
  const auto read = [&](LaneMask lanes) {
    const auto location = locations.find(place_of(access, first_lane(lanes)));
    if (location != locations.end())
      acquire(access, lanes, (lanes & stale) != 0 ? location->second.previous : location->second.latest);
  };
  if (access.written == 0 && access.pattern == Access::Pattern::broadcast && stale == 0) {
    if (reads) read(access.lanes);
    return;
  }
  access.in_order([&](unsigned lane) {
    if (reads && !locations.empty()) read(lane_bit(lane));
    if (has_lane(access.written, lane)) release(access, lane, locations);
  });
}

}  // namespace heddle
