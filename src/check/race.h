#pragma once

#include "check/history.h"
#include "engine/observer.h"

namespace heddle {

/// Why two accesses to one byte need an order at all.
enum class Conflict : uint8_t {
  none,
  plain,             // one is weak
  non_coherent,      // a `.nc` load follows a write; no order helps
  mixed_size,        // both are strong, on different bytes
  narrow_scope,      // both are strong, and a scope leaves the other thread out
  volatile_data,     // no race in PTX, but nothing decides which value the load sees
  async_proxy,       // they are ordered, but the second is in the async proxy and no proxy fence lies between
  tensor_map_proxy,  // likewise, and the second reads a tensor map
  alias_proxy,       // likewise, and they use two mappings
};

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
