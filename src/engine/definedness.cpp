// Shadow memory for undefined values, after Memcheck's V bits (Seward and Nethercote, USENIX 2005). Nearly every byte
// is wholly defined or has never been written, so one bit a byte is enough. A sparse map has the rest: bytes that are
// partly defined, and where a stored undefined value came from.
#include "engine/definedness.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "engine/lanes.h"

namespace heddle {
namespace {

struct OriginTable {
  std::mutex mutex;
  std::deque<UndefinedOrigin> origins{1};
  std::unordered_map<uint64_t, uint32_t> by_key;
};

OriginTable& origin_table() {
  static auto& table = *new OriginTable;  // programs call CUDA from their own destructors
  return table;
}

constexpr uint64_t kLineBytes = 64;
// Beyond this, a value that was only copied is traced to its latest load, so copying padding costs no memory.
constexpr size_t kMostLinesOfCopies = 4096;
constexpr uint64_t kBitmapSlack = 32;

// Above this size, which no block's shared memory has, the bitmap is written only when it is needed.
constexpr uint64_t kLargeRegion = uint64_t{512} << 10;

/// A bit for each undefined byte from `offset` on; at least 57 of them.
uint64_t undefined_from(const uint8_t* bitmap, uint64_t offset) {
  uint64_t word = 0;
  std::memcpy(&word, bitmap + (offset / 8), sizeof word);
  return ~word >> (offset % 8);
}

constexpr uint64_t kScanBytes = 256;

bool all_set(const uint8_t* bytes) {
  using Words = uint64_t __attribute__((ext_vector_type(kScanBytes / sizeof(uint64_t))));
  Words words;
  std::memcpy(&words, bytes, sizeof words);
  return __builtin_reduce_and(words) == ~uint64_t{0};
}

void set_bits(uint8_t& byte, uint8_t bits) {
  const std::atomic_ref shared(byte);
  if ((~shared.load(std::memory_order_relaxed) & bits) != 0) shared.fetch_or(bits, std::memory_order_relaxed);
}

}  // namespace

std::optional<OriginId> find_origin(uint64_t key) {
  OriginTable& table = origin_table();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.by_key.find(key);
  if (found == table.by_key.end()) return std::nullopt;
  return OriginId{found->second};
}

OriginId add_origin(uint64_t key, UndefinedOrigin origin) {
  OriginTable& table = origin_table();
  const std::scoped_lock lock(table.mutex);
  const auto [entry, added] = table.by_key.emplace(key, table.origins.size());
  if (added) table.origins.push_back(std::move(origin));
  return {entry->second};
}

const UndefinedOrigin& origin_of(OriginId id) {
  OriginTable& table = origin_table();
  const std::scoped_lock lock(table.mutex);
  return table.origins[id.index];
}

void describe_origin(Finding& finding, const UndefinedOrigin& origin) {
  switch (origin.reason) {
    case Undefined::unwritten_memory:
    case Undefined::unwritten_scratch: finding.facts["source"] = origin.variable; break;
    case Undefined::unset_register: finding.facts["unset"] = origin.variable; break;
    case Undefined::absent_lane: break;
    case Undefined::racing_writes: finding.facts["raced"] = origin.variable; break;
    case Undefined::library_scratch: finding.facts["scratch"] = origin.variable; break;
    case Undefined::failed_cancel: finding.facts["failed"] = origin.variable; break;
  }
  if (origin.branch) finding.sites.push_back(*origin.branch);
}

struct Definedness::Origins {
  /// What it says of a byte holds only while that byte is undefined.
  struct Line {
    std::array<OriginId, kLineBytes> origins{};
    std::array<uint8_t, kLineBytes> defined_bits{};
  };
  using Lines = std::map<uint64_t, Line>;

  const Line* line_at(uint64_t offset) const {
    const auto line = lines.find(offset / kLineBytes);
    return line == lines.end() ? nullptr : &line->second;
  }

  /// Those in the range that have a line.
  template <class Visit>
  void for_each_byte(uint64_t offset, uint64_t size, Visit visit) {
    const std::scoped_lock lock(mutex);
    const uint64_t end = offset + size;
    for (auto line = lines.lower_bound(offset / kLineBytes); line != lines.end() && line->first * kLineBytes < end;
         ++line) {
      const uint64_t start = line->first * kLineBytes;
      for (uint64_t at = std::max(offset, start); at < std::min(end, start + kLineBytes); ++at)
        visit(at, line->second.origins[at - start], line->second.defined_bits[at - start]);
    }
  }

