// From what the user typed to a program that can be started.
#pragma once

#include <string>

#include "cli/command.h"
#include "session/settings.h"

namespace heddle {

struct Target {
  Words typed;         // `FILE.cu... [nvcc flags] [-- arguments]`, or `PROGRAM [arguments]`
  Words command;       // what to start
  std::string binary;  // if it is not the command's first word
  std::string folder;  // if it is not the working one

  // Only of a program that heddle compiled:
  Words sources;                  // the user's own files among those that went into it
  std::string digest;             // of their contents and the flags; the same in any checkout
  std::string digest_with_gcc;    // also covers GCC's own headers, as the digest in older witnesses does
  std::string toolkit_libraries;  // a folder that the loader may not know of

  bool compiled() const { return !digest.empty(); }
};

bool is_source(const std::string& word);

/// Compiles it, if it is source and not in the cache. Throws Error.
Target prepare_target(const Words& typed, const Settings& settings);

}  // namespace heddle
