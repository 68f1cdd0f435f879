// Devices and contexts.
#include <fmt/format.h>

#include <cstring>

#include "cuda/driver/api.h"

using namespace heddle::driver;

namespace {

constexpr auto kInvalidContext = static_cast<Status>(CUDA_ERROR_INVALID_CONTEXT);

struct Contexts {
  Handles<Context, kInvalidContext> all;
  std::array<Context*, heddle::kMaxDevices> primary{};
};

Contexts& contexts() {
  static auto& instance = *new Contexts;
  return instance;
}

/// Never destroyed, since exit handlers run after the main thread's thread_locals are gone.
std::vector<std::shared_ptr<Context>>& stack() {
  thread_local auto& instance = *new std::vector<std::shared_ptr<Context>>;
  return instance;
}

Context& primary_of(int device) {
  const unsigned ordinal = machine().device(device).ordinal;
  Context*& context = contexts().primary.at(ordinal);
  if (context == nullptr) context = &contexts().all.add(std::make_shared<Context>(Context{ordinal, 0, true}));
  return *context;
}

Context& given_or_current(CUcontext handle) { return handle != nullptr ? context_of(handle) : current_context(); }

void push(const void* handle) {
  set_current_device(static_cast<int>(stack().emplace_back(contexts().all.share(handle))->device));
}

void pop() {
  if (stack().empty()) runtime_gave_context = false;
  if (!stack().empty()) stack().pop_back();
  if (!stack().empty()) set_current_device(static_cast<int>(stack().back()->device));
}

/// The context has ended, and with it its memory and any fault of its kernels.
void clear(Context& context) {
  Device& device = machine().devices[context.device];
  machine().queue.wait(device.all_work);
  device.failure = Status::success;
  for (const uint64_t address : std::exchange(context.allocations, {})) {
    if (Buffer* buffer = machine().memory.find(address)) free_memory(machine(), *buffer);
  }
}

template <class Change>
CUresult with_device_of(CUcontext peer, Change change) {
  int device = 0;
  const CUresult result = cuCtxGetDevice_v2(&device, peer);
  return result != CUDA_SUCCESS ? result : result_of(change(device));
}

}  // namespace

bool heddle::driver::has_context() { return runtime_gave_context || !stack().empty() || context_is_implied; }

void heddle::runtime::require_context() {
  if (has_context()) return;
  throw driver_is_initialized ? misuse(kInvalidContext, "no-current-context")
                              : misuse(Status::initialization, "driver-not-initialized");
}

Context& heddle::driver::context_of(CUcontext handle) { return contexts().all[handle]; }

Context& heddle::driver::current_context() {
  const unsigned device = current_device().ordinal;
  return !stack().empty() && stack().back()->device == device ? *stack().back() : primary_of(static_cast<int>(device));
}

CUcontext heddle::driver::context_on(unsigned device) {
  Context& context = device == current_device().ordinal ? current_context() : primary_of(static_cast<int>(device));
  return reinterpret_cast<CUcontext>(&context);
}

CUresult cuInit(unsigned flags) {
  return call([&] {
    require(flags == 0);
    driver_is_initialized = true;
  });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return call([&] { required(device) = static_cast<int>(machine().device(ordinal).ordinal); });
}

CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return call([&] {
    machine().device(device);
    require(name != nullptr && size > 0);
    *fmt::format_to_n(name, size - 1, "{}", device_name(machine())).out = '\0';
  });
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  if (uuid == nullptr) return CUDA_ERROR_INVALID_VALUE;
  cudaDeviceProp properties{};
  const cudaError_t result = cudaGetDeviceProperties(&properties, device);
  *uuid = properties.uuid;
  return result_of(result);
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return call([&] {
    machine().device(device);
    required(bytes) = memory_per_device();
  });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
  return call([&] {
    machine().device(device);
    required(major) = static_cast<int>(machine().modules.capability() / 10);
    required(minor) = static_cast<int>(machine().modules.capability() % 10);
  });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* handle, CUdevice device) {
  return call([&] {
    hand_out(handle, primary_of(device));
    ++primary_of(device).retained;
  });
}