  std::atomic<bool> splits_bytes = false;  // some byte has had both defined and undefined bits
  std::mutex mutex;
  Lines lines, before_attempt;
};

Definedness::Definedness() = default;
Definedness::~Definedness() = default;

void Definedness::stop_being_defined(uint64_t offset) {
  if (std::exchange(bitmap_is_stale_, false)) std::memset(bitmap_.get(), 0xff, (size_ + 7) / 8);
  all_defined_.store(false, std::memory_order_release);
  defined_up_to_ = std::min(defined_up_to_, offset);
}

void Definedness::reset(uint64_t size, bool defined) {
  const uint64_t bytes = (size + 7) / 8;
  if (bitmap_ == nullptr || size != size_ || size > kLargeRegion) bitmap_ = make_zeroed<uint8_t>(bytes + kBitmapSlack);
  if (size <= kLargeRegion) std::memset(bitmap_.get(), defined ? 0xff : 0, bytes);
  bitmap_is_stale_ = defined && size > kLargeRegion;
  size_ = size;
  defined_up_to_ = defined ? size : 0;
  all_defined_.store(defined, std::memory_order_relaxed);
  if (!origins_) origins_ = std::make_unique<Origins>();
  origins_->lines.clear();
  origins_->splits_bytes.store(false, std::memory_order_relaxed);
}

void Definedness::settle() {
  if (all_defined()) return;
  defined_up_to_ = first_undefined(defined_up_to_, size_ - defined_up_to_).value_or(size_);
  all_defined_.store(defined_up_to_ == size_, std::memory_order_relaxed);
  if (all_defined()) origins_->lines.clear();
}

uint32_t Definedness::undefined(uint64_t offset, unsigned size) const {
  return all_defined() ? 0 : undefined_from(bitmap_.get(), offset) & lanes_below(size);
}

uint64_t Definedness::undefined_bits(uint64_t offset, unsigned size) const {
  const uint32_t bytes = undefined(offset, size);
  uint64_t bits = 0;
  for (const unsigned byte : EachLane{bytes}) bits |= uint64_t{0xff} << (8 * byte);
  if (bytes == 0 || !origins_->splits_bytes) return bits;
  const std::scoped_lock lock(origins_->mutex);
  for (const unsigned byte : EachLane{bytes}) {
    if (const Origins::Line* line = origins_->line_at(offset + byte))
      bits &= ~(uint64_t{line->defined_bits[(offset + byte) % kLineBytes]} << (8 * byte));
  }
  return bits;
}

std::optional<uint64_t> Definedness::first_undefined(uint64_t offset, uint64_t size) const {
  if (all_defined()) return std::nullopt;
  const uint64_t end = offset + size;
  uint64_t at = offset;
  while (end - at >= 8 * kScanBytes && all_set(bitmap_.get() + (at / 8))) at = (at / 8 + kScanBytes) * 8;
  for (; at < end; at += 64 - (at % 8)) {
    if (const uint64_t word = undefined_from(bitmap_.get(), at); word != 0) {
      const uint64_t first = at + std::countr_zero(word);
      return first < end ? std::optional(first) : std::nullopt;
    }
  }
  return std::nullopt;
}

std::optional<uint64_t> Definedness::first_computed(uint64_t offset, uint64_t size) const {
  if (all_defined()) return std::nullopt;
  const std::scoped_lock lock(origins_->mutex);
  const uint64_t end = offset + size;
  for (auto line = origins_->lines.lower_bound(offset / kLineBytes);
       line != origins_->lines.end() && line->first * kLineBytes < end; ++line) {
    const uint64_t start = line->first * kLineBytes;
    for (uint64_t at = std::max(offset, start); at < std::min(end, start + kLineBytes); ++at) {
      if (line->second.origins[at - start].computed && undefined(at, 1) != 0) return at;
    }
  }
  return std::nullopt;
}

void Definedness::for_each_unwritten(uint64_t offset, uint64_t size,
                                     const std::function<void(uint64_t, uint64_t)>& visit) const {
  const uint64_t end = offset + size;
  const auto unwritten_from = [&](uint64_t at) -> uint64_t {
    if (!origins_->splits_bytes) return std::countr_one(undefined(at, kWarpSize));
    return std::countr_one(undefined_bits(at, std::min<uint64_t>(8, end - at))) / 8;
  };
  for (uint64_t at = offset; at < end;) {
    const uint64_t first = at = first_undefined(at, end - at).value_or(end);
    for (uint64_t more = 1; at < end && more != 0; at += more) more = std::min(unwritten_from(at), end - at);
    if (at != first) visit(first, at);
    ++at;
  }
}

OriginId Definedness::origin(uint64_t offset, uint32_t bytes) const {
  if (!origins_) return {};
  const std::scoped_lock lock(origins_->mutex);
  std::optional<OriginId> first;
  const Origins::Line* line = nullptr;
  uint64_t line_end = 0;
  for (const unsigned byte : EachLane{bytes}) {
    const uint64_t at = offset + byte;
    if (at >= line_end) line = origins_->line_at(at);
    line_end = ((at / kLineBytes) + 1) * kLineBytes;
    const OriginId origin = line != nullptr ? line->origins[at % kLineBytes] : OriginId{};
    if (origin.computed) return origin;
    if (!first) first = origin;
  }
  return first.value_or(OriginId{});
}

void Definedness::define(uint64_t offset, uint64_t size) {
  if (all_defined() || size == 0) return;
  if (size == size_ && size > kLargeRegion) {
    bitmap_is_stale_ = true;
    defined_up_to_ = size;
    return settle();
  }
  const uint64_t end = offset + size;
  uint64_t first = offset / 8;
  if (const unsigned head = offset % 8; head != 0) {
    set_bits(bitmap_[first++], lanes_below(std::min<uint64_t>(size, 8)) << head);
  }
  if (first * 8 >= end) return;
  std::memset(bitmap_.get() + first, 0xff, (end / 8) - first);
  if (end % 8 != 0) set_bits(bitmap_[end / 8], lanes_below(end % 8));
}

void Definedness::spoil_byte(uint64_t offset, uint8_t bits, OriginId origin) {
  stop_being_defined(offset);
  std::atomic_ref(bitmap_[offset / 8]).fetch_and(~(1U << (offset % 8)), std::memory_order_relaxed);
  Origins::Lines& lines = origins_->lines;
  const bool splits = bits != 0xff;
  if (splits) origins_->splits_bytes = true;
  const bool keeps = origin.computed || splits || (origin.index != 0 && lines.size() < kMostLinesOfCopies);
  const auto line = keeps ? lines.try_emplace(offset / kLineBytes).first : lines.find(offset / kLineBytes);
  if (line == lines.end()) return;
  line->second.origins[offset % kLineBytes] = origin;
  line->second.defined_bits[offset % kLineBytes] = ~bits;
}

void Definedness::spoil(uint64_t offset, uint32_t bytes, OriginId origin) {
  if (bitmap_ == nullptr) return;
  const std::scoped_lock lock(origins_->mutex);
  for (const unsigned byte : EachLane{bytes}) spoil_byte(offset + byte, 0xff, origin);
}

void Definedness::spoil_bits(uint64_t offset, uint64_t bits, OriginId origin) {
  if (bitmap_ == nullptr) return;
  const std::scoped_lock lock(origins_->mutex);
  for (; bits != 0; bits >>= 8, ++offset) {
    if ((bits & 0xff) != 0) spoil_byte(offset, bits & 0xff, origin);
  }
}

void Definedness::copy(uint64_t offset, const Definedness& from, uint64_t from_offset, uint64_t size) {
  if (!from.first_undefined(from_offset, size)) {
    define(offset, size);
    return;
  }
  if (bitmap_ != nullptr && this != &from && size == size_ && size == from.size_) {
    const std::scoped_lock lock(origins_->mutex, from.origins_->mutex);
    std::memcpy(bitmap_.get(), from.bitmap_.get(), (size + 7) / 8);
    bitmap_is_stale_ = false;
    origins_->lines = from.origins_->lines;
    origins_->splits_bytes = from.origins_->splits_bytes.load();
    defined_up_to_ = from.defined_up_to_;
    all_defined_.store(false, std::memory_order_relaxed);
    return;
  }
  if (bitmap_ == nullptr) return;
  // All is read before anything is written, since the two ranges may overlap.
  struct Detail {
    uint64_t at;
    uint8_t bits;
    OriginId origin;
  };
  std::vector<Detail> details;
  from.origins_->for_each_byte(from_offset, size, [&](uint64_t at, const OriginId& origin, const uint8_t& defined) {
    if (from.undefined(at, 1) != 0) details.push_back({at - from_offset, static_cast<uint8_t>(~defined), origin});
  });
  const uint8_t* first = from.bitmap_.get() + (from_offset / 8);
  const std::vector<uint8_t> bits(first, first + (size / 8) + kBitmapSlack / 2);

  origins_->for_each_byte(offset, size, [](uint64_t, OriginId& origin, uint8_t& defined) {
    origin = {};
    defined = 0;
  });
  const std::scoped_lock lock(origins_->mutex);
  stop_being_defined(offset);
  constexpr uint64_t kStep = 56;  // what a word holds at any position
  for (uint64_t done = 0; done < size; done += kStep) {
    const uint64_t at = offset + done;
    const uint64_t mask = ((uint64_t{1} << std::min(kStep, size - done)) - 1) << (at % 8);
    const uint64_t defined = ~undefined_from(bits.data(), (from_offset % 8) + done) << (at % 8);
    uint64_t word = 0;
    std::memcpy(&word, &bitmap_[at / 8], sizeof word);
    word = (word & ~mask) | (defined & mask);
    std::memcpy(&bitmap_[at / 8], &word, sizeof word);
  }
  for (const Detail& detail : details) spoil_byte(offset + detail.at, detail.bits, detail.origin);
}

void Definedness::begin_attempt() {
  if (!origins_) return;
  const std::scoped_lock lock(origins_->mutex);
  origins_->before_attempt = origins_->lines;
}

void Definedness::roll_back_origins() {
  if (origins_) origins_->lines = origins_->before_attempt;
}

}  // namespace heddle
