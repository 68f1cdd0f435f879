#include "screen/suspects.h"

namespace heddle {
namespace {

constexpr uint64_t kLinesPerEntry = 64;

uint64_t id_of(const Region& region) { return static_cast<const Allocation&>(region).id; }

bool merge_lines(auto& lines, const auto& others) {
  bool grew = false;
  for (const auto& [entry, bits] : others) {
    uint64_t& known = lines[entry];
    grew |= (bits & ~known) != 0;
    known |= bits;
  }
  return grew;
}

}  // namespace

const Suspects::Lines* Suspects::lines_of(const Region& region) const {
  if (region.space != ptx::Space::global) return shared_.empty() ? nullptr : &shared_;
  const auto found = global_.find(id_of(region));
  return found == global_.end() ? nullptr : &found->second;
}

bool Suspects::touches(const Region& region) const { return everything_ || lines_of(region) != nullptr; }

bool Suspects::contains(const Region& region, uint64_t offset) const {
  if (everything_) return true;
  const Lines* lines = lines_of(region);
  if (lines == nullptr) return false;
  const uint64_t line = offset / kLineBytes;
  const auto entry = lines->find(line / kLinesPerEntry);
  return entry != lines->end() && ((entry->second >> (line % kLinesPerEntry)) & 1) != 0;
}

void Suspects::add(const Region& region, uint64_t offset, uint64_t size) {
  Lines& lines = region.space == ptx::Space::global ? global_[id_of(region)] : shared_;
  for (uint64_t line = offset / kLineBytes; line * kLineBytes < offset + size; ++line) {
    lines[line / kLinesPerEntry] |= uint64_t{1} << (line % kLinesPerEntry);
  }
}

bool Suspects::merge(const Suspects& other) {
  bool grew = merge_lines(shared_, other.shared_) || other.everything_;
  for (const auto& [id, lines] : other.global_) grew |= merge_lines(global_[id], lines);
  grew &= !everything_;
  everything_ |= other.everything_;
  return grew;
}

}  // namespace heddle
