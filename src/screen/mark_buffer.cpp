#include "screen/mark_buffer.h"

#include "screen/suspects.h"

namespace heddle::screen {

uint64_t MarkBuffer::key_of(AllocationShadow& shadow, unsigned plane) {
  entries_.resize(size_t{1} << kIndexBits);
  const auto [entry, is_new] = keys_.try_emplace({&shadow, plane}, (planes_.size() + 1) << kPlaneShift);
  if (is_new) planes_.push_back({&shadow, plane});
  return entry->second;
}

void MarkBuffer::suspect(uint64_t key, uint64_t bits) {
  const auto [shadow, plane] = plane_of(key);
  const unsigned shift = shift_of_plane(plane);
  for_each_run(bits, [&](uint64_t first, uint64_t end) {
    suspects_.add(shadow->allocation, ((index_of(key) * kBitsPerWord) + first) << shift, (end - first) << shift);
  });
  shadow->doubt_guess();
}

void MarkBuffer::evict(const Entry& entry) {
  const auto [shadow, plane] = plane_of(entry.key);
  if (const uint64_t twice = shadow->mark_word(plane, index_of(entry.key), entry.bits)) suspect(entry.key, twice);
}

void MarkBuffer::flush() {
  for (const Entry& entry : entries_) {
    if (entry.key != 0) evict(entry);
  }
  entries_.clear();
}

}  // namespace heddle::screen
