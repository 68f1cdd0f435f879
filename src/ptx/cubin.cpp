#include "ptx/cubin.h"

#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <string_view>

#include "ptx/restore_lines.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

[[noreturn]] void fail_cubin(std::string_view problem) {
  throw Error(fmt::format("the cubin is corrupt: {}; build it again", problem));
}

void require(bool succeeded) {
  if (!succeeded) fail_cubin(elf_errmsg(-1));
}

std::string_view bytes_of(Elf_Scn* section) {
  const Elf_Data* data = elf_rawdata(section, nullptr);
  require(data != nullptr);
  return data->d_buf == nullptr ? std::string_view()
                                : std::string_view(static_cast<const char*>(data->d_buf), data->d_size);
}

class Cubin {
 public:
  explicit Cubin(std::span<const std::byte> image) : bytes_(reinterpret_cast<const char*>(image.data()), image.size()) {
    if (image.size() < sizeof(Elf64_Ehdr) || cubin_size(image.data()) > image.size()) fail_cubin("it is cut short");
    elf_version(EV_CURRENT);
    elf_.reset(elf_memory(bytes_.data(), bytes_.size()));
    require(elf_ != nullptr && elf_getshdrstrndx(elf_.get(), &names_) == 0);
  }

  std::string_view string_at(size_t table, size_t offset) const {
    const char* text = elf_strptr(elf_.get(), table, offset);
    require(text != nullptr);
    return text;
  }

  /// Calls `visit(name, header, section)`.
  template <class Visit>
  void for_each_section(Visit visit) const {
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
      GElf_Shdr header;
      require(gelf_getshdr(section, &header) != nullptr);
      visit(string_at(names_, header.sh_name), header, section);
    }
  }

 private:
  std::string bytes_;  // libelf wants them writable
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  size_t names_ = 0;
};

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  if (offset > bytes.size() || sizeof(T) > bytes.size() - offset) fail_cubin("a table is cut short");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

/// The records of a `.nv.info` section, as observed in the output of ptxas and nvlink.
struct Attribute {
  static constexpr uint8_t kHasPayload = 4;
  static constexpr uint8_t kFrameSize = 0x11, kStackSize = 0x12,
                           kRegisterCount = 0x2f;       // payload: a symbol's number, then the value
  static constexpr uint8_t kSetsRegisterCounts = 0x54;  // in a kernel's own section

  uint8_t format, kind;
  uint16_t size;
};

template <class Visit>
void for_each_attribute(std::string_view bytes, Visit visit) {
  for (size_t at = 0; at < bytes.size();) {
    const auto attribute = read_at<Attribute>(bytes, at);
    const size_t size = attribute.format == Attribute::kHasPayload ? attribute.size : 0;
    visit(attribute.kind, bytes.substr(at + sizeof attribute, size));
    at += sizeof attribute + size;
  }
}

}  // namespace

size_t cubin_size(const void* start) {
  Elf64_Ehdr header;
  std::memcpy(&header, start, sizeof header);
  // NVIDIA's tools put the two tables after all the sections.
  return std::max({sizeof header, header.e_shoff + (size_t{header.e_shnum} * header.e_shentsize),
                   header.e_phoff + (size_t{header.e_phnum} * header.e_phentsize)});
}

std::vector<std::string> recover_ptx(std::span<const std::byte> cubin) {
  const Cubin elf(cubin);
  std::vector<std::pair<std::string_view, std::string_view>> texts;  // with their names
  std::string_view to_ptx, to_source, strings;
  size_t total = 0;
  elf.for_each_section([&](std::string_view name, const GElf_Shdr& /*header*/, Elf_Scn* section) {
    if (name == ".nv_debug_line_sass") to_ptx = bytes_of(section);
    if (name == ".debug_line") to_source = bytes_of(section);
    if (name == ".debug_str") strings = bytes_of(section);
    if (!name.starts_with(".nv_debug_ptx_txt")) return;
    total += texts.emplace_back(name, bytes_of(section)).second.size();
    if (total > cubin.size()) fail_cubin("its sections overlap");
  });

  const LineTable ptx_lines = read_line_table(to_ptx), source_lines = read_line_table(to_source);
  std::vector<std::string> units;
  for (const auto& [name, lines] : texts) {
    std::string text(lines);
    std::ranges::replace(text, '\0', '\n');
    units.push_back(restore_lines(text, name, ptx_lines, source_lines, strings));
  }
  return units;
}

ResourceTable read_resources(std::span<const std::byte> cubin) {
  constexpr std::string_view kOfKernel = ".nv.info.";
  const Cubin elf(cubin);
  ResourceTable table;
  std::string_view symbols, attributes;
  size_t symbol_names = 0;
  elf.for_each_section([&](std::string_view name, const GElf_Shdr& header, Elf_Scn* section) {
    if (header.sh_type == SHT_SYMTAB) std::tie(symbols, symbol_names) = std::pair(bytes_of(section), header.sh_link);
    if (name == ".nv.info") attributes = bytes_of(section);
    if (!name.starts_with(kOfKernel)) return;
    for_each_attribute(bytes_of(section), [&](uint8_t kind, std::string_view /*payload*/) {
      if (kind == Attribute::kSetsRegisterCounts)
        table[std::string(name.substr(kOfKernel.size()))].sets_register_counts = true;
    });
  });
  for_each_attribute(attributes, [&](uint8_t kind, std::string_view payload) {
    if (kind != Attribute::kFrameSize && kind != Attribute::kStackSize && kind != Attribute::kRegisterCount) return;
    const auto symbol = read_at<Elf64_Sym>(symbols, read_at<uint32_t>(payload, 0) * sizeof(Elf64_Sym));
    Resources& resources = table[std::string(elf.string_at(symbol_names, symbol.st_name))];
    const auto value = read_at<uint32_t>(payload, sizeof(uint32_t));
    if (kind == Attribute::kFrameSize) resources.frame_bytes = value;
    if (kind == Attribute::kStackSize && value != UINT32_MAX) resources.stack_bytes = value;
    if (kind == Attribute::kRegisterCount) resources.registers = value;
  });
  return table;
}

}  // namespace heddle::ptx
