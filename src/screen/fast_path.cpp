#include "screen/fast_path.h"

#include "screen/watcher.h"

namespace heddle::screen {
namespace {

void save(const Probe& probe, uint64_t offset, uint64_t size) {
  for (uint64_t page = offset >> kPageShift; page <= (offset + size - 1) >> kPageShift; ++page) {
    probe.shadow->save(page, probe.watcher->undo_log);
  }
}

bool writes_global(const Probe& probe) { return probe.shadow != nullptr && is_writing(probe.use); }

void buffer_marks(const Probe& probe, uint64_t first, uint64_t end) {
  for (uint64_t bit = first; bit < end; bit = (bit | (kBitsPerWord - 1)) + 1) {
    probe.watcher->marks.add(probe.key + (bit / kBitsPerWord), bits_below(end - bit) << (bit % kBitsPerWord));
  }
}

void add_to_byte(uint8_t& byte, unsigned bits) {
  const std::atomic_ref shared(byte);
  if ((~shared.load(std::memory_order_relaxed) & bits & UINT8_MAX) != 0)
    shared.fetch_or(bits, std::memory_order_relaxed);
}

/// Whole bytes of a plane need no locked instruction, since whoever else stores there stores the same.
template <class Word>
Word fill(uint8_t* bytes) {
  const std::atomic_ref word(*reinterpret_cast<Word*>(bytes));
  const Word before = word.load(std::memory_order_relaxed);
  if (before != std::numeric_limits<Word>::max())
    word.store(std::numeric_limits<Word>::max(), std::memory_order_relaxed);
  return before;
}

/// Returns whether any was marked before.
bool fill_bytes(uint8_t* plane, uint64_t first, uint64_t end) {
  uint32_t before = 0;
  while (first < end) {
    const bool wide = first % 4 == 0 && end - first >= 4;
    before |= wide ? fill<uint32_t>(plane + first) : fill<uint8_t>(plane + first);
    first += wide ? 4 : 1;
  }
  return before != 0;
}

/// Marks a stretch at once, so that the next read of it finds the marks.
[[gnu::always_inline]] inline void mark(const Probe& probe, uint64_t offset, uint64_t size) {
  uint64_t first = offset >> probe.shift;
  const uint64_t end = (offset + size) >> probe.shift;
  const bool is_writer = is_writing(probe.use), is_ragged = (first | end) % 8 != 0;
  if (!is_writer && is_already_read(probe, offset, size)) return;
  for (uint64_t page = offset >> kPageShift; page <= (offset + size - 1) >> kPageShift; ++page) {
    if (is_writer) probe.shadow->save(page, probe.watcher->undo_log);
    probe.shadow->note_page(page, plane_number(probe.use, probe.shift));
  }
  if (probe.use == kWrite) probe.watcher->marks.count_written(probe.key, size);
  if (is_ragged) {
    if (probe.use == kWrite) return buffer_marks(probe, first, end);
    if (first % 8 != 0) add_to_byte(probe.plane[first / 8], bits_below(end - first) << (first % 8));
    first = (first + 7) / 8 * 8;
    if (first < end && end % 8 != 0) add_to_byte(probe.plane[end / 8], bits_below(end % 8));
  }
  if (fill_bytes(probe.plane, first / 8, end / 8) && probe.use == kWrite) probe.shadow->doubt_guess();
}

/// The everyday gather, of one granule for each lane.
void mark_each_granule(const Probe& probe, LaneMask lanes, const uint64_t* offsets) {
  const auto* words = reinterpret_cast<const uint64_t*>(probe.plane);
  const uint64_t key = probe.key;
  const unsigned shift = probe.shift;
  MarkBuffer& marks = probe.watcher->marks;
  for (const unsigned lane : EachLane{lanes}) {
    const uint64_t granule = offsets[lane] >> shift, bit = uint64_t{1} << (granule % kBitsPerWord);
    if ((words[granule / kBitsPerWord] & bit) == 0) marks.add(key + (granule / kBitsPerWord), bit);
  }
}

/// Scattered lanes add a few bits at a time, which the buffer gathers.
[[gnu::always_inline]] inline void mark_each(const Probe& shared_probe, LaneMask lanes, const uint64_t* offsets) {
  const Probe probe = shared_probe;
  const uint64_t count = probe.size >> probe.shift, bits = bits_below(count);
  if (probe.use == kWrite) {
    probe.watcher->marks.count_written(probe.key, uint64_t{probe.size} * std::popcount(lanes));
  } else if (count <= kBitsInReach) {
    LaneMask known = 0;
    for (const unsigned lane : EachLane{lanes}) {
      known |= LaneMask{(~bits_at(probe.plane, offsets[lane] >> probe.shift) & bits) == 0} << lane;
    }
    // A mark is made only once its page is saved.
    lanes &= ~known;
  }
  for (const unsigned lane : EachLane{lanes}) {
    const uint64_t first = offsets[lane] >> probe.shift;
    if (is_writing(probe.use)) save(probe, offsets[lane], probe.size);
    if ((first % kBitsPerWord) + count <= kBitsPerWord) {
      probe.watcher->marks.add(probe.key + (first / kBitsPerWord), bits << (first % kBitsPerWord));
    } else {
      buffer_marks(probe, first, first + count);
    }
  }
}

[[gnu::noinline]] void mark_run(const Probe& probe, LaneMask lanes, int64_t origin) {
  const uint64_t size = probe.size;
  for_each_run(lanes,
               [&](unsigned first, unsigned end) { mark(probe, origin + (first * size), (end - first) * size); });
}

[[gnu::noinline]] void stamp_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin) {
  const uint64_t size = probe.size;
  if (writes_global(probe)) {
    save(probe, origin + (first_lane(lanes) * size), (last_lane(lanes) + 1 - first_lane(lanes)) * size);
  }
  screen_of(*warp.block).touch_run(probe, warp, lanes, origin);
}

}  // namespace

