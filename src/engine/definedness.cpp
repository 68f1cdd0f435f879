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
#include <vector>

#include "engine/lanes.h"
#include "session/wire.h"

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

constexpr uint64_t kLineBytes = 64, kPageBytes = 4096, kMostShards = 64;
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

void clear_bits(uint8_t& byte, uint8_t bits) {
  const std::atomic_ref shared(byte);
  if ((shared.load(std::memory_order_relaxed) & bits) != 0) shared.fetch_and(~bits, std::memory_order_relaxed);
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
  if (origin.reason != Undefined::unwritten_memory || origin.allocated_at.returns.empty()) return;
  finding.sites.push_back({.role = Role::allocation, .frames = origin.allocated_at.frames()});
  finding.facts[kSourceAllocationFact] = origin.variable;
}

struct Definedness::Origins {
  /// What it says of a byte holds only while that byte is undefined.
  struct Line {
    std::array<OriginId, kLineBytes> origins{};
    std::array<uint8_t, kLineBytes> defined_bits{};
  };
  using Lines = std::map<uint64_t, Line>;

  /// Pages are dealt out to shards, so that cores seldom want the same lock.
  struct alignas(64) Shard {
    std::mutex mutex;
    Lines lines, before_attempt;
  };

  explicit Origins(uint64_t size)
      : shards(std::bit_floor(std::clamp<uint64_t>(size / kPageBytes / 4, 1, kMostShards))) {}

  Shard& shard_at(uint64_t offset) { return shards[offset / kPageBytes & (shards.size() - 1)]; }

  /// Calls `visit(first, bytes)` for the one or two parts of up to 32 bytes that each lie in one line.
  template <class Visit>
  static void for_each_part(uint64_t offset, uint32_t bytes, Visit visit) {
    const unsigned room = std::min<uint64_t>(kLineBytes - (offset % kLineBytes), 32);
    if (const uint32_t first = bytes & lanes_below(room)) visit(offset, first);
    if (const uint32_t rest = uint64_t{bytes} >> room) visit(offset + room, rest);
  }

  /// Calls `visit(byte, origin, defined_bits)` for each of `bytes`, in order.
  template <class Visit>
  void look_up(uint64_t offset, uint32_t bytes, Visit visit) {
    for_each_part(offset, bytes, [&](uint64_t first, uint32_t part) {
      Shard& shard = shard_at(first);
      const std::scoped_lock lock(shard.mutex);
      const auto found = shard.lines.find(first / kLineBytes);
      const Line& line = found == shard.lines.end() ? kUnknownLine : found->second;
      for (const unsigned byte : EachLane{part}) {
        const uint64_t within = (first + byte) % kLineBytes;
        visit(first + byte - offset, line.origins[within], line.defined_bits[within]);
      }
    });
  }

  /// Those in the range that have a line. Each shard's are in order; `visit` returns whether it wants more of them.
  template <class Visit>
  void for_each_byte(uint64_t offset, uint64_t size, Visit visit) {
    const uint64_t end = offset + size;
    for (Shard& shard : shards) {
      const std::scoped_lock lock(shard.mutex);
      bool wants_more = true;
      for (auto line = shard.lines.lower_bound(offset / kLineBytes);
           wants_more && line != shard.lines.end() && line->first * kLineBytes < end; ++line) {
        const uint64_t start = line->first * kLineBytes;
        for (uint64_t at = std::max(offset, start); wants_more && at < std::min(end, start + kLineBytes); ++at)
          wants_more = visit(at, line->second.origins[at - start], line->second.defined_bits[at - start]);
      }
    }
  }

  void clear() {
    for (Shard& shard : shards) shard.lines.clear();
  }

  static const Line kUnknownLine;
  std::atomic<bool> splits_bytes = false;  // some byte has had both defined and undefined bits
  std::mutex mutex;                        // for stop_being_defined
  std::vector<Shard> shards;
};

const Definedness::Origins::Line Definedness::Origins::kUnknownLine;

Definedness::Definedness() = default;
Definedness::~Definedness() = default;

void Definedness::stop_being_defined(uint64_t offset) {
  if (!all_defined() && std::atomic_ref(defined_up_to_).load(std::memory_order_relaxed) <= offset) return;
  const std::scoped_lock lock(origins_->mutex);
  if (std::exchange(bitmap_is_stale_, false)) std::memset(bitmap_.get(), 0xff, (size_ + 7) / 8);
  std::atomic_ref(defined_up_to_).store(std::min(defined_up_to_, offset), std::memory_order_relaxed);
  all_defined_.store(false, std::memory_order_release);
}

void Definedness::reset(uint64_t size, bool defined) {
  const uint64_t bytes = (size + 7) / 8;
  if (bitmap_ == nullptr || size != size_ || size > kLargeRegion) bitmap_ = make_zeroed<uint8_t>(bytes + kBitmapSlack);
  if (size <= kLargeRegion) std::memset(bitmap_.get(), defined ? 0xff : 0, bytes);
  bitmap_is_stale_ = defined && size > kLargeRegion;
  if (!origins_ || size != size_) origins_ = std::make_unique<Origins>(size);
  size_ = size;
  defined_up_to_ = defined ? size : 0;
  all_defined_.store(defined, std::memory_order_relaxed);
  origins_->clear();
  origins_->splits_bytes.store(false, std::memory_order_relaxed);
}

