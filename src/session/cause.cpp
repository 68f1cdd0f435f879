#include "session/cause.h"

#include <mutex>
#include <set>

namespace heddle {

Cause Cause::from_file(const std::string& name) {
  static std::mutex mutex;
  static auto& names = *new std::set<std::string>;  // never destroyed, since exit handlers still make findings
  const std::scoped_lock lock(mutex);
  Cause cause;
  cause.name_ = *names.insert(name).first;
  return cause;
}

}  // namespace heddle
