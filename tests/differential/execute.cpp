// Runs the kernel of tools/differential through the engine: execute PTX INPUTS OUTPUTS THREADS (always|never).
// OUTPUTS is changed in place, and the last argument says whether to use the JIT.
#include <fmt/core.h>

#include "check/launch_job.h"
#include "decode/decode.h"
#include "support/files.h"

namespace heddle {
namespace {

constexpr uint32_t kBlockThreads = 128;

class StrictJournal : public Journal {
 public:
  void record(Finding finding) override { throw Error(finding.cause); }
  void incomplete(const std::string& reason) override { throw Error(reason); }
  void count(const Tally& /*tally*/) override {}
};

std::shared_ptr<const Kernel> load_kernel(const std::string& path) {
  const auto program = std::make_shared<ptx::Program>(
      std::vector<std::shared_ptr<const ptx::Module>>{ptx::parse_module(read_file(path), path)});
  return decode_kernel(program, *program->find("run"), {}, BranchOrder::then_first);
}

void pass_buffer(Launch& launch, std::string& bytes) {
  const auto allocation = std::make_shared<Allocation>();
  allocation->bytes = reinterpret_cast<std::byte*>(bytes.data());
  allocation->address = reinterpret_cast<uint64_t>(bytes.data());
  allocation->size = bytes.size();
  launch.memory->add(allocation);
  const auto address = std::as_bytes(std::span(&allocation->address, 1));
  launch.parameters.insert(launch.parameters.end(), address.begin(), address.end());
}

void execute(const std::vector<std::string>& arguments) {
  std::string inputs = read_file(arguments.at(1));
  std::string outputs = read_file(arguments.at(2));
  AddressSpace memory;
  Launch launch;
  launch.kernel = load_kernel(arguments.at(0));
  launch.grid.x = std::stoul(arguments.at(3)) / kBlockThreads;
  launch.block.x = kBlockThreads;
  launch.memory = &memory;
  pass_buffer(launch, inputs);
  pass_buffer(launch, outputs);

  const Settings settings{.jit = arguments.at(4) == "always" ? JitUse::always : JitUse::never};
  StrictJournal journal;
  Launcher launcher(settings, journal);
  const std::unique_ptr<Launcher::Job> job = launcher.start(launch);
  if (!job->advance() || job->result().failure != Failure::none) throw Error("the kernel did not finish");
  write_file(arguments[2], outputs);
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
