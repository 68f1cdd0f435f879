#pragma once

#include <string>
#include <vector>

namespace heddle::runtime {

/// Refuses a file that cannot be read.
std::string read_image(const char* path);
/// The PTX in an image that the program hands over: text, a cubin, a fat binary, or the result of `join_units`.
std::vector<std::string> units_in(const void* image);
/// One image for PTX that is to be linked when it is loaded.
std::string join_units(const std::vector<std::string>& units);

}  // namespace heddle::runtime
