#include "check/races/race_detector.h"

#include <algorithm>
#include <cstring>

#include "check/races/ledger_writer.h"
#include "engine/access.h"

namespace heddle {
namespace {

/// The bytes that one lane of a store changes, given that the lanes before it have had their effect.
uint32_t changed_by(const Access& access, unsigned lane) {
  std::array<std::byte, 32> after, before;
  access.stored_bytes(lane, after);
  const std::byte* old = access.region.bytes + access.offsets[lane];
  if (access.pattern != Access::Pattern::contiguous) {
    const LaneMask earlier = access.descending ? ~lanes_below(lane + 1) : lanes_below(lane);
    if (const LaneMask same =
            lanes_where(load_lanes(access.offsets.data()) == access.offsets[lane]) & access.lanes & earlier) {
      access.stored_bytes(access.descending ? first_lane(same) : last_lane(same), before);
      old = before.data();
    }
  }
  uint32_t changed = 0;
  for (unsigned byte = 0; byte < access.form.size(); ++byte) changed |= after[byte] != old[byte] ? lane_bit(byte) : 0;
  return changed;
}

bool changes(const Access& access, unsigned chunk) {
  return std::memcmp(access.transfer->payload + (size_t{chunk} * kChunkBytes),
                     access.region.bytes + access.offsets[chunk], access.form.size()) != 0;
}

Conflict proxy_conflict(const Access& access) {
  const bool reads_map = access.transfer != nullptr && access.transfer->operand == Transfer::Operand::tensor_map;
  return reads_map ? Conflict::tensor_map_proxy : Conflict::async_proxy;
}

}  // namespace

RaceDetector::RaceDetector(const Launch& launch, const Suspects& watched, Diagnosis& diagnosis, bool reads_stale,
                           LedgerWriter* ledger)
    : launch_(launch),
      watched_(watched),
      ledger_(ledger),
      follows_shuffles_(diagnosis.depth == Diagnosis::Depth::everything),
      orderings_(*launch.kernel, diagnosis.explains(), ledger != nullptr ? &ledger->surroundings() : nullptr),
      findings_(launch, orderings_, diagnosis) {
  if (ledger != nullptr) ledger->follow(orderings_);
  if (reads_stale) stale_reads_.emplace(orderings_);
  if (launch.kernel->is_pipelined) pipelines_.emplace(launch, orderings_);
}

const Suspects& RaceDetector::screen_shared_memory() {
  return shape_screen_.emplace(orderings_, pipelines_->fences, findings_).doubted();
}

std::vector<Finding> RaceDetector::take_findings() {
  std::vector<Finding> all = pipelines_ ? pipelines_->misuses.take() : std::vector<Finding>();
  std::ranges::move(findings_.take(), std::back_inserter(all));
  return all;
}

void RaceDetector::on_block_start(Block& block) {
  times_.start(block);
  times_.of(block).is_traced = findings_.traces(times_.id_of(block));
  orderings_.each([&](HappensBefore& order) { order.start_block(block); });
  if (shared_.size() <= block.serial) shared_.resize(block.serial + 1);
  shared_[block.serial].clear();
  findings_.start_block(block);
  if (pipelines_) pipelines_->start_block(block);
  if (shape_screen_) shape_screen_->start_block(block);
}

void RaceDetector::on_block_end(Block& block) {
  times_.of(block).finished = true;
  if (pipelines_) pipelines_->lifetimes.end_block(block);
  if (stale_reads_) stale_reads_->end_block(block);
}

void RaceDetector::on_exit(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  times_.of(*warp.block).has_exits = true;
  if (pipelines_) pipelines_->lifetimes.on_exit(warp, instruction, lanes);
}

void RaceDetector::on_async(const AsyncEvent& event) {
  if (event.kind == AsyncEvent::Kind::alias_fence && !launch_.memory->aliases.empty()) {
    alias_fences_.add(event);
    ++times_.of(*event.warp.block).now;
  }
  if (!pipelines_) return;
  pipelines_->on_event(event);
  if (shape_screen_) shape_screen_->on_event(event);
  if (event.kind != AsyncEvent::Kind::init) return;
  const auto [block, offset] = event.mbarrier;
  history_of(block->shared, offset / kLineBytes * kLineBytes).mbarriers |= bytes_from(offset % kLineBytes, 8);
}

void RaceDetector::on_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  orderings_.synchronize(*warp.block, [&](HappensBefore& order) { order.on_fence(warp, instruction.memory, lanes); });
  findings_.note_fence(warp, instruction);
  if (stale_reads_ && instruction.memory.order == Order::sc) stale_reads_->forget_all();
}

