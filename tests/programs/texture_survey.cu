// texture_survey FAMILY [SAMPLES]: looks up seeded coordinates in many kinds of texture and surface, and prints one
// line for each kind: its name, a colon, and the bits of the results. Sample i does not depend on SAMPLES.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

enum Lookup {
  fetch,
  d1,
  d2,
  d3,
  layered1,
  layered2,
  cube,
  cubes,
  gather,
  lod1,
  lod2,
  lod3,
  lod_cube,
  grad1,
  grad2,
  grad3,
  integer2,
  offset2,
  halves
};
const char* const lookup_names[] = {"fetch", "1d",     "2d",       "3d",      "layered1", "layered2", "cube",
                                    "cubes", "gather", "lod1",     "lod2",    "lod3",     "lod_cube", "grad1",
                                    "grad2", "grad3",  "integer2", "offset2", "halves"};

__host__ __device__ unsigned noise(unsigned n) {
  n = (n + 1) * 0x9e3779b1u;
  n = (n ^ (n >> 15)) * 0x85ebca6bu;
  return n ^ (n >> 13);
}

// In [-0.25, 1.25) for three samples in four, and otherwise in [-2, 3).
__device__ float coordinate(unsigned sample, unsigned axis) {
  const float unit = (noise(sample * 16 + axis) >> 16) / 65536.0f;
  return sample % 4 == 3 ? unit * 5 - 2 : unit * 1.5f - 0.25f;
}

__global__ void look(cudaTextureObject_t t, Lookup lookup, float3 scale, float4* out) {
  const unsigned i = threadIdx.x;
  const float x = coordinate(i, 0) * scale.x, y = coordinate(i, 1) * scale.y, z = coordinate(i, 2) * scale.z;
  const float lod = coordinate(i, 3) * 3;
  const int layer = noise(i) % 4;
  const float4 dx = {coordinate(i, 4) / 4, coordinate(i, 5) / 4, coordinate(i, 6) / 4};
  const float4 dy = {coordinate(i, 7) / 4, coordinate(i, 8) / 4, coordinate(i, 9) / 4};
  float4 r = {};
  switch (lookup) {
    case fetch: r = tex1Dfetch<float4>(t, int(x)); break;
    case d1: r = tex1D<float4>(t, x); break;
    case d2: r = tex2D<float4>(t, x, y); break;
    case d3: r = tex3D<float4>(t, x, y, z); break;
    case layered1: r = tex1DLayered<float4>(t, x, layer); break;
    case layered2: r = tex2DLayered<float4>(t, x, y, layer); break;
    case cube: r = texCubemap<float4>(t, x - 0.5f, y - 0.5f, z - 0.5f); break;
    case cubes: r = texCubemapLayered<float4>(t, x - 0.5f, y - 0.5f, z - 0.5f, layer); break;
    case gather: r = tex2Dgather<float4>(t, x, y, 1); break;
    case lod1: r = tex1DLod<float4>(t, x, lod); break;
    case lod2: r = tex2DLod<float4>(t, x, y, lod); break;
    case lod3: r = tex3DLod<float4>(t, x, y, z, lod); break;
    case lod_cube: r = texCubemapLod<float4>(t, x - 0.5f, y - 0.5f, z - 0.5f, lod); break;
    case grad1: r = tex1DGrad<float4>(t, x, dx.x, dy.x); break;
    case grad2: r = tex2DGrad<float4>(t, x, y, {dx.x, dx.y}, {dy.x, dy.y}); break;
    case grad3: r = tex3DGrad<float4>(t, x, y, z, dx, dy); break;
    case integer2:
      asm("tex.2d.v4.f32.s32 {%0,%1,%2,%3}, [%4, {%5,%6}];"
          : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)
          : "l"(t), "r"(int(x)), "r"(int(y)));
      break;
    case offset2:
      asm("tex.2d.v4.f32.f32 {%0,%1,%2,%3}, [%4, {%5,%6}], {%7,%8};"
          : "=f"(r.x), "=f"(r.y), "=f"(r.z), "=f"(r.w)
          : "l"(t), "f"(x), "f"(y), "r"(layer), "r"(-layer));
      break;
    case halves:
      asm("{.reg .b32 a, b; tex.2d.v2.f16x2.f32 {a,b}, [%2, {%3,%4}]; mov.b32 %0, a; mov.b32 %1, b;}"
          : "=f"(r.x), "=f"(r.y)
          : "l"(t), "f"(x), "f"(y));
      break;
  }
  out[i] = r;
}

