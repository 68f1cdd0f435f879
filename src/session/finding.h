// A finding is data. Only report/ turns it into sentences, from the entry that its catalogue has for the cause.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "session/cause.h"
#include "session/settings.h"
#include "support/dim3.h"

namespace heddle {

// clang-format off
enum class Kind : uint8_t {
  data_race, barrier_misuse, hang, memory_error, uninitialized_read, assertion, advice, api_misuse,
};
// clang-format on
enum class Severity : uint8_t { error, warning, note };

struct Frame {
  std::string file;  // empty without line info
  uint32_t line = 0, column = 0;
  std::string function;  // demangled
  // Host code is recorded as an address in a binary; the command line looks it up.
  std::string binary;
  uint64_t address = 0;
};

/// Some threads of one warp.
struct Threads {
  Dim3 block;
  uint32_t warp = 0;
  uint32_t lanes = 0;
};

/// What happened at a site.
// clang-format off
enum class Role : uint8_t {
  read, write, atomic, barrier, fence, wait, signal, exit, branch, origin, use, fault, allocation, free, launch, copy,
};
// clang-format on

struct Site {
  Role role = Role::fault;
  std::vector<Frame> frames;  // innermost first; either all device code or all host code
  std::optional<Threads> threads;
  uint32_t ptx_line = 0;  // these two stand in where there is no line info
  std::string ptx_text;
};

struct Finding {
  Kind kind = Kind::data_race;
  Cause cause;
  Severity severity = Severity::error;
  bool in_library = false;  // lies wholly in library code
  std::string kernel;       // demangled; empty if none is involved
  Dim3 grid, block;
  std::vector<Site> sites;                   // in the order in which they happened
  std::vector<Frame> launched_from;          // host stack
  std::map<std::string, std::string> facts;  // names and numbers for the blanks in the cause's sentences
  uint64_t count = 1;
  Execution execution;
};

/// Whether a frame belongs to CUDA's headers or the like, by its namespace or its path.
bool is_library(const Frame& frame);

}  // namespace heddle
