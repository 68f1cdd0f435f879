#include "ptx/line_table.h"

#include <dwarf.h>

#include <cstring>

namespace heddle::ptx {
namespace {

constexpr uint8_t kInlinedCall = 0x90;

struct Malformed {};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  size_t left() const { return rest_.size(); }
  std::string_view take(size_t count) {
    if (count > left()) throw Malformed{};
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  template <class T>
  T fixed() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string_view string() {
    const std::string_view text = take(rest_.find('\0'));
    take(1);
    return text;
  }
  uint64_t leb128(bool is_signed = false) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
      const auto byte = fixed<uint8_t>();
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return is_signed && byte >= 0x40 ? value | (~uint64_t{0} << (shift + 7)) : value;
    }
    throw Malformed{};
  }

 private:
  std::string_view rest_;
};

struct Header {
  uint8_t instruction_bytes = 0, line_range = 0, opcode_base = 0;
  int8_t line_base = 0;
  std::string_view operand_counts;
  std::vector<std::string> files;
  uint32_t first_name = 0;  // where the unit's names start in .debug_str
};

Header read_header(Reader in) {
  constexpr size_t kLongestPath = 4096;
  Header header{.instruction_bytes = in.fixed<uint8_t>()};
  in.take(1);
  header.line_base = in.fixed<int8_t>();
  header.line_range = in.fixed<uint8_t>();
  header.opcode_base = in.fixed<uint8_t>();
  if (header.line_range == 0 || header.opcode_base == 0) throw Malformed{};
  header.operand_counts = in.take(header.opcode_base - 1);
  std::vector<std::string> folders{""};
  for (std::string_view folder; !(folder = in.string()).empty();) folders.push_back(std::string(folder) + '/');
  for (std::string_view name; !(name = in.string()).empty();) {
    const uint64_t folder = in.leb128();
    if (folder >= folders.size() || folders[folder].size() + name.size() > kLongestPath) throw Malformed{};
    header.files.push_back((name.starts_with('/') ? "" : folders[folder]) + std::string(name));
    in.leb128();
    in.leb128();
  }
  if (in.left() >= sizeof header.first_name) header.first_name = in.fixed<uint32_t>();
  return header;
}

void run_program(Reader in, const Header& header, LineTable& table) {
  LineRow row;
  std::vector<LineRow> rows;
  const auto advance = [&](uint64_t instructions) { row.address += instructions * header.instruction_bytes; };
  const auto extend = [&](Reader operation) {
    const auto opcode = operation.fixed<uint8_t>();
    if (opcode == DW_LNE_set_address) row.address = operation.fixed<uint64_t>();
    if (opcode == kInlinedCall) {
      row.caller = operation.leb128();
      row.function = header.first_name + operation.leb128();
    }
    if (opcode != DW_LNE_end_sequence) return;
    table.sequences.push_back({table.files.size(), row.address, std::move(rows)});
    rows.clear();
    row = {};
  };
  while (in.left() != 0) {
    const auto opcode = in.fixed<uint8_t>();
    if (opcode >= header.opcode_base) {
      advance((opcode - header.opcode_base) / header.line_range);
      row.line += header.line_base + ((opcode - header.opcode_base) % header.line_range);
      rows.push_back(row);
      continue;
    }
    switch (opcode) {
      case 0: extend(Reader(in.take(in.leb128()))); break;
      case DW_LNS_copy: rows.push_back(row); break;
      case DW_LNS_advance_pc: advance(in.leb128()); break;
      case DW_LNS_advance_line: row.line += in.leb128(true); break;
      case DW_LNS_set_file: row.file = in.leb128(); break;
      case DW_LNS_const_add_pc: advance((UINT8_MAX - header.opcode_base) / header.line_range); break;
      case DW_LNS_fixed_advance_pc: row.address += in.fixed<uint16_t>(); break;
      default:
        for (uint8_t count = header.operand_counts[opcode - 1]; count != 0; --count) in.leb128();
    }
  }
}

}  // namespace

LineTable read_line_table(std::string_view section) try {
  LineTable table;
  for (Reader in(section); in.left() != 0;) {
    Reader unit(in.take(in.fixed<uint32_t>()));
    if (unit.fixed<uint16_t>() > 3) return {};
    Header header = read_header(Reader(unit.take(unit.fixed<uint32_t>())));
    run_program(unit, header, table);
    table.files.push_back(std::move(header.files));
  }
  return table;
} catch (const Malformed&) {
  return {};
}

}  // namespace heddle::ptx
