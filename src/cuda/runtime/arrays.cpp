// Arrays and mipmapped arrays.
#include "cuda/runtime/arrays.h"

#include <bit>

using namespace heddle::runtime;
using heddle::TexelFormat;

namespace {

// The normalised kinds run through 1, 2 and 4 channels, then 8 and 16 bits, then unsigned and signed.
constexpr int kFirstNormalized = cudaChannelFormatKindUnsignedNormalized8X1;
constexpr int kLastNormalized = cudaChannelFormatKindSignedNormalized16X4;

cudaChannelFormatDesc channels_of(TexelFormat format) {
  const auto bits = [&](unsigned channel) { return channel < format.channels ? 8 * format.channel_bytes : 0; };
  auto kind = static_cast<int>(format.kind);
  if (format.normalized) {
    kind = kFirstNormalized + std::countr_zero(format.channels) + (3 * (format.channel_bytes - 1)) +
           (format.kind == TexelFormat::Kind::signed_integer ? 6 : 0);
  }
  return {bits(0), bits(1), bits(2), bits(3), static_cast<cudaChannelFormatKind>(kind)};
}

ArrayShape shape_of(const cudaChannelFormatDesc* channels, cudaExtent extent, unsigned flags) {
  return {format_of(required(channels)), extent.width, extent.height, extent.depth, flags};
}

/// One end of a copy of rows: part of an array, or else pitched memory.
struct Rows {
  cudaArray_const_t array = nullptr;
  size_t x = 0, y = 0;
  const void* pointer = nullptr;
  size_t pitch = 0;

  bool is_array = true;
};

Rows in_memory(const void* pointer, size_t pitch) { return {.pointer = pointer, .pitch = pitch, .is_array = false}; }

Pitched place_of(const Rows& rows, Extent extent) {
  if (rows.is_array) return machine().textures.arrays[rows.array].locate(rows.x, rows.y, 0, extent);
  require(extent.width <= rows.pitch, extent.height > 1 ? Status::invalid_pitch : Status::invalid_value);
  return {as_address(rows.pointer), rows.pitch};
}

/// The older calls copy a run of bytes that may go on into the following rows.
Pitched start_of(const Rows& rows, size_t count) {
  if (!rows.is_array) return {as_address(rows.pointer), count};
  const Array& array = machine().textures.arrays[rows.array];
  const Pitched start = array.locate(rows.x, rows.y, 0, {});
  require(count <= array.address + start.slice - start.address);
  return {start.address, count};
}

void enqueue(CopyWork work, const Rows& to, const Rows& from, cudaMemcpyKind kind, cudaStream_t stream,
             bool asynchronous) {
  const Direction claimed = direction_of(kind);
  require(kind == cudaMemcpyDefault || ((claimed.to_device || !to.is_array) && (claimed.from_device || !from.is_array)),
          Status::invalid_direction);
  copy(stream_of(stream), std::move(work), claimed, asynchronous);
}

cudaError_t copy_rows(const Rows& to, const Rows& from, Extent extent, cudaMemcpyKind kind, cudaStream_t stream,
                      bool asynchronous) {
  return submit("copy-refused", [&] {
    if (extent.bytes() != 0)
      enqueue({place_of(to, extent), place_of(from, extent), extent}, to, from, kind, stream, asynchronous);
  });
}

cudaError_t copy_run(const Rows& to, const Rows& from, size_t count, cudaMemcpyKind kind, cudaStream_t stream,
                     bool asynchronous) {
  return submit("copy-refused", [&] {
    enqueue({start_of(to, count), start_of(from, count), {count}}, to, from, kind, stream, asynchronous);
  });
}

}  // namespace

TexelFormat heddle::runtime::format_of(const cudaChannelFormatDesc& channels) {
  const int kind = channels.f;
  const bool normalized = kind >= kFirstNormalized && kind <= kLastNormalized;
  if (kind > cudaChannelFormatKindNone && !normalized)
    throw Unsupported("planar, packed and block-compressed textures");
  const int bits = channels.x;
  require(kind >= 0 && kind != cudaChannelFormatKindNone && (bits == 8 || bits == 16 || bits == 32) &&
              (kind != cudaChannelFormatKindFloat || bits != 8) && (!normalized || bits != 32),
          Status::invalid_channels);
  const bool is_signed = kind >= cudaChannelFormatKindSignedNormalized8X1;
  const TexelFormat format{static_cast<TexelFormat::Kind>(normalized ? (is_signed ? 0 : 1) : kind),
                           static_cast<uint8_t>(channels.z != 0 ? 4 : (channels.y != 0 ? 2 : 1)),
                           static_cast<uint8_t>(bits / 8), normalized};
  const cudaChannelFormatDesc regular = channels_of(format);
  require(regular.y == channels.y && regular.z == channels.z && regular.w == channels.w && regular.f == channels.f,
          Status::invalid_channels);
  return format;
}

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) {
  return {x, y, z, w, kind};
}

