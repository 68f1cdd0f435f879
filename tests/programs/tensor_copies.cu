// Makes one tensor copy for each case, and prints a hash of all the memory that it could have changed.
//
//   tensor_copies [NAME [FILE]]    only this case; the memory itself goes to FILE
#include <algorithm>
#include <string>
#include <vector>

#include "hopper.cuh"

enum Direction { load, store, add, most };

/// What im2col mode adds. The box is then the channels and the pixels.
struct Window {
  std::vector<int> lower, upper;
  std::vector<uint16_t> offsets = {};
  bool wrong_mode = false;
};

struct Case {
  const char* name;
  Direction direction;
  int type;  // CUtensorMapDataType
  std::vector<cuuint64_t> extents, strides;
  std::vector<cuuint32_t> box;
  std::vector<int> corner;
  int swizzle = 0, shared_offset = 0, fill = 0, interleave = 0;
  std::vector<cuuint32_t> steps = {1, 1, 1, 1, 1};
  Window window = {};
};

Case im2col(Case c, Window window) {
  c.window = window;
  return c;
}

/// Three images of 7 by 5 pixels, with 20 channels of 16 bits.
Case images(const char* name, Direction direction, std::vector<cuuint32_t> box, std::vector<int> corner, Window window,
            int swizzle = 0, std::vector<cuuint32_t> steps = {1, 1, 1, 1}) {
  return {name, direction, 1, {20, 7, 5, 3}, {48, 384, 2048}, box, corner, swizzle, 0, 0, 0, steps, window};
}

enum { u8, u16, u32, s32, u64, s64, f16, f32, f64, bf16, f32_ftz, tf32, tf32_ftz };

