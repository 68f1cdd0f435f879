#include "device/hardware.h"

#include <cuda.h>
#include <driver_types.h>
#include <unistd.h>

#include <boost/algorithm/string/case_conv.hpp>

#include "device/machine.h"

namespace heddle::device {
namespace {

// clang-format off
constexpr std::pair<cudaDeviceAttr, int> kFixedAttributes[] = {
    {cudaDevAttrMaxThreadsPerBlock, kMaxThreadsPerBlock}, {cudaDevAttrWarpSize, kWarpSize},
    {cudaDevAttrMaxBlockDimX, kMaxBlock.x}, {cudaDevAttrMaxBlockDimY, kMaxBlock.y},
    {cudaDevAttrMaxBlockDimZ, kMaxBlock.z},
    {cudaDevAttrMaxGridDimX, kMaxGrid.x}, {cudaDevAttrMaxGridDimY, kMaxGrid.y}, {cudaDevAttrMaxGridDimZ, kMaxGrid.z},
    {cudaDevAttrMultiProcessorCount, kMultiprocessors},
    {cudaDevAttrMaxRegistersPerBlock, kRegistersPerMultiprocessor},
    {cudaDevAttrMaxRegistersPerMultiprocessor, kRegistersPerMultiprocessor},
    {cudaDevAttrMaxSharedMemoryPerBlock, kSharedPerBlock},
    {cudaDevAttrTotalConstantMemory, kConstantBytes}, {cudaDevAttrMaxPitch, kMaxPitch},
    {cudaDevAttrL2CacheSize, kL2Bytes}, {cudaDevAttrMaxPersistingL2CacheSize, kMaxPersistingL2Bytes},
    {cudaDevAttrMaxAccessPolicyWindowSize, 128 << 20},
    {cudaDevAttrClockRate, 1'980'000}, {cudaDevAttrMemoryClockRate, 2'619'000}, {cudaDevAttrGlobalMemoryBusWidth, 5120},
    {cudaDevAttrSingleToDoublePrecisionPerfRatio, 2}, {cudaDevAttrAsyncEngineCount, 3},
    {cudaDevAttrMemSyncDomainCount, 4}, {cudaDevAttrNumaId, -1},

    {cudaDevAttrGpuOverlap, 1}, {cudaDevAttrCanMapHostMemory, 1}, {cudaDevAttrConcurrentKernels, 1},
    {cudaDevAttrUnifiedAddressing, 1}, {cudaDevAttrStreamPrioritiesSupported, 1},
    {cudaDevAttrGlobalL1CacheSupported, 1}, {cudaDevAttrLocalL1CacheSupported, 1}, {cudaDevAttrManagedMemory, 1},
    {cudaDevAttrConcurrentManagedAccess, 1}, {cudaDevAttrComputePreemptionSupported, 1},
    {cudaDevAttrCanUseHostPointerForRegisteredMem, 1}, {cudaDevAttrCooperativeLaunch, 1},
    {cudaDevAttrHostRegisterSupported, 1}, {cudaDevAttrMemoryPoolsSupported, 1},
    {static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED), 1},
    {cudaDevAttrIpcEventSupport, 1}, {cudaDevAttrMemoryPoolSupportedHandleTypes, cudaMemHandleTypePosixFileDescriptor},
    {static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED), 1},
    {static_cast<cudaDeviceAttr>(CU_DEVICE_ATTRIBUTE_GENERIC_COMPRESSION_SUPPORTED), 1},