cudaError_t cudaMalloc3DArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, cudaExtent extent,
                              unsigned flags) {
  return api([&] {
    require(array != nullptr && extent.width != 0);
    forbid_during_capture(machine());
    hand_out(array, machine().textures.create_array(current_device().ordinal, shape_of(channels, extent, flags)));
  });
}

cudaError_t cudaMallocArray(cudaArray_t* array, const cudaChannelFormatDesc* channels, size_t width, size_t height,
                            unsigned flags) {
  return cudaMalloc3DArray(array, channels, {width, height, 0}, flags);
}

cudaError_t cudaMallocMipmappedArray(cudaMipmappedArray_t* array, const cudaChannelFormatDesc* channels,
                                     cudaExtent extent, unsigned levels, unsigned flags) {
  return api([&] {
    required(array);
    forbid_during_capture(machine());
    hand_out(array, machine().textures.create_mipmapped_array(current_device().ordinal,
                                                              shape_of(channels, extent, flags), levels));
  });
}

cudaError_t cudaGetMipmappedArrayLevel(cudaArray_t* array, cudaMipmappedArray_const_t mipmap, unsigned level) {
  return api([&] {
    const std::vector<Array*>& levels = machine().textures.mipmapped_arrays[mipmap].levels;
    require(level < levels.size());
    hand_out(array, *levels[level]);
  });
}

cudaError_t cudaFreeArray(cudaArray_t array) {
  return api([&] {
    if (array == nullptr) return;
    forbid_during_capture(machine());
    machine().textures.free_array(array);
  });
}

cudaError_t cudaFreeMipmappedArray(cudaMipmappedArray_t array) {
  return api([&] {
    if (array == nullptr) return;
    forbid_during_capture(machine());
    machine().textures.free_mipmapped_array(array);
  });
}

cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* channels, cudaExtent* extent, unsigned* flags, cudaArray_t array) {
  return api([&] {
    const ArrayShape& shape = machine().textures.arrays[array].shape;
    if (channels != nullptr) *channels = channels_of(shape.format);
    if (extent != nullptr) *extent = {shape.width, shape.height, shape.depth};
    if (flags != nullptr) *flags = shape.flags;
  });
}

cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* channels, cudaArray_const_t array) {
  return api([&] { required(channels) = channels_of(machine().textures.arrays[array].shape.format); });
}

cudaError_t cudaMemcpy2DToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                size_t height, cudaMemcpyKind kind) {
  return copy_rows({to, x, y}, in_memory(from, pitch), {width, height}, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpy2DToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t width,
                                     size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_rows({to, x, y}, in_memory(from, pitch), {width, height}, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpy2DFromArray(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                  size_t height, cudaMemcpyKind kind) {
  return copy_rows(in_memory(to, pitch), {from, x, y}, {width, height}, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpy2DFromArrayAsync(void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t width,
                                       size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_rows(in_memory(to, pitch), {from, x, y}, {width, height}, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from, size_t from_x,
                                     size_t from_y, size_t width, size_t height, cudaMemcpyKind kind) {
  return copy_rows({to, to_x, to_y}, {from, from_x, from_y}, {width, height}, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyToArray(cudaArray_t to, size_t x, size_t y, const void* from, size_t count, cudaMemcpyKind kind) {
  return copy_run({to, x, y}, in_memory(from, count), count, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyToArrayAsync(cudaArray_t to, size_t x, size_t y, const void* from, size_t count,
                                   cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_run({to, x, y}, in_memory(from, count), count, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpyFromArray(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                cudaMemcpyKind kind) {
  return copy_run(in_memory(to, count), {from, x, y}, count, kind, nullptr, kWaits);
}

cudaError_t cudaMemcpyFromArrayAsync(void* to, cudaArray_const_t from, size_t x, size_t y, size_t count,
                                     cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_run(in_memory(to, count), {from, x, y}, count, kind, stream, kAsynchronous);
}

cudaError_t cudaMemcpyArrayToArray(cudaArray_t to, size_t to_x, size_t to_y, cudaArray_const_t from, size_t from_x,
                                   size_t from_y, size_t count, cudaMemcpyKind kind) {
  return copy_run({to, to_x, to_y}, {from, from_x, from_y}, count, kind, nullptr, kWaits);
}
