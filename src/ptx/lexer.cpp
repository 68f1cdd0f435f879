#include "ptx/lexer.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/error.h"

namespace heddle::ptx {
namespace {

constexpr size_t excerpt_reach = 60;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }

constexpr auto word_characters = [] {
  std::array<bool, 256> table{};
  for (int c = 0; c < 128; ++c)
    table[c] = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '$';
  return table;
}();

bool in_word(char c) { return word_characters[static_cast<unsigned char>(c)]; }

bool is_pair(char first, char second) {
  if (second == '=') return first == '<' || first == '>' || first == '=' || first == '!';
  return first == second && (first == '<' || first == '>' || first == '&' || first == '|');
}

/// One character for each byte, so that a caret below still lines up.
std::string printable(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c == '\t' || c == '\r') c = ' ';
    if (c < ' ' || c > '~') c = '?';
  }
  return result;
}

}  // namespace

std::string quoted(std::string_view text) {
  return fmt::format("`{}{}`", printable(text.substr(0, excerpt_reach)), text.size() > excerpt_reach ? "..." : "");
}

Lexer::Lexer(const Module& module, std::string_view part, uint32_t line)
    : module_(module), at_(part.data()), end_(part.data() + part.size()), line_(line) {
  scan();
}

Token Lexer::take() {
  const Token token = next_;
  scan();
  return token;
}

bool Lexer::accept(std::string_view text) {
  if (!at(text)) return false;
  scan();
  return true;
}

Token Lexer::expect(std::string_view text) {
  if (!at(text)) fail_expected(quoted(text));
  return take();
}

Token Lexer::expect(Token::Kind kind, std::string_view what) {
  if (!at(kind)) fail_expected(what);
  return take();
}

std::string Lexer::take_string() {
  std::string_view rest = expect(Token::Kind::string, "a string").text.substr(1);
  rest.remove_suffix(1);
  std::string value;
  while (!rest.empty()) {
    const bool escaped = rest[0] == '\\';
    if (escaped) rest.remove_prefix(1);
    const size_t octal_digits = escaped ? std::min({rest.find_first_not_of("01234567"), rest.size(), size_t{3}}) : 0;
    int code = octal_digits == 0 ? rest[0] : 0;
    for (const char digit : rest.substr(0, octal_digits)) code = (code * 8) + (digit - '0');
    value += static_cast<char>(code);
    rest.remove_prefix(std::max<size_t>(octal_digits, 1));
  }
  return value;
}

std::string_view Lexer::skip_block() {
  if (!at("{")) fail_expected("`{`");
  const Token open = next_;
  for (size_t depth = 1; depth > 0;) {
    if (at_ == end_) fail(open, "this `{` is never closed");
    switch (*at_) {
      case '\n': ++line_; break;
      case '{': ++depth; break;
      case '}': --depth; break;
      case '"': skip_string(); continue;
      case '/':
        if (skip_comment()) continue;
        break;
      default: break;
    }
    ++at_;
  }
  const std::string_view block(open.text.data(), at_);
  scan();
  return block;
}

void Lexer::skip_statement() {
  while (!accept(";")) {
    if (at(Token::Kind::end)) fail_expected("`;`");
    scan();
  }
}

bool Lexer::skip_comment() {
  if (ahead(1) == '/') {
    at_ = std::find(at_, end_, '\n');
    return true;
  }
  if (ahead(1) != '*') return false;
  const size_t close = std::string_view(at_, end_).find("*/", 2);
  if (close == std::string_view::npos) fail(here(), "this comment is never closed");
  line_ += static_cast<uint32_t>(std::count(at_, at_ + close, '\n'));
  at_ += close + 2;
  return true;
}

void Lexer::skip_blanks() {
  while (at_ != end_) {
    if (*at_ == ' ' || (*at_ >= '\t' && *at_ <= '\r')) {
      line_ += *at_++ == '\n' ? 1 : 0;
    } else if (*at_ != '/' || !skip_comment()) {
      return;
    }
  }
}

void Lexer::skip_string() {
  const Token open = here();
  for (++at_; ahead(0) != '"'; ++at_) {
    if (ahead(0) == '\\') ++at_;
    if (at_ == end_ || *at_ == '\n') fail(open, "this string is never closed");
  }
  ++at_;
}

void Lexer::skip_word() {
  ++at_;
  while (at_ != end_ && in_word(*at_)) ++at_;
}

void Lexer::skip_number() {
  const bool decimal = !in_word(ahead(1)) || is_digit(ahead(1)) || (ahead(1) | ' ') == 'e';
  skip_word();
  if (!decimal) return;
  if (ahead(0) == '.') skip_word();
  if ((at_[-1] | ' ') == 'e' && (ahead(0) == '+' || ahead(0) == '-')) skip_word();
}

void Lexer::scan() {
  const char* previous_end = at_;
  skip_blanks();
  const char* start = at_;
  const char c = ahead(0);
  // The dot of `tex.2d` starts a modifier; that of `mov.f32 x, .5` starts a number.
  const bool follows_name = start == previous_end && (at(Token::Kind::word) || at(Token::Kind::dotted));
  Token::Kind kind = Token::Kind::punctuation;
  if (at_ == end_) {
    kind = Token::Kind::end;
  } else if (is_digit(c) || (c == '.' && is_digit(ahead(1)) && !follows_name)) {
    kind = Token::Kind::number;
    skip_number();
  } else if (in_word(c) || (c == '%' && in_word(ahead(1)))) {
    kind = Token::Kind::word;
    skip_word();
  } else if (c == '.' && in_word(ahead(1))) {
    kind = Token::Kind::dotted;
    for (skip_word(); ahead(0) == ':' && ahead(1) == ':'; skip_word()) ++at_;
  } else if (c == '"') {
    kind = Token::Kind::string;
    skip_string();
  } else {
    at_ += is_pair(c, ahead(1)) ? 2 : 1;
  }
  next_ = {kind, line_, {start, at_}};
}

std::string Lexer::describe(const Token& where, std::string_view problem) const {
  const std::string_view text = module_.text;
  const auto offset = static_cast<size_t>(where.text.data() - text.data());
  const size_t line_start = text.substr(0, offset).rfind('\n') + 1;
  const size_t column = offset - line_start;
  const size_t before = std::min(column, excerpt_reach);
  std::string_view excerpt = text.substr(offset - before, before + excerpt_reach);
  excerpt = excerpt.substr(0, excerpt.find_first_of("\r\n", before));
  return fmt::format("{}:{}:{}: {}\n  {}\n  {}^", module_.name, where.line, column + 1, problem, printable(excerpt),
                     std::string(before, ' '));
}

void Lexer::fail(const Token& where, std::string_view problem) const {
  throw Error("malformed PTX: " + describe(where, problem));
}

void Lexer::fail_expected(std::string_view what) const {
  const std::string found = at(Token::Kind::end) ? "the end of the text" : quoted(next_.text);
  fail(next_, fmt::format("expected {}, found {}", what, found));
}

void Lexer::fail_unsupported(const Token& where, std::string_view what) const {
  throw Unsupported(describe(where, what));
}

}  // namespace heddle::ptx
