#include "testing/test_device.h"

#include <cstdlib>
#include <fstream>
#include <map>
#include <set>

#include "decode/decode.h"

namespace heddle::testing {

std::string kernel_with(const std::string& body, const std::string& declarations) {
  return ".version 9.0\n.target sm_90a\n.address_size 64\n" + declarations + R"(
.visible .entry k(.param .u64 k_out, .param .u64 k_in) {
  .reg .b32 %r<32>, %t, %b; .reg .b64 %d<16>, %out, %in; .reg .f32 %f<16>; .reg .pred %p<8>;
  ld.param.u64 %out, [k_out]; ld.param.u64 %in, [k_in]; mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x;
)" + body +
         "\n  ret;\n}\n";
}

TestDevice::TestDevice(Mode mode) {
  settings.mode = mode;
  settings.jobs = 2;
  if (const char* tier = std::getenv("HEDDLE_TEST_JIT"))
    settings.jit = std::string_view(tier) == "always" ? JitUse::always : JitUse::never;
}

TestDevice::~TestDevice() = default;

void TestDevice::record(Finding finding) {
  // For tests/after_all, which checks that every cause has been produced.
  static std::set<Cause> noted;
  if (const char* path = std::getenv("HEDDLE_TEST_CAUSES"); path != nullptr && noted.insert(finding.cause).second)
    std::ofstream(path, std::ios::app) << finding.cause.text() + "\n";
  findings.push_back(std::move(finding));
}

uint64_t TestDevice::allocate(uint64_t bytes, bool defined) {
  constexpr uint64_t kGap = 1 << 20;
  auto allocation = std::make_shared<Allocation>();
  allocation->bytes = reinterpret_cast<std::byte*>(storage_.emplace_back((bytes / sizeof(Slot)) + 5).data() + 2);
  allocation->size = bytes;
  allocation->address = next_address_;
  next_address_ += ((bytes / kGap) + 2) * kGap;
  if (settings.mode != Mode::run) allocation->definedness.reset(bytes, defined);
  memory.add(allocation);
  return allocation->address;
}

Launch TestDevice::prepare(const std::string& ptx, Geometry shape, const std::vector<uint64_t>& arguments) {
  const std::shared_ptr<const ptx::Module> module = ptx::parse_module(ptx, "test.ptx");
  const auto program = std::make_shared<const ptx::Program>(std::vector{module});
  std::map<const ptx::Variable*, uint64_t> addresses;
  for (const ptx::Variable& variable : module->variables) {
    if (variable.space == Space::shared || variable.size == 0) continue;
    Allocation& allocation = *memory.find(addresses[&variable] = allocate(variable.size));
    allocation.name = variable.name;
    allocation.kind = variable.space == Space::constant ? Allocation::Kind::constant : Allocation::Kind::variable;
    std::ranges::copy(variable.initial, allocation.bytes);
  }
  const ptx::Function& entry = *std::ranges::find_if(module->functions, &ptx::Function::is_kernel);
  Launch launch{.kernel = decode_kernel(
                    program, *program->find(entry.name), [&](const ptx::Variable& it) { return addresses.at(&it); },
                    settings.branch_order.value_or(BranchOrder::then_first), settings.mode == Mode::check),
                .grid = shape.grid,
                .block = shape.block,
                .cluster = shape.cluster,
                .dynamic_shared_bytes = shape.dynamic_shared_bytes,
                .cooperative = shape.cooperative,
                .resident_blocks = 64,
                .memory = &memory};
  launch.parameters.resize(launch.kernel->parameter_bytes);
  for (size_t index = 0; index < arguments.size(); ++index) {
    const Parameter& parameter = launch.kernel->parameters.at(index);
    std::memcpy(&launch.parameters[parameter.offset], &arguments[index],
                std::min<size_t>(parameter.size, sizeof(uint64_t)));
  }
  return launch;
}

LaunchResult TestDevice::launch(Launch launch) {
  launch.ordinal = launches_++;
  const std::unique_ptr<Launcher::Job> job = launcher_.start(std::move(launch));
  if (!job->advance()) job->give_up();
  return std::move(job->result());
}

std::vector<std::string> TestDevice::causes(Severity severity) const {
  std::set<std::string> causes;
  for (const Finding& finding : findings) {
    if (finding.severity == severity) causes.insert(finding.cause.text());
  }
  return {causes.begin(), causes.end()};
}

}  // namespace heddle::testing
