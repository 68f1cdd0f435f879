// PTX as a stream of tokens, with one of lookahead, and the errors that point into it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ptx/module.h"

namespace heddle::ptx {

struct Token {
  enum class Kind : uint8_t {
    end,
    word,    // ld, %r1, $L__BB0_1
    dotted,  // .global, .L2::128B, .2d
    number,
    string,  // with its quotes
    punctuation,
  };
  Kind kind = Kind::end;
  uint32_t line = 0;
  std::string_view text;
};

class Lexer {
 public:
  /// Reads `part` of the module's text, which starts on `line`.
  Lexer(const Module& module, std::string_view part, uint32_t line);

  const Token& peek() const { return next_; }
  bool at(Token::Kind kind) const { return next_.kind == kind; }
  bool at(std::string_view text) const { return next_.text == text; }
  Token take();
  bool accept(std::string_view text);
  Token expect(std::string_view text);
  Token expect(Token::Kind kind, std::string_view what);
  /// A string's value, with its escapes undone.
  std::string take_string();
  /// Passes over `{ ... }` without making tokens, and returns it.
  std::string_view skip_block();
  /// Passes over everything up to and including the next `;`.
  void skip_statement();

  [[noreturn]] void fail(const Token& where, std::string_view problem) const;
  [[noreturn]] void fail_expected(std::string_view what) const;
  [[noreturn]] void fail_unsupported(const Token& where, std::string_view what) const;

 private:
  void scan();
  void skip_blanks();
  bool skip_comment();
  void skip_string();
  void skip_word();
  void skip_number();
  char ahead(size_t distance) const { return distance < static_cast<size_t>(end_ - at_) ? at_[distance] : '\0'; }
  Token here() const { return {Token::Kind::punctuation, line_, {at_, 1}}; }
  std::string describe(const Token& where, std::string_view problem) const;

  const Module& module_;
  const char* at_;
  const char* end_;
  uint32_t line_;
  Token next_;
};

/// The text from the start of `first` to the end of `last`.
inline std::string_view spanning(std::string_view first, std::string_view last) {
  return {first.data(), last.data() + last.size()};
}

/// `text` in backquotes, shortened and made safe to print.
std::string quoted(std::string_view text);

}  // namespace heddle::ptx
