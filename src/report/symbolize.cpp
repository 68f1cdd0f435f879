#include "report/symbolize.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <utility>

#include "support/demangle.h"

namespace heddle {
namespace {

std::string function_name(Dwarf_Die* die) {
  for (const unsigned key : {DW_AT_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(die, key, &attribute))) return demangle(name);
  }
  return {};
}

uint32_t number(Dwarf_Die* die, unsigned key) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, key, &attribute), &value);
  return value;
}

std::string full_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
  return *file == '/' || folder == nullptr ? file : fmt::format("{}/{}", folder, file);
}

/// The function around an address and those inlined into it there, outermost first.
void find_functions(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& found) {
  Dwarf_Die die;
  const size_t before = found.size();
  for (int end = dwarf_child(parent, &die); end == 0 && found.size() == before; end = dwarf_siblingof(&die, &die)) {
    const int tag = dwarf_tag(&die);
    const bool covers = dwarf_haspc(&die, address) == 1;
    if (covers && (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine)) found.push_back(die);
    // A lambda is described inside the function that defines it, which does not cover it.
    if (covers || found.empty()) find_functions(&die, address, found);
  }
}

/// Columns are left out: the host compiler sees source that nvcc has rewritten.
std::vector<Frame> frames_in(Dwarf_Die* unit, Dwarf_Addr address) {
  Dwarf_Line* row = dwarf_getsrc_die(unit, address);
  int line = 0;
  Dwarf_Files* files = nullptr;
  if (row == nullptr || dwarf_lineno(row, &line) != 0 || dwarf_getsrcfiles(unit, &files, nullptr) != 0) return {};
  Frame frame{.file = full_path(unit, dwarf_linesrc(row, nullptr, nullptr)), .line = static_cast<uint32_t>(line)};

  std::vector<Dwarf_Die> functions;
  find_functions(unit, address, functions);
  if (functions.empty()) return {frame};
  std::vector<Frame> frames;
  for (auto die = functions.rbegin(); die != functions.rend(); ++die) {
    frame.function = function_name(&*die);
    frames.push_back(frame);
    frame = {.file = full_path(unit, dwarf_filesrc(files, number(&*die, DW_AT_call_file), nullptr, nullptr)),
             .line = number(&*die, DW_AT_call_line)};
  }
  return frames;
}

class Binary {
 public:
  explicit Binary(const std::string& path) {
    module_ = dwfl_report_elf(session_.get(), path.c_str(), path.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
  }

  const std::vector<Frame>& frames_at(uint64_t address) {
    const auto [entry, is_new] = known_.try_emplace(address);
    if (is_new && module_ != nullptr) entry->second = look_up(address);
    return entry->second;
  }

 private:
  std::vector<Frame> look_up(uint64_t address) {
    std::vector<Frame> frames;
    // Units are asked one by one, because clang writes no index of addresses.
    Dwarf_Addr bias = 0;
    for (Dwarf_Die* unit = nullptr; frames.empty() && (unit = dwfl_module_nextcu(module_, unit, &bias)) != nullptr;) {
      if (dwarf_haspc(unit, address - bias) == 1) frames = frames_in(unit, address - bias);
    }
    if (const char* symbol = dwfl_module_addrname(module_, address)) {
      if (frames.empty()) frames.emplace_back();
      frames.back().function = demangle(symbol);
    }
    return frames;
  }

  // Only the binary's own debug information is used; the standard search may go to the network.
  static constexpr Dwfl_Callbacks kCallbacks{.find_debuginfo = [](auto...) { return -1; }};
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{dwfl_begin(&kCallbacks), dwfl_end};
  Dwfl_Module* module_ = nullptr;
  std::map<uint64_t, std::vector<Frame>> known_;
};

bool is_system(const std::string& binary) {
  const std::string name = binary.substr(binary.rfind('/') + 1);
  return name.starts_with("libc.so") || name.starts_with("libstdc++") || name.starts_with("ld-linux");
}

/// nvcc gives each kernel a host function of the same name, at the kernel's own line, which calls the stub.
bool is_kernel_wrapper(const Frame& frame, const std::string& stub) {
  std::string_view name = qualified_name(frame.function);
  name = name.substr(0, name.find('<'));
  name.remove_prefix(name.rfind(':') + 1);
  return !stub.empty() && stub.find(fmt::format("{}{}", name.size(), name)) != std::string::npos;
}

void symbolize(std::vector<Frame>& stack, std::map<std::string, Binary>& binaries) {
  if (stack.empty() || stack.front().binary.empty()) return;
  std::vector<Frame> result;
  std::string stub;
  for (const Frame& raw : stack) {
    if (is_system(raw.binary)) continue;
    for (Frame frame : binaries.try_emplace(raw.binary, raw.binary).first->second.frames_at(raw.address)) {
      if (frame.function.find("__device_stub_") != std::string::npos) {
        stub += frame.function;
      } else if (!is_kernel_wrapper(frame, std::exchange(stub, "")) && frame.function != "_start") {
        // Without a line, the address is all that tells two calls apart.
        if (frame.file.empty()) frame = {.function = frame.function, .binary = raw.binary, .address = raw.address};
        result.push_back(std::move(frame));
      }
    }
  }
  if (!result.empty()) stack = std::move(result);
}

}  // namespace

void symbolize(Report& report) {
  std::map<std::string, Binary> binaries;
  for (Item& item : report.items) {
    if (item.standing == Standing::library) continue;
    symbolize(item.finding.launched_from, binaries);
    for (Site& site : item.finding.sites) symbolize(site.frames, binaries);
  }
}

}  // namespace heddle
