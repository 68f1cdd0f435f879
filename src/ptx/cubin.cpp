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

[[noreturn]] void fail(std::string_view problem) {
  throw Error(fmt::format("the cubin is corrupt: {}; build it again", problem));
}

void require(bool succeeded) {
  if (!succeeded) fail(elf_errmsg(-1));
}

std::string_view bytes_of(Elf_Scn* section) {
  const Elf_Data* data = elf_rawdata(section, nullptr);
  require(data != nullptr);
  return data->d_buf == nullptr ? std::string_view()
                                : std::string_view(static_cast<const char*>(data->d_buf), data->d_size);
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
  if (cubin.size() < sizeof(Elf64_Ehdr) || cubin_size(cubin.data()) > cubin.size()) fail("it is cut short");
  elf_version(EV_CURRENT);
  std::string bytes(reinterpret_cast<const char*>(cubin.data()), cubin.size());  // libelf wants them writable
  const std::unique_ptr<Elf, decltype(&elf_end)> elf(elf_memory(bytes.data(), bytes.size()), elf_end);
  size_t names = 0;
  require(elf != nullptr && elf_getshdrstrndx(elf.get(), &names) == 0);

  std::vector<std::pair<std::string_view, std::string_view>> texts;  // with their names
  std::string_view to_ptx, to_source, strings;
  size_t total = 0;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf.get(), section)) != nullptr;) {
    GElf_Shdr header;
    require(gelf_getshdr(section, &header) != nullptr);
    const char* title = elf_strptr(elf.get(), names, header.sh_name);
    require(title != nullptr);
    const std::string_view name = title;
    if (name == ".nv_debug_line_sass") to_ptx = bytes_of(section);
    if (name == ".debug_line") to_source = bytes_of(section);
    if (name == ".debug_str") strings = bytes_of(section);
    if (!name.starts_with(".nv_debug_ptx_txt")) continue;
    total += texts.emplace_back(name, bytes_of(section)).second.size();
    if (total > cubin.size()) fail("its sections overlap");
  }

  const LineTable ptx_lines = read_line_table(to_ptx), source_lines = read_line_table(to_source);
  std::vector<std::string> units;
  for (const auto& [name, lines] : texts) {
    std::string text(lines);
    std::ranges::replace(text, '\0', '\n');
    units.push_back(restore_lines(text, name, ptx_lines, source_lines, strings));
  }
  return units;
}

}  // namespace heddle::ptx