void RaceDetector::on_collective(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (stale_reads_) stale_reads_->on_collective(warp);
  const bool orders = instruction.detail_as<Collective>().kind == Collective::Kind::sync || follows_shuffles_;
  // Compiled code does not tell of shuffles, so until they are followed they must leave no trace.
  if (!orders && !(pipelines_ && pipelines_->take_news(warp, lanes))) return;
  orderings_.synchronize(*warp.block, [&](HappensBefore& order) { order.on_collective(warp, instruction, lanes); });
}

void RaceDetector::on_converged(Warp& warp, LaneMask lanes) {
  orderings_.synchronize(*warp.block, [&](HappensBefore& order) { order.meet(warp, lanes); });
}

void RaceDetector::on_barrier_arrive(Warp& warp, unsigned number) {
  orderings_.synchronize(*warp.block, [&](HappensBefore& order) { order.on_barrier_arrive(warp, number); });
}

void RaceDetector::on_barrier(const BarrierPhase& phase) {
  BlockTimes::Life& life = times_.of(phase.block);
  if (phase.block.barriers[phase.number].expected == 0) life.last_barrier = life.now;
  if (!life.has_exits && phase.waiting == lanes_below(phase.block.warps.size())) {
    life.known_to_all = life.now;
    // Only a block of the same cluster, or a copy, could still race with what its shared memory has seen.
    if (launch_.cluster.count() == 1 && !pipelines_) {
      for (auto& [address, line] : shared_[phase.block.serial]) line.trails.clear();
    }
  }
  orderings_.synchronize(phase.block, [&](HappensBefore& order) { order.on_barrier(phase); });
}

/// libcu++ makes a narrow atomic by swapping the word around it. The bytes that the swap changes are the program's.
void RaceDetector::note_intended_bytes(const Access& access) {
  const Instruction& swap = access.instruction;
  narrowed_ = 0;
  if (swap.input_count != 3 || access.form.elements != 1 ||
      (!keeps_ledger_of(access.region) && !watched_.touches(access.region)))
    return;
  for (const unsigned lane : EachLane{exemptions_.allow(Exemption::widens_atomic, swap.pc) ? access.lanes : 0}) {
    const auto change =
        static_cast<uint32_t>(access.warp.value(swap.input(1), lane) ^ access.warp.value(swap.input(2), lane));
    if (change == 0) continue;
    narrowed_ |= lane_bit(lane);
    intended_[lane] = lanes_below(4 - (std::countl_zero(change) / 8)) & ~lanes_below(std::countr_zero(change) / 8);
  }
}

void RaceDetector::before_access(const Access& access) {
  if (stale_reads_ && access.form.is_strong() && !is_on_mbarrier(access) && access.form.kind != AccessKind::read)
    stale_reads_->before_write(access);
  if (access.form.kind == AccessKind::atomic && access.transfer == nullptr) note_intended_bytes(access);
  // A store is compared with the value that it replaces.
  if (access.form.kind == AccessKind::write) check_access(access, 0);
}

void RaceDetector::after_access(const Access& access) {
  if (is_on_mbarrier(access)) return;
  const LaneMask stale = stale_reads_ && access.form.is_strong() ? stale_reads_->after_access(access) : 0;
  if (access.form.kind != AccessKind::write) check_access(access, stale);
  if (pipelines_) pipelines_->on_access(access, threads_behind(access));
  if (channel_of(access)) return;
  findings_.note_access(access);
  if (access.form.is_strong()) {
    orderings_.each([&](HappensBefore& order) { order.on_strong_access(access, stale); });
    BlockTimes::Life& life = times_.of(*access.warp.block);
    if (life.published == life.now) ++life.now;
  }
  if (access.warp.block->worker->rules.lockstep_width != 0) on_converged(access.warp, access.warp.active);
}

