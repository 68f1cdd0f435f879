// NVIDIA publishes only the wrapper around a fat binary (fatbinary_section.h). The layouts below are as observed in
// the output of nvcc and clang, so every length in them is checked before it is used.
#include "ptx/image.h"

#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <tuple>

#include "ptx/cubin.h"
#include "ptx/input_limits.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

using Bytes = std::span<const std::byte>;

constexpr std::string_view wrapper_magic = "\xB1\x43\x62\x46";
constexpr std::string_view fat_binary_magic = "\x50\xED\x55\xBA";
constexpr std::string_view elf_magic = "\177ELF";
constexpr uint32_t newest_target = 90;

struct Wrapper {
  uint32_t magic, version;
  const void* image;
};

struct FatHeader {
  uint32_t magic;
  uint16_t version, header_size;
  uint64_t size;  // of the entries
};

struct EntryHeader {
  static constexpr uint16_t ptx = 1, cubin = 2;
  static constexpr uint64_t lz4 = 0x2000, zstd = 0x8000, arch_specific = 0x100000;

  uint16_t kind, version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_at;  // in the header: the offset and the length of the options for ptxas
  uint32_t unused_1;
  uint32_t target;
  uint64_t unused_2, flags, unused_3, plain_size;
};
static_assert(sizeof(EntryHeader) == 64);

struct Entry {
  EntryHeader header;
  Bytes whole_header, payload;
  ptrdiff_t position;
};

[[noreturn]] void fail_fat_binary(std::string_view problem) {
  throw Error(fmt::format("the fat binary is corrupt: {}; build it again", problem));
}

std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (offset > bytes.size() || size > bytes.size() - offset) fail_fat_binary("it is cut short");
  return bytes.subspan(offset, size);
}

template <class T>
T read(const void* start) {
  T value;
  std::memcpy(&value, start, sizeof value);
  return value;
}

template <class T>
T read(Bytes bytes) {
  return read<T>(slice(bytes, 0, sizeof(T)).data());
}

std::vector<Entry> entries_of(Bytes fat_binary) {
  const auto fat = read<FatHeader>(fat_binary);
  std::vector<Entry> entries;
  for (Bytes rest = slice(fat_binary, fat.header_size, fat.size); !rest.empty();) {
    const auto header = read<EntryHeader>(rest);
    if (header.header_size < sizeof header) fail_fat_binary("an entry's header is too small");
    entries.push_back({header, slice(rest, 0, header.header_size), slice(rest, header.header_size, header.padded_size),
                       std::ssize(entries)});
    rest = rest.subspan(header.header_size + header.padded_size);
  }
  return entries;
}

/// PTX runs on all later GPUs, a cubin on those of its major version, and code with an `a` only on its own.
bool runs_on(const EntryHeader& header, unsigned capability) {
  if ((header.flags & EntryHeader::arch_specific) != 0) return header.target == capability;
  return header.target <= capability && (header.kind == EntryHeader::ptx ||
                                         (header.kind == EntryHeader::cubin && header.target / 10 == capability / 10));
}

std::string options_of(const Entry& entry) {
  if (entry.header.options_at == 0) return "";
  const auto [offset, size] = read<std::array<uint32_t, 2>>(slice(entry.whole_header, entry.header.options_at, 8));
  return std::string(as_text(slice(entry.whole_header, offset, size)));
}

/// Greater is better: what the chosen GPU runs, PTX before cubins, then the newest target that the device runs, then
/// the oldest that it does not.
auto merit(const Entry& entry, std::optional<unsigned> capability) {
  const EntryHeader& header = entry.header;
  const bool fits = header.target <= newest_target;
  const bool specific = (header.flags & EntryHeader::arch_specific) != 0;
  return std::tuple(capability && runs_on(header, *capability), header.kind == EntryHeader::ptx, fits,
                    fits ? header.target : ~header.target, specific == fits, -entry.position);
}

std::string decompress_lz4(std::string_view packed, uint64_t plain_size) {
  constexpr uint64_t best_ratio = 255;
  if (packed.size() > limits::text_bytes || plain_size > packed.size() * best_ratio)
    fail_fat_binary("an entry's size is wrong");
  std::string plain(plain_size, '\0');
  const auto size = static_cast<int>(plain_size);
  if (LZ4_decompress_safe(packed.data(), plain.data(), static_cast<int>(packed.size()), size) != size)
    fail_fat_binary("an entry's LZ4 data does not decompress");
  return plain;
}

