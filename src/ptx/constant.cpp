#include "ptx/constant.h"

#include <fmt/core.h>

#include <bit>
#include <charconv>
#include <limits>
#include <optional>

#include "ptx/input_limits.h"

namespace heddle::ptx {
namespace {

Constant truth(bool value) { return {Constant::Kind::s64, value ? 1U : 0U}; }
Constant real(double value) { return {Constant::Kind::f64, std::bit_cast<uint64_t>(value)}; }

template <class T, class... Base>
std::optional<T> whole_number(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<Constant> literal_value(std::string_view text) {
  const int prefix = text.size() > 2 && text[0] == '0' ? text[1] | ' ' : 0;
  if (prefix == 'f' || prefix == 'd') {
    const auto bits = whole_number<uint64_t>(text.substr(2), 16);
    if (!bits || text.size() != (prefix == 'f' ? 10 : 18)) return std::nullopt;
    return Constant{prefix == 'f' ? Constant::Kind::f32 : Constant::Kind::f64, *bits};
  }
  if (prefix != 'x' && text.find_first_of(".eE") != std::string_view::npos) {
    const auto value = whole_number<double>(text);
    return value ? std::optional(real(*value)) : std::nullopt;
  }
  const bool marked_unsigned = text.ends_with('U');
  if (marked_unsigned) text.remove_suffix(1);
  int base = text[0] == '0' ? 8 : 10;
  if (prefix == 'x' || prefix == 'b') {
    base = prefix == 'x' ? 16 : 2;
    text.remove_prefix(2);
  }
  const auto bits = whole_number<uint64_t>(text, base);
  if (!bits) return std::nullopt;
  return Constant{marked_unsigned || *bits >> 63 != 0 ? Constant::Kind::u64 : Constant::Kind::s64, *bits};
}

Constant parse_literal(Lexer& lexer) {
  if (lexer.accept("WARP_SZ")) return {Constant::Kind::s64, 32};
  const Token token = lexer.expect(Token::Kind::number, "a number");
  const auto value = literal_value(token.text);
  if (!value) lexer.fail(token, quoted(token.text) + " is not a number that PTX can hold");
  return *value;
}

/// C's; 0 for a token that is no binary operator.
int precedence(const Token& token) {
  if (token.kind != Token::Kind::punctuation) return 0;
  const bool doubled = token.text.size() == 2 && token.text[0] == token.text[1];
  switch (token.text[0]) {
    case '|': return doubled ? 1 : 3;
    case '&': return doubled ? 2 : 5;
    case '^': return 4;
    case '=':
    case '!': return token.text.size() == 2 ? 6 : 0;
    case '<':
    case '>': return doubled ? 8 : 7;
    case '+':
    case '-': return 9;
    case '*':
    case '/':
    case '%': return 10;
    default: return 0;
  }
}

template <class T>
std::optional<Constant> compare(std::string_view op, T a, T b) {
  if (op == "<") return truth(a < b);
  if (op == ">") return truth(a > b);
  if (op == "<=") return truth(a <= b);
  if (op == ">=") return truth(a >= b);
  if (op == "==") return truth(a == b);
  if (op == "!=") return truth(a != b);
  return std::nullopt;
}

std::optional<Constant> apply_to_reals(std::string_view op, double a, double b) {
  if (op == "+") return real(a + b);
  if (op == "-") return real(a - b);
  if (op == "*") return real(a * b);
  if (op == "/") return real(a / b);
  return compare(op, a, b);
}

std::optional<Constant> divide(Constant::Kind kind, uint64_t a, uint64_t b) {
  if (b == 0) return std::nullopt;
  if (kind == Constant::Kind::u64) return Constant{kind, a / b};
  const auto divisor = static_cast<int64_t>(b);
  return Constant{kind, divisor == -1 ? -a : static_cast<uint64_t>(static_cast<int64_t>(a) / divisor)};
}

std::optional<Constant> apply_to_integers(std::string_view op, Constant left, Constant right) {
  const Constant::Kind kind = left.kind == Constant::Kind::u64 ? Constant::Kind::u64 : right.kind;
  const uint64_t a = left.bits;
  const uint64_t b = right.bits;
  const auto signed_a = static_cast<int64_t>(a);
  if (op == "+") return Constant{kind, a + b};
  if (op == "-") return Constant{kind, a - b};
  if (op == "*") return Constant{kind, a * b};
  if (op == "/") return divide(kind, a, b);
  if (op == "%") return b == 0 ? std::nullopt : std::optional(Constant{Constant::Kind::s64, a % b});
  if (op == "&") return Constant{kind, a & b};
  if (op == "|") return Constant{kind, a | b};
  if (op == "^") return Constant{kind, a ^ b};
  if (op == "&&") return truth(a != 0 && b != 0);
  if (op == "||") return truth(a != 0 || b != 0);
  if (op == "<<") return Constant{left.kind, a << (b % 64)};
  if (op == ">>")
    return Constant{left.kind,
                    left.kind == Constant::Kind::u64 ? a >> (b % 64) : static_cast<uint64_t>(signed_a >> (b % 64))};
  return kind == Constant::Kind::u64 ? compare(op, a, b) : compare(op, signed_a, static_cast<int64_t>(b));
}

Constant negate(Constant value) {
  if (value.is_integer()) return {value.kind, -value.bits};
  return {value.kind, value.bits ^ (uint64_t{1} << (value.kind == Constant::Kind::f32 ? 31 : 63))};
}

Constant parse_conditional(Lexer& lexer, unsigned depth);

Constant parse_unary(Lexer& lexer, unsigned depth) {
  if (!lexer.at(Token::Kind::punctuation)) return parse_literal(lexer);
  const Token op = lexer.peek();
  if (depth > limits::nesting) lexer.fail(op, fmt::format("expressions may nest {} deep at most", limits::nesting));
  const auto integer_operand = [&] {
    const Constant operand = parse_unary(lexer, depth + 1);
    if (!operand.is_integer()) lexer.fail(op, "this operator needs an integer");
    return operand.bits;
  };
  if (lexer.accept("+")) return parse_unary(lexer, depth + 1);
  if (lexer.accept("-")) return negate(parse_unary(lexer, depth + 1));
  if (lexer.accept("!")) return truth(integer_operand() == 0);
  if (lexer.accept("~")) return {Constant::Kind::u64, ~integer_operand()};
  if (!lexer.accept("(")) lexer.fail_expected("a value");
  if (lexer.at(".s64") || lexer.at(".u64")) {
    const Constant::Kind kind = lexer.take().text == ".s64" ? Constant::Kind::s64 : Constant::Kind::u64;
    lexer.expect(")");
    return {kind, integer_operand()};
  }
  const Constant value = parse_conditional(lexer, depth + 1);
  lexer.expect(")");
  return value;
}

Constant parse_binary(Lexer& lexer, int weakest, unsigned depth) {
  Constant left = parse_unary(lexer, depth);
  while (precedence(lexer.peek()) >= weakest) {
    const Token op = lexer.take();
    const Constant right = parse_binary(lexer, precedence(op) + 1, depth);
    const auto result = left.is_integer() && right.is_integer()
                            ? apply_to_integers(op.text, left, right)
                            : apply_to_reals(op.text, left.as_double(), right.as_double());
    if (!result) lexer.fail(op, quoted(op.text) + " has no value for these operands");
    left = *result;
  }
  return left;
}

Constant parse_conditional(Lexer& lexer, unsigned depth) {
  if (depth > limits::nesting)
    lexer.fail(lexer.peek(), fmt::format("expressions may nest {} deep at most", limits::nesting));
  const Constant condition = parse_binary(lexer, 1, depth);
  if (!lexer.accept("?")) return condition;
  const Constant if_true = parse_conditional(lexer, depth + 1);
  lexer.expect(":");
  const Constant if_false = parse_conditional(lexer, depth + 1);
  return condition.bits != 0 ? if_true : if_false;
}

}  // namespace

double Constant::as_double() const {
  switch (kind) {
    case Constant::Kind::s64: return static_cast<double>(static_cast<int64_t>(bits));
    case Constant::Kind::u64: return static_cast<double>(bits);
    case Constant::Kind::f32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case Constant::Kind::f64: break;
  }
  return std::bit_cast<double>(bits);
}

Constant parse_constant(Lexer& lexer) { return parse_conditional(lexer, 0); }

uint64_t parse_integer(Lexer& lexer) {
  const Token start = lexer.peek();
  const Constant value = parse_constant(lexer);
  if (!value.is_integer()) lexer.fail(start, "expected an integer");
  return value.bits;
}

int64_t parse_offset(Lexer& lexer) {
  return lexer.at("+") || lexer.at("-") ? static_cast<int64_t>(parse_integer(lexer)) : 0;
}

uint32_t parse_count(Lexer& lexer) {
  const Token start = lexer.peek();
  const Constant value = parse_literal(lexer);
  if (!value.is_integer() || value.bits > std::numeric_limits<uint32_t>::max())
    lexer.fail(start, "expected an integer that fits in 32 bits");
  return static_cast<uint32_t>(value.bits);
}

}  // namespace heddle::ptx
