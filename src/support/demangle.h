#pragma once

#include <string>

namespace heddle {

/// The C++ spelling of a symbol. Other names come back unchanged.
std::string demangle(const std::string& symbol);

}  // namespace heddle
