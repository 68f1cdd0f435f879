// Lets a stand-in for a library put its own code in a stream, and have that code's accesses checked like a kernel's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace heddle {

/// Runs of `width` bytes, `pitch` apart.
struct Strided {
  uint64_t address = 0, width = 0, count = 1, pitch = 0;
};

/// Both give heddle's view of the first byte. If the bytes are not the device's, they report it and end the routine.
class RoutineMemory {
 public:
  virtual ~RoutineMemory() = default;
  virtual const std::byte* read(const Strided& bytes) = 0;
  virtual std::byte* write(const Strided& bytes) = 0;
};

using Routine = std::function<void(RoutineMemory&)>;

}  // namespace heddle

/// `name` has to last. Returns a cudaError_t.
extern "C" [[gnu::visibility("default")]] int heddle_enqueue_routine(void* stream, const char* name,
                                                                     const heddle::Routine& routine);