const Case kCases[] = {
    {"1d", load, u32, {1000}, {}, {64}, {968}},
    {"2d", load, u16, {100, 50}, {208}, {32, 8}, {16, 3}},
    {"3d", load, u8, {50, 9, 7}, {64, 640}, {32, 4, 3}, {32, 7, -1}},
    {"4d", load, f64, {6, 5, 4, 3}, {48, 240, 960}, {4, 3, 2, 2}, {-2, 3, 1, 2}},
    {"5d", load, s32, {8, 4, 3, 3, 2}, {32, 128, 384, 1152}, {4, 2, 2, 2, 2}, {4, 1, 2, 0, 1}},
    {"swizzle-32", load, u16, {64, 64}, {128}, {16, 24}, {16, 1}, 1},
    {"swizzle-64", load, u16, {64, 64}, {128}, {32, 24}, {8, 1}, 2},
    {"swizzle-128", load, u16, {64, 64}, {128}, {64, 24}, {8, 50}, 3},
    {"swizzle-128-offset", load, u16, {64, 64}, {128}, {64, 12}, {0, 0}, 3, 384},
    {"swizzle-64-offset", load, u16, {64, 64}, {128}, {32, 12}, {0, 0}, 2, 128},
    {"swizzle-128-narrow", load, u16, {64, 64}, {128}, {16, 12}, {0, 0}, 3},
    {"swizzle-64-narrow", load, u16, {64, 64}, {128}, {24, 12}, {0, 0}, 2},
    {"steps", load, u16, {64, 20, 9}, {128, 2560}, {16, 7, 5}, {0, 15, 1}, 0, 0, 0, 0, {1, 3, 2}},
    {"inner-step", load, u16, {64, 20}, {128}, {32, 4}, {0, 0}, 0, 0, 0, 0, {2, 1}},
    {"nan-f16", load, f16, {13, 4}, {32}, {24, 4}, {0, 2}, 0, 0, 1},
    {"nan-bf16", load, bf16, {13, 4}, {32}, {24, 4}, {0, 2}, 0, 0, 1},
    {"nan-f32", load, f32, {7, 4}, {32}, {12, 4}, {0, 2}, 0, 0, 1},
    {"nan-f64", load, f64, {3, 4}, {32}, {6, 4}, {0, 2}, 0, 0, 1},
    {"nan-tf32", load, tf32, {7, 4}, {32}, {12, 4}, {0, 2}, 0, 0, 1},
    {"tf32", load, tf32, {256, 8}, {1024}, {256, 8}, {0, 0}},
    {"tf32-ftz", load, tf32_ftz, {256, 8}, {1024}, {256, 8}, {0, 0}},
    {"f32-ftz", load, f32_ftz, {256, 8}, {1024}, {256, 8}, {0, 0}},
    {"interleave-16", load, u16, {8, 6, 5}, {256, 2048}, {8, 3, 2}, {0, 1, 2}, 0, 0, 0, 1},
    {"interleave-16-narrow", load, u16, {10, 6, 5}, {256, 2048}, {4, 3, 2}, {7, 4, 1}, 0, 0, 0, 1},
    {"interleave-16-4d",
     load,
     u32,
     {12, 6, 3, 2},
     {256, 2048, 8192},
     {8, 2, 2, 2},
     {1, 1, 1, 0},
     0,
     0,
     0,
     1,
     {2, 1, 1, 1}},
    {"interleave-16-swizzled", load, u16, {16, 6, 5}, {256, 2048}, {8, 3, 2}, {0, 1, 2}, 3, 0, 0, 1},
    {"interleave-32", load, u16, {16, 6, 5}, {512, 4096}, {16, 3, 2}, {2, 1, 2}, 1, 0, 0, 2},
    {"store", store, u16, {61, 20}, {128}, {32, 8}, {40, 15}},
    {"store-swizzled", store, f32, {64, 20}, {256}, {32, 16}, {16, 2}, 3, 256},
    {"store-tf32", store, tf32, {256, 8}, {1024}, {256, 8}, {0, 0}},
    {"add-u32", add, u32, {30, 20}, {128}, {16, 8}, {20, 15}},
    {"add-f16", add, f16, {64, 20}, {128}, {64, 4}, {0, 1}},
    {"add-f32", add, f32, {256, 8}, {1024}, {256, 8}, {0, 0}},
    {"max-s32", most, s32, {32, 20}, {128}, {16, 8}, {4, 1}},
    {"max-bf16", most, bf16, {64, 20}, {128}, {64, 4}, {0, 1}},
    images("im2col-plain", load, {8, 40}, {0, 2, 1, 0}, {{0, 0}, {0, 0}}),
    images("im2col-padded", load, {16, 64}, {8, -1, -1, 0}, {{-1, -1}, {-1, -1}, {1, 2}}),
    images("im2col-uneven", load, {8, 90}, {8, 3, 2, 0}, {{-2, 1}, {1, -1}, {2, 0}}),
    images("im2col-past-the-batch", load, {8, 64}, {0, 4, 2, 2}, {{0, 0}, {-2, -2}, {2, 2}}),
    images("im2col-before-the-batch", load, {16, 64}, {-8, 4, 2, -1}, {{0, 0}, {0, 0}}),
    images("im2col-steps", load, {8, 32}, {0, 1, 2, 0}, {{-1, -1}, {-1, -1}, {1, 1}}, 0, {1, 2, 3, 1}),
    images("im2col-between-steps", load, {8, 32}, {0, 2, 0, 0}, {{-1, -1}, {-1, -1}, {1, 1}}, 0, {1, 2, 3, 1}),
    images("im2col-outer-steps", load, {16, 80}, {0, 2, 3, 0}, {{0, 0}, {0, 0}}, 0, {2, 1, 1, 2}),
    images("im2col-swizzled", load, {32, 48}, {0, 0, 0, 0}, {{-1, -1}, {-1, -1}, {1, 1}}, 2),
    images("im2col-swizzled-narrow", load, {16, 48}, {0, 0, 0, 0}, {{-1, -1}, {-1, -1}, {1, 1}}, 3),
    images("im2col-long", load, {8, 700}, {0, 0, 0, 0}, {{-4, -4}, {4, 4}}),
    images("refused-only-here-large-offset", load, {8, 40}, {0, 0, 0, 0}, {{0, 0}, {0, 0}, {257, 257}}),
    images("im2col-store", store, {16, 50}, {8, 2, 1, 1}, {{0, 0}, {0, 0}}),
    images("im2col-store-inside", store, {8, 20}, {0, 2, 1, 1}, {{1, 1}, {-1, -2}}),
    images("im2col-store-steps", store, {8, 20}, {0, 2, 0, 1}, {{0, 0}, {0, 0}}, 0, {1, 2, 2, 1}),
    images("refused-im2col-store-padded", store, {8, 50}, {0, 2, 1, 1}, {{-1, -1}, {1, 1}}),
    images("refused-im2col-store-padded-after", store, {8, 50}, {0, 2, 1, 1}, {{0, 0}, {1, 1}}),
    images("refused-im2col-store-padded-before", store, {8, 50}, {0, 2, 1, 1}, {{-1, 0}, {0, 0}}),
    images("refused-im2col-store-negative", store, {8, 50}, {0, -1, 1, 1}, {{-1, -1}, {1, 1}}),
    images("refused-im2col-before-the-window", load, {8, 40}, {0, -2, 0, 0}, {{-1, -1}, {-1, -1}}),
    images("refused-im2col-after-the-window", load, {8, 40}, {0, 6, 0, 0}, {{-1, -1}, {-1, -1}}),
    images("refused-im2col-below-the-window", load, {8, 40}, {0, 0, 4, 0}, {{-1, -1}, {-1, -1}}),
    images("refused-im2col-misaligned-channel", load, {8, 40}, {3, 0, 0, 0}, {{0, 0}, {0, 0}}),
    images("refused-im2col-map-in-tiled-copy", load, {8, 40}, {0, 0, 0, 0}, {{0, 0}, {0, 0}, {}, true}),
    im2col({"refused-im2col-copy-of-tiled-map", load, u16, {20, 7, 5}, {48, 384}, {8, 2, 2}, {0, 0, 0}},
           {{}, {}, {}, true}),
    images("im2col-empty-window", load, {8, 40}, {0, 3, 0, 0}, {{3, 0}, {-4, 0}}),
    images("im2col-thin-window", load, {8, 40}, {0, 3, 0, 0}, {{3, 0}, {-3, 0}}),
    images("im2col-far-corner", load, {8, 40}, {0, 0, 0, 0}, {{-129, 0}, {0, 0}}),
    images("im2col-too-many-pixels", load, {8, 1025}, {0, 0, 0, 0}, {{0, 0}, {0, 0}}),
    images("im2col-no-pixels", load, {8, 0}, {0, 0, 0, 0}, {{0, 0}, {0, 0}}),
    images("im2col-short-pixel", load, {4, 8}, {0, 0, 0, 0}, {{0, 0}, {0, 0}}),
    im2col({"im2col-3d", load, f32, {6, 30, 4}, {32, 1024}, {8, 70}, {0, 20, 1}, 0, 0, 1}, {{-3}, {-1}, {2}}),
    im2col({"im2col-5d", load, u8, {16, 4, 3, 5, 2}, {16, 64, 256, 2048}, {16, 100}, {0, 1, 0, 2, 0}},
           {{-1, 0, 1}, {0, -1, 1}, {1, 0, 2}}),
    im2col({"im2col-add", add, u32, {8, 7, 5, 3}, {48, 384, 2048}, {8, 50}, {0, 2, 1, 1}}, {{0, 0}, {0, 0}}),
    im2col({"im2col-interleave-16", load, u16, {7, 5, 4, 3}, {128, 1024, 4096}, {8, 50}, {2, 1, 1, 0}, 0, 0, 0, 1},
           {{0, 0}, {0, 0}}),
    im2col({"im2col-interleave-wide", load, u16, {7, 5, 4, 3}, {128, 1024, 4096}, {16, 50}, {2, 1, 1, 0}, 0, 0, 0, 1},
           {{-1, 0}, {0, -1}, {1, 0}}),
    im2col({"im2col-interleave-32", load, u16, {7, 5, 4, 3}, {256, 2048, 8192}, {16, 50}, {2, 1, 1, 0}, 1, 0, 0, 2},
           {{-1, 0}, {0, -1}, {1, 0}}),
    {"refused-misaligned-corner", load, u16, {64, 20}, {128}, {32, 4}, {3, 0}},
    {"refused-negative-store", store, u16, {64, 20}, {128}, {32, 4}, {0, -1}},
    {"refused-misaligned-tile", load, u16, {64, 20}, {128}, {32, 4}, {0, 0}, 0, 16},
};

