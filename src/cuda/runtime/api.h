// What the runtime's entry points share. Each is defined under CUDA's own name at the start of a line in this folder,
// which is how the build finds it; the first sentence of its file names its row in docs/compatibility.md.
#pragma once

#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#include <atomic>

#include "device/launches/launch.h"
#include "device/memory/copies.h"
#include "device/process.h"
#include "support/error.h"
#include "support/function_ref.h"

// Declared by the headers that nvcc adds to the code that it generates.
extern "C" {
void** __cudaRegisterFatBinary(void* wrapper);
void __cudaRegisterFatBinaryEnd(void** module);
void __cudaUnregisterFatBinary(void** module);
char __cudaInitModule(void** module);
void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*);
void __cudaRegisterVar(void** module, char* shadow, char*, const char* name, int, size_t, int, int);
void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t, int, int);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream);
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub);
cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream);
}

namespace heddle::runtime {

using namespace device;

/// Not a template parameter, so that one copy of the locking and catching serves every entry point.
using Body = FunctionRef;

/// Runs the body of an entry point. A Refusal becomes the call's result and the thread's last error.
cudaError_t api(Body body);
/// The same for a call that submits work. Any refusal is a finding, of this cause unless it brings its own.
cudaError_t submit(Cause cause, Body body);
/// Unlike other calls, asking for a version does not initialize CUDA.
cudaError_t tell_version(int* to, int version);

extern thread_local cudaError_t last_error;

/// How the current call was made, which decides how the program learns of an error.
enum class Caller : uint8_t { runtime, chevrons, driver };
extern thread_local Caller caller;
/// The runtime initialises the driver, and gives each thread that calls it the primary context.
inline std::atomic<bool> driver_is_initialized = false;
inline thread_local bool runtime_gave_context = false;
/// Refuses a call of the driver from a thread that has no current context.
void require_context();
/// The driver's name for one of the runtime's errors.
const char* driver_error_name(cudaError_t error);

/// Set during a call through a `_ptsz` or `_ptds` name.
extern thread_local bool null_stream_is_per_thread;
Stream& stream_of(cudaStream_t handle);

/// The variable that the host knows by this address, on the current device.
Buffer& symbol_of(const void* shadow);
/// The address of some of its bytes. Reports and refuses bytes that lie outside it.
void* symbol_bytes(const void* shadow, size_t offset, size_t count);

/// Whether the host goes on before a copy or a fill has ended.
inline constexpr bool kWaits = false, kAsynchronous = true;

Direction direction_of(cudaMemcpyKind kind);
CopyWork copy_of(void* to, const void* from, size_t count);
CopyWork copy_of(const cudaMemcpy3DParms& parameters);

/// Most attributes are hints about speed, and change nothing.
void apply_attribute(LaunchShape& shape, cudaLaunchAttributeID id, const cudaLaunchAttributeValue& value);
/// Memory or an event is about to be shared with another process.
void note_sharing();
unsigned device_at(cudaMemLocation location);

inline Dim3 to_extent(dim3 extent) { return {extent.x, extent.y, extent.z}; }
inline dim3 to_cuda(Dim3 extent) { return {extent.x, extent.y, extent.z}; }

template <class Handle, class Object>
void hand_out(Handle* handle, Object& object) {
  required(handle) = reinterpret_cast<Handle>(&object);
}

/// The `_ptsz` form of an entry point.
template <auto kEntry>
struct PerThread;
template <class Result, class... Parameters, Result (*kEntry)(Parameters...)>
struct PerThread<kEntry> {
  static Result call(Parameters... arguments) {
    struct Scope {
      Scope() { null_stream_is_per_thread = true; }
      ~Scope() { null_stream_is_per_thread = false; }
    } const scope;
    return kEntry(arguments...);
  }
};

struct Entry {
  std::string_view name;
  void *plain, *per_thread;
};

template <auto kEntry>
Entry make_entry(std::string_view name) {
  return {name, reinterpret_cast<void*>(kEntry), reinterpret_cast<void*>(&PerThread<kEntry>::call)};
}

/// Returns whether the name ended in `_ptsz` or `_ptds`.
bool remove_per_thread_suffix(std::string_view& name);

/// The entry point as CUDA 12 has it, if that differs from CUDA 13's. Its functions are null if heddle lacks it.
std::optional<Entry> cuda12_entry(std::string_view name);

}  // namespace heddle::runtime