bool RaceDetector::watches_all_of(const Region& region) const {
  return pipelines_ && region.owner != nullptr && (!shape_screen_ || region.space == Space::tensor);
}

bool RaceDetector::watches(const Region& region, uint64_t line) const {
  return watches_all_of(region) || keeps_ledger_of(region) || watched_.contains(region, line);
}

LineHistory& RaceDetector::history_of(const Region& region, uint64_t line) {
  return (region.owner == nullptr ? global_ : shared_[region.owner->serial])[region.bytes + line];
}

void RaceDetector::check_access(const Access& access, LaneMask stale) {
  if (shape_screen_ && access.region.space == Space::shared) shape_screen_->on_access(access);
  if (!watches_all_of(access.region) && !keeps_ledger_of(access.region) && !watched_.touches(access.region)) return;
  if (access.form.polls) findings_.note_poll(access);
  if (findings_.is_spent(access.instruction.pc) && !keeps_ledger_of(access.region)) return;
  if (channel_of(access).value_or(Channel::copy) != Channel::copy) return check_chunks(access);
  const bool reads_strongly = access.form.is_strong() && access.form.kind != AccessKind::write;
  const bool observes = reads_strongly && access.instruction.result_count != 0;
  const bool lanes_differ = access.form.kind == AccessKind::atomic && (observes || access.written != access.lanes);
  const bool regular = !lanes_differ && stale == 0 &&
                       (access.pattern == Access::Pattern::contiguous ||
                        (access.pattern == Access::Pattern::broadcast && access.form.kind == AccessKind::read));
  if (!regular) {
    access.in_order([&](unsigned lane) { check_lanes(access, lane_bit(lane), observes && !has_lane(stale, lane)); });
    return;
  }
  const LaneVector<uint64_t> lines = load_lanes(access.offsets.data()) / uint64_t{kLineBytes};
  for (const HappensBefore::Share& share : orderings_.actual().shares_of(access.warp)) {
    for (LaneMask rest = share.lanes & access.lanes; rest != 0;) {
      const LaneMask together = rest & lanes_where(lines == access.offsets[first_lane(rest)] / kLineBytes);
      check_lanes(access, together, observes);
      rest &= ~together;
    }
  }
}

RaceDetector::Piece RaceDetector::make_piece(const Access& access, LaneMask lanes, uint64_t line) {
  const Agent issuer = times_.agent_of(access.warp);
  const std::optional<Channel> channel = channel_of(access);
  const Agent agent = channel ? agent_behind(access, times_) : issuer;
  const HappensBefore& order = access.region.space == Space::tensor ? orderings_.executed() : orderings_.actual();
  return {.access = access,
          .knowledge = order.knowledge_of(access.warp, first_lane(lanes)),
          .line = line,
          .record = {.serial = ++serial_,
                     .agent = agent,
                     .time = times_[agent.block].now,
                     .lanes = lanes,
                     .issuer_rank = static_cast<uint8_t>(access.warp.block->rank),
                     .issuer_warp = static_cast<uint8_t>(access.warp.index)},
          .issuer = issuer,
          .in_async_proxy = channel && uses_async_proxy(*channel) && access.region.space != Space::tensor};
}

/// For a bulk copy or a `wgmma`, whose lanes only number the chunks: one record for each line.
void RaceDetector::check_chunks(const Access& access) {
  const LaneVector<uint64_t> lines = load_lanes(access.offsets.data()) / uint64_t{kLineBytes};
  for (LaneMask rest = access.lanes; rest != 0;) {
    const uint64_t line = access.offsets[first_lane(rest)] / kLineBytes * kLineBytes;
    const LaneMask chunks = rest & lanes_where(lines == line / kLineBytes);
    rest &= ~chunks;
    if (!watches(access.region, line)) continue;
    Piece piece = make_piece(access, threads_behind(access), line);
    piece.writes = access.form.kind != AccessKind::read;
    for (const unsigned chunk : EachLane{chunks}) {
      const auto first = static_cast<int>(access.offsets[chunk] - line);
      piece.record.bytes |= bytes_from(first, access.form.size());
      if (access.form.kind == AccessKind::write && changes(access, chunk))
        piece.changed |= bytes_from(first, access.form.size());
    }
    piece.record.intact = piece.record.bytes;
    check_piece(piece);
  }
}

