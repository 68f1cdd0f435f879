#pragma once

#include <string>
#include <string_view>

namespace heddle {

/// 32 hexadecimal digits that tell contents apart. It guards against accidents, not against forgery.
std::string digest(std::string_view bytes);

}  // namespace heddle
