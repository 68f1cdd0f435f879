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

void mark_word(const Probe& probe, uint64_t index, uint64_t bits) {
  MarkBuffer& marks = probe.watcher->marks;
  const uint64_t repeated = marks.add(probe.key + index, bits);
  if (repeated != 0 && probe.use == kWrite) marks.suspect(probe.key + index, repeated);
}

[[gnu::always_inline]] inline void mark(const Probe& probe, uint64_t offset, uint64_t size) {
  if (is_writing(probe.use)) {
    save(probe, offset, size);
  } else if (is_already_read(probe, offset, size)) {
    return;
  }
  const uint64_t end = (offset + size) >> probe.shift;
  for (uint64_t bit = offset >> probe.shift; bit < end; bit = (bit | (kBitsPerWord - 1)) + 1) {
    mark_word(probe, bit / kBitsPerWord, bits_below(end - bit) << (bit % kBitsPerWord));
  }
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
    if (probe.use == kWrite && !std::has_single_bit(lanes)) mark(probe, offset, size);
    return;
  }
  if (writes_global(probe)) save(probe, offset, size);
  screen_of(*warp.block).touch_range(probe, warp, lanes, offset, size);
}

void touch_run(const Probe& probe, const Warp& warp, LaneMask lanes, int64_t origin) {
  const uint64_t size = probe.size;
  if (probe.key != 0) {
    return for_each_run(
        lanes, [&](unsigned first, unsigned end) { mark(probe, origin + (first * size), (end - first) * size); });
  }
  if (writes_global(probe)) {
    save(probe, origin + (first_lane(lanes) * size), (last_lane(lanes) + 1 - first_lane(lanes)) * size);
  }
  screen_of(*warp.block).touch_run(probe, warp, lanes, origin);
}

void touch_each(const Probe& probe, const Warp& warp, LaneMask lanes, const uint64_t* offsets) {
  if (probe.key != 0) {
    for (const unsigned lane : EachLane{lanes}) mark(probe, offsets[lane], probe.size);
    return;
  }
  if (writes_global(probe)) {
    for (const unsigned lane : EachLane{lanes}) save(probe, offsets[lane], probe.size);
  }
  screen_of(*warp.block).touch_each(probe, warp, lanes, offsets);
}

}  // namespace heddle::screen
