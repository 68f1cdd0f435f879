#pragma once

#include <string>
#include <string_view>

#include "support/error.h"

namespace heddle {

/// "cannot VERB `PATH`: " and what errno says.
Error file_error(std::string_view verb, const std::string& path);

/// Throws Error, also if the file holds more than `limit` bytes.
std::string read_file(const std::string& path, size_t limit = ~size_t{0});

/// Others see the old file or the whole new one. A device or a pipe is simply written to. Throws Error.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace heddle
