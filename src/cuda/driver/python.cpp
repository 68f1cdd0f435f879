// What heddle's Python package calls, through ctypes.
#include "cuda/driver/api.h"
#include "device/errors_seen.h"
#include "session/script_stack.h"

using namespace heddle::driver;

#pragma GCC visibility push(default)
extern "C" {

/// Lets kernels reach a tensor's storage, until cuMemHostUnregister. Reports call it `name`.
CUresult heddle_lend(void* bytes, uint64_t size, const char* name) {
  return call([&] {
    Buffer& buffer = machine().memory.adopt(bytes, size, current_device().ordinal, 0);
    buffer.name = name;
    buffer.allocated_at = {};
  });
}

/// Memory that is live now is not reported as leaked.
void heddle_forgive_leaks() {
  with_machine([] {
    for (Buffer* buffer : machine().memory.live()) buffer->allocated_at = {};
  });
}

/// Innermost first.
void heddle_set_script_stack(unsigned count, const char* const* files, const unsigned* lines,
                             const char* const* functions) {
  std::vector<heddle::Frame> frames;
  for (unsigned i = 0; i < count; ++i) frames.push_back({.file = files[i], .line = lines[i], .function = functions[i]});
  heddle::set_script_stack(frames);
}

uint64_t heddle_error_count() {
  const std::scoped_lock lock(errors_seen().mutex);
  return errors_seen().count;
}

const char* heddle_last_error() {
  thread_local std::string text;
  const std::scoped_lock lock(errors_seen().mutex);
  text = errors_seen().last;
  return text.c_str();
}
}
#pragma GCC visibility pop
