// matrix PTX INPUT OUTPUT (always|never): does on heddle's engine, with all checks, what
// tools/differential/matrix_on_gpu.cu does on a GPU. The last argument says whether to use the JIT.
#include <fmt/core.h>

#include "support/error.h"
#include "support/files.h"
#include "testing/test_device.h"

namespace heddle {
namespace {

struct Header {
  uint32_t threads, input_bytes, output_bytes;
};

void execute(const std::vector<std::string>& arguments) {
  constexpr std::string_view kEntry = ".visible .entry";
  const std::string ptx = read_file(arguments.at(0));
  const std::string inputs = read_file(arguments.at(1));
  const std::string declarations = ptx.substr(0, ptx.find(kEntry));
  std::string outputs;
  const char* input = inputs.data();
  for (size_t start = declarations.size(); start != std::string::npos;) {
    const size_t end = ptx.find(kEntry, start + 1);
    const std::string kernel = ptx.substr(start, end - start);
    Header header{};
    std::memcpy(&header, input, sizeof header);
    input += sizeof header;
    testing::TestDevice device;
    device.settings.jit = arguments.at(3) == "always" ? JitUse::always : JitUse::never;
    const uint64_t in = device.upload(std::vector(input, input + header.input_bytes));
    const uint64_t out = device.allocate(header.output_bytes);
    device.launch(declarations + kernel, {.block = {header.threads}}, {in, out});
    if (!device.findings.empty()) throw Error(device.findings.front().cause + " in " + kernel);
    const std::vector<char> output = device.download<char>(out);
    outputs.append(output.begin(), output.end());
    input += header.input_bytes;
    start = end;
  }
  write_file(arguments.at(2), outputs);
}

}  // namespace
}  // namespace heddle

int main(int argc, char** argv) try {
  heddle::execute({argv + 1, argv + argc});
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