#define QUERY(instruction) asm(instruction ".b32 %0, [%1];" : "=r"(*out++) : "l"(object))

__global__ void query_surface(cudaSurfaceObject_t object, unsigned* out) {
  QUERY("suq.width");
  QUERY("suq.height");
  QUERY("suq.depth");
}

// One thread, so that clamped stores land in a known order.
template <cudaSurfaceBoundaryMode mode>
__global__ void scribble(cudaSurfaceObject_t s, Lookup lookup, unsigned* out) {
  for (unsigned i = 0; i < 16; ++i) {
    const int x = 4 * int(coordinate(i, 0) * 8), y = int(coordinate(i, 1) * 8), z = int(coordinate(i, 2) * 4);
    const bool writes = out == nullptr;
    switch (lookup) {
      case d1:
        writes ? surf1Dwrite(char(i), s, x + 1, mode) : void(out[i] = surf1Dread<unsigned char>(s, x + 1, mode));
        break;
      case d2: writes ? surf2Dwrite(i, s, x, y, mode) : void(out[i] = surf2Dread<unsigned>(s, x, y, mode)); break;
      case d3:
        writes ? surf3Dwrite(uint2{i, i}, s, x & ~7, y, z, mode)
               : void(out[i] = surf3Dread<uint2>(s, x & ~7, y, z, mode).y);
        break;
      case layered1:
        writes ? surf1DLayeredwrite(i, s, x, z & 3, mode)
               : void(out[i] = surf1DLayeredread<unsigned>(s, x, z & 3, mode));
        break;
      case layered2:
        writes ? surf2DLayeredwrite(i, s, x, y, z & 3, mode)
               : void(out[i] = surf2DLayeredread<unsigned>(s, x, y, z & 3, mode));
        break;
      default:
        writes ? surfCubemapwrite(i, s, x, y, i % 6, mode)
               : void(out[i] = surfCubemapread<unsigned>(s, x, y, i % 6, mode));
    }
  }
}

__global__ void reduce(cudaSurfaceObject_t s) {
  const int i = threadIdx.x;
  asm volatile("sured.b.add.2d.u32.trap [%0, {%1,0}], %2;" ::"l"(s), "r"(i % 4 * 4), "r"(i));
  asm volatile("sured.b.min.2d.s32.zero [%0, {%1,1}], %2;" ::"l"(s), "r"(i * 4), "r"(-i));
  asm volatile("sured.p.max.2d.b32.clamp [%0, {%1,2}], %2;" ::"l"(s), "r"(i), "r"(noise(i)));
  asm volatile("sured.b.or.2d.b32.zero [%0, {%1,3}], %2;" ::"l"(s), "r"(i * 4), "r"(noise(i)));
}

__global__ void store_formatted(cudaSurfaceObject_t s) {
  const int i = threadIdx.x;
  asm volatile("sust.p.2d.v4.b32.zero [%0, {%1,1}], {%2,%3,%4,%5};" ::"l"(s), "r"(i), "r"(i * 50), "r"(-i * 50),
               "f"(coordinate(i, 0)), "f"(coordinate(i, 1)));
}

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  printf("failed: %s\n", cudaGetErrorName(status));
  exit(1);
}

struct Format {
  const char* name;
  cudaChannelFormatDesc channels;
  size_t bytes() const { return (channels.x + channels.y + channels.z + channels.w) / 8; }
};
const Format f32 = {"f32", {32, 0, 0, 0, cudaChannelFormatKindFloat}};
const Format f32x4 = {"f32x4", {32, 32, 32, 32, cudaChannelFormatKindFloat}};
const Format f16x2 = {"f16x2", {16, 16, 0, 0, cudaChannelFormatKindFloat}};
const Format u8x4 = {"u8x4", {8, 8, 8, 8, cudaChannelFormatKindUnsigned}};
const Format s8x4 = {"s8x4", {8, 8, 8, 8, cudaChannelFormatKindSigned}};
const Format u16 = {"u16", {16, 0, 0, 0, cudaChannelFormatKindUnsigned}};
const Format s16x2 = {"s16x2", {16, 16, 0, 0, cudaChannelFormatKindSigned}};
const Format u32 = {"u32", {32, 0, 0, 0, cudaChannelFormatKindUnsigned}};
const Format s32 = {"s32", {32, 0, 0, 0, cudaChannelFormatKindSigned}};

