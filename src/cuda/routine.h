// Lets a stand-in for a library put its own code in a stream, and have that code's accesses checked like a kernel's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/definedness.h"
#include "isa/matrix/whole_product.h"

namespace heddle {

/// Runs of `width` bytes, `pitch` apart.
struct Strided {
  uint64_t address = 0, width = 0, count = 1, pitch = 0;
};

class RoutineMemory {
 public:
  virtual ~RoutineMemory() = default;
  /// These give heddle's view of the first byte. If the bytes are not the device's, they report it and end the routine.
  /// No byte may be written twice, nor both written and read, unless it is read as what the result `replaces`.
  virtual const std::byte* read(const Strided& bytes, bool replaces = false) = 0;
  virtual std::byte* write(const Strided& bytes) = 0;

  /// Of bytes that have been read, calls `visit(index in its run, run)` for each element that is not wholly defined.
  /// Returns the origin of what is computed, or only copied, from them, if there are any.
  virtual std::optional<OriginId> find_undefined(const Strided& bytes, uint64_t element_size,
                                                 const std::function<void(uint64_t, uint64_t)>& visit,
                                                 bool computes = true) = 0;
  /// An element that has been written was computed from an undefined one.
  virtual void spoil(uint64_t address, unsigned size, OriginId origin) = 0;
  /// The routine uses these bytes as scratch memory, and leaves them undefined.
  virtual void clobber(const Strided& bytes) = 0;

  /// Checks a result's bounds as `write` would, and touches nothing.
  virtual void require_bounds(const Strided& bytes) = 0;
  /// Reports memory that the stream's device cannot reach, and ends the routine.
  virtual void require_own_device(uint64_t address) = 0;
  /// Reports a memory error that the operands' values would cause, and ends the routine.
  [[noreturn]] virtual void fail(Cause cause, std::map<std::string, std::string> facts) = 0;
};

/// Stands for the device memory that a library keeps behind a handle. Each routine that uses the handle writes it, so
/// two streams that share the handle race. It is freed with the last pointer to it.
using HiddenState = std::shared_ptr<const Strided>;

using Routine = std::function<void(RoutineMemory&)>;

}  // namespace heddle

/// `name` has to last. Returns a cudaError_t.
extern "C" [[gnu::visibility("default")]] int heddle_enqueue_routine(void* stream, const char* name,
                                                                     const heddle::Routine& routine);
/// Reports call it `name`. It stays null if the device has failed.
extern "C" [[gnu::visibility("default")]] void heddle_make_hidden_state(const char* name, heddle::HiddenState& state);
/// For use inside a routine.
extern "C" [[gnu::visibility("default")]] void heddle_multiply_on_tensor_cores(
    const heddle::matrix::WholeProduct& product);
/// The library refuses `name`, with its status `error`. `result` is where it would have written. If the same result is
/// later accepted, the program has tried another way, and the error becomes a warning.
extern "C" [[gnu::visibility("default")]] void heddle_routine_refused(heddle::Cause cause, const char* name,
                                                                      const char* error, const void* result);
extern "C" [[gnu::visibility("default")]] void heddle_routine_accepted(const char* name, const void* result);
/// What the program's other threads are doing, one of which a call may have to wait for.
enum class OtherThreadsAre : uint8_t { absent, asleep, running };
extern "C" [[gnu::visibility("default")]] OtherThreadsAre heddle_other_threads();
/// The current call of a library can never return. Reports that, and ends the process.
extern "C" [[noreturn, gnu::visibility("default")]] void heddle_call_hangs(
    heddle::Cause cause, const std::map<std::string, std::string>& facts);
