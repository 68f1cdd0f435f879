// From a proved stall to findings: who waits, where, and what it is that cannot happen.
#pragma once

#include "engine/grid.h"

namespace heddle {

struct Hang {
  std::vector<Finding> findings;      // the last is the hang itself
  const std::byte* polled = nullptr;  // the global memory that the first waiter reads
  uint64_t waiting_block = 0;
};

/// `cause` names a hang that the stall itself does not explain.
Hang describe_hang(const Launch& launch, Grid& grid, std::string_view cause);

/// Watches a run that finishes for the write that a hang waited for in vain, and adds it to the finding.
class SignalWatch : public Observer {
 public:
  explicit SignalWatch(std::span<Hang> hangs) : hangs_(hangs), signals_(hangs.size()) {}

  void after_access(const Access& access) override;
  void annotate();

 private:
  std::span<Hang> hangs_;
  std::vector<std::optional<Site>> signals_;
};

}  // namespace heddle
