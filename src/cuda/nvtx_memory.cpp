// heddle as a tool for NVTX's memory API. NVTX's headers load the library that NVTX_INJECTION64_PATH names, and let it
// fill a table of functions. Those left empty, such as the permissions, do nothing.
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExtMem.h>
#define NVTX_EXT_TYPES_GUARD
#include <nvtx3/nvtxDetail/nvtxExtTypes.h>

#include <boost/locale/encoding_utf.hpp>

#include "cuda/bridge.h"
#include "device/process.h"
#include "engine/annotated_pools.h"

namespace heddle::device {
namespace {

using Range = nvtxMemVirtualRangeDesc_t;

Stretch stretch_of(const Range& range) { return {as_address(range.ptr), range.size}; }

/// The size of an element is given, so that a later NVTX can add fields.
template <class Element, class Visit>
void for_each(const void* elements, size_t count, size_t size, Visit visit) {
  for (size_t index = 0; elements != nullptr && index < count; ++index) {
    const auto* bytes = static_cast<const std::byte*>(elements) + (index * std::max(size, sizeof(Element)));
    visit(*reinterpret_cast<const Element*>(bytes), index);
  }
}

/// `restricts` says that the change may take memory away from work that has been issued.
template <class Change>
void annotate(bool restricts, Change change) {
  with_machine([&] {
    const bool idle = machine().queue.idle();
    if (idle || restricts) annotated_pools().set_outdated(!idle);
    change(annotated_pools());
  });
}

nvtxMemHeapHandle_t register_heap(nvtxDomainHandle_t, const nvtxMemHeapDesc_t* heap) {
  // All of any other heap may be touched.
  if (heap == nullptr || heap->usage != NVTX_MEM_HEAP_USAGE_TYPE_SUB_ALLOCATOR ||
      heap->type != NVTX_MEM_TYPE_VIRTUAL_ADDRESS || heap->typeSpecificDesc == nullptr) {
    return reinterpret_cast<nvtxMemHeapHandle_t>(intptr_t{-1});
  }
  AnnotatedPools::PoolId id = 0;
  annotate(true,
           [&](auto& pools) { id = pools.add_pool(stretch_of(*static_cast<const Range*>(heap->typeSpecificDesc))); });
  return reinterpret_cast<nvtxMemHeapHandle_t>(id);
}

void unregister_heap(nvtxDomainHandle_t, nvtxMemHeapHandle_t heap) {
  annotate(false, [&](auto& pools) { pools.remove_pool(as_address(heap)); });
}

void reset_heap(nvtxDomainHandle_t, nvtxMemHeapHandle_t heap) {
  annotate(true, [&](auto& pools) { pools.reset_pool(as_address(heap), HostStack::here()); });
}

/// A region's handle is its address.
void register_regions(nvtxDomainHandle_t, const nvtxMemRegionsRegisterBatch_t* batch) {
  if (batch == nullptr || batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return;
  annotate(false, [&](AnnotatedPools& pools) {
    const HostStack stack = HostStack::here();
    for_each<Range>(batch->regionDescElements, batch->regionCount, batch->regionDescElementSize,
                    [&](const Range& range, size_t index) {
                      pools.add_region(as_address(batch->heap), stretch_of(range), stack);
                      if (batch->regionHandleElementsOut != nullptr)
                        batch->regionHandleElementsOut[index] =
                            reinterpret_cast<nvtxMemRegionHandle_t>(as_address(range.ptr));
                    });
  });
}

void resize_regions(nvtxDomainHandle_t, const nvtxMemRegionsResizeBatch_t* batch) {
  if (batch == nullptr || batch->regionType != NVTX_MEM_TYPE_VIRTUAL_ADDRESS) return;
  annotate(true, [&](AnnotatedPools& pools) {
    for_each<Range>(batch->regionDescElements, batch->regionDescCount, batch->regionDescElementSize,
                    [&](const Range& range, size_t) { pools.resize_region(stretch_of(range)); });
  });
}

void unregister_regions(nvtxDomainHandle_t, const nvtxMemRegionsUnregisterBatch_t* batch) {
  if (batch == nullptr) return;
  annotate(true, [&](AnnotatedPools& pools) {
    const HostStack stack = HostStack::here();
    for_each<nvtxMemRegionRef_t>(
        batch->refElements, batch->refCount, batch->refElementSize,
        [&](nvtxMemRegionRef_t region, size_t) { pools.remove_region(as_address(region.pointer), stack); });
  });
}

void name_regions(nvtxDomainHandle_t, const nvtxMemRegionsNameBatch_t* batch) {
  if (batch == nullptr) return;
  annotate(false, [&](AnnotatedPools& pools) {
    for_each<nvtxMemRegionNameDesc_t>(
        batch->regionElements, batch->regionCount, batch->regionElementSize, [&](const auto& naming, size_t) {
          if (naming.name.ascii == nullptr) return;
          const uint64_t first = as_address(naming.region.pointer);
          if (naming.nameType == NVTX_MESSAGE_TYPE_ASCII) pools.name_region(first, naming.name.ascii);
          if (naming.nameType == NVTX_MESSAGE_TYPE_UNICODE)
            pools.name_region(first, boost::locale::conv::utf_to_utf<char>(naming.name.unicode));
        });
  });
}

}  // namespace
}  // namespace heddle::device

int heddle_nvtx_extension(void* extension) {
  using namespace heddle::device;
  const auto& module = *static_cast<const nvtxExtModuleInfo_t*>(extension);
  constexpr unsigned kMajorVersion = 0xff00;
  if (module.moduleId != NVTX_EXT_MODULEID_MEM || ((module.compatId ^ NVTX_EXT_COMPATID_MEM) & kMajorVersion) != 0 ||
      module.segmentsCount == 0 || module.segments[0].slotCount <= NVTX3EXT_CBID_nvtxMemRegionsName) {
    return 0;
  }
  const auto set = [&](size_t slot, auto* function) {
    module.segments[0].functionSlots[slot] = reinterpret_cast<intptr_t>(function);
  };
  set(NVTX3EXT_CBID_nvtxMemHeapRegister, register_heap);
  set(NVTX3EXT_CBID_nvtxMemHeapUnregister, unregister_heap);
  set(NVTX3EXT_CBID_nvtxMemHeapReset, reset_heap);
  set(NVTX3EXT_CBID_nvtxMemRegionsRegister, register_regions);
  set(NVTX3EXT_CBID_nvtxMemRegionsResize, resize_regions);
  set(NVTX3EXT_CBID_nvtxMemRegionsUnregister, unregister_regions);
  set(NVTX3EXT_CBID_nvtxMemRegionsName, name_regions);
  return 1;
}