void Definedness::settle() {
  if (all_defined()) return;
  defined_up_to_ = first_undefined(defined_up_to_, size_ - defined_up_to_).value_or(size_);
  all_defined_.store(defined_up_to_ == size_, std::memory_order_relaxed);
  if (all_defined()) origins_->clear();
}

uint32_t Definedness::undefined(uint64_t offset, unsigned size) const {
  return all_defined() ? 0 : undefined_from(bitmap_.get(), offset) & lanes_below(size);
}

uint64_t Definedness::undefined_bits(uint64_t offset, unsigned size) const {
  const uint32_t bytes = undefined(offset, size);
  uint64_t bits = 0;
  for (const unsigned byte : EachLane{bytes}) bits |= uint64_t{0xff} << (8 * byte);
  if (bytes == 0 || !origins_->splits_bytes) return bits;
  origins_->look_up(offset, bytes,
                    [&](uint64_t byte, OriginId, uint8_t defined) { bits &= ~(uint64_t{defined} << (8 * byte)); });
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
  std::optional<uint64_t> first;
  origins_->for_each_byte(offset, size, [&](uint64_t at, OriginId origin, uint8_t) {
    if (origin.computed && undefined(at, 1) != 0) first = std::min(at, first.value_or(at));
    return !first || at < *first;
  });
  return first;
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
  std::optional<OriginId> found;
  origins_->look_up(offset, bytes, [&](uint64_t, OriginId origin, uint8_t) {
    if (!found || (origin.computed && !found->computed)) found = origin;
  });
  return found.value_or(OriginId{});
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

void Definedness::spoil_in_line(uint64_t offset, uint32_t bytes, uint8_t bits, OriginId origin) {
  stop_being_defined(offset);
  for (uint64_t at = offset / 8, rest = uint64_t{bytes} << (offset % 8); rest != 0; ++at, rest >>= 8)
    clear_bits(bitmap_[at], rest);
  Origins::Shard& shard = origins_->shard_at(offset);
  const std::scoped_lock lock(shard.mutex);
  Origins::Lines& lines = shard.lines;
  const bool splits = bits != 0xff;
  if (splits) origins_->splits_bytes = true;
  const bool keeps =
      origin.computed || splits || (origin.index != 0 && lines.size() * origins_->shards.size() < kMostLinesOfCopies);
  const auto line = keeps ? lines.try_emplace(offset / kLineBytes).first : lines.find(offset / kLineBytes);
  for (const unsigned byte : EachLane{line == lines.end() ? 0 : bytes}) {
    line->second.origins[(offset % kLineBytes) + byte] = origin;
    line->second.defined_bits[(offset % kLineBytes) + byte] = ~bits;
  }
}

void Definedness::spoil(uint64_t offset, uint32_t bytes, OriginId origin) {
  if (bitmap_ == nullptr) return;
  Origins::for_each_part(offset, bytes,
                         [&](uint64_t first, uint32_t part) { spoil_in_line(first, part, 0xff, origin); });
}

void Definedness::spoil_bits(uint64_t offset, uint64_t bits, OriginId origin) {
  if (bitmap_ == nullptr) return;
  uint32_t whole = 0;
  for (unsigned byte = 0; bits != 0; bits >>= 8, ++byte) {
    if ((bits & 0xff) == 0xff) {
      whole |= lane_bit(byte);
    } else if ((bits & 0xff) != 0) {
      spoil_in_line(offset + byte, 1, bits & 0xff, origin);
    }
  }
  spoil(offset, whole, origin);
}

void Definedness::copy(uint64_t offset, const Definedness& from, uint64_t from_offset, uint64_t size) {
  if (!from.first_undefined(from_offset, size)) {
    define(offset, size);
    return;
  }
  if (bitmap_ != nullptr && this != &from && size == size_ && size == from.size_) {
    std::memcpy(bitmap_.get(), from.bitmap_.get(), (size + 7) / 8);
    bitmap_is_stale_ = false;
    for (size_t index = 0; Origins::Shard& theirs : from.origins_->shards) {
      Origins::Shard& ours = origins_->shards[index++];
      const std::scoped_lock lock(ours.mutex, theirs.mutex);
      ours.lines = theirs.lines;
    }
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
    return true;
  });
  const uint8_t* first = from.bitmap_.get() + (from_offset / 8);
  const std::vector<uint8_t> bits(first, first + (size / 8) + kBitmapSlack / 2);

  origins_->for_each_byte(offset, size, [](uint64_t, OriginId& origin, uint8_t& defined) {
    origin = {};
    defined = 0;
    return true;
  });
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
  for (const Detail& detail : details) spoil_in_line(offset + detail.at, 1, detail.bits, detail.origin);
}

void Definedness::begin_attempt() {
  if (!origins_) return;
  for (Origins::Shard& shard : origins_->shards) {
    const std::scoped_lock lock(shard.mutex);
    shard.before_attempt = shard.lines;
  }
}

void Definedness::roll_back_origins() {
  if (!origins_) return;
  for (Origins::Shard& shard : origins_->shards) shard.lines = shard.before_attempt;
}

}  // namespace heddle
