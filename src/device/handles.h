#pragma once

#include <memory>
#include <unordered_map>

#include "device/status.h"

namespace heddle::device {

/// The objects that the program holds by handle. A stale or made-up handle is refused and never followed.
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
    require(found != objects_.end(), kUnknown);
    return found->second;
  }
  T& operator[](const void* handle) const { return *share(handle); }
  bool empty() const { return objects_.empty(); }
  void remove(const void* handle) { require(objects_.erase(handle) != 0, kUnknown); }

 private:
  std::unordered_map<const void*, std::shared_ptr<T>> objects_;
};

}  // namespace heddle::device