    {cudaDevAttrTextureAlignment, 512}, {cudaDevAttrTexturePitchAlignment, 32}, {cudaDevAttrSurfaceAlignment, 512},
    {cudaDevAttrMaxTexture1DWidth, 131072}, {cudaDevAttrMaxTexture1DLinearWidth, 1 << 28},
    {cudaDevAttrMaxTexture1DMipmappedWidth, 32768},
    {cudaDevAttrMaxTexture1DLayeredWidth, 32768}, {cudaDevAttrMaxTexture1DLayeredLayers, 2048},
    {cudaDevAttrMaxTexture2DWidth, 131072}, {cudaDevAttrMaxTexture2DHeight, 65536},
    {cudaDevAttrMaxTexture2DLinearWidth, 131072}, {cudaDevAttrMaxTexture2DLinearHeight, 65000},
    {cudaDevAttrMaxTexture2DLinearPitch, 2097120},
    {cudaDevAttrMaxTexture2DMipmappedWidth, 32768}, {cudaDevAttrMaxTexture2DMipmappedHeight, 32768},
    {cudaDevAttrMaxTexture2DGatherWidth, 32768}, {cudaDevAttrMaxTexture2DGatherHeight, 32768},
    {cudaDevAttrMaxTexture2DLayeredWidth, 32768}, {cudaDevAttrMaxTexture2DLayeredHeight, 32768},
    {cudaDevAttrMaxTexture2DLayeredLayers, 2048},
    {cudaDevAttrMaxTexture3DWidth, 16384}, {cudaDevAttrMaxTexture3DHeight, 16384}, {cudaDevAttrMaxTexture3DDepth, 16384},
    {cudaDevAttrMaxTexture3DWidthAlt, 8192}, {cudaDevAttrMaxTexture3DHeightAlt, 8192},
    {cudaDevAttrMaxTexture3DDepthAlt, 32768},
    {cudaDevAttrMaxTextureCubemapWidth, 32768},
    {cudaDevAttrMaxTextureCubemapLayeredWidth, 32768}, {cudaDevAttrMaxTextureCubemapLayeredLayers, 2046},
    {cudaDevAttrMaxSurface1DWidth, 32768},
    {cudaDevAttrMaxSurface1DLayeredWidth, 32768}, {cudaDevAttrMaxSurface1DLayeredLayers, 2048},
    {cudaDevAttrMaxSurface2DWidth, 131072}, {cudaDevAttrMaxSurface2DHeight, 65536},
    {cudaDevAttrMaxSurface2DLayeredWidth, 32768}, {cudaDevAttrMaxSurface2DLayeredHeight, 32768},
    {cudaDevAttrMaxSurface2DLayeredLayers, 2048},
    {cudaDevAttrMaxSurface3DWidth, 16384}, {cudaDevAttrMaxSurface3DHeight, 16384}, {cudaDevAttrMaxSurface3DDepth, 16384},
    {cudaDevAttrMaxSurfaceCubemapWidth, 32768},
    {cudaDevAttrMaxSurfaceCubemapLayeredWidth, 32768}, {cudaDevAttrMaxSurfaceCubemapLayeredLayers, 2046},
};
// clang-format on

}  // namespace

const Gpu& gpu(Machine& machine) {
  const std::optional<std::string>& name = machine.settings.gpu;
  return name ? *gpu_named(*name) : gpu_for(machine.modules.capability());
}

std::optional<unsigned> chosen_capability(Machine& machine) {
  return machine.settings.gpu ? std::optional(gpu(machine).capability) : std::nullopt;
}

std::string device_name(Machine& machine) { return "heddle " + boost::to_upper_copy(std::string(gpu(machine).name)); }

uint64_t memory_per_device() {
  static const uint64_t bytes = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * kPageBytes / 2;
  return bytes;
}

std::optional<int> device_attribute(Machine& machine, int attribute, unsigned device) {
  if (attribute <= 0 || attribute >= cudaDevAttrMax) return std::nullopt;
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return machine.modules.capability() / 10;
    case cudaDevAttrComputeCapabilityMinor: return machine.modules.capability() % 10;
    case cudaDevAttrPciBusId: return device + 1;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return gpu(machine).threads;
    case cudaDevAttrMaxBlocksPerMultiprocessor: return gpu(machine).blocks;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return gpu(machine).most_shared_per_block();
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return gpu(machine).shared_bytes();
    case cudaDevAttrReservedSharedMemoryPerBlock: return gpu(machine).reserved_shared_bytes();
    case CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED:
      return gpu(machine).has_clusters() && machine.devices.size() > 1 ? 1 : 0;
    case cudaDevAttrClusterLaunch:
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return gpu(machine).has_clusters() ? 1 : 0;
    default: break;
  }
  for (const auto& [known, value] : kFixedAttributes) {
    if (known == attribute) return value;
  }
  return 0;  // a feature that this device lacks
}

}  // namespace heddle::device
