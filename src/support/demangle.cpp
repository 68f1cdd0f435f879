#include "support/demangle.h"

#include <boost/core/demangle.hpp>
#include <charconv>

namespace heddle {

namespace {

/// Numba tags each function with a serial number and with all of the compiler's options, which fill a line.
std::string without_numbas_tags(std::string name) {
  for (size_t tag = name.find("[abi:v"); tag != std::string::npos && name.compare(tag, 5, "[abi:") == 0;) {
    const size_t end = name.find(']', tag);
    if (end == std::string::npos) break;
    name.erase(tag, end + 1 - tag);
  }
  return name;
}

}  // namespace

std::string demangle(const std::string& symbol) {
  // With -rdc, a static symbol's name follows a prefix that gives its own length.
  constexpr std::string_view kStatic = "__nv_static_";
  if (symbol.starts_with(kStatic)) {
    size_t length = 0;
    const char* end = std::from_chars(symbol.data() + kStatic.size(), symbol.data() + symbol.size(), length).ptr;
    const size_t digits_end = end - symbol.data();
    if (length != 0 && length + 2 < symbol.size() - digits_end) return demangle(symbol.substr(digits_end + length + 2));
  }
  // Without the prefix test, a variable called `i` would come back as `int`.
  return symbol.starts_with("_Z") ? without_numbas_tags(boost::core::demangle(symbol.c_str())) : symbol;
}

namespace {

std::string_view without_signature(std::string_view function) {
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < function.size(); ++i) {
    const std::string_view rest = function.substr(i);
    if (depth == 0 && rest.starts_with("::operator")) return function.substr(start, function.rfind('(') - start);
    const bool opens_parameters = rest.starts_with('(') && !rest.starts_with("(anonymous") && i != start;
    if (depth == 0 && opens_parameters) return function.substr(start, i - start);
    const char c = rest.front();
    depth += static_cast<int>(c == '<' || c == '(') - static_cast<int>(c == '>' || c == ')');
    if (depth == 0 && c == ' ') start = i + 1;
  }
  return function.substr(start);
}

}  // namespace

std::string_view qualified_name(std::string_view function) {
  const std::string_view name = without_signature(function);
  // nvcc puts a static function into a namespace that it names after the file.
  const size_t colons = name.starts_with("_INTERNAL_") ? name.find("::") : std::string_view::npos;
  return colons == std::string_view::npos ? name : name.substr(colons + 2);
}

std::string readable_name(std::string_view function) {
  if (!function.starts_with("_Z")) return std::string(qualified_name(function));
  std::string_view rest = function.substr(std::min(function.find_first_not_of("ZNK", 1), function.size()));
  std::string path;
  for (size_t length = 0;; rest.remove_prefix(length)) {
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), length);
    rest.remove_prefix(end - rest.data());
    if (error != std::errc() || length > rest.size()) break;
    path += (path.empty() ? "" : "::") + std::string(rest.substr(0, length));
  }
  return path.empty() ? std::string(function) : path + (rest.starts_with('I') ? "<...>" : "");
}

}  // namespace heddle
