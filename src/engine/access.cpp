#include "engine/access.h"

#include <fmt/core.h>

#include <cstring>

#include "engine/annotated_pools.h"
#include "engine/async.h"
#include "engine/exemptions.h"
#include "engine/fault.h"
#include "engine/lane_survey.h"
#include "engine/local_memory.h"
#include "engine/multicast.h"
#include "engine/taint.h"

namespace heddle {
namespace {

// An access this close to a variable is a slip that hardware forgives, so the program can go on.
constexpr uint64_t kNear = 4096;
constexpr uint64_t kSharedOffsetMask = (uint64_t{1} << kSharedRankShift) - 1;

constexpr PerLane<uint64_t> kLaneNumbers = [] {
  PerLane<uint64_t> numbers{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) numbers[lane] = lane;
  return numbers;
}();

/// `.shared` means `.shared::cta`. An instruction with both kinds of operand is taken to allow other blocks in either.
bool stays_in_own_block(const Kernel& kernel, const Instruction& instruction) {
  const std::vector<std::string_view>& modifiers = kernel.sources[instruction.source].instruction->modifiers;
  const auto has = [&](std::string_view modifier) { return std::ranges::find(modifiers, modifier) != modifiers.end(); };
  return !has("shared::cluster") && !has("cta_group::2") && !has("multicast::cluster::all") &&
         (has("shared") || has("shared::cta"));
}

/// Those of 128 bits, which shared memory has too, come as two elements of 64.
bool is_vector_atomic(const MemoryForm& form, const Transfer* transfer) {
  return form.kind == AccessKind::atomic && form.elements > 1 && form.element_size < 8 && transfer == nullptr;
}

unsigned site_number(const Instruction& instruction, const Transfer* transfer) {
  return instruction.site + (transfer == nullptr ? 0 : static_cast<unsigned>(transfer->operand));
}

/// Names the variable that the address was computed from, which need not be the nearest.
void describe_shared(Finding& finding, const Launch& launch, uint32_t site, uint64_t offset, unsigned size) {
  const std::vector<SharedVariable>& all = launch.kernel->shared_variables;
  const auto holder =
      std::ranges::find_if(all, [&](const auto& it) { return offset - it.offset < launch.size_of(it); });
  const uint32_t own = launch.kernel->variable_of_site[site];
  if (own == kNone && holder == all.end()) return;
  const SharedVariable& variable = own == kNone ? *holder : all[own];
  finding.facts["variable"] = variable.name;
  finding.facts["offset"] = std::to_string(static_cast<int64_t>(offset) - variable.offset);
  finding.facts["extent"] = std::to_string(launch.size_of(variable));
  finding.facts["dynamic"] = variable.dynamic ? "dynamic" : "";
  if (variable.offset % size != 0) finding.facts["excess"] = std::to_string(variable.offset % size);
}

}  // namespace

Block* block_of_shared(Block& own, uint64_t address) {
  const uint64_t tag = (address - kSharedWindow) >> kSharedRankShift;
  if (tag == 0) return &own;
  return tag <= own.cluster->blocks.size() ? &own.cluster->blocks[tag - 1] : nullptr;
}

PerLane<uint64_t> generic_addresses(const Warp& warp, const Operand& base, const MemoryForm& form) {
  LaneVector<uint64_t> addresses;
  const uint64_t window = window_of(form.space);
  if (base.width == Width::b32) {
    const auto narrow = load_lanes(warp.read<uint32_t>(base)) + static_cast<uint32_t>(form.offset);
    addresses = __builtin_convertvector(narrow, LaneVector<uint64_t>);
  } else {
    addresses = load_lanes(warp.read<uint64_t>(base)) + static_cast<uint64_t>(form.offset);
    if (window != 0) addresses &= ~kWindowMask;
  }
  return __builtin_bit_cast(PerLane<uint64_t>, addresses + window);
}

SiteCache& Accesses::site_cache() const { return warp_.block->worker->sites[site_number(instruction_, transfer_)]; }

Accesses::Window Accesses::shared_window_at(uint64_t address) {
  Block* block = block_of_shared(*warp_.block, address);
  const Launch& launch = *warp_.block->launch;
  if (block == nullptr || (block != warp_.block && stays_in_own_block(*launch.kernel, instruction_))) return {};
  const uint64_t offset = address & kSharedOffsetMask;
  const uint64_t origin = address - offset;
  SiteCache& cache = site_cache();
  if (kSharedWindow + offset - cache.first >= cache.size) {
    const uint32_t own = launch.kernel->variable_of_site[site_number(instruction_, transfer_)];
    cache = {kSharedWindow, launch.kernel->uses_reserved_shared ? kReservedSharedBytes : 0};
    for (uint32_t number = 0; const SharedVariable& variable : launch.kernel->shared_variables) {
      if (own == kNone ? offset >= variable.offset : own == number++)
        cache = {kSharedWindow + variable.offset, launch.size_of(variable)};
    }
  }
  return {origin + (cache.first - kSharedWindow), cache.size, origin, &block->shared};
}

Accesses::Window Accesses::window_at(uint64_t address) {
  Worker& worker = *warp_.block->worker;
  const bool writes = form_.kind != AccessKind::read;
  if (window_of(form_.space) != 0 || form_.space == Space::generic) {
    if (address >= kSharedWindow && is_vector_atomic(form_, transfer_)) return {};
    switch (address & kWindowMask) {
      case kSharedWindow: return shared_window_at(address);
      case kLocalWindow: {
        const LocalBounds bounds = local_bounds(warp_, rest_ == 0 ? 0 : first_lane(rest_), address);
        return {kLocalWindow + bounds.first, bounds.size, kLocalWindow + bounds.origin, &warp_.local};
      }
      case kParamWindow: return {kParamWindow, writes ? 0 : worker.parameters->size, kParamWindow, worker.parameters};
      default: break;
    }
  }
  SiteCache& cache = site_cache();
  if (address - cache.first >= cache.size || cache.allocation == nullptr) {
    Allocation* allocation = worker.launch.memory->find(address);
    if (allocation == nullptr ||
        (((allocation->devices >> worker.launch.device) & 1) == 0 &&
         !is_multimem(*worker.launch.kernel, instruction_)) ||
        (writes && allocation->kind == Allocation::Kind::constant)) {
      return {};
    }
    if (worker.launch.memory->has_aliases_in(*allocation)) {
      const uint64_t first = address / kGranuleBytes * kGranuleBytes;
      const Granule granule = worker.launch.memory->first_mapping(*allocation, first - allocation->address);
      worker.note_touch({instruction_.pc, granule.allocation});
      return {first, kGranuleBytes, first - granule.offset, granule.allocation};
    }
    const Stretch window = annotated_pools().window_at(address, {allocation->address, allocation->size});
    if (window.size == 0) return {};
    cache = {window.first, window.size, allocation};
    worker.note_touch({instruction_.pc, allocation});
  }
  return {cache.first, cache.size, cache.allocation->address, cache.allocation};
}

void Accesses::refuse(unsigned lane) {
  Worker& worker = *warp_.block->worker;
  const Launch& launch = worker.launch;
  const uint64_t address = addresses_[lane];
  const uint64_t window = address & kWindowMask;
  std::shared_ptr<const Allocation> allocation;
  const Region* region = nullptr;
  uint64_t offset = address - window;
  Cause cause = "out-of-bounds";
  bool leaves_region = false;
  std::optional<LocalBounds> local;
  if (window == kSharedWindow) {
    if (const Block* block = block_of_shared(*warp_.block, address)) region = &block->shared;
    offset &= kSharedOffsetMask;
    if (region != nullptr && region->owner != warp_.block && stays_in_own_block(*launch.kernel, instruction_))
      cause = "other-blocks-shared-memory";
  } else if (window == kLocalWindow) {
    region = &warp_.local;
    local = local_bounds(warp_, lane, address);
    offset -= local->first;
    if (local->first == 0 && local->size == 0) cause = "stray-local-address";
  } else if (window == kParamWindow) {
    region = worker.parameters;
  } else if (allocation = launch.memory->nearest(address); allocation) {
    region = allocation.get();
    offset = address - allocation->address;
    leaves_region = !allocation->freed && annotated_pools().forbids({address, form_.size()});
    if (allocation->contains(address, form_.size()) && !leaves_region) {
      const bool own = ((allocation->devices >> launch.device) & 1) != 0;
      cause = allocation->freed ? Cause("use-after-free") : own ? Cause("read-only-memory") : "foreign-memory";
    }
  }
  if (address >= kSharedWindow && is_vector_atomic(form_, transfer_)) cause = "vector-atomic-outside-global-memory";
  if (region == nullptr) cause = "wild-pointer";
  const bool misaligned = address % form_.size() != 0;
  if (misaligned && region != nullptr) cause = "misaligned";

  const auto build = [&] {
    Finding finding =
        make_finding(launch, Kind::memory_error, cause,
                     {site_of(warp_, instruction_.pc, lane_bit(thread_of(transfer_, lane)), role_of(form_.kind))});
    finding.facts = {{"size", std::to_string(form_.size())}, {"address", fmt::format("{:#x}", address)}};
    if (region != nullptr) describe_memory(finding, launch, *region, offset);
    if (region != nullptr && window == kSharedWindow)
      describe_shared(finding, launch, site_number(instruction_, transfer_), offset, form_.size());
    if (local) {
      finding.facts.erase("variable");
      finding.facts["offset"] = std::to_string(static_cast<int64_t>(offset));
      finding.facts["local_extent"] = std::to_string(local->size);
    }
    if (leaves_region && !misaligned) annotated_pools().describe(finding, {address, form_.size()});
    return finding;
  };
  if (cause == "other-blocks-shared-memory") throw Fault{Failure::illegal_instruction, build()};
  if (cause != "out-of-bounds" || offset + kNear > (local ? local->size : region->size) + (2 * kNear)) {
    throw Fault{cause == "misaligned" ? Failure::misaligned_address : Failure::illegal_address, build()};
  }
  worker.report(finding_key(cause, instruction_.pc), 1, build);
  skipped_ |= lane_bit(lane);
  rest_ &= ~lane_bit(lane);
}

namespace {

/// The lanes that are aligned and in the window.
[[gnu::noinline]] LaneMask lanes_inside(const PerLane<uint64_t>& all, const Accesses::Window& window, uint64_t size) {
  const LaneVector<uint64_t> addresses = load_lanes(all.data());
  if (window.size < size) return 0;
  return lanes_where(addresses - window.first <= window.size - size) & lanes_where((addresses & (size - 1)) == 0);
}

/// Whether an access that does not fit its window was only made wider than the program meant it. libcu++ does that to
/// narrow atomics, and the compiler makes one vector of neighbouring loads from shared memory, even of three.
bool may_overhang(const Kernel& kernel, const Instruction& instruction, const MemoryForm& form,
                  const Accesses::Window& window, uint64_t address) {
  if (address - window.first >= window.size || address % form.size() != 0) return false;
  if (is_exempt(Exemption::widens_atomic, kernel, instruction.pc)) return true;
  const bool is_vector_load = instruction.op == Op::load && !instruction.pipelines && form.elements > 1 &&
                              instruction.result_count == form.elements;
  if (!is_vector_load || window.region->space != Space::shared) return false;
  const uint64_t elements_inside = (window.first + window.size - address) / form.element_size;
  const std::vector<Operand> live = kernel.live_before(instruction.pc + 1);
  return std::ranges::none_of(instruction.results().subspan(elements_inside), [&](const Operand& result) {
    return std::ranges::find(live, result.offset, &Operand::offset) != live.end();
  });
}

}  // namespace

Access* Accesses::next() {
  const Worker& worker = *warp_.block->worker;
  if (observed_) {
    for (Observer* observer : worker.observers) observer->after_access(*access_);
    if (form_.is_strong() && transfer_ == nullptr && instruction_.op >= Op::load && instruction_.op <= Op::atomic) {
      for (Observer* observer : worker.observers) observer->on_strong_access(*access_);
    }
    observed_ = false;
  }
  const uint64_t size = form_.size();
  while (rest_ != 0) {
    const unsigned lead = first_lane(rest_);
    const Window window = window_at(addresses_[lead]);
    LaneMask lanes = rest_;
    LaneSurvey survey = survey_lanes(addresses_, lanes, size, {window.first, window.size, window.origin}, offsets_);
    if (!survey.is_inside) {
      lanes &= lanes_inside(addresses_, window, size);
      if (!has_lane(lanes, lead) && may_overhang(*worker.launch.kernel, instruction_, form_, window, addresses_[lead]))
        lanes = lane_bit(lead);
      if (!has_lane(lanes, lead)) {
        refuse(lead);
        continue;
      }
      survey = survey_lanes(addresses_, lanes, size, {window.first, window.size, window.origin}, offsets_);
    }
    rest_ &= ~lanes;
    const Space space = window.region->space;
    if (space == Space::local) {
      const auto offsets =
          load_lanes(offsets_.data()) + (load_lanes(kLaneNumbers.data()) * uint64_t{warp_.local_stride});
      offsets_ = __builtin_bit_cast(PerLane<uint64_t>, offsets);
      survey = survey_lanes(offsets_, lanes, size, {}, offsets_);
    }
    access_.emplace(warp_, instruction_, form_, *window.region, lanes, survey.pattern, offsets_,
                    form_.kind == AccessKind::write ? lanes : 0, worker.rules.lanes_descending, transfer_,
                    space == Space::global && !worker.launch.memory->aliases.empty() ? window.origin : 0);
    observed_ = window.region->is_common();
    if (observed_) {
      for (Observer* observer : worker.observers) observer->before_access(*access_);
    }
    return &*access_;
  }
  return nullptr;
}

void Access::stored_bytes(unsigned lane, std::span<std::byte> bytes) const {
  if (transfer != nullptr) {
    std::memcpy(bytes.data(), transfer->payload + (size_t{lane} * kChunkBytes), form.size());
    return;
  }
  for (unsigned element = 0; element < form.elements; ++element) {
    const uint64_t value = warp.value(instruction.input(1 + element), lane);
    std::memcpy(&bytes[size_t{element} * form.element_size], &value, form.element_size);
  }
}

OriginId origin_of_bytes(const Access& access, unsigned lane, uint32_t bytes) {
  const uint64_t offset = access.offsets[lane] + first_lane(bytes);
  const OriginId known = access.region.definedness.origin(access.offsets[lane], bytes);
  if (known.index != 0) return known;
  const Undefined reason =
      access.region.space == Space::global ? Undefined::unwritten_memory : Undefined::unwritten_scratch;
  return origin_at(access.warp, access.instruction, lane, reason, &access.region, offset);
}

std::optional<OriginId> read_for_lane(Warp& warp, const Instruction& instruction, unsigned lane, uint64_t address,
                                      std::span<std::byte> bytes) {
  const MemoryForm form{.element_size = static_cast<uint8_t>(bytes.size())};
  PerLane<uint64_t> addresses{};
  addresses[lane] = address;
  std::ranges::fill(bytes, std::byte{0});
  std::optional<OriginId> origin;
  for (Accesses accesses(warp, instruction, form, addresses, lane_bit(lane)); const Access* access = accesses.next();) {
    std::memcpy(bytes.data(), access->region.bytes + access->offsets[lane], bytes.size());
    if (const uint32_t undefined = access->region.definedness.undefined(access->offsets[lane], bytes.size())) {
      origin = origin_of_bytes(*access, lane, undefined);
    }
  }
  return origin;
}

}  // namespace heddle
