#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <unordered_map>

#include "device/status.h"

namespace heddle::device {

/// The objects that the program holds by handle. A stale or made-up handle is refused and never followed.
/// It is a finding as well if `T` has a `kNoun` for reports to call it by.
template <class T, Status kUnknown = Status::invalid_handle>
class Handles {
 public:
  T& add(std::shared_ptr<T> object) {
    T& added = *object;
    objects_.emplace(&added, std::move(object));
    return added;
  }
  T& create() { return add(std::make_shared<T>()); }
  const std::shared_ptr<T>& share(const void* handle) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) refuse(handle);
    return found->second;
  }
  T& operator[](const void* handle) const { return *share(handle); }
  size_t size() const { return objects_.size(); }
  bool empty() const { return objects_.empty(); }
  void remove(const void* handle, bool by_reset = false) {
    auto removed = objects_.extract(handle);
    if (!removed) refuse(handle, /*destroys=*/true);
    if (destroyed_.size() == kMostDestroyed) destroyed_.pop_front();
    destroyed_.emplace_back(handle, removed.mapped(), by_reset);
  }
  /// Removes the objects that belong to a device that is being reset.
  template <class Predicate>
  void reset(Predicate belongs) {
    for (auto entry = objects_.begin(); entry != objects_.end();) {
      const auto& [handle, object] = *entry++;
      if (belongs(*object)) remove(object.get(), /*by_reset=*/true);
    }
  }

 private:
  static constexpr size_t kMostDestroyed = 1024;
  static constexpr uintptr_t kLastSpecialHandle = 2;  // cudaStreamPerThread
  struct Destroyed {
    const void* handle;
    std::weak_ptr<T> storage;
    bool by_reset;
  };

  [[noreturn]] void refuse(const void* handle, bool destroys = false) const {
    if constexpr (requires { T::kNoun; }) {
      if (reinterpret_cast<uintptr_t>(handle) > kLastSpecialHandle) {
        const auto old = std::ranges::find(destroyed_, handle, &Destroyed::handle);
        const bool is_known = old != destroyed_.end();
        // Destructors often run after a last cudaDeviceReset, and no work is lost by that.
        const bool is_cleanup = is_known && old->by_reset && destroys;
        Refusal refusal =
            misuse(is_known && kUnknown == Status::invalid_handle ? Status::context_destroyed : kUnknown,
                   is_cleanup ? Cause("destroyed-after-reset") : "invalid-handle", {{"object", T::kNoun}});
        if (is_cleanup) refusal.finding->severity = Severity::warning;
        throw std::move(refusal);
      }
    }
    throw Refusal{kUnknown};
  }

  std::unordered_map<const void*, std::shared_ptr<T>> objects_;
  /// A weak pointer keeps the storage from `make_shared`, so no new object gets the address of one of these.
  std::deque<Destroyed> destroyed_;
};

}  // namespace heddle::device