unsigned samples = 16;
unsigned* results;

std::vector<unsigned> texels(const Format& format, size_t count, unsigned seed) {
  std::vector<unsigned> words((count * format.bytes() + 3) / 4);
  for (size_t i = 0; i < words.size(); ++i) {
    words[i] = noise(seed * 4096 + i);
    if (format.channels.f != cudaChannelFormatKindFloat) continue;
    const float value = (words[i] >> 8) / 16777216.0f;
    if (format.channels.x == 32) memcpy(&words[i], &value, 4);
    if (format.channels.x == 16) words[i] = (words[i] & 0x0bff0bff) | 0x30003000;
  }
  return words;
}

void print(const std::string& name, const unsigned* words, size_t count) {
  require(cudaPeekAtLastError());
  require(cudaDeviceSynchronize());
  printf("%s:", name.c_str());
  for (size_t i = 0; i < count; ++i) printf(" %x", words[i]);
  printf("\n");
}

// Returns the words copied, in either direction.
std::vector<unsigned> copy(cudaArray_t array, const Format& format, cudaMemcpyKind kind, unsigned seed = 0) {
  cudaMemcpy3DParms p = {};
  require(cudaArrayGetInfo(nullptr, &p.extent, nullptr, array));
  p.extent.height = std::max<size_t>(p.extent.height, 1);
  p.extent.depth = std::max<size_t>(p.extent.depth, 1);
  std::vector<unsigned> words = texels(format, p.extent.width * p.extent.height * p.extent.depth, seed);
  p.kind = kind;
  (kind == cudaMemcpyHostToDevice ? p.srcPtr : p.dstPtr) = cudaPitchedPtr{words.data(), p.extent.width * format.bytes(),
                                                            p.extent.width, p.extent.height};
  (kind == cudaMemcpyHostToDevice ? p.dstArray : p.srcArray) = array;
  require(cudaMemcpy3D(&p));
  return words;
}

struct Resource {
  std::string name;
  Format format;
  cudaExtent extent;
  cudaResourceDesc description;
};

Resource array(const Format& format, cudaExtent extent, unsigned flags = 0) {
  Resource r = {format.name, format, extent, {cudaResourceTypeArray}};
  require(cudaMalloc3DArray(&r.description.res.array.array, &format.channels, extent, flags));
  copy(r.description.res.array.array, format, cudaMemcpyHostToDevice);
  return r;
}

Resource mipmap(cudaExtent extent, unsigned flags = 0) {
  Resource r = {"mipmap", f32, extent, {cudaResourceTypeMipmappedArray}};
  require(cudaMallocMipmappedArray(&r.description.res.mipmap.mipmap, &f32.channels, extent, 4, flags));
  for (unsigned level = 0; level < 4; ++level) {
    cudaArray_t one;
    require(cudaGetMipmappedArrayLevel(&one, r.description.res.mipmap.mipmap, level));
    copy(one, f32, cudaMemcpyHostToDevice, level);
  }
  return r;
}

Resource memory(const Format& format, cudaExtent extent) {
  Resource r = {std::string(format.name) + " in memory", format, extent, {}};
  const std::vector<unsigned> words = texels(format, 256, 0);
  void* pointer;
  require(cudaMalloc(&pointer, words.size() * 4));
  require(cudaMemcpy(pointer, words.data(), words.size() * 4, cudaMemcpyHostToDevice));
  r.description.resType = extent.height == 0 ? cudaResourceTypeLinear : cudaResourceTypePitch2D;
  if (extent.height == 0) r.description.res.linear = {pointer, format.channels, extent.width * format.bytes()};
  if (extent.height != 0) r.description.res.pitch2D = {pointer, format.channels, extent.width, extent.height, 128};
  return r;
}