void RaceDetector::check_lanes(const Access& access, LaneMask lanes, bool observes) {
  const unsigned lead = first_lane(lanes);
  const uint64_t line = access.offsets[lead] / kLineBytes * kLineBytes;
  if (!watches(access.region, line)) return;
  const unsigned size = access.form.size();
  Piece piece = make_piece(access, lanes, line);
  piece.record.observes = observes;
  piece.writes = (access.written & lanes) != 0;
  if (access.pattern == Access::Pattern::contiguous) {
    piece.record.lane_zero = static_cast<int16_t>(access.offsets[lead] - line - (uint64_t{lead} * size));
  }
  for (const unsigned lane : EachLane{access.pattern == Access::Pattern::contiguous ? lanes : lane_bit(lead)}) {
    const auto first = static_cast<int>(access.offsets[lane] - line);
    piece.record.bytes |= bytes_from(first, size);
    if (access.form.kind == AccessKind::write && !is_on_mbarrier(access))
      piece.changed |= LineBytes{changed_by(access, lane)} << first;
  }
  if (access.form.kind == AccessKind::atomic && access.transfer == nullptr && has_lane(narrowed_, lead))
    piece.record.bytes = LineBytes{intended_[lead]} << (access.offsets[lead] - line);
  if (access.form.kind == AccessKind::atomic && piece.writes) piece.changed = piece.record.bytes;
  piece.record.intact = piece.record.bytes;
  check_piece(piece);
}

void RaceDetector::check_piece(const Piece& piece) {
  const Access& access = piece.access;
  const Block* owner = access.region.owner;
  if (keeps_ledger_of(access.region)) {
    ledger_->add(access, piece.line, piece.record, piece.writes, piece.changed != 0);
    if (!watched_.contains(access.region, piece.line)) return;
  }
  LineHistory& line = history_of(access.region, piece.line);
  if (const LineBytes live = line.mbarriers & piece.record.bytes; live != 0) {
    const unsigned first = first_byte(live) / 8 * 8;
    if (!is_on_mbarrier(access)) pipelines_->mbarriers.report_access(access, piece.record.lanes, piece.line + first);
    line.mbarriers &= ~bytes_from(static_cast<int>(first), 8);
  }
  const Scope farthest = owner == nullptr ? Scope::gpu : launch_.cluster.count() == 1 ? Scope::cta : Scope::cluster;
  const AccessClass later = class_of(access.form, piece.writes, access.mapping);
  for (const Trail& trail : line.trails) {
    if ((trail.bytes & piece.record.bytes) == 0) continue;
    const Conflict conflict = conflict_between(class_of(trail.form, trail.writes, trail.mapping), later, farthest);
    if (conflict == Conflict::none || findings_.has_enough(trail.pc, access.instruction.pc)) continue;
    check_trail(piece, line, trail, conflict);
    if (piece.in_async_proxy && !trail.in_async_proxy) check_proxies(piece, trail, proxy_conflict(access));
    if (access.region.space == Space::tensor) check_tensor_fences(piece, trail);
    if (trail.mapping != access.mapping) check_proxies(piece, trail, Conflict::alias_proxy);
  }
  if (piece.writes) findings_.note_write(access, piece.line, piece.record.bytes);
  if (piece.writes && access.form.kind == AccessKind::write) supersede(piece, line);
  Trail& own = line.trail_for(access.instruction.pc, access.form, piece.writes, access.mapping);
  own.in_async_proxy = piece.in_async_proxy;
  own.add(piece.record, times_);
}

bool RaceDetector::is_own(const Piece& piece, const Record& earlier) {
  return piece.knowledge.is_past_own(piece.issuer, earlier.agent, earlier.time);
}