std::string decompress_zstd(std::string_view packed, uint64_t plain_size) {
  if (ZSTD_getFrameContentSize(packed.data(), packed.size()) != plain_size) fail_fat_binary("an entry's size is wrong");
  std::string plain(plain_size, '\0');
  if (ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size()) != plain_size)
    fail_fat_binary("an entry's zstd data does not decompress");
  return plain;
}

/// Takes the size of what it decompresses from `budget`.
std::string contents_of(const Entry& entry, uint64_t& budget) {
  const EntryHeader& header = entry.header;
  if ((header.flags & (EntryHeader::lz4 | EntryHeader::zstd)) == 0) return std::string(as_text(entry.payload));
  if (header.plain_size > budget)
    throw Error(fmt::format("a fat binary may decompress to {} MiB at most", limits::text_bytes >> 20));
  budget -= header.plain_size;
  const std::string_view packed = as_text(slice(entry.payload, 0, header.compressed_size));
  return (header.flags & EntryHeader::zstd) != 0 ? decompress_zstd(packed, header.plain_size)
                                                 : decompress_lz4(packed, header.plain_size);
}

std::string up_to_nul(std::string text) {
  text.resize(std::min(text.find('\0'), text.size()));
  return text;
}

std::vector<std::string> units_of_fat_binary(Bytes fat_binary, std::optional<unsigned> capability) {
  std::vector<Entry> entries = entries_of(fat_binary);
  std::ranges::sort(entries, std::greater{}, [&](const Entry& entry) { return merit(entry, capability); });
  uint64_t budget = limits::text_bytes;
  for (const Entry& entry : entries) {
    if (entry.header.kind == EntryHeader::ptx) return {up_to_nul(contents_of(entry, budget))};
    if (entry.header.kind != EntryHeader::cubin) continue;
    const std::string cubin = contents_of(entry, budget);
    std::vector<std::string> units = recover_ptx(std::as_bytes(std::span(cubin)));
    if (!units.empty()) return units;
  }
  return {};
}

}  // namespace

Bytes image_at(const void* start) {
  // Text may be shorter than a magic number, and strncmp stops at its end.
  const auto* text = static_cast<const char*>(start);
  const auto starts_with = [&](std::string_view magic) { return std::strncmp(text, magic.data(), magic.size()) == 0; };
  if (starts_with(wrapper_magic)) return image_at(read<Wrapper>(start).image);
  const auto* bytes = static_cast<const std::byte*>(start);
  if (starts_with(elf_magic)) return {bytes, cubin_size(start)};
  if (!starts_with(fat_binary_magic)) return {bytes, std::strlen(text)};
  const auto fat = read<FatHeader>(start);
  return {bytes, fat.header_size + fat.size};
}

std::vector<std::string> extract_ptx(Bytes image, std::optional<unsigned> capability) {
  const std::string_view text = as_text(image);
  if (text.starts_with(fat_binary_magic)) return units_of_fat_binary(image, capability);
  if (text.starts_with(elf_magic)) return recover_ptx(image);
  return {up_to_nul(std::string(text))};
}

bool is_text(Bytes image) {
  return !as_text(image).starts_with(fat_binary_magic) && !as_text(image).starts_with(elf_magic);
}

Loadable loadable_in(Bytes image, unsigned capability) {
  // Whoever loads a bare cubin has made it for the device that they found.
  if (!as_text(image).starts_with(fat_binary_magic)) return {.runs = true, .cubin = std::string(as_text(image))};
  std::vector<Entry> entries = entries_of(image);
  std::erase_if(entries, [&](const Entry& entry) { return !runs_on(entry.header, capability); });
  std::ranges::sort(entries, {}, [](const Entry& entry) {
    return std::tuple(entry.header.target, entry.header.flags & EntryHeader::arch_specific, entry.position);
  });
  Loadable loadable{.runs = !entries.empty()};
  const Entry* cubin = nullptr;
  for (const Entry& entry : entries) {
    if (entry.header.kind == EntryHeader::cubin) cubin = &entry;
    if (entry.header.kind == EntryHeader::ptx) loadable.ptxas_options = up_to_nul(options_of(entry));
  }
  uint64_t budget = limits::text_bytes;
  if (cubin != nullptr) loadable.cubin = contents_of(*cubin, budget);
  return loadable;
}

}  // namespace heddle::ptx
