#pragma once

#include "check/races/history.h"
#include "engine/conflict.h"
#include "engine/observer.h"

namespace heddle {

inline bool is_plain_load(const MemoryForm& form) { return form.kind == AccessKind::read && !form.is_strong(); }

inline bool is_volatile(const Instruction& instruction, Op op) {
  return instruction.op == op && class_of(instruction.memory, op == Op::store).is_volatile;
}

/// Two conflicting accesses that nothing orders, or not enough. The second is being made now.
struct Race {
  Conflict conflict;
  const Trail& trail;
  const Record& earlier;
  unsigned earlier_lane;
  const Access& access;
  const Record& later;
  unsigned later_lane;
  bool later_writes;
  uint64_t line;  // its offset in the region
  LineBytes bytes;
  bool same_value;
};

}  // namespace heddle
