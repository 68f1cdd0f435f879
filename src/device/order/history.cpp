#include "device/order/history.h"

#include <algorithm>
#include <array>

#include "screen/ranges.h"

namespace heddle::device {
namespace {

constexpr size_t kLongQueue = 16;
// Uses with many ranges are dear to index and tend to replace each other, so more of them may wait.
constexpr size_t kManyRanges = 64, kLongestQueue = 256, kMostRangesQueued = 1 << 21;

using ByteRanges = std::vector<ByteRange>;

// Writes come last, so that they replace a visit's own reads.
constexpr std::array kLists{kUseLists[0], kUseLists[2], kUseLists[4], kUseLists[3], kUseLists[5], kUseLists[1]};

bool same_bytes(const AllocationUse& a, const AllocationUse& b) {
  return std::ranges::all_of(kLists, [&](const UseList& list) {
    return std::ranges::equal(a.*list.ranges, b.*list.ranges,
                              [](ByteRange x, ByteRange y) { return x.first == y.first && x.end == y.end; });
  });
}

ByteRanges without(const ByteRanges& ranges, const ByteRanges& holes) {
  ByteRanges rest;
  auto hole = holes.begin();
  for (ByteRange range : ranges) {
    while (hole != holes.end() && hole->end <= range.first) ++hole;
    for (auto next = hole; next != holes.end() && next->first < range.end; ++next) {
      if (next->first > range.first) rest.push_back({range.first, next->first});
      range.first = next->end;
    }
    if (range.first < range.end) rest.push_back(range);
  }
  return rest;
}

void add_to(ByteRanges& ranges, const ByteRanges& more) {
  if (more.empty()) return;
  ByteRanges both(ranges.size() + more.size());
  std::ranges::merge(ranges, more, both.begin(), {}, &ByteRange::first, &ByteRange::first);
  join_touching(both);
  ranges = std::move(both);
}

bool conflict(const Mark& earlier, const Mark& later) {
  const Scope distance = distance_between(*earlier.visit->task, *later.visit->task);
  return conflict_between(earlier.access, later.access, distance) != Conflict::none;
}

/// Whether whatever conflicts with `earlier` also conflicts with `later`.
bool subsumes(const Mark& later, const Mark& earlier) {
  const AccessClass &first = earlier.access, &second = later.access;
  if (first.writes && !second.writes) return false;
  if (!second.strong) return true;
  return first.strong && first.is_volatile == second.is_volatile && first.writes == second.writes &&
         first.size == second.size && first.scope >= second.scope && earlier.visit->task->gpu == later.visit->task->gpu;
}

}  // namespace

void History::add(std::shared_ptr<const Visit> visit, const Clock& host, const OnConflict& on_conflict) {
  retire(host);
  const Clock& after = visit->task->known;
  const bool ordered = after.covers(frontier_);
  frontier_.join(visit->task->epoch);
  if (ordered) std::erase_if(queued_, [&](const auto& earlier) { return same_bytes(earlier->use, visit->use); });
  if (!ordered || is_queue_long()) index_queue(host, on_conflict);
  if (ordered) return queued_.push_back(std::move(visit));
  for (const UseList& list : kLists) {
    if ((visit->use.*list.ranges).empty()) continue;
    const Mark mark{visit, list};
    for (const ByteRange range : visit->use.*list.ranges) stamp(range, mark, &after, host, on_conflict);
  }
}

bool History::is_queue_long() const {
  if (queued_.size() < kLongQueue) return false;
  size_t ranges = 0;
  for (const auto& visit : queued_) {
    for (const UseList& list : kLists) ranges += (visit->use.*list.ranges).size();
  }
  return ranges < kManyRanges * queued_.size() || ranges > kMostRangesQueued || queued_.size() == kLongestQueue;
}

bool History::retire(const Clock& host) {
  if (!host.covers(frontier_)) {
    std::erase_if(queued_, [&](const auto& visit) { return host.covers(visit->task->epoch); });
    return true;
  }
  queued_.clear();
  index_.clear();
  return false;
}

void History::for_each(ByteRange bytes, const Clock& host, const OnMark& on_mark) const {
  const auto announce = [&](const Mark& mark, uint64_t first, uint64_t end) {
    if (end > bytes.first && !host.covers(mark.epoch())) {
      on_mark(mark, {std::max(first, bytes.first), std::min(end, bytes.end)});
    }
  };
  auto segment = index_.upper_bound(bytes.first);
  if (segment != index_.begin()) --segment;
  for (; segment != index_.end() && segment->first < bytes.end; ++segment) {
    for (const Mark& mark : segment->second.marks) announce(mark, segment->first, segment->second.end);
  }
  for (const auto& visit : queued_) {
    for (const UseList& list : kLists) {
      const auto& ranges = visit->use.*list.ranges;
      if (ranges.empty()) continue;
      const Mark mark{visit, list};
      auto range = std::ranges::upper_bound(ranges, bytes.first, {}, &ByteRange::end);
      for (; range != ranges.end() && range->first < bytes.end; ++range) announce(mark, range->first, range->end);
    }
  }
}

/// What a later use in the queue would replace is never indexed.
void History::index_queue(const Clock& host, const OnConflict& on_conflict) {
  std::vector<std::array<ByteRanges, kLists.size()>> lasting(queued_.size());
  ByteRanges written, touched;  // weakly, by later uses
  for (size_t place = queued_.size(); place-- > 0;) {
    const AllocationUse& use = queued_[place]->use;
    for (size_t list = 0; list < kLists.size(); ++list)
      lasting[place][list] = without(use.*kLists[list].ranges, kLists[list].access.writes ? written : touched);
    if (place == 0) break;
    add_to(written, use.writes);
    add_to(touched, use.writes);
    add_to(touched, use.reads);
  }
  for (size_t place = 0; place < queued_.size(); ++place) {
    for (size_t list = 0; list < kLists.size(); ++list) {
      const Mark mark{queued_[place], kLists[list]};
      for (const ByteRange range : lasting[place][list]) stamp(range, mark, nullptr, host, on_conflict);
    }
  }
  queued_.clear();
}

/// A null `after` covers everything in the index.
void History::stamp(ByteRange bytes, const Mark& mark, const Clock* after, const Clock& host,
                    const OnConflict& on_conflict) {
  split_at(bytes.end);
  auto segment = split_at(bytes.first);
  for (uint64_t offset = bytes.first; offset < bytes.end; offset = (segment++)->second.end) {
    if (segment == index_.end() || segment->first > offset) {
      const uint64_t end = segment == index_.end() ? bytes.end : std::min(bytes.end, segment->first);
      segment = index_.emplace_hint(segment, offset, Segment{end});
    }
    auto& marks = segment->second.marks;
    const auto is_superseded = [&](const Mark& earlier) {
      if (host.covers(earlier.epoch())) return true;
      const bool ordered = after == nullptr || earlier.visit == mark.visit || after->covers(earlier.epoch());
      // Other threads may have made another stretch of one launch. Only polls and signals must not pile up.
      if (!ordered && earlier.epoch() == mark.epoch()) return mark.access.strong && subsumes(mark, earlier);
      if (!ordered && !conflict(earlier, mark)) return false;
      if (!ordered) on_conflict(earlier, mark, {offset, segment->second.end});
      return subsumes(mark, earlier);
    };
    marks.erase(std::remove_if(marks.begin(), marks.end(), is_superseded), marks.end());
    marks.push_back(mark);
    // Joining equal neighbours keeps a use of many bytes from paying again for the small uses that it replaced.
    if (marks.size() > 1 || offset == bytes.first) continue;
    if (auto previous = std::prev(segment); previous->second.marks.size() == 1) {
      previous->second.end = segment->second.end;
      index_.erase(segment);
      segment = previous;
    }
  }
}

/// Returns the first segment that starts at the offset or later.
History::Index::iterator History::split_at(uint64_t offset) {
  const auto next = index_.lower_bound(offset);
  if (next == index_.begin()) return next;
  Segment& previous = std::prev(next)->second;
  if (previous.end <= offset) return next;
  const auto rest = index_.emplace_hint(next, offset, previous);
  previous.end = offset;
  return rest;
}

}  // namespace heddle::device