/// The runtime may hold the context too, so the device is not reset.
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return call([&] {
    require(primary_of(device).retained != 0, kInvalidContext);
    --primary_of(device).retained;
  });
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return call([&] { reset_device(machine(), machine().device(device)); });
}

CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned flags) {
  return call([&] { primary_of(device).flags = flags; });
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  return call([&] {
    required(flags) = primary_of(device).flags;
    required(active) = static_cast<int>(primary_of(device).retained != 0 || machine().device(device).used_bytes != 0);
  });
}

CUresult cuCtxCreate(CUcontext* handle, CUctxCreateParams* limits, unsigned flags, CUdevice device) {
  return call([&] {
    require(handle != nullptr && (flags & ~CU_CTX_FLAGS_MASK) == 0);
    if (limits != nullptr && (limits->numExecAffinityParams != 0 || limits->cigParams != nullptr)) {
      throw heddle::Unsupported("contexts with part of a device");
    }
    Context& context = contexts().all.add(std::make_shared<Context>(Context{machine().device(device).ordinal, flags}));
    push(&context);
    hand_out(handle, context);
  });
}

CUresult cuCtxDestroy(CUcontext handle) {
  return call([&] {
    const std::shared_ptr<Context> context = contexts().all.share(handle);
    require(!context->primary, kInvalidContext);
    contexts().all.remove(handle);
    if (!stack().empty() && stack().back() == context) pop();
    clear(*context);
  });
}

CUresult cuCtxAttach(CUcontext* handle, unsigned flags) {
  return call([&] {
    require(flags == 0);
    require_context();
    hand_out(handle, current_context());
    ++current_context().attached;
  });
}

/// Whoever created the context is attached to it too, and the last to leave destroys it.
CUresult cuCtxDetach(CUcontext handle) {
  bool is_last = false;
  const CUresult result = call([&] {
    Context& context = context_of(handle);
    is_last = context.attached == 0 && !context.primary;
    if (context.attached != 0) --context.attached;
  });
  return is_last ? cuCtxDestroy(handle) : result;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return call([&] { push(context); });
}

CUresult cuCtxPopCurrent(CUcontext* popped) {
  return call([&] {
    if (popped != nullptr) hand_out(popped, current_context());
    pop();
  });
}

CUresult cuCtxSetCurrent(CUcontext context) {
  return call([&] {
    given_or_current(context);
    pop();
    if (context != nullptr) push(context);
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return call([&] { required(context) = has_context() ? reinterpret_cast<CUcontext>(&current_context()) : nullptr; });
}

CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext context) {
  return call([&] { required(device) = static_cast<int>(given_or_current(context).device); });
}

CUresult cuCtxSynchronize_v2(CUcontext context) {
  return call([&] { synchronize_device(machine(), given_or_current(context).device); });
}

CUresult cuCtxGetFlags(unsigned* flags) {
  return call([&] { required(flags) = current_context().flags; });
}

CUresult cuCtxSetFlags(unsigned flags) {
  return call([&] { current_context().flags = flags; });
}

CUresult cuCtxGetId(CUcontext context, unsigned long long* id) {
  return call([&] { required(id) = as_address(&given_or_current(context)); });
}

CUresult cuCtxGetApiVersion(CUcontext context, unsigned* version) {
  constexpr unsigned kWith64BitAddresses = 3020;
  return call([&] {
    given_or_current(context);
    required(version) = kWith64BitAddresses;
  });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  return with_device_of(peer, [&](int device) { return cudaDeviceEnablePeerAccess(device, flags); });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) { return with_device_of(peer, cudaDeviceDisablePeerAccess); }

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return call([&] { required(context) = context_on(stream_of(stream).device); });
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  if (green != nullptr) *green = nullptr;
  return cuStreamGetCtx(stream, context);
}
