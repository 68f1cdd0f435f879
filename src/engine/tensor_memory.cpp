#include "engine/tensor_memory.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "engine/fault.h"
#include "engine/taint.h"

namespace heddle {
namespace {

constexpr uint8_t kAllBytes = 0xf;

std::string spell_range(std::string_view noun, uint32_t first, uint32_t count) {
  return count == 1 ? fmt::format("{} {}", noun, first) : fmt::format("{}s {}-{}", noun, first, first + count - 1);
}

Finding describe_overrun(const Warp& warp, const Instruction& instruction, const Transfer& transfer, AccessKind kind,
                         const TensorMemory& memory, const TensorPatch& patch) {
  const Launch& launch = *warp.block->launch;
  Finding finding = make_finding(launch, Kind::memory_error, "tensor-memory-out-of-bounds",
                                 {site_of(warp, instruction.pc, lane_bit(*transfer.issuer), role_of(kind))});
  finding.facts["cells"] = spell(patch);
  std::string held;
  for (const TensorMemory::Columns& columns : memory.allocations)
    held += (held.empty() ? "" : " and ") + spell_range("column", columns.first, columns.count);
  finding.facts["held"] = held.empty() ? "no columns" : held;
  if (held.empty() && memory.freed_at != kNone) {
    finding.cause = "tensor-memory-used-after-free";
    finding.sites.push_back(site_of(*launch.kernel, memory.freed_at, Role::free));
  }
  return finding;
}

}  // namespace

bool TensorMemory::Lane::is_defined(unsigned column, unsigned count) const {
  uint8_t any = 0;
  for (const uint8_t bytes : std::span(undefined).subspan(column, count)) any |= bytes;
  return any == 0;
}

TensorMemory::TensorMemory(Block& block) : block_(block) {
  map.bytes = map_bytes_.data();
  map.size = map_bytes_.size();
  map.space = Space::tensor;
  map.owner = &block;
  clear();
}

void TensorMemory::clear() {
  allocations.clear();
  requests = {};
  pair_calls = latest_size = 0;
  relinquished_at = freed_at = kNone;
  cta_group = filled_collectors = 0;
}

bool TensorMemory::is_allocated(uint32_t column, uint32_t count) const {
  const uint32_t end = column + count;
  for (const Columns& held : allocations) {
    if (column - held.first < held.count) column = held.first + held.count;
  }
  return column >= end;
}

bool TensorMemory::try_to_serve(const Warp& warp) {
  Request& request = requests[warp.index];
  if (request.ticket != 0 && tensor_memory_of(*peer_of(block_)).pair_calls < request.ticket) return false;
  if (request.wanted == 0) return true;
  uint32_t first = 0;
  auto next = allocations.begin();
  for (; next != allocations.end() && next->first - first < request.wanted; ++next) first = next->first + next->count;
  if (first + request.wanted > kColumns) return false;
  allocations.insert(next, {first, request.wanted, request.pc, warp.index});
  const uint8_t undefined = block_.worker->rules.tracks_definedness ? kAllBytes : 0;
  for (Lane& lane : lanes) {
    std::fill_n(&lane.cells[first], request.wanted, 0);
    std::fill_n(&lane.undefined[first], request.wanted, undefined);
    if (undefined != 0) std::fill_n(&lane.origins[first], request.wanted, OriginId{});
  }
  request.first = first;
  request.wanted = 0;
  return true;
}

TensorMemory& tensor_memory_of(Block& block) {
  if (!block.tensor_memory) block.tensor_memory = std::make_shared<TensorMemory>(block);
  return *block.tensor_memory;
}

Block* peer_of(Block& block) {
  std::vector<Block>& blocks = block.cluster->blocks;
  return (block.rank ^ 1) < blocks.size() ? &blocks[block.rank ^ 1] : nullptr;
}

std::string spell(const TensorPatch& patch) {
  return spell_range("lane", patch.lane, patch.lanes) + ", " + spell_range("column", patch.column, patch.columns);
}

void access_tensor_memory(Warp& warp, const Instruction& instruction, const Transfer& transfer, Block& owner,
                          AccessKind kind, std::span<const TensorPatch> patches) {
  TensorMemory& memory = tensor_memory_of(owner);
  for (const TensorPatch& patch : patches) {
    const auto describe = [&] { return describe_overrun(warp, instruction, transfer, kind, memory, patch); };
    if (patch.lane + patch.lanes > TensorMemory::kLanes || patch.column + patch.columns > TensorMemory::kColumns)
      throw Fault{Failure::illegal_address, describe()};
    if (memory.is_allocated(patch.column, patch.columns)) continue;
    warp.block->worker->report(finding_key("tensor-memory-out-of-bounds", instruction.pc), 1, describe);
    // The launch goes on, and must not depend on what an earlier block has left there.
    for (TensorMemory::Lane& lane : memory.lanes) {
      for (uint32_t column = patch.column; column < patch.column + patch.columns; ++column) {
        if (!memory.is_allocated(column, 1)) lane.cells[column] = lane.undefined[column] = 0;
      }
    }
  }
  announce_patches(warp, instruction, transfer, owner, kind, patches);
}

void announce_patches(Warp& warp, const Instruction& instruction, const Transfer& transfer, Block& owner,
                      AccessKind kind, std::span<const TensorPatch> patches) {
  static constexpr std::array<std::byte, size_t{kWarpSize} * kChunkBytes> kNoPayload{};
  const std::vector<Observer*>& observers = warp.block->worker->observers;
  if (observers.empty()) return;
  uint32_t edges = kChunkBytes;
  for (const TensorPatch& patch : patches) edges |= patch.column | patch.columns;
  const MemoryForm form{.kind = kind, .element_size = static_cast<uint8_t>(1U << std::countr_zero(edges))};
  Transfer blank = transfer;
  blank.payload = kNoPayload.data();
  PerLane<uint64_t> offsets{};
  unsigned count = 0;
  const auto flush = [&] {
    const LaneMask chunks = lanes_below(std::exchange(count, 0));
    const Access access{.warp = warp,
                        .instruction = instruction,
                        .form = form,
                        .region = tensor_memory_of(owner).map,
                        .lanes = chunks,
                        .pattern = Access::Pattern::scattered,
                        .offsets = offsets,
                        .written = kind == AccessKind::write ? chunks : 0,
                        .transfer = &blank};
    for (Observer* observer : observers) observer->before_access(access);
    for (Observer* observer : observers) observer->after_access(access);
  };
  constexpr unsigned kBand = TensorMemory::kBandLanes;
  for (const TensorPatch& patch : patches) {
    for (uint32_t band = patch.lane / kBand; band * kBand < patch.lane + patch.lanes; ++band) {
      for (uint32_t column = patch.column; column < patch.column + patch.columns; column += form.size()) {
        offsets[count++] = (band * TensorMemory::kColumns) + column;
        if (count == kWarpSize) flush();
      }
    }
  }
  if (count != 0) flush();
}

OriginId origin_of_cell(const Warp& warp, const Instruction& instruction, unsigned thread, const TensorMemory& memory,
                        unsigned lane, unsigned column) {
  const OriginId known = memory.lanes[lane].origins[column];
  return known.index != 0 ? known : origin_at(warp, instruction, thread, Undefined::unwritten_scratch, &memory.map);
}

Flow run_await_tensor_request(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (tensor_memory_of(*warp.block).try_to_serve(warp)) return Flow::next;
  warp.send(lanes, instruction.pc, Wait::tensor_memory);
  return Flow::regroup;
}

void serve_tensor_requests(Block& block) {
  ++block.worker->strong_changes;
  for (Block* each : {&block, peer_of(block)}) {
    for (Warp& warp : each == nullptr ? std::span<Warp>() : each->warps) {
      const LaneMask parked = warp.lanes_in(Wait::tensor_memory);
      if (parked != 0 && tensor_memory_of(*each).try_to_serve(warp)) warp.release(parked);
    }
  }
}

void report_unfreed_columns(Block& block) {
  for (const TensorMemory::Columns& held : tensor_memory_of(block).allocations) {
    block.worker->report(finding_key("tensor-memory-not-freed", held.pc), 1, [&] {
      Site site = site_of(*block.launch->kernel, held.pc, Role::allocation);
      site.threads = Threads{block.position, held.warp, kAllLanes};
      Finding finding = make_finding(*block.launch, Kind::memory_error, "tensor-memory-not-freed", {std::move(site)});
      finding.facts["held"] = spell_range("column", held.first, held.count);
      return finding;
    });
  }
}

}  // namespace heddle
