#include <gmock/gmock.h>

#include <bit>
#include <cstring>

#include "ptx/module.h"
#include "ptx/program.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Kind = Operand::Kind;

std::shared_ptr<const Module> module_of(const std::string& text, const std::string& name = "t.ptx") {
  return parse_module(".version 8.7\n.target sm_90a\n.address_size 64\n" + text, name);
}

struct Kernel {
  explicit Kernel(const std::string& code, const std::string& before = "")
      : module(module_of(before + ".entry k() { .reg .b32 %r<100>; .reg .pred %p<4>;\n" + code + "\n}")),
        body(parse_body(*module, module->functions.back())) {}
  const Operand& operand(size_t instruction, size_t index) const {
    return body.instructions.at(instruction).operands.at(index);
  }
  std::shared_ptr<const Module> module;
  Body body;
};

template <class T>
std::vector<T> initial(const std::string& declaration) {
  const auto module = module_of(declaration);
  const Variable& variable = module->variables.at(0);
  std::vector<T> values(variable.size / sizeof(T));
  std::memcpy(values.data(), variable.initial.data(), variable.initial.size());
  return values;
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(Parser, ARangeOfParametersDeclaresEachOfThem) {
  const Kernel kernel("{ .param .u32 %P<2>; st.param.u32 [%P0], 1; st.param.u32 [%P1], 2; }");
  EXPECT_EQ(kernel.body.variables.size(), 2U);
  EXPECT_THROW(Kernel("{ .param .u32 %P<2>; st.param.u32 [%P2], 1; }"), Error);
}

TEST(Parser, ReadsTheHeaderAsEditorsSaveIt) {
  const auto module = parse_module("\xEF\xBB\xBF// x\r\n.version 9.0\r\n.target sm_90a, debug\r\n", "t");
  EXPECT_EQ(module->version, 90);
  EXPECT_EQ(module->target, 90);
  EXPECT_TRUE(module->arch_specific && module->debug);
}

TEST(Parser, SplitsAnInstruction) {
  const Kernel k("@!%p1 ld.global.L2::128B.v2.u32 { %r7, _ }, [ %r9 + -8 ];");
  const Instruction& load = k.body.instructions.at(0);
  EXPECT_EQ(load.opcode, "ld");
  EXPECT_THAT(load.modifiers, ElementsAre("global", "L2::128B", "v2", "u32"));
  EXPECT_TRUE(load.guard->negated);
  EXPECT_EQ(load.line, 5);
  EXPECT_EQ(load.operands[0].items.at(1).kind, Kind::sink);
  EXPECT_EQ(load.operands[1].offset, -8);
  EXPECT_THAT(k.body.registers, ElementsAre(Type::pred, Type::b32, Type::b32));
}

TEST(Parser, ReadsPairsSelectorsAndTextureAddresses) {
  const Kernel k(R"(.reg .v4 .f32 v;
    tex.2d.v4.f32.s32 v|%p0, [%r1, {%r2, %r3}];
    vadd.s32.s32.s32 %r1, v.z, -%r2.h1;
    mov.u32 %r1, %tid.y;)");
  EXPECT_EQ(k.body.instructions[0].modifiers[0], "2d");
  const Operand& vector = k.operand(0, 0).items.at(0);
  EXPECT_EQ(k.operand(0, 0).kind, Kind::pair);
  EXPECT_EQ(k.operand(0, 1).items.at(1).items.size(), 2);
  EXPECT_EQ(k.operand(1, 1).index, vector.items.at(2).index);
  EXPECT_EQ(k.operand(1, 2).name, "h1");
  EXPECT_TRUE(k.operand(1, 2).negated);
  EXPECT_EQ(k.operand(2, 1).name, "%tid.y");
}

TEST(Parser, EvaluatesConstants) {
  const std::pair<const char*, uint64_t> cases[] = {
      {"1+2*3", 7},
      {"(1<<4)|0b11", 19},
      {"017", 15},
      {"0xFEU", 254},
      {"-8>>1", -4},
      {"WARP_SZ-1", 31},
      {"-7/2", -3},
      {"-1<0", 1},
      {"(.u64)-1<0", 0},
      {"0?1:2", 2},
      {"!5", 0},
      {"~0", -1},
      {"7 % 4", 3},
      {"0x1e+1", 31},
      {"-0f3F800000", 0xBF800000},
      {"1.5e+1/2.", std::bit_cast<uint64_t>(7.5)},
      {".5", std::bit_cast<uint64_t>(0.5)},
  };
  for (const auto& [text, bits] : cases)
    EXPECT_EQ(Kernel(std::string("mov.b32 %r0, ") + text + ";").operand(0, 1).bits, bits) << text;
}

TEST(Parser, InnerBlocksShadowRegistersAndLabels) {
  const Kernel k("L: mov.b32 %r1, 0; { .reg .b32 %r1; bra L; L: mov.b32 %r1, %r2; bra END; } bra L; END:");
  EXPECT_NE(k.operand(0, 0).index, k.operand(2, 0).index);
  EXPECT_EQ(k.body.labels[k.operand(1, 0).index], 2);
  EXPECT_EQ(k.body.labels[k.operand(3, 0).index], 5);
  EXPECT_EQ(k.body.labels[k.operand(4, 0).index], 0);
}

TEST(Parser, ReadsIndirectJumpsAndCalls) {
  const Kernel k(R"(T: .branchtargets B, A;
    brx.idx %r0, T;
    A: { .param .b32 in; .param .b32 out;
      proto: .callprototype (.param .b32 _) _ (.param .b32 _);
      call (out), %r1, (in), proto; }
    B: ret;)");
  EXPECT_THAT(k.body.branch_targets.at(k.operand(0, 1).index), ElementsAre(1, 0));
  EXPECT_EQ(k.body.instructions[1].operands.size(), 3);
  EXPECT_EQ(k.body.variables[k.operand(1, 0).items.at(0).index].name, "out");
}

TEST(Parser, IndexesArraysByElement) {
  const Kernel k("mov.u32 %r0, a[3]; ld.global.u32 %r0, a[2]; mov.u32 %r0, a+4;", ".global .u32 a[4];");
  EXPECT_EQ(k.operand(0, 1).offset, 12);
  EXPECT_EQ(k.operand(1, 1).kind, Kind::address);
  EXPECT_EQ(k.operand(1, 1).offset, 8);
  EXPECT_EQ(k.operand(2, 1).offset, 4);
}

TEST(Parser, InlinedAtNamesTheLatestLocation) {
  const Kernel k(R"(.loc 1 10 1
    .loc 1 5 1, function_name f, inlined_at 1 10 1
    .loc 1 20 1
    .loc 1 5 1, function_name f, inlined_at 1 20 1
    .loc 1 2 1, function_name .debug_str+2, inlined_at 1 5 1
    ret;)",
                 ".section .debug_str { f: .b8 102,0 \n .b8 103 \n .b8 0 }");
  std::vector<std::pair<uint32_t, std::string_view>> frames;
  for (uint32_t at = k.body.instructions[0].location; at != Location::none; at = k.body.locations[at].inlined_at)
    frames.emplace_back(k.body.locations[at].line, k.body.locations[at].function);
  EXPECT_THAT(frames, ElementsAre(std::pair(2, "g"), std::pair(5, "f"), std::pair(20, "")));
}

