#include "ptx/image.h"

#include <gmock/gmock.h>

#include <cstring>
#include <fstream>
#include <iterator>

#include "ptx/module.h"
#include "support/error.h"

namespace heddle::ptx {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string image(const std::string& name) {
  std::ifstream file(IMAGES "/" + name, std::ios::binary);
  EXPECT_TRUE(file) << name;
  return {std::istreambuf_iterator<char>(file), {}};
}

std::vector<std::string> units(const std::string& bytes) { return extract_ptx(std::as_bytes(std::span(bytes))); }

std::unique_ptr<const Module> module_in(const std::string& name) {
  return parse_module(units(image(name)).at(0), name);
}

std::vector<std::string> opcodes(const Module& module) {
  std::vector<std::string> all;
  for (const Function& function : module.functions)
    if (function.defined)
      for (const Instruction& instruction : parse_body(module, function).instructions)
        all.emplace_back(instruction.opcode);
  return all;
}

TEST(Image, EveryFormHoldsTheSameProgram) {
  const auto expected = opcodes(*module_in("90.ptx"));
  ASSERT_THAT(expected, testing::Contains("atom"));
  for (const char* name : {"plain.fatbin", "zstd.fatbin", "lz4.fatbin", "lines.fatbin", "lines.cubin"})
    EXPECT_EQ(opcodes(*module_in(name)), expected) << name;
}

TEST(Image, PrefersTheTargetNearestToTheDevice) {
  const auto specific = module_in("specific.fatbin");
  EXPECT_EQ(specific->target, 90);
  EXPECT_TRUE(specific->arch_specific);
  EXPECT_EQ(module_in("older.fatbin")->target, 80);
  EXPECT_EQ(module_in("newer.fatbin")->target, 100);
}

TEST(Image, MachineCodeAloneHasNoPtx) {
  EXPECT_TRUE(units(image("bare.fatbin")).empty());
  EXPECT_TRUE(units(image("bare.cubin")).empty());
}

TEST(Image, LinkedCubinHasEachUnit) {
  std::vector<std::string> kernels;
  for (const std::string& text : units(image("linked.cubin")))
    for (const auto module = parse_module(text, "unit"); const Function& function : module->functions)
      if (function.is_kernel) kernels.emplace_back(function.name);
  EXPECT_THAT(kernels, testing::UnorderedElementsAre("first", "second", "other_first", "other_second"));
}

/// For each access to shared or global memory, its lines from the innermost call outwards, with their functions.
std::vector<std::string> places_of_accesses(const Module& module) {
  std::vector<std::string> places;
  for (const Function& function : module.functions) {
    if (!function.defined) continue;
    const Body body = parse_body(module, function);
    for (const Instruction& instruction : body.instructions) {
      if (std::ranges::count(instruction.modifiers, "global") + std::ranges::count(instruction.modifiers, "shared") ==
              0 ||
          instruction.opcode == "cvta")
        continue;
      std::string& place = places.emplace_back(instruction.opcode);
      for (uint32_t at = instruction.location; at != Location::none; at = body.locations[at].inlined_at) {
        const Location& location = body.locations[at];
        place += " " + module.files.at(location.file) + ":" + std::to_string(location.line);
        place += location.function;
      }
    }
  }
  return places;
}

TEST(Image, CubinKeepsTheLinesOfAccesses) {
  const auto expected = places_of_accesses(*module_in("90.ptx"));
  ASSERT_THAT(expected, testing::Contains(testing::ContainsRegex("st .*sample.cu:5.*put.* .*sample.cu:12")));
  // In this one, ptxas's own table gives the first `put` the caller of the second.
  EXPECT_THAT(places_of_accesses(*module_in("lines.cubin")),
              testing::IsSupersetOf(expected.begin() + 2, expected.end()));
  for (const std::string& text : units(image("linked.cubin")))
    EXPECT_EQ(places_of_accesses(*parse_module(text, "unit")), expected);
}

TEST(Image, KnowsItsOwnLength) {
  for (const char* name : {"zstd.fatbin", "lines.cubin", "linked.cubin", "90.ptx"}) {
    const std::string bytes = image(name);
    EXPECT_EQ(image_at(bytes.c_str()).size(), bytes.size()) << name;
  }
}

TEST(Image, LooksInsideTheWrapper) {
  const std::string bytes = image("zstd.fatbin");
  const struct {
    uint32_t magic, version;
    const void* image;
  } wrapper{0x466243B1, 1, bytes.data()};
  EXPECT_EQ(static_cast<const void*>(image_at(&wrapper).data()), bytes.data());
}

TEST(Image, RefusesWhatIsCutShort) {
  for (const char* name : {"zstd.fatbin", "lines.cubin"}) {
    const std::string bytes = image(name);
    for (const size_t size : {size_t{8}, size_t{40}, bytes.size() - 1})
      EXPECT_THAT([&] { units(bytes.substr(0, size)); }, ThrowsMessage<Error>(HasSubstr("cut short"))) << name;
  }
}

TEST(Image, RefusesAHugeEntryBeforeUnpackingIt) {
  constexpr size_t first_plain_size = 16 + 56;
  std::string bytes = image("lines.fatbin");
  const uint64_t huge = uint64_t{1} << 40;
  std::memcpy(&bytes[first_plain_size], &huge, sizeof huge);
  EXPECT_THAT([&] { units(bytes); }, ThrowsMessage<Error>(HasSubstr("1024 MiB at most")));
}

TEST(Image, DebugBuildParses) {
  const auto module = module_in("debug.ptx");
  EXPECT_TRUE(module->debug);
  EXPECT_THAT(opcodes(*module), testing::Contains("call"));
}

TEST(Image, LineInfoNamesTheInlinedCall) {
  const auto module = module_in("zstd.fatbin");
  const Body body = parse_body(*module, module->functions[module->function_index.at("first")]);
  const auto store = std::ranges::find(body.instructions, "st", &Instruction::opcode);
  const Location& location = body.locations.at(store->location);
  EXPECT_THAT(module->files.at(location.file), testing::EndsWith("sample.cu"));
  EXPECT_EQ(location.function, "_Z3putPii");
  EXPECT_EQ(location.line, 5);
  EXPECT_EQ(body.locations.at(location.inlined_at).line, 10);
}

}  // namespace
}  // namespace heddle::ptx
