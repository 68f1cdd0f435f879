// Colours in a terminal.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "report/source_text.h"

namespace heddle {

// Select Graphic Rendition parameters.
inline constexpr std::string_view kPlain, kBold = "1", kRed = "1;31", kGreen = "1;32", kYellow = "1;33", kBlue = "1;34",
                                          kCyan = "1;36";

/// Nothing in `words` can steer the terminal.
inline std::string inked(std::string_view words, std::string_view ink) {
  return ink.empty() ? printable(words) : fmt::format("\x1b[{}m{}\x1b[0m", ink, printable(words));
}

}  // namespace heddle
