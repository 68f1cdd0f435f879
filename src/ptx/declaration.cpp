#include "ptx/declaration.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <vector>

#include "ptx/constant.h"
#include "ptx/input_limits.h"

namespace heddle::ptx {
namespace {

uint32_t element_bytes(Type type) { return (bits_of(type) + 7) / 8; }

uint32_t parse_alignment(Lexer& lexer) {
  const Token start = lexer.peek();
  const uint32_t align = parse_count(lexer);
  if (!std::has_single_bit(align)) lexer.fail(start, "an alignment must be a power of two");
  return align;
}

/// `.ptr .global .align 16` describes what a parameter points at, not the parameter.
void skip_pointee(Lexer& lexer) {
  accept_space(lexer);
  if (lexer.accept(".align")) parse_alignment(lexer);
}

/// The inside of `.attribute(...)`; says whether it holds `.managed`.
bool parse_attributes(Lexer& lexer) {
  bool managed = false;
  lexer.expect("(");
  do {
    if (lexer.at(".unified")) lexer.fail_unsupported(lexer.peek(), "the .unified attribute");
    lexer.expect(".managed");
    managed = true;
  } while (lexer.accept(","));
  lexer.expect(")");
  return managed;
}

class Initialiser {
 public:
  Initialiser(Lexer& lexer, Variable& variable, uint64_t& budget)
      : lexer_(lexer), variable_(variable), budget_(budget), element_(element_bytes(variable.type)) {}

  /// Fills the object at `offset`. `sizes` holds its size, that of its elements, and so on down to a scalar.
  /// Returns where the last element given ends.
  uint64_t parse(uint64_t offset, std::span<const uint64_t> sizes) {
    if (sizes.size() == 1) {
      parse_scalar(offset);
      return offset + element_;
    }
    lexer_.expect("{");
    uint64_t at = offset;
    while (!lexer_.at("}")) {
      if (at - offset >= sizes[0]) lexer_.fail(lexer_.peek(), "more initialisers than the array has elements");
      at = parse_element(at, sizes.subspan(1));
      if (!lexer_.accept(",")) break;
    }
    lexer_.expect("}");
    return at;
  }

 private:
  uint64_t parse_element(uint64_t offset, std::span<const uint64_t> sizes) {
    if (!lexer_.at("{")) return parse(offset, sizes.last(1));
    parse(offset, sizes);
    return offset + sizes[0];
  }

  void parse_scalar(uint64_t offset) {
    if (at_name(lexer_)) {
      parse_address(offset, 0, std::min(element_, 8U));
      return;
    }
    const Token start = lexer_.peek();
    const Constant value = parse_constant(lexer_);
    if (!lexer_.accept("(")) {
      store(offset, encode(value));
      return;
    }
    const int shift = std::countr_zero(value.bits) & 56;
    if (value.bits != uint64_t{0xff} << shift) lexer_.fail(start, "a mask must select one whole byte");
    if (at_name(lexer_)) {
      parse_address(offset, shift / 8, 1);
    } else {
      store(offset, (parse_integer(lexer_) >> shift) & 0xff);
    }
    lexer_.expect(")");
  }

  void parse_address(uint64_t offset, unsigned first_byte, unsigned size) {
    std::string_view symbol = lexer_.take().text;
    if (symbol == "generic" && lexer_.accept("(")) {
      symbol = lexer_.expect(Token::Kind::word, "a variable's name").text;
      lexer_.expect(")");
    }
    store(offset, 0);
    variable_.relocations.push_back(
        {offset, symbol, parse_offset(lexer_), static_cast<uint8_t>(first_byte), static_cast<uint8_t>(size)});
  }

  uint64_t encode(Constant value) const {
    if (variable_.type == Type::f64) return std::bit_cast<uint64_t>(value.as_double());
    const bool narrowed = variable_.type == Type::f32 || (element_ == 4 && !value.is_integer());
    if (narrowed && value.kind != Constant::Kind::f32)
      return std::bit_cast<uint32_t>(static_cast<float>(value.as_double()));
    return value.bits;
  }

  void store(uint64_t offset, uint64_t bits) {
    const uint64_t growth = offset + element_ - variable_.initial.size();
    if (growth > budget_)
      lexer_.fail(lexer_.peek(), fmt::format("initialisers may fill {} MiB at most", limits::initial_bytes >> 20));
    budget_ -= growth;
    variable_.initial.resize(offset + element_);
    std::memcpy(&variable_.initial[offset], &bits, std::min<size_t>(element_, sizeof bits));
  }