constexpr int kSharedBytes = 12288, kGlobalBytes = 32768;

struct Corner {
  int at[5];
  uint16_t offsets[3];
};

#define COPY(text, ...)                                                                                         \
  PTX(text, "r"(tile), "l"(&map), "r"(shared(&landed)), "r"(c.at[0]), "r"(c.at[1]), "r"(c.at[2]), "r"(c.at[3]), \
      "r"(c.at[4]), "h"(c.offsets[0]), "h"(c.offsets[1]), "h"(c.offsets[2]))
#define LOAD(rank, coordinates)                                                                                     \
  COPY("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates \
       "}], [%2];")

#define LOAD_PIXELS(rank, coordinates, offsets)                                                                     \
  COPY("cp.async.bulk.tensor." rank                                                                                 \
       ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates "}], [%2], {" offsets \
       "};")

/// `bytes` is what a load should bring.
__global__ void copy(const __grid_constant__ CUtensorMap map, Direction direction, bool im2col, int rank, Corner c,
                     int offset, int bytes, uint8_t* contents) {
  __shared__ alignas(1024) uint8_t memory[kSharedBytes];
  __shared__ uint64_t landed;
  for (int i = threadIdx.x; i < kSharedBytes; i += blockDim.x) memory[i] = contents[i];
  PTX("fence.proxy.async;");
  __syncthreads();
  if (threadIdx.x == 0) {
    const uint32_t tile = shared(memory + offset);
    init(&landed, 1);
    arrive_expecting(&landed, direction == load ? bytes : 0);
    if (im2col) {
      if (direction == store)
        COPY("cp.async.bulk.tensor.4d.global.shared::cta.im2col_no_offs.bulk_group [%1, {%3, %4, %5, %6}], [%0];");
      if (direction == add)
        COPY(
            "cp.reduce.async.bulk.tensor.4d.global.shared::cta.add.im2col_no_offs.bulk_group [%1, {%3, %4, %5, %6}], "
            "[%0];");
      if (direction == load && rank == 3) LOAD_PIXELS("3d", "%3, %4, %5", "%8");
      if (direction == load && rank == 4) LOAD_PIXELS("4d", "%3, %4, %5, %6", "%8, %9");
      if (direction == load && rank == 5) LOAD_PIXELS("5d", "%3, %4, %5, %6, %7", "%8, %9, %10");
    } else {
      if (direction == store) COPY("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%1, {%3, %4}], [%0];");
      if (direction == add)
        COPY("cp.reduce.async.bulk.tensor.2d.global.shared::cta.add.bulk_group [%1, {%3, %4}], [%0];");
      if (direction == most)
        COPY("cp.reduce.async.bulk.tensor.2d.global.shared::cta.max.bulk_group [%1, {%3, %4}], [%0];");
      if (direction == load && rank == 1) LOAD("1d", "%3");
      if (direction == load && rank == 2) LOAD("2d", "%3, %4");
      if (direction == load && rank == 3) LOAD("3d", "%3, %4, %5");
      if (direction == load && rank == 4) LOAD("4d", "%3, %4, %5, %6");
      if (direction == load && rank == 5) LOAD("5d", "%3, %4, %5, %6, %7");
    }
    PTX("cp.async.bulk.commit_group;");
    PTX("cp.async.bulk.wait_group 0;");
    wait(&landed, 0);
  }
  __syncthreads();
  for (int i = threadIdx.x; i < kSharedBytes; i += blockDim.x) contents[i] = memory[i];
}