/// Whether some lane of the piece comes after each lane of the record.
bool RaceDetector::follows(const Piece& piece, const Record& earlier) const {
  return (earlier.lanes & ~known_lanes(piece, earlier) & ~(is_own(piece, earlier) ? piece.record.lanes : 0)) == 0;
}

void RaceDetector::check_proxies(const Piece& piece, const Trail& trail, Conflict conflict) {
  using Fence = AsyncEvent::Kind;
  const Access& access = piece.access;
  const ProxyFences& fences = conflict == Conflict::alias_proxy ? alias_fences_ : pipelines_->fences;
  const PastOperation later{piece.issuer, piece.record.lanes};
  for (const Record& earlier : trail.records) {
    const LineBytes bytes = earlier.bytes & piece.record.bytes;
    if (bytes == 0) continue;
    const PastOperation operation{earlier.agent, earlier.lanes_on(bytes, trail.form.size()), earlier.time};
    const auto fenced = [&](Fence kind) {
      return fences.fenced(kind, access.region.space, operation, later, piece.knowledge.known);
    };
    const LaneMask unfenced =
        operation.lanes &
        ~(conflict == Conflict::tensor_map_proxy
              ? fenced(Fence::tensor_map_release) & fenced(Fence::tensor_map_acquire)
              : fenced(conflict == Conflict::alias_proxy ? Fence::alias_fence : Fence::async_proxy_fence));
    if (unfenced == 0 || !follows(piece, earlier)) continue;
    findings_.add({conflict, trail, earlier, first_lane(unfenced), access, piece.record, first_lane(piece.record.lanes),
                   piece.writes, piece.line, bytes, false});
    return;
  }
}

void RaceDetector::check_tensor_fences(const Piece& piece, const Trail& trail) {
  for (const Record& earlier : trail.records) {
    const LineBytes bytes = earlier.bytes & piece.record.bytes;
    if (bytes == 0 || !follows(piece, earlier)) continue;
    const Conflict conflict = pipelines_->tensor.missing_fence(earlier, piece.access.warp, piece.knowledge.known);
    if (conflict == Conflict::none) continue;
    findings_.add({conflict, trail, earlier, first_lane(earlier.lanes), piece.access, piece.record,
                   first_lane(piece.record.lanes), piece.writes, piece.line, bytes, false});
  }
}

LaneMask RaceDetector::known_lanes(const Piece& piece, const Record& earlier) const {
  return orderings_.known_lanes(piece.knowledge.known, piece.issuer, earlier.agent, earlier.time);
}

std::pair<uint64_t, uint64_t> RaceDetector::observed_by(const Piece& piece, unsigned lane, const LineHistory& line,
                                                        LineBytes bytes) const {
  uint64_t end = 0;
  for (const Trail& trail : line.trails) {
    for (auto read = trail.observations.rbegin(); read != trail.observations.rend() && read->serial > end; ++read) {
      if ((read->bytes & bytes) == 0) continue;
      const LaneMask known = known_lanes(piece, *read) | (read->agent == piece.issuer ? lane_bit(lane) : 0);
      if ((read->lanes_on(bytes, trail.form.size()) & known) != 0) end = read->serial;
    }
  }
  // Observation reaches back through read-modify-writes, as far as the last store.
  uint64_t first = 0;
  for (const Trail& trail : line.trails) {
    if (trail.form.kind != AccessKind::write) continue;
    for (auto store = trail.records.rbegin(); store != trail.records.rend() && store->serial > first; ++store) {
      if (store->serial < end && (store->bytes & bytes) != 0) first = store->serial;
    }
  }
  return {first, end};
}