  Lexer& lexer_;
  Variable& variable_;
  uint64_t& budget_;
  uint32_t element_;
};

/// The sizes that Initialiser::parse takes. A first dimension left open gives a size of 0.
std::vector<uint64_t> parse_sizes(Lexer& lexer, const Specifiers& specifiers) {
  const Token start = lexer.peek();
  std::vector<uint64_t> sizes;
  while (lexer.accept("[")) {
    if (sizes.size() == limits::nesting)
      lexer.fail(start, fmt::format("an array may have {} dimensions at most", limits::nesting));
    sizes.push_back(sizes.empty() && lexer.at("]") ? 0 : parse_integer(lexer));
    if (sizes.size() > 1 && sizes.back() == 0) lexer.fail(start, "only an array's first dimension may be empty");
    lexer.expect("]");
  }
  if (specifiers.vector > 1) sizes.push_back(specifiers.vector);
  sizes.push_back(element_bytes(specifiers.type));
  for (size_t i = sizes.size() - 1; i-- > 0;) {
    if (sizes[i] > limits::variable_bytes / sizes[i + 1])
      lexer.fail(start, fmt::format("a variable may take {} GiB at most", limits::variable_bytes >> 30));
    sizes[i] *= sizes[i + 1];
  }
  return sizes;
}

}  // namespace

std::optional<Space> accept_space(Lexer& lexer) {
  if (lexer.accept(".global")) return Space::global;
  if (lexer.accept(".const")) return Space::constant;
  if (lexer.accept(".shared")) return Space::shared;
  if (lexer.accept(".local")) return Space::local;
  if (lexer.accept(".param")) return Space::param;
  return std::nullopt;
}

Linkage accept_linkage(Lexer& lexer) {
  if (lexer.accept(".visible")) return Linkage::visible;
  if (lexer.accept(".extern")) return Linkage::external;
  if (lexer.accept(".weak") || lexer.accept(".common")) return Linkage::weak;
  return Linkage::internal;
}

Specifiers parse_specifiers(Lexer& lexer) {
  Specifiers specifiers;
  std::optional<Type> type;
  while (lexer.at(Token::Kind::dotted)) {
    const Token token = lexer.take();
    const std::string_view word = token.text.substr(1);
    if (word == "align") {
      specifiers.align = parse_alignment(lexer);
    } else if (word == "v2" || word == "v4" || word == "v8") {
      specifiers.vector = word[1] - '0';
    } else if (word == "attribute") {
      specifiers.managed = parse_attributes(lexer);
    } else if (word == "ptr") {
      skip_pointee(lexer);
    } else if (word == "texref" || word == "samplerref" || word == "surfref") {
      lexer.fail_unsupported(token, "texture and surface references, which CUDA 12 removed; use objects");
    } else if (type) {
      lexer.fail(token, "expected a name, found " + quoted(token.text));
    } else {
      type = type_named(word);
      if (!type) lexer.fail(token, quoted(token.text) + " is not a type");
    }
  }
  if (!type) lexer.fail_expected("a type");
  specifiers.type = *type;
  return specifiers;
}

Variable parse_variable(Lexer& lexer, Space space, const Specifiers& specifiers, uint64_t& budget) {
  Variable variable{.name = lexer.expect(Token::Kind::word, "a name").text,
                    .space = space,
                    .type = specifiers.type,
                    .managed = specifiers.managed};
  if (lexer.at("<") && space != Space::param)
    lexer.fail_unsupported(lexer.peek(), "a range of names outside .reg and .param");
  variable.align = specifiers.align != 0 ? specifiers.align : element_bytes(specifiers.type) * specifiers.vector;
  variable.is_array = lexer.at("[");
  std::vector<uint64_t> sizes = parse_sizes(lexer, specifiers);
  variable.size = sizes[0];
  if (!lexer.at("=")) return variable;

  if (space != Space::global && space != Space::constant)
    lexer.fail(lexer.peek(), "only .global and .const variables may have initialisers");
  lexer.take();
  if (variable.size == 0) sizes[0] = limits::variable_bytes;
  const uint64_t end = Initialiser(lexer, variable, budget).parse(0, sizes);
  if (variable.size == 0) variable.size = (end + sizes[1] - 1) / sizes[1] * sizes[1];
  if (end > variable.size) lexer.fail(lexer.peek(), "more initialisers than the array has elements");
  return variable;
}

}  // namespace heddle::ptx
