#include "report/source_text.h"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <clocale>
#include <cwchar>
#include <filesystem>
#include <map>

#include "support/files.h"

namespace heddle {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxSourceBytes = size_t{64} << 20;
constexpr size_t kMaxExcerpt = 200;  // characters
constexpr char32_t kReplacement = U'\uFFFD';

std::u32string characters(std::string_view text) {
  using boost::locale::utf::utf_traits;
  std::u32string result;
  for (auto next = text.begin(); next != text.end();) {
    const auto start = next;
    const char32_t c = utf_traits<char>::decode(next, text.end());
    const bool valid = boost::locale::utf::is_valid_codepoint(c);
    if (!valid) next = start + 1;
    result += valid ? c : kReplacement;
  }
  return result;
}

bool steers(char32_t c) {
  const bool reorders = (c >= 0x202a && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
  return c < 0x20 || (c >= 0x7f && c < 0xa0) || reorders;
}

std::string printable(std::u32string_view text) {
  std::u32string safe;
  for (const char32_t c : text) safe += c == '\t' ? U"    " : std::u32string(1, steers(c) ? kReplacement : c);
  return boost::locale::conv::utf_to_utf<char>(safe);
}

size_t cells(std::u32string_view text) {
  [[maybe_unused]] static const char* const locale = std::setlocale(LC_CTYPE, "C.UTF-8");
  size_t total = 0;
  for (const char32_t c : characters(printable(text))) total += std::abs(wcwidth(static_cast<wchar_t>(c)));
  return total;
}

/// Up to the semicolon, a comment, an opening brace, or the bracket that closes around the start.
size_t statement_end(std::u32string_view line, size_t start) {
  int depth = 0;
  size_t end = start;
  for (; end < line.size(); ++end) {
    const char32_t c = line[end];
    depth += static_cast<int>(c == '(' || c == '[') - static_cast<int>(c == ')' || c == ']');
    if (depth < 0 || (depth == 0 && (c == ';' || c == '{' || c == '}')) || line.substr(end).starts_with(U"//")) break;
  }
  while (end > start && (line[end - 1] == ' ' || line[end - 1] == '\t')) --end;
  return end;
}

/// The end of the last statement on the line.
size_t code_end(std::u32string_view line, size_t start) {
  for (size_t end = statement_end(line, start);;) {
    const size_t next = std::min(line.find_first_not_of(U" \t;{}", end), line.size());
    const size_t next_end = statement_end(line, next);
    if (next_end == next || line.substr(next).starts_with(U"/*")) return end;
    end = next_end;
  }
}

/// Past any blanks and comments.
size_t next_token(std::string_view line, size_t offset) {
  while (true) {
    offset = std::min(line.find_first_not_of(" \t", offset), line.size());
    const size_t close = line.substr(offset).starts_with("/*") ? line.find("*/", offset + 2) : std::string_view::npos;
    if (close == std::string_view::npos) return offset;
    offset = close + 2;
  }
}

bool starts_name(std::string_view line, size_t offset) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  return offset < line.size() && (in_name(line[offset]) || line[offset] == '*') &&
         (offset == 0 || !in_name(line[offset - 1]));
}

/// nvcc counts bytes in the preprocessed line, where the first token keeps its place and each later run of blanks and
/// comments is one space. Other compilers count them in the line as it is written.
size_t offset_of(std::string_view line, uint32_t column) {
  const size_t first = next_token(line, 0);
  size_t offset = first;
  for (size_t seen = first + 1; seen < column && offset < line.size(); ++seen) {
    offset = std::max(offset + 1, next_token(line, offset));
  }
  if (starts_name(line, offset)) return offset;
  return column > first && starts_name(line, column - 1) ? column - 1 : first;
}

std::vector<std::string> read_lines(const std::string& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return {};
  std::string bytes;
  try {
    bytes = read_file(path, kMaxSourceBytes);
  } catch (const Error&) {
    return {};  // the report then shows the place without the text
  }
  std::vector<std::string> lines;
  for (size_t start = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; start < bytes.size();) {
    const size_t end = std::min(bytes.find_first_of("\r\n", start), bytes.size());
    lines.push_back(bytes.substr(start, end - start));
    start = end + (bytes.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

}  // namespace

const std::vector<std::string>& source_lines(const std::string& path) {
  static std::map<std::string, std::vector<std::string>> files;
  const auto [file, is_new] = files.try_emplace(path);
  if (is_new) file->second = read_lines(path);
  return file->second;
}

std::string_view source_line(const std::string& path, uint32_t line) {
  const std::vector<std::string>& lines = source_lines(path);
  return line >= 1 && line <= lines.size() ? lines[line - 1] : std::string_view();
}

std::string shown_path(const std::string& path) {
  std::error_code error;
  static const fs::path folder = fs::current_path(error);
  const fs::path normal = fs::path(path).lexically_normal();
  const fs::path relative = normal.lexically_relative(folder);
  return relative.empty() || *relative.begin() == ".." ? normal : relative;
}

std::string printable(std::string_view text) { return printable(characters(text)); }

Excerpt excerpt(std::string_view line, uint32_t column) {
  std::u32string text = characters(line);
  const size_t offset = offset_of(line, column);
  size_t start = characters(line.substr(0, offset)).size();
  if (text.size() > kMaxExcerpt && start > kMaxExcerpt / 2) {
    text.replace(0, start - (kMaxExcerpt / 2) + 3, U"...");
    start = kMaxExcerpt / 2;
  }
  if (text.size() > kMaxExcerpt) text.replace(kMaxExcerpt, std::u32string::npos, U"...");
  const std::u32string_view view = text;
  // nvcc gives all the statements of a line the column of the first.
  const size_t end = offset == next_token(line, 0) ? code_end(view, start) : statement_end(view, start);
  return {printable(view), cells(view.substr(0, start)), std::max<size_t>(1, cells(view.substr(start, end - start)))};
}

std::string quoted_command(const std::vector<std::string>& words) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           std::string_view("_-+=.,/:@%").find(c) != std::string::npos;
  };
  std::string command;
  for (const std::string& word : words) {
    if (!command.empty()) command += ' ';
    const bool plain = !word.empty() && std::ranges::all_of(word, is_plain);
    command += plain ? word : "'" + boost::replace_all_copy(word, "'", R"('\'')") + "'";
  }
  return command;
}

}  // namespace heddle
