#include <gmock/gmock.h>

#include "cli/outputs.h"
#include "report/places.h"
#include "report/source_text.h"
#include "report/terminal.h"
#include "report/wording.h"
#include "support/demangle.h"

namespace heddle {
namespace {

using testing::HasSubstr;
using testing::Not;

const Frame kInCub{.file = "/vendor/cub/agent.cuh", .line = 7, .function = "void cub::Scan<int>(int*)"};

Frame users(uint32_t line) { return {.file = "/app/main.cu", .line = line}; }

std::string underlined(std::string_view line, uint32_t column) {
  const Excerpt shown = excerpt(line, column);
  return shown.text.substr(shown.first, shown.width);
}

TEST(Blanks, DropOnlyWhatCannotBeFilled) {
  EXPECT_EQ(fill_blanks("a {x}[[ of {y}]][[ at {x}]] {}", {{"x", "{y}"}}), "a {y} at {y} {}");
  EXPECT_EQ(fill_blanks("a {y}", {{"x", "1"}}), std::nullopt);
}

TEST(Wording, ShowsTheFactsOfACauseThatTheCatalogueLacks) {
  const Wording wording = word({.kind = Kind::hang, .cause = Cause::from_file("novel"), .facts = {{"depth", "3"}}});
  EXPECT_EQ(wording.headline, "the kernel may never end (novel)");
  EXPECT_THAT(wording.notes, testing::Contains("depth: 3"));
}

TEST(Wording, OutlinesASymbolThatIsTooLongToDemangle) {
  const std::string symbol = "_ZN7cutlass13device_kernelIN" + std::to_string(2000) + std::string(2000, 'x') + "EEEvv";
  EXPECT_EQ(readable_name(demangle(symbol)), "cutlass::device_kernel<...>");
  EXPECT_EQ(readable_name("_ZN9short"), "_ZN9short");
  EXPECT_EQ(readable_name("void scale<float>(float*)"), "scale<float>");
}

TEST(Wording, NamesThreads) {
  EXPECT_EQ(describe_threads({.warp = 1, .lanes = 4}, {8, 8, 1}), "thread (2,4,0), warp 1 lane 2");
  EXPECT_EQ(describe_threads({.warp = 0, .lanes = 0x8000000f}, {64}), "warp 0 lanes 0-3, 31");
}

TEST(Excerpt, UnderlinesTheStatementAtAColumn) {
  EXPECT_EQ(underlined("\tif (t) a[t] = f(1);  // set", 9), "a[t] = f(1)");
  EXPECT_EQ(underlined("  x = 1;   /* next */   y = 2;", 10), "y = 2");
  EXPECT_EQ(underlined("  while (f(x)) {}", 10), "f(x)");
  EXPECT_EQ(underlined("  int* p; make(&p);  // new", 0), "int* p; make(&p)");
  EXPECT_EQ(underlined("  int k = 3; a[k] = 1; /* set */", 3), "int k = 3; a[k] = 1");
  EXPECT_EQ(underlined("__global__ void race(int* a) { *a = 1; }", 30), "__global__ void race(int* a) { *a = 1");
  EXPECT_EQ(underlined("  value = 1;", 5), "value = 1");
  EXPECT_EQ(underlined(std::string(5000, ' ') + "x = 1;", 5001), "x = 1");
  EXPECT_EQ(excerpt("/*漢*/ x = 1;", 9).first, 7);
}

TEST(Printable, CannotSteerATerminal) {
  EXPECT_EQ(printable("é\x1b[2J\xe9 \xc2\x9b\n"), "é\uFFFD[2J\uFFFD \uFFFD\uFFFD");
  EXPECT_EQ(quoted_command({"a.cu", "it's $x", ""}), R"(a.cu 'it'\''s $x' '')");
}

TEST(Library, IsKnownByNamespaceOrPath) {
  EXPECT_TRUE(is_library(kInCub));
  EXPECT_TRUE(is_library({.file = "/usr/local/cuda-13.0/include/sm_30_intrinsics.hpp"}));
  EXPECT_FALSE(is_library({.file = "/app/cuda/include/k.cuh", .function = "thrust::pair<int, int> mine<cub::X>(int)"}));
}

TEST(Locations, PutEachSiteFirstAndStayFew) {
  Site deep{.frames = {kInCub}, .ptx_line = 1};
  for (uint32_t line = 1; line < 20; ++line) deep.frames.push_back(users(line));
  const std::vector<Frame> places = locations({.sites = {deep, {.frames = {users(50)}}}});
  ASSERT_EQ(places.size(), 8);
  EXPECT_EQ(places[0].line, 1);
  EXPECT_EQ(places[1].line, 50);
}

TEST(Report, ShowsLibraryErrorsAtTheCallAndShrinksLibraryWarnings) {
  const Finding error{.cause = Cause::from_file("novel"),
                      .in_library = true,
                      .sites = {{.frames = {kInCub}, .ptx_line = 1}},
                      .launched_from = {kInCub, users(12)}};
  Finding warning = error;
  warning.severity = Severity::warning;
  const auto text = [&](bool pedantic) {
    Report report{.items = {{warning}, {error}}};
    refine(report, pedantic);
    return render_report(report, false);
  };
  EXPECT_THAT(text(false), HasSubstr("--> /app/main.cu:12"));
  EXPECT_THAT(text(false), HasSubstr("1 warning inside library code"));
  EXPECT_THAT(text(false), Not(HasSubstr("warning[")));
  EXPECT_THAT(text(true), HasSubstr("warning["));
}

TEST(Report, FallsBackOnPtxLines) {
  const Item item{{.cause = Cause::from_file("novel"),
                   .sites = {{.role = Role::write, .ptx_line = 31, .ptx_text = "st.u32 [%rd1], 1;"}}}};
  EXPECT_THAT(render_item(item, false), HasSubstr("--> PTX line 31\n31 | st.u32 [%rd1], 1;\n"));
}

}  // namespace
}  // namespace heddle
