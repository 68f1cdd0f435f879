#pragma once

#include <string>
#include <string_view>

namespace heddle {

/// The C++ spelling of a symbol. Other names come back unchanged.
std::string demangle(const std::string& symbol);

/// A demangled function without its parameters, and without the return type that a template starts with.
std::string_view qualified_name(std::string_view function);

/// The same, for people. The demangler gives up on symbols of over 1,024 characters, which CUTLASS has plenty of; such
/// a one is spelled as far as its first template arguments: `cutlass::device_kernel<...>`.
std::string readable_name(std::string_view function);

}  // namespace heddle
