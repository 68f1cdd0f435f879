#pragma once

#include <string>
#include <string_view>

namespace heddle {

/// The C++ spelling of a symbol. Other names come back unchanged.
std::string demangle(const std::string& symbol);

/// A demangled function without its parameters, and without the return type that a template starts with.
std::string_view qualified_name(std::string_view function);

}  // namespace heddle
