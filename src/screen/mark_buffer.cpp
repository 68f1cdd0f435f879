#include "screen/mark_buffer.h"

namespace heddle::screen {

uint64_t MarkBuffer::key_of(AllocationShadow& shadow, unsigned plane) {
  entries_.resize(size_t{1} << kIndexBits);
  const auto [entry, is_new] = keys_.try_emplace({&shadow, plane}, (planes_.size() + 1) << kPlaneShift);
  if (is_new) planes_.push_back({&shadow, plane});
  return entry->second;
}

void MarkBuffer::evict(const Entry& entry) {
  const Plane& plane = plane_of(entry.key);
  if (plane.shadow->mark_word(plane.number, index_of(entry.key), entry.bits) != 0) plane.shadow->doubt_guess();
}

void MarkBuffer::flush() {
  for (const Entry& entry : entries_) {
    if (entry.key != 0) evict(entry);
  }
  entries_.clear();
  for (const Plane& plane : planes_) plane.shadow->guess.bytes_written += plane.bytes_written;
  planes_.clear();
}

}  // namespace heddle::screen
