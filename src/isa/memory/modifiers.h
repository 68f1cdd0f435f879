// Modifiers that the memory instructions have in common.
#pragma once

#include "isa/decoding.h"

namespace heddle {

Space take_space(Decoding& decoding);
std::optional<Order> take_order(Decoding& decoding);
std::optional<Scope> take_scope(Decoding& decoding);
/// Cache hints change nothing that a program may rely on.
void drop_cache_hints(Decoding& decoding);
/// Takes `.vN` and the type, and sets the form's element size and count.
Type take_shape(Decoding& decoding, MemoryForm& form);

}  // namespace heddle