int bytes_of(const Case& c) {
  constexpr int kSizes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  int bytes = c.interleave != 0 ? 8 << c.interleave : kSizes[c.type];
  if (!c.window.lower.empty()) return bytes * (c.interleave != 0 ? 1 : c.box[0]) * c.box[1];
  for (size_t i = 0; i < c.box.size(); ++i) {
    const int step = i == 0 && c.interleave == 0 ? 1 : c.steps[i];
    if (c.interleave == 0 || i + 2 != c.box.size()) bytes *= (c.box[i] + step - 1) / step;
  }
  return bytes;
}

/// Whole numbers show where they came from. Floats get every kind of value, with ties for tf32.
void fill(uint8_t* memory, int bytes, int type, uint32_t seed) {
  for (int i = 0; i < bytes / 4; ++i) {
    seed = seed * 1664525 + 1013904223;
    uint32_t word =
        type < f16 ? (2 * i + 1) << 16 | 2 * i | (bytes == kSharedBytes ? 0x80008000 : 0) : seed ^ seed >> 15;
    if (type >= f32_ftz && i % 8 == 0) word = (word & ~0x1fffU) | 0x1000;
    if (type >= f32 && i % 16 == 1) word &= 0x807fffff;
    memcpy(memory + 4 * i, &word, 4);
  }
}

