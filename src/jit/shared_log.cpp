#include "jit/shared_log.h"

#include <cstring>
#include <utility>

namespace heddle::jit {
namespace {

constexpr size_t kLongestInterval = 1 << 13;
constexpr size_t kMostRemembered = 1 << 16;

/// Only a guide to the candidate, which is then compared in full.
uint64_t hash_of(std::span<const LoggedAccess> interval) {
  constexpr uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  uint64_t hash = interval.size();
  for (const LoggedAccess& access : interval) {
    const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(access);
    hash = std::rotl(hash, 7) + ((low ^ (high * kOdd)) * kOdd);
  }
  return hash;
}

}  // namespace

SharedLog::SharedLog(Context& context)
    : context_(context),
      entries_(std::make_unique_for_overwrite<LoggedAccess[]>(kLongestInterval)) {  // NOLINT(modernize-avoid-c-arrays)
  context.log_next = entries_.get();
  context.log_end = entries_.get() + kLongestInterval;
}

std::span<const LoggedAccess> SharedLog::take() {
  return {entries_.get(), std::exchange(context_.log_next, entries_.get())};
}

bool SharedLog::learn(std::span<const LoggedAccess> interval) {
  const uint64_t hash = hash_of(interval);
  if (const auto found = by_hash_.find(hash); found != by_hash_.end()) {
    const auto [first, count] = found->second;
    return count != interval.size() || std::memcmp(&remembered_[first], interval.data(), interval.size_bytes()) != 0;
  }
  if (remembered_.size() + interval.size() <= kMostRemembered) {
    by_hash_[hash] = {static_cast<uint32_t>(remembered_.size()), static_cast<uint32_t>(interval.size())};
    remembered_.insert(remembered_.end(), interval.begin(), interval.end());
  }
  return true;
}

}  // namespace heddle::jit
