// What the checks of pipelines remember of an operation, and how they report it.
#pragma once

#include <map>

#include "check/order/async_agents.h"
#include "check/order/by_block.h"
#include "check/order/orderings.h"

namespace heddle {

struct PastOperation {
  Agent agent;
  LaneMask lanes = 0;
  uint32_t time = 0;
  uint32_t pc = 0;
  Threads issuer;

  bool is_known_to(const Clock& clock) const { return (lanes & ~clock.covers(agent, time)) == 0; }
  /// Lanes that pass a wait together stay together in practice, so any of them may speak for all.
  bool is_partly_known_to(const Clock& clock) const { return (lanes & clock.covers(agent, time)) != 0; }
};

/// Something that these lanes, or `agent` for them, do now.
PastOperation operation_by(const Warp& warp, uint32_t pc, LaneMask lanes, const BlockTimes& times,
                           std::optional<Agent> agent = {});

/// One finding for each cause and pair of instructions.
class Misuses {
 public:
  struct Party {
    const PastOperation& operation;
    Role role;
  };

  explicit Misuses(const Launch& launch) : launch_(launch) {}

  /// Returns the finding if it is new, for its facts and severity to be set.
  Finding* add(Kind kind, Cause cause, std::initializer_list<Party> parties);
  std::vector<Finding> take();

 private:
  const Launch& launch_;
  std::map<std::tuple<Cause, uint32_t, uint32_t>, Finding> findings_;
};

}  // namespace heddle