CUresult encode(const Case& c, void* tensor, CUtensorMap* map) {
  const cuuint64_t unused = 0, *strides = c.strides.empty() ? &unused : c.strides.data();
  const auto with_box = [&](auto encoder, auto... box) {
    return encoder(map, CUtensorMapDataType(c.type), c.extents.size(), tensor, c.extents.data(), strides, box...,
                   c.steps.data(), CUtensorMapInterleave(c.interleave), CUtensorMapSwizzle(c.swizzle),
                   CU_TENSOR_MAP_L2_PROMOTION_NONE, CUtensorMapFloatOOBfill(c.fill));
  };
  if (c.window.lower.empty()) return with_box(DRIVER(cuTensorMapEncodeTiled), c.box.data());
  return with_box(DRIVER(cuTensorMapEncodeIm2col), c.window.lower.data(), c.window.upper.data(), c.box[0], c.box[1]);
}

void run(const Case& c, const char* file) {
  uint8_t *tensor = managed<uint8_t>(kGlobalBytes), *contents = managed<uint8_t>(kSharedBytes);
  fill(tensor, kGlobalBytes, c.type, 1);
  fill(contents, kSharedBytes, c.type, 2);
  CUtensorMap map;
  const CUresult encoded = encode(c, tensor, &map);
  Corner corner{};
  std::copy(c.corner.begin(), c.corner.end(), corner.at);
  std::copy(c.window.offsets.begin(), c.window.offsets.end(), corner.offsets);
  const bool im2col = c.window.lower.empty() == c.window.wrong_mode;
  if (encoded == CUDA_SUCCESS)
    copy<<<1, 128>>>(map, c.direction, im2col, c.extents.size(), corner, c.shared_offset, bytes_of(c), contents);
  const cudaError_t ran = cudaDeviceSynchronize();
  if (encoded != CUDA_SUCCESS || ran != cudaSuccess) {
    printf("%s %s\n", c.name, encoded != CUDA_SUCCESS ? "invalid" : cudaGetErrorName(ran));
    return;
  }
  const std::string changed =
      c.direction == load ? std::string(contents, contents + kSharedBytes) : std::string(tensor, tensor + kGlobalBytes);
  uint32_t hash = 2166136261;
  for (const uint8_t byte : changed) hash = (hash ^ byte) * 16777619;
  printf("%s %08x\n", c.name, hash);
  if (FILE* dump = file != nullptr ? fopen(file, "wb") : nullptr) {
    fwrite(changed.data(), 1, changed.size(), dump);
    fclose(dump);
  }
}

int main(int argc, char** argv) {
  for (const Case& c : kCases) {
    if (argc > 1 ? strcmp(argv[1], c.name) == 0 : strncmp(c.name, "refused", 7) != 0)
      run(c, argc > 2 ? argv[2] : nullptr);
  }
}