bool is_screened_alone(const Worker& worker) {
  return worker.observers.size() == 1 && dynamic_cast<const Watcher*>(worker.observers.front()) != nullptr;
}

bool is_quiet_shared_load(const Kernel& kernel, uint32_t pc) { return plan_of(kernel).quiet[pc]; }

Probe make_probe(const Worker& worker, const Instruction& instruction, Region& region) {
  return static_cast<Watcher*>(worker.observers.front())->make_probe(instruction.pc, instruction.memory, region);
}

void touch_range(const Probe& probe, const Warp& warp, LaneMask lanes, uint64_t offset, uint64_t size) {
  if (probe.key != 0) {
    mark(probe, offset, size);
    if (probe.use == kWrite && !std::has_single_bit(lanes)) probe.watcher->marks.count_written(probe.key, size);
    return;
  }
  if (writes_global(probe)) save(probe, offset, size);
  screen_of(*warp.block).touch_range(probe, warp, lanes, offset, size);
}

void touch_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin) {
  if (probe.key != 0) return mark_run(probe, lanes, origin);
  if (probe.shadow == nullptr && is_weak(probe.use)) {
    BlockScreen& screen = screen_of(*warp.block);
    lanes = probe.use == kRead ? screen.supersede_shared<kRead>(warp.index, probe.size, lanes, origin)
                               : screen.supersede_shared<kWrite>(warp.index, probe.size, lanes, origin);
  }
  if (lanes != 0) stamp_run(probe, warp, lanes, origin);
}

void touch_each(const Probe& probe, const Warp& warp, LaneMask lanes, const uint64_t* offsets) {
  if (probe.marks != nullptr && probe.size == 1U << probe.shift) return mark_each_granule(probe, lanes, offsets);
  if (probe.key != 0) return mark_each(probe, lanes, offsets);
  if (writes_global(probe)) {
    for (const unsigned lane : EachLane{lanes}) save(probe, offsets[lane], probe.size);
  }
  screen_of(*warp.block).touch_each(probe, warp, lanes, offsets);
}

}  // namespace heddle::screen