TEST(Parser, ReadsFileNames) {
  const auto module = module_of(R"(.file 1 "a\\b\303\251.cu", 1, 2  .file 2 "dir" "x.cu")");
  EXPECT_EQ(module->files.at(1), "a\\bé.cu");
  EXPECT_EQ(module->files.at(2), "dir/x.cu");
}

TEST(Parser, FillsInitialisers) {
  EXPECT_THAT(initial<int16_t>(".const .s16 a[][2] = {{1}, {-2, 3}, {4}};"), ElementsAre(1, 0, -2, 3, 4, 0));
  EXPECT_THAT(initial<float>(".global .f32 a[4] = {0.5, 2, 0f3F800000};"), ElementsAre(0.5, 2, 1, 0));
  EXPECT_THAT(initial<uint8_t>(".global .u8 a[] = {0xff00(0x1234)};"), ElementsAre(0x12));
}

TEST(Parser, RecordsAddressesInInitialisers) {
  const auto module = module_of(".global .u64 p[2] = {0, generic(t)+8}; .global .u8 b[1] = {0xff0000(generic(t)+1)};");
  EXPECT_THAT(module->variables[0].relocations, ElementsAre(testing::FieldsAre(8, "t", 8, 0, 8)));
  EXPECT_THAT(module->variables[1].relocations, ElementsAre(testing::FieldsAre(0, "t", 1, 2, 1)));
}

TEST(Parser, ReadsKernelHeaders) {
  const auto module = module_of(R"(.visible .entry k(.param .u64 .ptr .global .align 1 p, .param .align 64 .b8 m[128])
    .reqntid 128, 2 .minnctapersm 1 .maxnreg 40 .explicitcluster .reqnctapercluster 2 .pragma "nounroll"; { /* } */ })");
  const Function& kernel = module->functions.at(0);
  EXPECT_EQ(kernel.parameters.at(0).align, 8);
  EXPECT_EQ(kernel.parameters.at(1).align, 64);
  EXPECT_EQ(kernel.parameters.at(1).size, 128);
  EXPECT_EQ(kernel.required_threads, (Dim3{128, 2, 1}));
  EXPECT_EQ(kernel.required_cluster, (Dim3{2, 1, 1}));
  EXPECT_EQ(kernel.max_registers, 40);
  EXPECT_TRUE(kernel.explicit_cluster);
}

