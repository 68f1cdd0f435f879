// Most kernels use shared memory in the same way in block after block and round after round. So the accesses between
// two barriers are only listed, and the screen hears of them if it has not seen that very list before. Nothing is
// lost: a barrier of the whole block orders all that came before it, and suspects are not kept by block.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <span>
#include <vector>

#include "jit/abi.h"

namespace heddle::jit {

class SharedLog {
 public:
  /// Points the context's cursor here.
  explicit SharedLog(Context& context);

  bool is_full() const { return context_.log_next == context_.log_end; }
  void append(const LoggedAccess& access) { *context_.log_next++ = access; }
  /// Empties the log. What it held is good until the next entry.
  std::span<const LoggedAccess> take();
  /// Whether these are new. If so they are remembered, while there is room.
  bool learn(std::span<const LoggedAccess> interval);

 private:
  struct Known {
    uint32_t first = 0, count = 0;
  };

  Context& context_;
  std::unique_ptr<LoggedAccess[]> entries_;  // NOLINT(modernize-avoid-c-arrays): left uninitialised
  std::vector<LoggedAccess> remembered_;
  boost::unordered_flat_map<uint64_t, Known> by_hash_;
};

}  // namespace heddle::jit