cudaTextureDesc sampler(int address, int filter, int normalized, int read = 0) {
  cudaTextureDesc d = {};
  for (auto& mode : d.addressMode) mode = cudaTextureAddressMode(address);
  d.filterMode = cudaTextureFilterMode(filter);
  d.readMode = cudaTextureReadMode(read);
  d.normalizedCoords = normalized;
  for (int i = 0; i < 4; ++i) d.borderColor[i] = 0.125f * (i + 1);
  return d;
}

void survey(const Resource& r, Lookup lookup, const cudaTextureDesc& d, bool all_channels = false) {
  char name[200];
  snprintf(name, sizeof name, "%s %s address=%d filter=%d normalized=%d read=%d srgb=%d seamless=%d mip=%d,%g,%g,%g",
           lookup_names[lookup], r.name.c_str(), d.addressMode[0], d.filterMode, d.normalizedCoords, d.readMode, d.sRGB,
           d.seamlessCubemap, d.mipmapFilterMode, d.mipmapLevelBias, d.minMipmapLevelClamp, d.maxMipmapLevelClamp);
  cudaTextureObject_t texture;
  if (const cudaError_t status = cudaCreateTextureObject(&texture, &r.description, &d, nullptr)) {
    printf("%s: %s\n", name, cudaGetErrorName(status));
    cudaGetLastError();
    return;
  }
  const bool unit = (d.normalizedCoords && lookup != integer2 && lookup != fetch) || lookup == cube || lookup == cubes;
  const float3 size = {float(r.extent.width), float(r.extent.height), float(r.extent.depth)};
  look<<<1, samples>>>(texture, lookup, unit ? float3{1, 1, 1} : size, reinterpret_cast<float4*>(results));
  require(cudaDeviceSynchronize());
  for (unsigned i = 0; i < samples && !all_channels; ++i) results[i] = results[4 * i];
  print(name, results, samples * (all_channels ? 4 : 1));
  require(cudaDestroyTextureObject(texture));
}

void addressing() {
  const std::pair<Lookup, Resource> cases[] = {{d1, array(f32, {13, 0, 0})},
                                               {d2, array(f32, {7, 5, 0})},
                                               {d3, array(f32, {7, 5, 3})},
                                               {d2, memory(f32, {7, 5, 0})},
                                               {layered1, array(f32, {13, 0, 3}, cudaArrayLayered)},
                                               {layered2, array(f32, {7, 5, 3}, cudaArrayLayered)},
                                               {gather, array(f32x4, {7, 5, 0}, cudaArrayTextureGather)},
                                               {integer2, array(f32, {7, 5, 0})},
                                               {offset2, array(f32, {7, 5, 0})},
                                               {fetch, memory(f32, {100, 0, 0})}};
  for (const auto& [lookup, resource] : cases)
    for (int mode = 0; mode < 16; ++mode)
      survey(resource, lookup, sampler(mode / 4, mode / 2 % 2, mode % 2), lookup == gather);
}

void formats() {
  for (const Format& format : {f32, f32x4, f16x2, u8x4, s8x4, u16, s16x2, u32, s32}) {
    const Resource resource = array(format, {7, 5, 0});
    for (int mode = 0; mode < 4; ++mode)
      survey(resource, d2, sampler(cudaAddressModeBorder, mode / 2, 0, mode % 2), true);
    for (int read = 0; read < 2; ++read) survey(memory(format, {100, 0, 0}), fetch, sampler(0, 0, 0, read), true);
  }
  cudaTextureDesc d = sampler(cudaAddressModeClamp, 0, 0, 1);
  survey(array(u8x4, {7, 5, 0}), halves, d, true);
  d.sRGB = 1;
  survey(array(u8x4, {7, 5, 0}), d2, d, true);
}

void cubemaps() {
  for (int mode = 0; mode < 16; ++mode) {
    cudaTextureDesc d = sampler(mode / 4, mode / 2 % 2, 1);
    d.seamlessCubemap = mode % 2;
    survey(array(f32, {4, 4, 6}, cudaArrayCubemap), cube, d);
  }
  survey(array(f32, {4, 4, 6}, cudaArrayCubemap), cube, sampler(1, 1, 0));
  survey(array(f32, {4, 4, 18}, cudaArrayCubemap | cudaArrayLayered), cubes, sampler(1, 1, 1));
}