void RaceDetector::check_trail(const Piece& piece, const LineHistory& line, const Trail& trail, Conflict conflict) {
  const Record& own = piece.record;
  const MemoryForm& form = piece.access.form;
  const bool order_helps = conflict != Conflict::non_coherent;
  PerLane<std::array<uint64_t, 2>> observed;
  LaneMask looked_up = 0;
  LaneMask unreported = own.lanes;
  for (auto earlier = trail.records.rbegin(); earlier != trail.records.rend() && unreported != 0; ++earlier) {
    if ((earlier->bytes & own.bytes) == 0) continue;
    if (conflict == Conflict::narrow_scope &&
        times_.scope_between(earlier->agent.block, piece.issuer.block) <= std::min(trail.form.scope, form.scope))
      continue;
    const bool same_warp = order_helps && is_own(piece, *earlier);
    if (same_warp && own.lane_zero != Record::kSameBytes && earlier->lane_zero == own.lane_zero &&
        trail.form.size() == form.size())
      continue;
    const LaneMask unknown = earlier->lanes & ~(order_helps ? known_lanes(piece, *earlier) : 0);
    for (const unsigned lane : EachLane{unknown == 0 ? 0 : unreported}) {
      const LineBytes bytes = own.bytes_of(lane, form.size()) & earlier->bytes;
      // A `wgmma` is issued by the whole warp, so it follows what any lane has done.
      const LaneMask self = !same_warp ? 0 : piece.in_async_proxy ? own.lanes : lane_bit(lane);
      const LaneMask others = earlier->lanes_on(bytes, trail.form.size()) & unknown & ~self;
      if (others == 0) continue;
      if (order_helps && trail.writes && trail.form.is_strong()) {
        auto& [first, end] = observed[lane];
        if (!has_lane(looked_up, lane)) std::tie(first, end) = observed_by(piece, lane, line, bytes);
        looked_up |= lane_bit(lane);
        if (earlier->serial >= first && earlier->serial < end) continue;
      }
      const bool same_value = form.kind == AccessKind::write && trail.form.kind == AccessKind::write &&
                              (bytes & (piece.changed | ~earlier->intact)) == 0;
      findings_.add({conflict, trail, *earlier, first_lane(others), piece.access, own, lane, piece.writes, piece.line,
                     bytes, same_value});
      // An operation on tensor memory may turn out to be in order, and must not hide one that races.
      if (piece.access.region.space == Space::tensor) continue;
      // An equal value must not hide a different one behind it.
      if (!same_value || (trail.overwritten & bytes) == 0) unreported &= ~lane_bit(lane);
    }
  }
}

void RaceDetector::supersede(const Piece& piece, LineHistory& line) const {
  for (Trail& trail : line.trails) {
    if ((trail.bytes & piece.record.bytes) == 0) continue;
    if (piece.record.agent != piece.issuer) {
      // The end of a copy tells of nothing else, yet whoever has seen it is past all that the copy replaced.
      std::erase_if(trail.records, [&](Record& old) {
        if ((old.bytes & piece.record.bytes) != 0 && follows(piece, old)) old.bytes &= ~piece.record.bytes;
        return old.bytes == 0;
      });
    }
    if (trail.form.kind == AccessKind::write && !trail.form.is_strong() && !piece.access.form.is_strong() &&
        !piece.knowledge.known.empty()) {
      // Of the stores that this one follows, the last with another value is all that an equal store could still show.
      std::erase_if(trail.records, [&](Record& store) {
        const LineBytes spent = store.bytes & piece.record.bytes & (store.intact ^ piece.changed);
        if (spent != 0 && (store.lanes & ~known_lanes(piece, store)) == 0) store.bytes &= ~spent;
        return store.bytes == 0;
      });
    }
    if (trail.form.kind == AccessKind::write) {
      if ((trail.bytes & piece.changed) == 0) continue;
      trail.overwritten |= trail.bytes & piece.changed;
      // Records that were overwritten before lie further back, and have been marked.
      LineBytes unmarked = piece.changed & trail.bytes;
      for (auto record = trail.records.rbegin(); record != trail.records.rend() && unmarked != 0; ++record) {
        const LineBytes marked = record->bytes & ~record->intact;
        record->intact &= ~piece.changed;
        unmarked &= ~marked;
      }
    } else if (!trail.writes && !trail.form.is_strong() && !piece.access.form.is_strong()) {
      // Whatever could race with a read that this plain store follows races with the store too.
      std::erase_if(trail.records, [&](Record& read) {
        if ((read.bytes & piece.record.bytes) != 0 && (read.lanes & ~known_lanes(piece, read)) == 0)
          read.bytes &= ~piece.record.bytes;
        return read.bytes == 0;
      });
    }
  }
}

}  // namespace heddle
