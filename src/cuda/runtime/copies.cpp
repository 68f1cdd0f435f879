// Copies and fills.
#include "cuda/runtime/arrays.h"

using namespace heddle::runtime;

namespace {

Pitched layout_of(const cudaPitchedPtr& rows, cudaPos at = {}) {
  const uint64_t slice = rows.pitch * rows.ysize;
  return {as_address(rows.ptr) + at.x + (at.y * rows.pitch) + (at.z * slice), rows.pitch, slice};
}

/// A height of 0 is one that was not given, which a single slice does without.
void require_within(const cudaPitchedPtr& rows, cudaPos at, Extent extent) {
  if (extent.bytes() == 0) return;
  if (extent.height > 1 || extent.depth > 1) {
    require(extent.width <= rows.pitch && (extent.depth == 1 || extent.height <= rows.ysize), Status::invalid_pitch);
    require(at.x + extent.width <= rows.pitch);
  }
  require(rows.ysize == 0 || at.y + extent.height <= rows.ysize);
}

Extent extent_of(cudaExtent extent) { return {extent.width, extent.height, extent.depth}; }

cudaError_t copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                      cudaMemcpyKind kind, cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    if (width == 0 || height == 0) return;
    const auto holds_row = [&](size_t pitch) { return width <= pitch || (pitch == 0 && height <= 1); };
    require(holds_row(to_pitch) && holds_row(from_pitch), height > 1 ? Status::invalid_pitch : Status::invalid_value);
    copy(stream_of(stream), {{as_address(to), to_pitch}, {as_address(from), from_pitch}, {width, height}},
         direction_of(kind), asynchronous);
  });
}

cudaError_t copy_box(const cudaMemcpy3DParms* box, cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    CopyWork work = copy_of(required(box));
    copy(stream_of(stream), std::move(work), direction_of(box->kind), asynchronous);
  });
}

cudaError_t copy_between_peers(const cudaMemcpy3DPeerParms* box, cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    if (extent_of(required(box).extent).bytes() == 0) return;
    machine().device(box->srcDevice);
    machine().device(box->dstDevice);
    CopyWork work =
        copy_of({box->srcArray, box->srcPos, box->srcPtr, box->dstArray, box->dstPos, box->dstPtr, box->extent});
    forbid_capture(stream_of(stream));
    if (asynchronous) return copy(stream_of(stream), std::move(work), {true, true}, true);
    copy_after_devices(stream_of(stream), std::move(work), box->srcDevice, box->dstDevice);
  });
}

cudaMemcpy3DPeerParms peer_row(void* to, int to_device, const void* from, int from_device, size_t count) {
  return {.srcPtr = {const_cast<void*>(from), count, count, 1},
          .srcDevice = from_device,
          .dstPtr = {to, count, count, 1},
          .dstDevice = to_device,
          .extent = {count, 1, 1}};
}

cudaError_t copy_to_symbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind,
                           cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    if (count == 0) return;
    require(kind == cudaMemcpyDefault || direction_of(kind).to_device, Status::invalid_direction);
    copy(stream_of(stream), copy_of(symbol_bytes(symbol, offset, count), from, count), direction_of(kind),
         asynchronous);
  });
}

cudaError_t copy_from_symbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind,
                             cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    if (count == 0) return;
    require(kind == cudaMemcpyDefault || direction_of(kind).from_device, Status::invalid_direction);
    copy(stream_of(stream), copy_of(to, symbol_bytes(symbol, offset, count), count), direction_of(kind), asynchronous);
  });
}

cudaError_t fill_box(Pitched to, Extent extent, int value, cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused",
                [&] { fill(stream_of(stream), {to, extent, static_cast<uint32_t>(value)}, asynchronous); });
}

cudaError_t fill_slices(cudaPitchedPtr to, cudaExtent extent, int value, cudaStream_t stream, bool asynchronous) {
  return submit("copy-refused", [&] {
    const FillWork work{layout_of(to), extent_of(extent), static_cast<uint32_t>(value)};
    require(work.extent.bytes() == 0 || to.ysize == 0 || extent.height <= to.ysize);
    fill(stream_of(stream), work, asynchronous);
  });
}

}  // namespace

