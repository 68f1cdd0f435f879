// After its names, cudaDeviceProp is a run of attributes. CUDA 12 and 13 differ only in those that 13 dropped.
#include "cuda/runtime/properties.h"

#include <cstring>

#include "cuda/runtime/api.h"

namespace heddle::runtime {
namespace {

enum Form : uint8_t { kInt, kSize, kDropped };

struct Field {
  cudaDeviceAttr attribute;
  Form form = kInt;
};

// clang-format off
constexpr Field kFields[] = {
    {cudaDevAttrMaxSharedMemoryPerBlock, kSize}, {cudaDevAttrMaxRegistersPerBlock}, {cudaDevAttrWarpSize},
    {cudaDevAttrMaxPitch, kSize}, {cudaDevAttrMaxThreadsPerBlock}, {cudaDevAttrMaxBlockDimX}, {cudaDevAttrMaxBlockDimY},
    {cudaDevAttrMaxBlockDimZ}, {cudaDevAttrMaxGridDimX}, {cudaDevAttrMaxGridDimY}, {cudaDevAttrMaxGridDimZ},
    {cudaDevAttrClockRate, kDropped}, {cudaDevAttrTotalConstantMemory, kSize}, {cudaDevAttrComputeCapabilityMajor},
    {cudaDevAttrComputeCapabilityMinor}, {cudaDevAttrTextureAlignment, kSize},
    {cudaDevAttrTexturePitchAlignment, kSize}, {cudaDevAttrGpuOverlap, kDropped}, {cudaDevAttrMultiProcessorCount},
    {cudaDevAttrKernelExecTimeout, kDropped}, {cudaDevAttrIntegrated}, {cudaDevAttrCanMapHostMemory},
    {cudaDevAttrComputeMode, kDropped}, {cudaDevAttrMaxTexture1DWidth}, {cudaDevAttrMaxTexture1DMipmappedWidth},
    {cudaDevAttrMaxTexture1DLinearWidth, kDropped}, {cudaDevAttrMaxTexture2DWidth}, {cudaDevAttrMaxTexture2DHeight},
    {cudaDevAttrMaxTexture2DMipmappedWidth}, {cudaDevAttrMaxTexture2DMipmappedHeight},
    {cudaDevAttrMaxTexture2DLinearWidth}, {cudaDevAttrMaxTexture2DLinearHeight}, {cudaDevAttrMaxTexture2DLinearPitch},
    {cudaDevAttrMaxTexture2DGatherWidth}, {cudaDevAttrMaxTexture2DGatherHeight}, {cudaDevAttrMaxTexture3DWidth},
    {cudaDevAttrMaxTexture3DHeight}, {cudaDevAttrMaxTexture3DDepth}, {cudaDevAttrMaxTexture3DWidthAlt},
    {cudaDevAttrMaxTexture3DHeightAlt}, {cudaDevAttrMaxTexture3DDepthAlt}, {cudaDevAttrMaxTextureCubemapWidth},
    {cudaDevAttrMaxTexture1DLayeredWidth}, {cudaDevAttrMaxTexture1DLayeredLayers},
    {cudaDevAttrMaxTexture2DLayeredWidth}, {cudaDevAttrMaxTexture2DLayeredHeight},
    {cudaDevAttrMaxTexture2DLayeredLayers}, {cudaDevAttrMaxTextureCubemapLayeredWidth},
    {cudaDevAttrMaxTextureCubemapLayeredLayers}, {cudaDevAttrMaxSurface1DWidth}, {cudaDevAttrMaxSurface2DWidth},
    {cudaDevAttrMaxSurface2DHeight}, {cudaDevAttrMaxSurface3DWidth}, {cudaDevAttrMaxSurface3DHeight},
    {cudaDevAttrMaxSurface3DDepth}, {cudaDevAttrMaxSurface1DLayeredWidth}, {cudaDevAttrMaxSurface1DLayeredLayers},
    {cudaDevAttrMaxSurface2DLayeredWidth}, {cudaDevAttrMaxSurface2DLayeredHeight},
    {cudaDevAttrMaxSurface2DLayeredLayers}, {cudaDevAttrMaxSurfaceCubemapWidth},
    {cudaDevAttrMaxSurfaceCubemapLayeredWidth}, {cudaDevAttrMaxSurfaceCubemapLayeredLayers},
    {cudaDevAttrSurfaceAlignment, kSize}, {cudaDevAttrConcurrentKernels}, {cudaDevAttrEccEnabled},
    {cudaDevAttrPciBusId}, {cudaDevAttrPciDeviceId}, {cudaDevAttrPciDomainId}, {cudaDevAttrTccDriver},
    {cudaDevAttrAsyncEngineCount}, {cudaDevAttrUnifiedAddressing}, {cudaDevAttrMemoryClockRate, kDropped},
    {cudaDevAttrGlobalMemoryBusWidth}, {cudaDevAttrL2CacheSize}, {cudaDevAttrMaxPersistingL2CacheSize},
    {cudaDevAttrMaxThreadsPerMultiProcessor}, {cudaDevAttrStreamPrioritiesSupported},
    {cudaDevAttrGlobalL1CacheSupported}, {cudaDevAttrLocalL1CacheSupported},
    {cudaDevAttrMaxSharedMemoryPerMultiprocessor, kSize}, {cudaDevAttrMaxRegistersPerMultiprocessor},
    {cudaDevAttrManagedMemory}, {cudaDevAttrIsMultiGpuBoard}, {cudaDevAttrMultiGpuBoardGroupID},
    {cudaDevAttrHostNativeAtomicSupported}, {cudaDevAttrSingleToDoublePrecisionPerfRatio, kDropped},
    {cudaDevAttrPageableMemoryAccess}, {cudaDevAttrConcurrentManagedAccess}, {cudaDevAttrComputePreemptionSupported},
    {cudaDevAttrCanUseHostPointerForRegisteredMem}, {cudaDevAttrCooperativeLaunch}, {cudaDevAttrReserved96, kDropped},
    {cudaDevAttrMaxSharedMemoryPerBlockOptin, kSize}, {cudaDevAttrPageableMemoryAccessUsesHostPageTables},
    {cudaDevAttrDirectManagedMemAccessFromHost}, {cudaDevAttrMaxBlocksPerMultiprocessor},
    {cudaDevAttrMaxAccessPolicyWindowSize}, {cudaDevAttrReservedSharedMemoryPerBlock, kSize},
    {cudaDevAttrHostRegisterSupported}, {cudaDevAttrSparseCudaArraySupported},
    {cudaDevAttrHostRegisterReadOnlySupported}, {cudaDevAttrTimelineSemaphoreInteropSupported},
    {cudaDevAttrMemoryPoolsSupported}, {cudaDevAttrGPUDirectRDMASupported},
    {cudaDevAttrGPUDirectRDMAFlushWritesOptions}, {cudaDevAttrGPUDirectRDMAWritesOrdering},
    {cudaDevAttrMemoryPoolSupportedHandleTypes}, {cudaDevAttrDeferredMappingCudaArraySupported},
    {cudaDevAttrIpcEventSupport}, {cudaDevAttrClusterLaunch},
};
// clang-format on

constexpr size_t kBytesInCuda12 = 1032;

/// Calls `visit` with each field and its offset, and returns where they end.
template <class Visitor>
constexpr size_t lay_out(int major, Visitor visit) {
  size_t offset = offsetof(cudaDeviceProp, sharedMemPerBlock);
  for (const Field& field : kFields) {
    if (field.form == kDropped && major > 12) continue;
    const size_t size = field.form == kSize ? sizeof(size_t) : sizeof(int);
    offset = round_up(offset, size);
    visit(field, offset);
    offset += size;
  }
  return offset;
}
static_assert(lay_out(13, [](const Field&, size_t) {}) == offsetof(cudaDeviceProp, unifiedFunctionPointers));

}  // namespace

void describe_device(void* properties, unsigned device, int major) {
  std::memset(properties, 0, major > 12 ? sizeof(cudaDeviceProp) : kBytesInCuda12);
  auto& head = *static_cast<cudaDeviceProp*>(properties);
  device_name(machine()).copy(head.name, sizeof head.name - 1);
  std::strcpy(head.uuid.bytes, "heddle");
  head.uuid.bytes[sizeof head.uuid - 1] = static_cast<char>(device);
  head.totalGlobalMem = memory_per_device();
  lay_out(major, [&](const Field& field, size_t offset) {
    const int value = device_attribute(machine(), field.attribute, device).value_or(0);
    std::memcpy(static_cast<char*>(properties) + offset, &value, sizeof value);
  });
}

}  // namespace heddle::runtime
