// Texture and surface objects.
#include <cstring>

#include "cuda/runtime/arrays.h"

using namespace heddle::runtime;
using heddle::Image;
using heddle::Sampler;
using heddle::TexelFormat;
using heddle::Texture;

namespace {

struct Description {
  cudaResourceDesc resource{};
  cudaTextureDesc texture{};
};

/// CUDA 12's structure ends where its largest member does; CUDA 13 adds reserved space.
void copy_resource(cudaResourceDesc& to, const cudaResourceDesc& from) {
  to.resType = from.resType;
  std::memcpy(&to.res, &from.res, sizeof from.res.pitch2D);
}

Description describe(const cudaResourceDesc& resource, const cudaTextureDesc& texture = {}) {
  Description description{.texture = texture};
  copy_resource(description.resource, resource);
  return description;
}

const Description& description_of(uint64_t handle, Texture::Kind kind) {
  return required(std::any_cast<Description>(&machine().textures.description_of(handle, kind)));
}

Image image_of(const cudaResourceDesc& resource) {
  switch (resource.resType) {
    case cudaResourceTypeArray: return machine().textures.arrays[resource.res.array.array].image();
    case cudaResourceTypeMipmappedArray: return machine().textures.mipmapped_arrays[resource.res.mipmap.mipmap].image();
    case cudaResourceTypeLinear: {
      const auto& linear = resource.res.linear;
      const TexelFormat format = format_of(linear.desc);
      return image_in_memory(machine(), as_address(linear.devPtr), format, linear.sizeInBytes / format.bytes(), 0, 0);
    }
    default: {
      const auto& rows = resource.res.pitch2D;
      require(resource.resType == cudaResourceTypePitch2D && rows.height != 0);
      return image_in_memory(machine(), as_address(rows.devPtr), format_of(rows.desc), rows.width, rows.height,
                             rows.pitchInBytes);
    }
  }
}

Sampler sampler_of(const cudaTextureDesc& texture) {
  Sampler sampler{.filters = texture.filterMode == cudaFilterModeLinear,
                  .blends_levels = texture.mipmapFilterMode == cudaFilterModeLinear,
                  .normalized_coordinates = texture.normalizedCoords != 0,
                  .srgb = texture.sRGB != 0,
                  .seamless = texture.seamlessCubemap != 0,
                  .border = std::to_array(texture.borderColor),
                  .level_bias = texture.mipmapLevelBias,
                  .least_level = texture.minMipmapLevelClamp,
                  .greatest_level = texture.maxMipmapLevelClamp};
  for (size_t axis = 0; axis < sampler.addressing.size(); ++axis) {
    require(static_cast<unsigned>(texture.addressMode[axis]) <= cudaAddressModeBorder);
    sampler.addressing[axis] = static_cast<Sampler::Addressing>(texture.addressMode[axis]);
  }
  return sampler;
}

void apply_read_mode(TexelFormat& format, const cudaTextureDesc& texture) {
  const bool asks_to_normalize = texture.readMode == cudaReadModeNormalizedFloat;
  const bool can_normalize = format.kind != TexelFormat::Kind::floating && format.channel_bytes <= 2;
  format.normalized |= asks_to_normalize && can_normalize;
  require(texture.filterMode != cudaFilterModeLinear || format.holds_reals(), Status::invalid_filter);
  require(!asks_to_normalize || can_normalize, Status::invalid_normalization);
}

}  // namespace

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* object, const cudaResourceDesc* resource,
                                    const cudaTextureDesc* texture, const cudaResourceViewDesc* view) {
  return api([&] {
    required(object);
    if (view != nullptr) throw heddle::Unsupported("resource views of textures");
    // The runtime tests the read mode before the driver tests the memory.
    if (required(resource).resType == cudaResourceTypePitch2D || resource->resType == cudaResourceTypeLinear) {
      TexelFormat format = format_of(resource->res.linear.desc);  // where `pitch2D` has it too
      apply_read_mode(format, required(texture));
    }
    forbid_during_capture(machine());
    Image image = image_of(*resource);
    apply_read_mode(image.format, required(texture));
    Sampler sampler = sampler_of(*texture);
    if (resource->resType == cudaResourceTypeLinear)
      sampler = {.addressing = {Sampler::Addressing::border}, .srgb = sampler.srgb};
    if (texture->maxAnisotropy > 1 && image.mipmapped) throw heddle::Unsupported("anisotropic filtering");
    *object =
        machine().textures.create_texture(current_device().ordinal, image, sampler, describe(*resource, *texture));
  });
}

cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* object, const cudaResourceDesc* resource) {
  return api([&] {
    require(object != nullptr && required(resource).resType == cudaResourceTypeArray);
    *object = machine().textures.create_surface(
        current_device().ordinal, machine().textures.arrays[resource->res.array.array], describe(*resource));
  });
}

cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) {
  return api([&] { machine().textures.destroy(object, Texture::Kind::texture); });
}

cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t object) {
  return api([&] { machine().textures.destroy(object, Texture::Kind::surface); });
}

cudaError_t cudaGetTextureObjectResourceDesc(cudaResourceDesc* resource, cudaTextureObject_t object) {
  return api([&] { copy_resource(required(resource), description_of(object, Texture::Kind::texture).resource); });
}

cudaError_t cudaGetTextureObjectTextureDesc(cudaTextureDesc* texture, cudaTextureObject_t object) {
  return api([&] { required(texture) = description_of(object, Texture::Kind::texture).texture; });
}

cudaError_t cudaGetSurfaceObjectResourceDesc(cudaResourceDesc* resource, cudaSurfaceObject_t object) {
  return api([&] { copy_resource(required(resource), description_of(object, Texture::Kind::surface).resource); });
}
