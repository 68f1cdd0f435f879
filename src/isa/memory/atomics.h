#pragma once

#include "engine/load_store.h"
#include "isa/decoding.h"

namespace heddle {

/// Takes the modifier that names a read-modify-write, such as `.add`, for values of `type`.
const AtomicForm& take_atomic_operation(Decoding& decoding, Type type, Space space);

}  // namespace heddle
