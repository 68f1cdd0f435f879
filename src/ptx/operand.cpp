#include "ptx/operand.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ptx/constant.h"

namespace heddle::ptx {
namespace {

/// Only tells a special register from an undeclared one; the decoder knows which exist and what they hold.
bool looks_special(std::string_view name) {
  static constexpr auto stems = std::to_array<std::string_view>({"%tid",
                                                                 "%ntid",
                                                                 "%ctaid",
                                                                 "%nctaid",
                                                                 "%lane",
                                                                 "%warpid",
                                                                 "%nwarpid",
                                                                 "%smid",
                                                                 "%nsmid",
                                                                 "%gridid",
                                                                 "%cluster",
                                                                 "%nclusterid",
                                                                 "%is_explicit_cluster",
                                                                 "%clock",
                                                                 "%pm",
                                                                 "%envreg",
                                                                 "%globaltimer",
                                                                 "%reserved_smem_",
                                                                 "%total_smem_size",
                                                                 "%aggr_smem_size",
                                                                 "%dynamic_smem_size",
                                                                 "%current_graph_exec"});
  return std::ranges::any_of(stems, [&](std::string_view stem) { return name.starts_with(stem); });
}

bool is_variable(const Operand& operand) {
  return operand.kind == Operand::Kind::local || operand.kind == Operand::Kind::symbol;
}

Operand immediate(Constant value) {
  if (value.is_integer()) return {.kind = Operand::Kind::integer, .bits = value.bits};
  return {.kind = value.kind == Constant::Kind::f32 ? Operand::Kind::f32 : Operand::Kind::f64, .bits = value.bits};
}

}  // namespace

Operand OperandParser::parse_guard() {
  const Token start = lexer_.peek();
  Operand guard = parse_scalar();
  if (guard.kind != Operand::Kind::reg || body_.registers[guard.index] != Type::pred)
    lexer_.fail(start, "a guard must be a predicate register");
  return guard;
}

std::vector<Operand> OperandParser::parse_operands(std::string_view opcode) {
  if (opcode == "call") return parse_call();
  if (opcode == "bra" || opcode == "brx") return parse_jump(opcode == "brx");
  std::vector<Operand> operands;
  if (lexer_.at(";")) return operands;
  operands.reserve(3);
  do {
    operands.push_back(parse_operand(opcode));
  } while (lexer_.accept(","));
  return operands;
}

std::vector<Operand> OperandParser::parse_jump(bool indexed) {
  std::vector<Operand> operands;
  if (indexed) {
    operands.push_back(parse_scalar());
    lexer_.expect(",");
  }
  Operand& target = operands.emplace_back(Operand{.kind = indexed ? Operand::Kind::targets : Operand::Kind::label});
  scopes_.refer_to_label(lexer_.expect(Token::Kind::word, "a label"), target.kind, &target.index);
  return operands;
}

std::vector<Operand> OperandParser::parse_call() {
  std::vector<Operand> operands;
  if (lexer_.accept("(")) {
    operands.push_back(parse_list(")"));
    lexer_.expect(",");
  }
  operands.push_back(parse_name());
  if (!lexer_.accept(",")) return operands;
  if (lexer_.accept("(")) {
    operands.push_back(parse_list(")"));
    if (!lexer_.accept(",")) return operands;
  }
  lexer_.expect(Token::Kind::word, "a prototype or a list of targets");
  return operands;
}

Operand OperandParser::parse_operand(std::string_view opcode) {
  if (lexer_.accept("[")) return parse_address();
  Operand operand = lexer_.accept("{") ? parse_list("}") : parse_scalar();
  if (is_variable(operand) && lexer_.at("[")) {
    operand = parse_element(std::move(operand));
    if (opcode == "mov" || opcode == "cvta") return operand;
    const int64_t offset = std::exchange(operand.offset, 0);
    return {.kind = Operand::Kind::address, .offset = offset, .items = {operand}};
  }
  if (is_variable(operand)) operand.offset = parse_offset(lexer_);
  if (!lexer_.accept("|")) return operand;
  return {.kind = Operand::Kind::pair, .items = {std::move(operand), parse_name()}};
}

Operand OperandParser::parse_scalar() {
  if (at_name(lexer_)) return parse_name();
  if (lexer_.at("!") || lexer_.at("-")) {
    Lexer after = lexer_;
    after.take();
    if (at_name(after)) {
      lexer_.take();
      Operand operand = parse_name();
      operand.negated = true;
      return operand;
    }
  }
  return immediate(parse_constant(lexer_));
}

Operand OperandParser::parse_name() {
  const Token name = lexer_.expect(Token::Kind::word, "a name");
  if (name.text == "_") return {};
  std::optional<Operand> operand = scopes_.find(name.text);
  if (!operand) return parse_outer_name(name);
  if (lexer_.at(Token::Kind::dotted) && operand->kind != Operand::Kind::local)
    return parse_selector(*std::move(operand));
  return *std::move(operand);
}

Operand OperandParser::parse_outer_name(const Token& name) {
  if (module_.variable_index.contains(name.text) || module_.function_index.contains(name.text))
    return {.kind = Operand::Kind::symbol, .name = name.text};
  if (!looks_special(name.text)) lexer_.fail(name, quoted(name.text) + " is not declared");
  return {.kind = Operand::Kind::special,
          .name = lexer_.at(Token::Kind::dotted) ? spanning(name.text, lexer_.take().text) : name.text};
}

Operand OperandParser::parse_selector(Operand whole) {
  const Token token = lexer_.take();
  const std::string_view selector = token.text.substr(1);
  if (whole.kind == Operand::Kind::reg && selector.size() > 1 && (selector[0] == 'b' || selector[0] == 'h')) {
    whole.name = selector;
    return whole;
  }
  const size_t position = selector.size() == 1 ? std::string_view("xyzwrgba").find(selector) : std::string_view::npos;
  if (position == std::string_view::npos || position % 4 >= whole.items.size())
    lexer_.fail(token, "the register has no part " + quoted(token.text));
  return whole.items[position % 4];
}

Operand OperandParser::parse_element(Operand array) {
  const Token open = lexer_.expect("[");
  if (at_name(lexer_)) lexer_.fail_unsupported(open, "an array indexed by a register");
  const auto global = module_.variable_index.find(array.name);
  if (array.kind == Operand::Kind::symbol && global == module_.variable_index.end())
    lexer_.fail(open, "a function has no elements");
  const Variable& variable =
      array.kind == Operand::Kind::local ? body_.variables[array.index] : module_.variables[global->second];
  array.offset = static_cast<int64_t>(parse_integer(lexer_) * (bits_of(variable.type) / 8));
  lexer_.expect("]");
  return array;
}

Operand OperandParser::parse_list(std::string_view close) {
  Operand list{.kind = Operand::Kind::list};
  if (lexer_.accept(close)) return list;
  do {
    list.items.push_back(parse_scalar());
  } while (lexer_.accept(","));
  lexer_.expect(close);
  return list;
}

Operand OperandParser::parse_address() {
  Operand address{.kind = Operand::Kind::address};
  address.items.push_back(at_name(lexer_) ? parse_name() : immediate({.bits = parse_integer(lexer_)}));
  address.offset = parse_offset(lexer_);
  while (lexer_.accept(",")) address.items.push_back(lexer_.accept("{") ? parse_list("}") : parse_scalar());
  lexer_.expect("]");
  return address;
}

}  // namespace heddle::ptx