void mipmaps() {
  const Resource line = mipmap({16, 0, 0}), plane = mipmap({16, 10, 0}), volume = mipmap({8, 8, 4});
  const std::pair<Lookup, Resource> cases[] = {{lod1, line},
                                               {lod2, plane},
                                               {lod3, volume},
                                               {d2, plane},
                                               {grad1, line},
                                               {grad2, plane},
                                               {grad3, volume},
                                               {lod_cube, mipmap({8, 8, 6}, cudaArrayCubemap)},
                                               {lod2, array(f32, {7, 5, 0})}};
  for (const auto& [lookup, resource] : cases) {
    for (int mode = 0; mode < 5; ++mode) {
      cudaTextureDesc d = sampler(cudaAddressModeClamp, mode % 2, 1);
      d.mipmapFilterMode = cudaTextureFilterMode(mode >= 2);
      d.maxMipmapLevelClamp = mode == 4 ? 2.25f : 8;
      d.minMipmapLevelClamp = mode == 4 ? 0.25f : 0;
      d.mipmapLevelBias = mode == 4 ? 0.5f : 0;
      survey(resource, lookup, d);
    }
  }
  survey(plane, lod2, sampler(cudaAddressModeClamp, 0, 0));
}

cudaSurfaceObject_t surface_of(const Resource& r) {
  cudaSurfaceObject_t surface;
  require(cudaCreateSurfaceObject(&surface, &r.description));
  return surface;
}

void print_contents(const std::string& name, const Resource& r) {
  std::vector<unsigned> words = copy(r.description.res.array.array, r.format, cudaMemcpyDeviceToHost);
  const std::vector<unsigned> before = texels(r.format, words.size() * 4 / r.format.bytes(), 0);
  for (size_t i = 0; i < words.size(); ++i) words[i] ^= before[i];
  print(name, words.data(), words.size());
}

struct Shape {
  Lookup lookup;
  cudaExtent extent;
  unsigned flags;
};
const Shape shapes[] = {{d1, {6, 0, 0}},
                        {d2, {6, 5, 0}},
                        {d3, {6, 5, 3}},
                        {layered1, {6, 0, 3}, cudaArrayLayered},
                        {layered2, {6, 5, 3}, cudaArrayLayered},
                        {cube, {6, 6, 6}, cudaArrayCubemap}};

void surfaces() {
  for (const Shape& shape : shapes) {
    for (const bool clamps : {false, true}) {
      const std::string name = std::string(lookup_names[shape.lookup]) + (clamps ? " clamp" : " zero");
      const Resource r = array(u32, shape.extent, shape.flags | cudaArraySurfaceLoadStore);
      const auto kernel = clamps ? scribble<cudaBoundaryModeClamp> : scribble<cudaBoundaryModeZero>;
      kernel<<<1, 1>>>(surface_of(r), shape.lookup, results);
      print("read " + name, results, 16);
      kernel<<<1, 1>>>(surface_of(r), shape.lookup, nullptr);
      print_contents("write " + name, r);
    }
  }
}

void surface_updates() {
  for (const Format& format : {u32, s32}) {
    const Resource r = array(format, {6, 5, 0}, cudaArraySurfaceLoadStore);
    reduce<<<1, 16>>>(surface_of(r));
    print_contents("reduce " + r.name, r);
  }
  for (const Format& format : {f32x4, f16x2, u8x4, s8x4, s16x2}) {
    const Resource r = array(format, {6, 2, 0}, cudaArraySurfaceLoadStore);
    store_formatted<<<1, 16>>>(surface_of(r));
    print_contents("formatted " + r.name, r);
  }
}

void queries() {
  for (const Shape& shape : shapes) {
    query_surface<<<1, 1>>>(surface_of(array(u32, shape.extent, shape.flags | cudaArraySurfaceLoadStore)), results);
    print(std::string("surface ") + lookup_names[shape.lookup], results, 3);
  }
}

int main(int argc, char** argv) {
  if (argc > 2) samples = atoi(argv[2]);
  require(cudaMallocHost(&results, 1024 * sizeof(float4)));
  const std::pair<std::string, void (*)()> families[] = {
      {"addressing", addressing}, {"formats", formats},   {"cubemaps", cubemaps},
      {"mipmaps", mipmaps},       {"surfaces", surfaces}, {"surface_updates", surface_updates},
      {"queries", queries}};
  for (const auto& [name, family] : families)
    if (name == argv[1]) family();
}
