#include "support/demangle.h"

#include <boost/core/demangle.hpp>

namespace heddle {

std::string demangle(const std::string& symbol) {
  // Without the prefix test, a variable called `i` would come back as `int`.
  return symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
}

std::string_view qualified_name(std::string_view function) {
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

}  // namespace heddle
