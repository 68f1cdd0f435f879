#pragma once

#include "engine/load_store.h"
#include "isa/decoding.h"

namespace heddle {

/// The read-modify-write with this name, other than an exchange; null if values of `type` have none.
const AtomicForm* find_atomic_operation(std::string_view name, Type type, Space space);
/// Takes the modifier that names a read-modify-write, such as `.add`, for values of `type`.
const AtomicForm& take_atomic_operation(Decoding& decoding, Type type, Space space);

}  // namespace heddle
