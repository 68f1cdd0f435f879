// The one rule that says whether two accesses to a byte need an order. The screen, the exact detector and the checks
// between launches and with the host all ask it. It follows the PTX memory model, in which two accesses need no order
// if both only read or if they are "morally strong", and is stricter than PTX about `volatile`.
#pragma once

#include <algorithm>

#include "engine/instruction.h"

namespace heddle {

/// All that the rule looks at in an access.
struct AccessClass {
  bool writes = false;
  bool strong = false;
  bool is_volatile = false;  // and neither a poll nor a store to a word that its kernel polls
  bool non_coherent = false;
  Scope scope = Scope::sys;
  uint8_t element_size = 0, size = 0;  // in bytes; leave both at 0 in both accesses to take them for equal
  uint64_t mapping = 0;                // tells apart the virtual aliases of global memory
};

/// `writes` is false for a compare-and-swap that failed.
constexpr AccessClass class_of(const MemoryForm& form, bool writes, uint64_t mapping = 0) {
  return {.writes = writes,
          .strong = form.is_strong(),
          .is_volatile = form.is_volatile && !form.polls && !form.is_polled,
          .non_coherent = form.non_coherent,
          .scope = form.scope,
          .element_size = form.element_size,
          .size = static_cast<uint8_t>(form.size()),
          .mapping = mapping};
}

constexpr bool one_writes(const AccessClass& a, const AccessClass& b) { return a.writes || b.writes; }

/// Why two accesses need an order.
enum class Conflict : uint8_t {
  none,
  plain,         // one is weak
  non_coherent,  // a `.nc` load follows a write; within a launch, no order helps
  mixed_size,    // both are strong, on different bytes
  narrow_scope,  // both are strong, and a scope leaves the other thread out
  // PTX allows these two, but nothing decides their outcome.
  volatile_data,    // a volatile load and a strong write. Only a warning if the load only steers (MemoryForm) and the
                    // word is written only by atomics or with one value
  volatile_stores,  // harmless if they store the same value, or if some thread polls the word
  // These are for accesses that are ordered, but lack a proxy fence. `conflict_between` never returns them.
  async_proxy,
  tensor_map_proxy,
  alias_proxy,
  tensor_fence_before,  // and these a `tcgen05.fence`
  tensor_fence_after,
};

/// `distance` is the narrowest scope that holds both threads.
constexpr Conflict conflict_between(const AccessClass& earlier, const AccessClass& later, Scope distance) {
  if (!earlier.writes && !later.writes) return Conflict::none;
  if (later.non_coherent) return Conflict::non_coherent;
  if (!earlier.strong || !later.strong || earlier.mapping != later.mapping) return Conflict::plain;
  // A vector is a set of accesses to its elements.
  if (earlier.element_size != later.element_size && earlier.size != later.size) return Conflict::mixed_size;
  if (std::min(earlier.scope, later.scope) < distance) return Conflict::narrow_scope;
  if ((earlier.is_volatile && !earlier.writes) || (later.is_volatile && !later.writes)) return Conflict::volatile_data;
  return earlier.is_volatile && later.is_volatile ? Conflict::volatile_stores : Conflict::none;
}

}  // namespace heddle
