// The compiler is a library of its own, beside this one. It brings in LLVM, so it is loaded only when it is needed.
#pragma once

#include <string>

#include "jit/image.h"

namespace heddle::jit {

/// Throws Error.
Image compile(const Recipe& recipe);
bool compiler_is_loaded();
/// Differs for every build of heddle and every kind of CPU.
const std::string& compiler_identity();

}  // namespace heddle::jit