TEST(Parser, AliasAndPrototypeShareTheDefinition) {
  const auto module = module_of(".func f(); .visible .func g(); .func f() { ret; } .alias g, f;");
  ASSERT_EQ(module->functions.size(), 2);
  EXPECT_EQ(module->functions[1].name, "g");
  EXPECT_EQ(module->functions[1].linkage, Linkage::visible);
  EXPECT_EQ(module->functions[1].body_text, "{ ret; }");
}

TEST(Parser, RegisterParametersAreCopiedInAndOut) {
  const auto module = module_of(".func (.reg .u32 r) f(.reg .u32 a) { add.u32 r, a, 1; ret; }");
  const Body body = parse_body(*module, module->functions[0]);
  std::vector<std::string_view> opcodes;
  for (const Instruction& instruction : body.instructions) opcodes.push_back(instruction.opcode);
  ASSERT_THAT(opcodes, ElementsAre("ld", "add", "st", "ret", "st"));
  EXPECT_EQ(body.instructions[0].operands[0].index, body.instructions[1].operands[1].index);
  EXPECT_EQ(body.instructions[2].operands[1].index, body.instructions[1].operands[0].index);
}

TEST(Parser, ErrorsPointAtTheText) {
  EXPECT_THAT([] { Kernel("\tadd.u32 %r1, %r100, 1;"); },
              ThrowsMessage<Error>(testing::StrEq("malformed PTX: t.ptx:5:15: `%r100` is not declared\n"
                                                  "   add.u32 %r1, %r100, 1;\n"
                                                  "                ^")));
}

TEST(Parser, RefusesBadBodies) {
  const std::pair<std::string, const char*> cases[] = {
      {"bra L; { L: }", "there is no label `L`"},
      {"L: L:", "declared twice"},
      {"mov.b32 %r0, 1/0;", "has no value"},
      {"mov.b32 %r0, 99999999999999999999;", "not a number"},
      {"mov.b32 %r0, 1", "expected `;`, found `}`"},
      {"@%r0 ret;", "must be a predicate"},
      {"mov.b32 %r0, %r1.x;", "has no part"},
      {"/*", "never closed"},
      {repeated("{", 100) + repeated("}", 100), "64 deep at most"},
      {"mov.b32 %r0, " + repeated("(", 100000), "64 deep at most"},
      {"mov.b32 %r0, " + repeated("-", 100000), "64 deep at most"},
  };
  for (const auto& [code, message] : cases)
    EXPECT_THAT([&] { Kernel{code}; }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Parser, RefusesBadDeclarations) {
  const std::pair<const char*, const char*> cases[] = {
      {".global .u32 a[1] = {1, 2};", "more initialisers"},
      {".global .u32 a; .global .u32 a;", "defined twice"},
      {".global .align 3 .u32 a;", "power of two"},
      {".shared .u32 a = 1;", "only .global and .const"},
      {".global .u64 a[1<<30][1<<30];", "1024 GiB at most"},
      {".global .u8 a[2][1<<30] = {{1}, {1}};", "256 MiB at most"},
      {".address_size 32", "unsupported"},
      {"\x1b[0m", "found `?`"},
  };
  for (const auto& [text, message] : cases)
    EXPECT_THAT([&] { module_of(text); }, ThrowsMessage<Error>(HasSubstr(message)));
}

TEST(Linker, PrefersOwnThenVisibleThenWeak) {
  const auto a = module_of(".global .u32 own; .weak .global .u32 w; .weak .func t() {} .extern .func f();");
  const auto b = module_of(R"(.visible .global .u32 own; .visible .global .u32 w; .weak .func t() {}
    .visible .func f() {} .global .u32 hidden;)");
  const Program program({a, b});
  EXPECT_EQ(program.resolve(*a, "own")->module, a.get());
  EXPECT_EQ(program.resolve(*a, "w")->module, b.get());
  EXPECT_EQ(program.resolve(*a, "f")->module, b.get());
  EXPECT_EQ(program.resolve(*b, "t"), program.resolve(*a, "t"));
  EXPECT_EQ(program.resolve(*a, "hidden"), nullptr);
  EXPECT_EQ(program.find("hidden")->module, b.get());
  EXPECT_EQ(program.find("own")->module, b.get());
}

TEST(Linker, DynamicSharedMemoryNeedsNoDefinition) {
  const auto a = module_of(".extern .shared .align 16 .b8 dynamic[]; .extern .global .u32 missing;");
  const Program program({a});
  EXPECT_EQ(program.resolve(*a, "dynamic")->variable, a->variables.data());
  EXPECT_EQ(program.resolve(*a, "missing"), nullptr);
}

TEST(Linker, RefusesTwoVisibleDefinitions) {
  EXPECT_THAT([] { Program({module_of(".visible .func f() {}", "a"), module_of(".visible .func f() {}", "b")}); },
              ThrowsMessage<Error>(HasSubstr("`f` is defined in both a and b")));
}

}  // namespace
}  // namespace heddle::ptx
