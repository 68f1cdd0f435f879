// The statements of a function's body.
#include <array>
#include <bit>
#include <deque>
#include <map>
#include <utility>

#include "ptx/constant.h"
#include "ptx/declaration.h"
#include "ptx/input_limits.h"
#include "ptx/lexer.h"
#include "ptx/module.h"
#include "ptx/operand.h"
#include "ptx/scopes.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

class BodyParser {
 public:
  BodyParser(const Module& module, const Function& function)
      : module_(module),
        function_(function),
        lexer_(module, function.body_text, function.body_line),
        scopes_(lexer_, body_),
        operands_(lexer_, module, body_, scopes_) {}

  Body parse() && {
    scopes_.open(lexer_.peek());
    declare_parameters();
    scopes_.open(lexer_.expect("{"));
    while (!lexer_.at(Token::Kind::end)) parse_statement();
    scopes_.close();
    store_results(std::nullopt);
    return std::move(body_);
  }

 private:
  using Position = std::array<uint32_t, 3>;  // file, line, column

  void declare_parameters() {
    for (const Variable& result : function_.results)
      if (auto reg = declare_parameter(result)) result_stores_.push_back(transfer("st", {last_variable(), *reg}));
    for (const Variable& parameter : function_.parameters)
      if (auto reg = declare_parameter(parameter))
        body_.instructions.push_back(transfer("ld", {*reg, last_variable()}));
  }

  /// Returns the register that stands for a .reg parameter.
  std::optional<Operand> declare_parameter(const Variable& parameter) {
    const Token name{Token::Kind::word, function_.body_line, parameter.name};
    body_.variables.push_back(parameter);
    if (!parameter.in_register) {
      scopes_.declare_variable(name, body_.variables.size() - 1);
      return std::nullopt;
    }
    scopes_.declare_register(name, {.type = parameter.type}, std::nullopt);
    return scopes_.find(parameter.name);
  }

  Operand last_variable() const {
    const auto index = static_cast<uint32_t>(body_.variables.size() - 1);
    return {.kind = Operand::Kind::address, .items = {{.kind = Operand::Kind::local, .index = index}}};
  }

  /// A copy between the last variable declared and its register.
  Instruction transfer(std::string_view opcode, std::vector<Operand> operands) const {
    static constexpr auto types = std::to_array<std::string_view>({"b8", "b16", "b32", "b64", "b128"});
    const Variable& variable = body_.variables.back();
    return {.text = variable.name,
            .opcode = opcode,
            .modifiers = {"param", types.at(std::countr_zero(bits_of(variable.type) / 8))},
            .operands = std::move(operands),
            .line = function_.body_line};
  }

  void store_results(const std::optional<Operand>& guard) {
    for (const Instruction& store : result_stores_) body_.instructions.emplace_back(store).guard = guard;
  }

  void parse_statement() {
    if (lexer_.at(Token::Kind::dotted)) {
      parse_directive();
    } else if (lexer_.at("{")) {
      scopes_.open(lexer_.take());
    } else if (lexer_.accept("}")) {
      scopes_.close();
    } else if (!lexer_.accept(";")) {
      parse_label_or_instruction();
    }
  }

  void parse_directive() {
    if (lexer_.accept(".loc")) {
      parse_location();
    } else if (lexer_.accept(".reg")) {
      parse_registers();
    } else if (lexer_.accept(".pragma")) {
      lexer_.skip_statement();
    } else {
      parse_variables();
    }
  }

