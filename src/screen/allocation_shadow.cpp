#include "screen/allocation_shadow.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "engine/threads.h"
#include "screen/page_reserve.h"
#include "screen/ranges.h"
#include "screen/suspects.h"

namespace heddle::screen {
namespace {

constexpr auto kRelaxed = std::memory_order_relaxed;
constexpr unsigned kLinesPerPage = kPageBytes / kLineBytes;

constexpr size_t kGroupsPerThread = 8;  // fewer are not worth waking one

/// One thread's share of a sweep.
struct alignas(64) Swept {
  AllocationUse use;
  Suspects suspects;
  std::vector<Signal> signals;
};

/// The bytes of one line that a plane's page has marked.
LineMask bytes_in(std::span<const uint64_t> words, unsigned shift, unsigned line) {
  if (shift == 0) return (LineMask{words[(2 * line) + 1]} << kBitsPerWord) | words[size_t{2} * line];
  const unsigned count = kLineBytes >> shift, first = line * count;
  return widen((words[first / kBitsPerWord] >> (first % kBitsPerWord)) & bits_below(count), shift);
}

std::vector<ByteRange>& ranges_of(AllocationUse& use, unsigned kind) { return use.*kUseLists[kind].ranges; }

}  // namespace

AllocationShadow::AllocationShadow(Allocation& allocation)
    : allocation(allocation),
      pages_((allocation.size >> kPageShift) + 1),
      page_notes_(make_zeroed_for_use<uint64_t>(pages_)),
      saved_(make_zeroed_for_use<const SavedPage*>(pages_)),
      group_touched_(make_zeroed<bool>((pages_ / kPagesPerGroup) + 1)) {}

Zeroed<uint64_t> AllocationShadow::blank_plane(unsigned plane) const {
  return make_zeroed_for_use<uint64_t>(((pages_ * kPageBytes / kBitsPerWord) >> shift_of_plane(plane)) + 1);
}

uint64_t* AllocationShadow::create_plane(unsigned plane) {
  const std::lock_guard lock(mutex_);
  if (planes_[plane] == nullptr) planes_[plane] = plane_storage_.emplace_back(blank_plane(plane)).get();
  return planes_[plane];
}

uint64_t* AllocationShadow::copy_of(unsigned plane, unsigned copy) {
  words(plane);
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find_if(copies_, [&](const Copy& it) { return it.plane == plane && it.number == copy; });
  return (found != copies_.end() ? *found : copies_.emplace_back(plane, copy, blank_plane(plane))).words.get();
}

void AllocationShadow::fold_copies(uint64_t page, uint64_t notes) {
  for (const Copy& copy : copies_) {
    if ((note_for(copy.plane, copy.number) & ~notes) != 0) continue;
    const std::span<uint64_t> words = words_of(copy.plane, page);
    uint64_t* own = copy.words.get() + (page * words.size());
    for (uint64_t& word : words) word |= std::exchange(*own++, 0);
  }
}

void AllocationShadow::note_group(uint64_t group) {
  const std::atomic_ref touched(group_touched_[group]);
  if (touched.load(kRelaxed) || touched.exchange(true, kRelaxed)) return;
  const std::lock_guard lock(mutex_);
  groups_.push_back(group);
}

void AllocationShadow::add_page(uint64_t page, uint64_t note) {
  std::atomic_ref(page_notes_[page]).fetch_or(note, std::memory_order_release);
  note_group(page / kPagesPerGroup);
}

uint64_t AllocationShadow::mark_word(unsigned plane, uint64_t index, uint64_t bits) {
  if (bits == 0) return 0;
  const std::atomic_ref word(words(plane)[index]);
  uint64_t before = word.load(kRelaxed);
  note_page(((index * kBitsPerWord) << shift_of_plane(plane)) >> kPageShift, note_for(plane));
  while ((before & bits) != bits && !word.compare_exchange_weak(before, before | bits, kRelaxed)) {
  }
  return clashes_with_itself(use_of_plane(plane)) ? before & bits : 0;
}

bool AllocationShadow::mark(Use use, unsigned shift, uint64_t line, LineMask granules) {
  const unsigned plane = plane_number(use, shift);
  const uint64_t first = line << (kLineShift - shift), index = first / kBitsPerWord;
  const uint64_t low = mark_word(plane, index, static_cast<uint64_t>(granules) << (first % kBitsPerWord));
  return (low | mark_word(plane, index + 1, static_cast<uint64_t>(granules >> kBitsPerWord))) != 0;
}

void AllocationShadow::doubt_guess() {
  if (guess.needs_threads || guess.doubted.load(kRelaxed)) return;
  guess.doubted = true;
  *guess.attempt_flag = true;
}

void AllocationShadow::save_page(uint64_t page, UndoLog& log) {
  const std::atomic_ref saved(saved_[page]);
  const SavedPage* seen = nullptr;
  while (!saved.compare_exchange_strong(seen, &kBeingSaved)) {
    if (seen != &kBeingSaved) return;
    std::this_thread::yield();
    seen = nullptr;
  }
  try {
    note_group(page / kPagesPerGroup);
    saved.store(log.save(allocation, page), std::memory_order_release);
  } catch (...) {
    saved.store(nullptr);
    throw;
  }
}

std::span<uint64_t> AllocationShadow::words_of(unsigned plane, uint64_t page) const {
  const uint64_t count = (kPageBytes / kBitsPerWord) >> shift_of_plane(plane);
  return {planes_[plane].load(kRelaxed) + (page * count), count};
}

void AllocationShadow::find_clashes(uint64_t page, uint32_t planes, Suspects& suspects) {
  for (const unsigned one : EachLane{planes}) {
    for (const unsigned other : EachLane{planes & lanes_below(one)}) {
      const unsigned use = use_of_plane(one), other_use = use_of_plane(other);
      const bool mixed_sizes =
          shift_of_plane(one) != shift_of_plane(other) && (is_writing(use) || is_writing(other_use));
      if (!mixed_sizes && (kClashes[use] & use_bit(other_use)) == 0) continue;
      const std::span<const uint64_t> words = words_of(one, page), other_words = words_of(other, page);
      for (unsigned line = 0; line < kLinesPerPage; ++line) {
        if ((bytes_in(words, shift_of_plane(one), line) & bytes_in(other_words, shift_of_plane(other), line)) != 0) {
          suspects.add(allocation, (page << kPageShift) + (line * kLineBytes));
          doubt_guess();
        }
      }
    }
  }
}

void AllocationShadow::list_ranges(uint64_t page, unsigned plane, std::vector<ByteRange>& ranges) const {
  const unsigned shift = shift_of_plane(plane);
  const auto add = [&](uint64_t first, uint64_t end) {
    if (!ranges.empty() && ranges.back().end == first) {
      ranges.back().end = end;
    } else {
      ranges.push_back({first, end});
    }
  };
  const std::span<const uint64_t> words = words_of(plane, page);
  uint64_t offset = page << kPageShift, common = ~0ULL;
  for (const uint64_t word : words) common &= word;
  if (common == ~0ULL) return add(offset, offset + kPageBytes);
  for (const uint64_t word : words) {
    for_each_run(word, [&](unsigned first, unsigned end) { add(offset + (first << shift), offset + (end << shift)); });
    offset += kBitsPerWord << shift;
  }
}

void AllocationShadow::find_signals(uint64_t page, unsigned plane, std::vector<Signal>& signals) const {
  const SavedPage* saved = saved_[page];
  if (signals.size() >= kMaxSignals || saved == nullptr || saved->bytes == nullptr) return;
  const auto size = static_cast<uint8_t>(std::min<size_t>(1U << shift_of_plane(plane), sizeof(Signal::before)));
  std::vector<ByteRange> ranges;
  list_ranges(page, plane, ranges);
  for (const ByteRange& range : ranges) {
    for (uint64_t offset = range.first; offset < range.end && signals.size() < kMaxSignals; offset += size) {
      Signal signal{.address = allocation.address + offset, .size = size};
      std::memcpy(&signal.before, saved->bytes + (offset % kPageBytes), size);
      if (saved->was_defined(offset) && std::memcmp(&signal.before, allocation.bytes + offset, size) != 0) {
        signals.push_back(signal);
      }
    }
  }
}

void AllocationShadow::compare_bytes_written(const AllocationUse& use, Suspects& suspects) {
  uint64_t marked = 0;
  for (const ByteRange& range : use.writes) marked += range.end - range.first;
  if (marked == guess.bytes_written) return;
  doubt_guess();
  for (const ByteRange& range : use.writes) suspects.add(allocation, range.first, range.end - range.first);
}

void AllocationShadow::sweep_groups(std::span<const uint64_t> groups, AllocationUse& use, Suspects& suspects,
                                    std::vector<Signal>& signals) {
  for (const uint64_t group : groups) {
    for (uint64_t page = group * kPagesPerGroup; page < std::min(pages_, (group + 1) * kPagesPerGroup); ++page) {
      if (page_notes_[page] == 0) continue;
      const uint64_t notes = std::exchange(page_notes_[page], 0);
      const uint32_t planes = notes & bits_below(kPlanes);
      fold_copies(page, notes);
      find_clashes(page, planes, suspects);
      for (const unsigned plane : EachLane{planes}) {
        const unsigned kind = use_of_plane(plane);
        if (is_writing(kind) && !is_weak(kind)) find_signals(page, plane, signals);
        list_ranges(page, plane, ranges_of(use, kind));
        std::ranges::fill(words_of(plane, page), 0);
      }
    }
  }
}

AllocationUse AllocationShadow::sweep(Suspects& suspects, std::vector<Signal>& signals, size_t threads) {
  AllocationUse use{.allocation = &allocation};
  std::ranges::sort(groups_);
  const size_t work = groups_.size() * (1 + copies_.size());
  if (const size_t count = std::min({threads, groups_.size(), work / kGroupsPerThread}); count <= 1) {
    sweep_groups(groups_, use, suspects, signals);
  } else {
    std::vector<Swept> parts(count);
    on_threads(count, [&](size_t i) {
      const std::span groups(groups_.data() + (groups_.size() * i / count),
                             groups_.data() + (groups_.size() * (i + 1) / count));
      sweep_groups(groups, parts[i].use, parts[i].suspects, parts[i].signals);
    });
    for (unsigned kind = 0; kind < kUses; ++kind) {
      size_t total = 0;
      for (Swept& part : parts) total += ranges_of(part.use, kind).size();
      ranges_of(use, kind).reserve(total);
    }
    for (Swept& part : parts) {
      for (unsigned kind = 0; kind < kUses; ++kind)
        std::ranges::copy(ranges_of(part.use, kind), std::back_inserter(ranges_of(use, kind)));
      suspects.merge(part.suspects);
      std::copy_n(part.signals.begin(), std::min(part.signals.size(), kMaxSignals - signals.size()),
                  std::back_inserter(signals));
    }
  }
  for (unsigned kind = 0; kind < kUses; ++kind) normalize(ranges_of(use, kind));
  if (!guess.needs_threads) compare_bytes_written(use, suspects);
  return use;
}

/// Only written bytes go back: the host may be using the rest of a page.
void AllocationShadow::roll_back(const AllocationUse& use, size_t threads) const {
  const auto roll_back_between = [&](uint64_t lowest, uint64_t limit) {
    for (const auto* ranges : use.written()) {
      const auto start = std::ranges::upper_bound(*ranges, lowest, {}, &ByteRange::end);
      for (auto range = start; range != ranges->end() && range->first < limit; ++range) {
        const uint64_t last = std::min(range->end, limit);
        for (uint64_t first = std::max(range->first, lowest); first < last;) {
          const uint64_t end = std::min(last, (first | (kPageBytes - 1)) + 1);
          saved_[first >> kPageShift]->restore(allocation, first, end);
          first = end;
        }
      }
    }
  };
  // Threads get whole groups of pages. The allocation's size is a limit too, since a narrow atomic's word may hang
  // over.
  const size_t count = std::clamp<size_t>(use.is_written() ? groups_.size() / kGroupsPerThread : 0, 1, threads);
  const auto start_of = [&](size_t part) {
    return part == count ? allocation.size : groups_[groups_.size() * part / count] * kPagesPerGroup * kPageBytes;
  };
  if (count == 1) {
    roll_back_between(0, allocation.size);
  } else {
    on_threads(count, [&](size_t part) { roll_back_between(start_of(part), start_of(part + 1)); });
  }
  allocation.definedness.roll_back_origins();
}

void AllocationShadow::end_attempt() {
  for (const uint64_t group : groups_) {
    const uint64_t first = group * kPagesPerGroup;
    std::fill_n(saved_.get() + first, std::min<uint64_t>(kPagesPerGroup, pages_ - first), nullptr);
    group_touched_[group] = false;
  }
  groups_.clear();
  guess.attempt_flag = nullptr;
  guess.bytes_written = 0;
  guess.doubted = false;
}

}  // namespace heddle::screen
