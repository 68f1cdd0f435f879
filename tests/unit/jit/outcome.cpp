#include "outcome.h"

#include <fmt/core.h>

#include <cstring>
#include <optional>

#include "advice/meter.h"
#include "decode/decode.h"
#include "engine/grid.h"
#include "jit/jit.h"
#include "screen/screen.h"

namespace heddle {
namespace {

std::shared_ptr<const Kernel> decode(const std::string& body) {
  const std::string text = fmt::format(R"(.version 8.0
.target sm_90
.address_size 64
.visible .entry test(.param .u64 in, .param .u64 scratch, .param .u64 out, .param .u32 n) {{
.reg .b64 %in, %scratch, %out; .reg .b32 %n;
ld.param.u64 %in, [in]; ld.param.u64 %scratch, [scratch]; ld.param.u64 %out, [out]; ld.param.u32 %n, [n];
{}
}})",
                                       body);
  auto program = std::make_shared<ptx::Program>(
      std::vector<std::shared_ptr<const ptx::Module>>{ptx::parse_module(text, "test.ptx")});
  return decode_kernel(program, *program->find("test"), {}, BranchOrder::then_first, /*finds_unset_registers=*/true);
}

struct Buffer {
  std::vector<uint32_t> words;
  std::shared_ptr<Allocation> allocation = std::make_shared<Allocation>();

  Buffer(Launch& launch, uint64_t address, size_t bytes, bool tracked, bool defined) : words(bytes / 4) {
    for (size_t i = 0; i < words.size(); ++i) words[i] = (i * 2654435761U) >> 24;
    allocation->bytes = reinterpret_cast<std::byte*>(words.data());
    allocation->size = bytes;
    allocation->address = address;
    if (tracked) allocation->definedness.reset(bytes, defined);
    launch.memory->add(allocation);
    const auto* parameter = reinterpret_cast<const std::byte*>(&address);
    launch.parameters.insert(launch.parameters.end(), parameter, parameter + sizeof address);
  }
};

std::string describe(const Finding& finding) {
  std::string text = fmt::format("{} x{}", finding.cause.name(), finding.count);
  for (const Site& site : finding.sites)
    text += fmt::format(" line {} lanes {:x}", site.ptx_line, site.threads ? site.threads->lanes : 0);
  return text;
}

void describe_screen(const Screen& screen, std::vector<std::string>& facts) {
  facts.push_back(fmt::format("suspects: {}", !screen.suspects().empty()));
  for (const AllocationUse& use : screen.footprint()) {
    for (const UseList& list : kUseLists) {
      std::string& text = facts.emplace_back("touched");
      for (const ByteRange& range : use.*list.ranges) text += fmt::format(" {}-{}", range.first, range.end);
    }
    const Definedness& definedness = use.allocation->definedness;
    uint64_t undefined = 0;
    for (uint64_t offset = 0; offset < use.allocation->size; offset += 32)
      undefined += std::popcount(definedness.undefined(offset, 32));
    facts.push_back(fmt::format("undefined bytes: {}", undefined));
  }
}

void describe_meter(const Meter& meter, std::vector<std::string>& facts) {
  for (const std::unique_ptr<Usage>& usage : meter.usages) {
    if (!usage) continue;
    const auto [requests, units, ideal] = usage->cost;
    facts.push_back(fmt::format("pc {}: {} requests cost {}, ideally {}", usage->pc, requests, units, ideal));
  }
  for (const auto [splits, lanes] : meter.branches) facts.push_back(fmt::format("{} splits part {}", splits, lanes));
  for (const uint64_t count : meter.barriers) facts.push_back(fmt::format("{} barriers", count));
}

/// A pass in which the screen has guessed wrongly counts for nothing, so there the tiers may differ.
bool teaches_the_screen(const Launch& launch, const Schedule& schedule) {
  Grid grid(launch, schedule, {.tracks_definedness = true}, 1);
  Screen screen(launch);
  screen.watch(grid.workers().front());
  grid.run();
  screen.roll_back();
  return screen.wants_restart();
}

}  // namespace

Outcome run_kernel(const RandomKernel& kernel, const Conditions& conditions) {
  AddressSpace memory;
  Launch launch{.kernel = decode(kernel.body), .grid = {conditions.blocks}, .block = kernel.block, .memory = &memory};
  const Buffer in(launch, 0x7000'0000'0000, kRandomBufferBytes, conditions.screened, true);
  const Buffer scratch(launch, 0x7100'0000'0000, kRandomBufferBytes, conditions.screened, true);
  const Buffer out(launch, 0x7200'0000'0000, conditions.blocks * kernel.block.count() * kRandomResultBytes,
                   conditions.screened, false);
  launch.parameters.resize(launch.parameters.size() + sizeof conditions.n);
  std::memcpy(&launch.parameters.end()[-4], &conditions.n, sizeof conditions.n);

  const Settings settings{.jit = conditions.jit, .cache_folder = conditions.cache_folder};
  while (conditions.screened && teaches_the_screen(launch, conditions.schedule)) {
  }
  Meter meter(*launch.kernel);
  Grid grid(launch, conditions.schedule, {.tracks_definedness = conditions.screened}, 1);
  Worker& worker = grid.workers().front();
  std::optional<Screen> screen;
  if (conditions.screened) screen.emplace(launch).watch(worker);
  if (conditions.metered) worker.observers.push_back(&meter);
  jit::equip(worker, 1, settings, nullptr, {conditions.cpu, conditions.is_draft});
  const Grid::End end = grid.run();

  Outcome outcome{scratch.words, out.words, {fmt::format("end {}", static_cast<int>(end))}, end == Grid::End::faulted};
  for (const Finding& finding : worker.findings) outcome.facts.push_back(describe(finding));
  if (outcome.faulted) outcome.facts.push_back(describe(grid.fault().finding));
  if (end != Grid::End::finished) return outcome;
  outcome.facts.push_back(fmt::format("{} back edges", worker.back_edges));
  if (launch.kernel->schedule_matters) outcome.facts.push_back(fmt::format("{} changes", worker.strong_changes));
  if (screen) describe_screen(*screen, outcome.facts);
  worker.fast_tier.reset();
  if (conditions.metered) describe_meter(meter, outcome.facts);
  return outcome;
}

}  // namespace heddle
