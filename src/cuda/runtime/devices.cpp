// Devices.
#include <fmt/format.h>

#include <cstring>

#include "cuda/runtime/api.h"
#include "cuda/runtime/properties.h"
#include "isa/control/externals.h"

using namespace heddle::runtime;

namespace {

std::string bus_id(unsigned device) { return fmt::format("0000:{:02X}:00.0", device + 1); }

uint64_t& limit_of(cudaLimit limit) {
  require(static_cast<size_t>(limit) < current_device().limits.size(), Status::unsupported_limit);
  require(limit != cudaLimitDevRuntimeSyncDepth || machine().modules.capability() < 90, Status::unsupported_limit);
  return current_device().limits[limit];
}

/// The heap and the buffer for printf get their sizes when the first kernel that could use them is launched.
bool has_launched_caller_of(std::string_view external) {
  const Device& device = current_device();
  return std::ranges::any_of(device.launched, [&](Function* function) {
    return std::ranges::count(function->kernel(device.ordinal)->code, heddle::find_external(external)->run,
                              &heddle::Instruction::run) != 0;
  });
}

bool has_access(const Device& accessor, const Device& owner) {
  return ((owner.reachable_from >> accessor.ordinal) & 1) != 0;
}

void set_flags(Device& device, unsigned flags) {
  require((flags & ~cudaDeviceMask) == 0);
  device.flags = flags;
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  return api([&] { required(count) = static_cast<int>(machine().devices.size()); });
}

cudaError_t cudaGetDevice(int* device) {
  return api([&] { required(device) = static_cast<int>(current_device().ordinal); });
}

cudaError_t cudaSetDevice(int device) {
  return api([&] { set_current_device(device); });
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
  return api([&] {
    Device& chosen = machine().device(device);
    if ((flags & cudaInitDeviceFlagsAreValid) != 0) set_flags(chosen, device_flags);
  });
}

/// They are all alike.
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp* wanted) {
  return api([&] {
    required(wanted);
    required(device) = 0;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api([&] { describe_device(&required(properties), machine().device(device).ordinal, 13); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api([&] {
    const auto known = device_attribute(machine(), attribute, machine().device(device).ordinal);
    require(known.has_value());
    required(value) = *known;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int size, int device) {
  return api([&] {
    require(text != nullptr && size > 0);
    *fmt::format_to_n(text, size - 1, "{}", bus_id(machine().device(device).ordinal)).out = '\0';
  });
}

cudaError_t cudaDeviceGetByPCIBusId(int* device, const char* text) {
  return api([&] {
    require(text != nullptr);
    const auto& devices = machine().devices;
    const auto found = std::ranges::find_if(
        devices, [&](const Device& candidate) { return strcasecmp(bus_id(candidate.ordinal).c_str(), text) == 0; });
    require(found != devices.end(), Status::invalid_device);
    required(device) = static_cast<int>(found->ordinal);
  });
}

cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }

cudaError_t cudaRuntimeGetVersion(int* version) { return tell_version(version, CUDART_VERSION); }

cudaError_t cudaDeviceSynchronize() {
  return api([] { synchronize_device(machine(), current_device().ordinal); });
}

cudaError_t cudaDeviceReset() {
  const cudaError_t result = api([] { reset_device(machine(), current_device()); });
  cudaGetLastError();
  return result;
}

cudaError_t cudaSetDeviceFlags(unsigned flags) {
  return api([&] { set_flags(current_device(), flags); });
}

cudaError_t cudaGetDeviceFlags(unsigned* flags) {
  return api([&] { required(flags) = current_device().flags | cudaDeviceMapHost; });
}

cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  constexpr size_t kLargestStack = 512 << 10;
  return api([&] {
    require(limit != cudaLimitStackSize || value <= kLargestStack);
    require(limit != cudaLimitMallocHeapSize || value == limit_of(limit) || !has_launched_caller_of("malloc"));
    require(limit != cudaLimitPrintfFifoSize || value == limit_of(limit) ||
            !(has_launched_caller_of("vprintf") || has_launched_caller_of("__assertfail")));
    limit_of(limit) = value;
  });
}

cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return api([&] { required(value) = limit_of(limit); });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache preference) {
  return api([&] { current_device().cache_preference = preference; });
}

cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* preference) {
  return api([&] { required(preference) = static_cast<cudaFuncCache>(current_device().cache_preference); });
}

/// The width of a bank is fixed on every GPU since Maxwell, and there too this call does nothing.
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig width) {
  return api([&] { require(width <= cudaSharedMemBankSizeEightByte); });
}

cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* width) {
  return api([&] { required(width) = cudaSharedMemBankSizeFourByte; });
}

// The device has no cache and no profiler, so these three have nothing to act on.
cudaError_t cudaCtxResetPersistingL2Cache() {
  return api([] { current_device().require_working(); });
}
cudaError_t cudaProfilerStart() { return cudaSuccess; }
cudaError_t cudaProfilerStop() { return cudaSuccess; }

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return api([&] { required(can) = static_cast<int>(&machine().device(device) != &machine().device(peer)); });
}

cudaError_t cudaDeviceGetP2PAttribute(int* value, cudaDeviceP2PAttr attribute, int from, int to) {
  return api([&] {
    require(&machine().device(from) != &machine().device(to), Status::invalid_device);
    required(value) = static_cast<int>(attribute == cudaDevP2PAttrAccessSupported ||
                                       attribute == cudaDevP2PAttrNativeAtomicSupported);
  });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned flags) {
  return api([&] {
    Device& owner = machine().device(peer);
    require(&owner != &current_device(), Status::peer_access_unsupported);
    require(flags == 0);
    require(!has_access(current_device(), owner), Status::peer_access_already_enabled);
    set_peer_access(machine(), current_device(), owner, true);
  });
}

cudaError_t cudaDeviceDisablePeerAccess(int peer) {
  return api([&] {
    Device& owner = machine().device(peer);
    require(&owner != &current_device() && has_access(current_device(), owner), Status::peer_access_not_enabled);
    set_peer_access(machine(), current_device(), owner, false);
  });
}
