#include "support/demangle.h"

#include <boost/core/demangle.hpp>

namespace heddle {

std::string demangle(const std::string& symbol) {
  // Without the prefix test, a variable called `i` would come back as `int`.
  return symbol.starts_with("_Z") ? boost::core::demangle(symbol.c_str()) : symbol;
}

}  // namespace heddle
