// Runs the kernels of tools/differential on heddle's engine. TIER is a value of --jit.
//
//   forms PTX INPUTS OUTPUTS THREADS TIER   the kernel of kernel.py; OUTPUTS is changed in place
//   matrix PTX INPUTS OUTPUTS TIER          what matrix_on_gpu.cu does on a GPU, with all checks
//   opcodes                                 lists them, each with whether it is per-lane arithmetic
#include <fmt/core.h>

#include "isa/arithmetic/arithmetic.h"
#include "support/error.h"
#include "support/files.h"
#include "testing/test_device.h"

namespace heddle {
namespace {

using Arguments = std::vector<std::string>;

/// Runs a module's one kernel, and returns what it leaves in `output`.
std::string run_kernel(Mode mode, const std::string& ptx, testing::Geometry shape, std::string_view input,
                       std::string_view output, const std::string& tier) {
  testing::TestDevice device(mode);
  device.settings.jit = tier == "always" ? JitUse::always : JitUse::never;
  const uint64_t in = device.upload(std::vector(input.begin(), input.end()));
  const uint64_t out = device.upload(std::vector(output.begin(), output.end()));
  device.launch(ptx, shape, {in, out});
  if (!device.findings.empty()) throw Error(device.findings.front().cause.text() + " in " + ptx);
  if (!device.gaps.empty()) throw Error(device.gaps.front());
  const std::vector<char> bytes = device.download<char>(out);
  return {bytes.begin(), bytes.end()};
}

void run_forms(const Arguments& arguments) {
  constexpr uint32_t kBlockThreads = 128;
  const auto blocks = static_cast<uint32_t>(std::stoul(arguments.at(4)) / kBlockThreads);
  write_file(arguments[3], run_kernel(Mode::run, read_file(arguments[1]), {.grid = {blocks}, .block = {kBlockThreads}},
                                      read_file(arguments[2]), read_file(arguments[3]), arguments.at(5)));
}

void run_matrix(const Arguments& arguments) {
  struct Header {
    uint32_t threads, input_bytes, output_bytes;
  };
  constexpr std::string_view kEntry = ".visible .entry";
  const std::string ptx = read_file(arguments.at(1));
  const std::string inputs = read_file(arguments.at(2));
  const std::string declarations = ptx.substr(0, ptx.find(kEntry));
  std::string outputs;
  const char* input = inputs.data();
  for (size_t start = declarations.size(); start != std::string::npos;) {
    const size_t end = ptx.find(kEntry, start + 1);
    Header header{};
    std::memcpy(&header, input, sizeof header);
    input += sizeof header;
    outputs += run_kernel(Mode::check, declarations + ptx.substr(start, end - start), {.block = {header.threads}},
                          {input, header.input_bytes}, std::string(header.output_bytes, '\0'), arguments.at(4));
    input += header.input_bytes;
    start = end;
  }
  write_file(arguments.at(3), outputs);
}

void list_opcodes() {
  InstructionSet arithmetic;
  add_arithmetic(arithmetic);
  for (const auto& [opcode, definition] : instruction_set()) {
    fmt::print("{} {}\n", opcode, arithmetic.contains(opcode) ? "arithmetic" : "other");
  }
}

void dispatch(const Arguments& arguments) {
  if (arguments.at(0) == "forms") return run_forms(arguments);
  if (arguments[0] == "matrix") return run_matrix(arguments);
  if (arguments[0] == "opcodes") return list_opcodes();
  throw Error("the first argument is forms, matrix or opcodes");
}

}  // namespace
}  // namespace heddle

int main(int argc, char** argv) try {
  heddle::dispatch({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