Direction heddle::runtime::direction_of(cudaMemcpyKind kind) {
  require(static_cast<unsigned>(kind) <= cudaMemcpyDefault, Status::invalid_direction);
  return {.to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice,
          .from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice};
}

CopyWork heddle::runtime::copy_of(void* to, const void* from, size_t count) {
  return {{as_address(to), count}, {as_address(from), count}, {count}};
}

CopyWork heddle::runtime::copy_of(const cudaMemcpy3DParms& box) {
  // Where an array takes part, widths count its texels rather than bytes.
  const cudaArray* either = box.dstArray != nullptr ? box.dstArray : box.srcArray;
  const uint64_t texel = either != nullptr ? machine().textures.arrays[either].shape.format.bytes() : 1;
  const Extent extent{box.extent.width * texel, box.extent.height, box.extent.depth};
  const auto end = [&](const cudaArray* handle, const cudaPitchedPtr& rows, cudaPos at) {
    if (handle == nullptr) {
      require_within(rows, at, extent);
      return layout_of(rows, at);
    }
    const Array& array = machine().textures.arrays[handle];
    require(rows.ptr == nullptr && array.shape.format.bytes() == texel);
    return array.locate(at.x * texel, at.y, at.z, extent);
  };
  return {end(box.dstArray, box.dstPtr, box.dstPos), end(box.srcArray, box.srcPtr, box.srcPos), extent};
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t count, cudaMemcpyKind kind) {
  return copy_rows(to, count, from, count, count, 1, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_rows(to, count, from, count, count, 1, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return copy_rows(to, to_pitch, from, from_pitch, width, height, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_rows(to, to_pitch, from, from_pitch, width, height, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* box) { return copy_box(box, nullptr, kWaits); }

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* box, cudaStream_t stream) {
  return copy_box(box, stream, kAsynchronous);
}

cudaError_t cudaMemcpy3DPeer(const cudaMemcpy3DPeerParms* box) { return copy_between_peers(box, nullptr, kWaits); }

cudaError_t cudaMemcpy3DPeerAsync(const cudaMemcpy3DPeerParms* box, cudaStream_t stream) {
  return copy_between_peers(box, stream, kAsynchronous);
}

cudaError_t cudaMemcpyPeer(void* to, int to_device, const void* from, int from_device, size_t count) {
  const cudaMemcpy3DPeerParms row = peer_row(to, to_device, from, from_device, count);
  return cudaMemcpy3DPeer(&row);
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device, size_t count,
                                cudaStream_t stream) {
  const cudaMemcpy3DPeerParms row = peer_row(to, to_device, from, from_device, count);
  return cudaMemcpy3DPeerAsync(&row, stream);
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t count, size_t offset, cudaMemcpyKind kind) {
  return copy_to_symbol(symbol, from, count, offset, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t count, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_to_symbol(symbol, from, count, offset, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind) {
  return copy_from_symbol(to, symbol, count, offset, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t count, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  return copy_from_symbol(to, symbol, count, offset, kind, stream, kAsynchronous);
}

cudaError_t cudaMemset(void* to, int value, size_t count) {
  return fill_box({as_address(to)}, {count}, value, nullptr, kWaits);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t count, cudaStream_t stream) {
  return fill_box({as_address(to)}, {count}, value, stream, kAsynchronous);
}

cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return fill_box({as_address(to), pitch}, {width, height}, value, nullptr, kWaits);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return fill_box({as_address(to), pitch}, {width, height}, value, stream, kAsynchronous);
}

cudaError_t cudaMemset3D(cudaPitchedPtr to, int value, cudaExtent extent) {
  return fill_slices(to, extent, value, nullptr, kWaits);
}

cudaError_t cudaMemset3DAsync(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  return fill_slices(to, extent, value, stream, kAsynchronous);
}