  void parse_registers() {
    const Specifiers specifiers = parse_specifiers(lexer_);
    do {
      const Token name = lexer_.expect(Token::Kind::word, "a register's name");
      std::optional<uint32_t> count;
      if (lexer_.accept("<")) {
        count = parse_count(lexer_);
        lexer_.expect(">");
      }
      scopes_.declare_register(name, specifiers, count);
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  /// GCC declares the arguments of some calls as `.param .u64 %P<2>`, which stands for %P0 and %P1.
  void declare_range(Token name, const Variable& variable) {
    constexpr uint32_t kMostInRange = 64;
    const uint32_t count = parse_count(lexer_);
    if (count > kMostInRange) lexer_.fail_unsupported(name, "a range of more than 64 variables");
    lexer_.expect(">");
    for (uint32_t number = 0; number < count; ++number) {
      name.text = names_in_ranges_.emplace_back(std::string(variable.name) + std::to_string(number));
      scopes_.declare_variable(name, body_.variables.size());
      body_.variables.push_back(variable);
    }
  }

  void parse_variables() {
    const Linkage linkage = accept_linkage(lexer_);
    const auto space = accept_space(lexer_);
    if (!space) lexer_.fail_expected("an instruction or a declaration");
    const Specifiers specifiers = parse_specifiers(lexer_);
    do {
      const Token name = lexer_.peek();
      Variable variable = parse_variable(lexer_, *space, specifiers, budget_);
      variable.linkage = linkage;
      if (lexer_.accept("<")) {
        declare_range(name, variable);
      } else {
        scopes_.declare_variable(name, body_.variables.size());
        body_.variables.push_back(std::move(variable));
      }
    } while (lexer_.accept(","));
    lexer_.expect(";");
  }

  Position parse_position() { return {parse_count(lexer_), parse_count(lexer_), parse_count(lexer_)}; }

  void parse_location() {
    const Position position = parse_position();
    Location location{position[0], position[1], position[2]};
    while (lexer_.accept(",")) {
      if (lexer_.accept("function_name")) {
        location.function = parse_debug_string();
      } else {
        lexer_.expect("inlined_at");
        const Position call = parse_position();
        const auto found = latest_.find(call);
        location.inlined_at = found != latest_.end() ? found->second : record({call[0], call[1], call[2]});
      }
    }
    location_ = record(location);
  }

  std::string_view parse_debug_string() {
    if (!lexer_.at(Token::Kind::word) && !lexer_.at(Token::Kind::dotted)) lexer_.fail_expected("a label");
    const auto found = module_.debug_strings.find(lexer_.take().text);
    const auto offset = static_cast<uint64_t>(parse_offset(lexer_));
    if (found == module_.debug_strings.end() || offset > found->second.size()) return {};
    return found->second.c_str() + offset;
  }

  /// Makes `location` the latest at its position.
  uint32_t record(const Location& location) {
    const auto [entry, is_new] = latest_.try_emplace({location.file, location.line, location.column});
    if (!is_new) {
      const Location& previous = body_.locations[entry->second];
      if (previous.inlined_at == location.inlined_at && previous.function == location.function) return entry->second;
    }
    entry->second = body_.locations.size();
    body_.locations.push_back(location);
    return entry->second;
  }

  void parse_label_or_instruction() {
    const Token start = lexer_.peek();
    Instruction instruction{.line = start.line, .location = location_};
    if (lexer_.accept("@")) instruction.guard = operands_.parse_guard();
    instruction.opcode = lexer_.expect(Token::Kind::word, "an instruction").text;
    if (!instruction.guard && lexer_.accept(":")) {
      parse_labelled(start);
      return;
    }
    instruction.modifiers.reserve(4);
    while (lexer_.at(Token::Kind::dotted)) instruction.modifiers.push_back(lexer_.take().text.substr(1));
    instruction.operands = operands_.parse_operands(instruction.opcode);
    instruction.text = spanning(start.text, lexer_.expect(";").text);
    if (instruction.opcode == "ret") store_results(instruction.guard);
    body_.instructions.push_back(std::move(instruction));
  }

  void parse_labelled(const Token& name) {
    if (lexer_.accept(".callprototype") || lexer_.accept(".calltargets")) {
      lexer_.skip_statement();
    } else if (lexer_.accept(".branchtargets")) {
      scopes_.declare_label(name, Operand::Kind::targets, body_.branch_targets.size());
      parse_branch_targets();
    } else {
      scopes_.declare_label(name, Operand::Kind::label, body_.labels.size());
      body_.labels.push_back(body_.instructions.size());
    }
  }

  void parse_branch_targets() {
    std::vector<Token> names;
    do {
      names.push_back(lexer_.expect(Token::Kind::word, "a label"));
      if (lexer_.at("<")) lexer_.fail_unsupported(lexer_.peek(), "a range of labels");
    } while (lexer_.accept(","));
    lexer_.expect(";");
    std::vector<uint32_t>& targets = body_.branch_targets.emplace_back(names.size());
    for (size_t i = 0; i < names.size(); ++i) scopes_.refer_to_label(names[i], Operand::Kind::label, &targets[i]);
  }

  const Module& module_;
  const Function& function_;
  Body body_;
  Lexer lexer_;
  std::deque<std::string> names_in_ranges_;
  Scopes scopes_;
  OperandParser operands_;
  std::vector<Instruction> result_stores_;
  std::map<Position, uint32_t> latest_;
  uint32_t location_ = Location::none;
  uint64_t budget_ = limits::initial_bytes;
};

}  // namespace

Body parse_body(const Module& module, const Function& function) {
  if (!function.defined) throw Error(module.name + ": " + quoted(function.name) + " is declared but has no body");
  return BodyParser(module, function).parse();
}

}  // namespace heddle::ptx
