#include "check/prediction/dependencies.h"

#include "engine/fault.h"
#include "engine/processors.h"

namespace heddle {
namespace {

constexpr uint32_t kLanesSampledWhole = 2048;              // for each instruction
constexpr uint8_t kGlobalSamples = 2, kSharedSamples = 6;  // accesses, for each instruction and block
constexpr size_t kMostWords = 1 << 18;
constexpr size_t kMostPending =
    128;  // every processor may sample this many before the instruction is seen to be common

}  // namespace

std::unique_ptr<Analysis> record_dependencies(const Pass& pass) {
  return pass.launch.kernel->schedule_matters ? std::make_unique<Dependencies>(pass) : nullptr;
}

Dependencies::Dependencies(const Pass& pass) : launch_(pass.launch), sites_(pass.launch.kernel->sites) {}

Dependencies::Listener::Listener(Dependencies& all, const Worker& worker)
    : found(all.sites_.size()),
      all_(all),
      worker_(worker),
      tracks_overlap_(worker.rules.interleaves && worker.launch.kernel->block_order_matters) {}

void Dependencies::Listener::on_block_start(Block& block) {
  BlockState& state = blocks_[block];
  state.samples.assign(all_.sites_.size(), 0);
  if (!state.shared.empty()) state.shared.clear();
  state.has_polled = false;
  if (tracks_overlap_) running_.insert(block.index);
}

void Dependencies::Listener::on_block_end(Block& block) {
  if (tracks_overlap_) running_.erase(block.index);
}

void Dependencies::Listener::on_barrier(const BarrierPhase& phase) {
  Words& shared = blocks_[phase.block].shared;
  if (!shared.empty() && phase.waiting == phase.block.live_warps) shared.clear();
}

LaneMask Dependencies::Listener::sample(const Access& access, BlockState& block) {
  const bool is_global = access.region.space == Space::global;
  if (is_global) {
    if (!all_.launch_.kernel->block_order_matters) return 0;
    const SiteState& site = all_.sites_[access.instruction.site];
    if (site.lanes_sampled < kLanesSampledWhole && pending_.size() < kMostPending) return access.lanes;
    if (site.links_blocks) return 0;
  }
  block.samples.resize(all_.sites_.size());
  uint8_t& samples = block.samples[access.instruction.site];
  if (samples == (is_global ? kGlobalSamples : kSharedSamples)) return 0;
  ++samples;
  return lane_bit(first_lane(access.lanes)) | lane_bit(last_lane(access.lanes));
}

void Dependencies::Listener::on_strong_access(const Access& access) {
  const bool is_global = access.region.space == Space::global;
  BlockState& block = blocks_[*access.warp.block];
  has_observed |= access.instruction.observes;
  if (is_global && access.form.polls && !std::exchange(block.has_polled, true)) ++blocks_that_polled;
  for (const unsigned lane : EachLane{sample(access, block)}) {
    const Sample sample{access.region.bytes + access.offsets[lane],
                        {static_cast<uint32_t>(access.warp.block->index), access.instruction.pc,
                         static_cast<uint8_t>(access.warp.index), static_cast<uint8_t>(lane)},
                        has_lane(access.written, lane),
                        access.form.polls};
    if (!is_global) {
      enter(block.shared, sample);
      continue;
    }
    if (pending_.empty() && worker_.processor != nullptr) worker_.processor->defer([this] { enter_pending(); });
    pending_.push_back(sample);
  }
  if (worker_.processor == nullptr) enter_pending();
}

void Dependencies::Listener::enter_pending() {
  for (const Sample& sample : pending_) {
    uint32_t& lanes = all_.sites_[all_.launch_.kernel->code[sample.accessor.pc].site].lanes_sampled;
    lanes += lanes < kLanesSampledWhole ? 1 : 0;
    enter(all_.global_, sample);
  }
  pending_.clear();
}

void Dependencies::Listener::enter(Words& words, const Sample& sample) {
  if (words.size() >= kMostWords && !words.contains(sample.address)) return;
  Word& word = words[sample.address];
  const Accessor& now = sample.accessor;
  pair(word.write, now);
  if (!sample.writes) {
    word.read = now;
    return;
  }
  pair(std::exchange(word.read, {}), now);
  word.write = now;
  // A read-modify-write that polls is another waiter, not the signal.
  if (!sample.polls) (word.first_signal.pc == kNone ? word.first_signal : word.last_signal) = now;
}

void Dependencies::Listener::pair(const Accessor& earlier, const Accessor& later) {
  using Between = Dependency::Between;
  const std::vector<Instruction>& code = all_.launch_.kernel->code;
  if (earlier.pc == kNone || !(code[earlier.pc].observes || code[later.pc].observes)) return;
  Between between = earlier.warp == later.warp ? Between::lanes : Between::warps;
  if (earlier.block != later.block) {
    if (tracks_overlap_ && !running_.contains(earlier.block)) return;
    between = Between::blocks;
    if (all_.launch_.kernel->block_order_matters && code[later.pc].is_ordered)
      all_.sites_[code[later.pc].site].links_blocks = true;
  } else if (between == Between::lanes && earlier.lane == later.lane) {
    return;
  }
  const Blocks blocks = std::minmax(uint64_t{earlier.block}, uint64_t{later.block});
  for (const uint32_t pc : {earlier.pc, later.pc}) {
    std::optional<Blocks>& kept = found[code[pc].site][static_cast<size_t>(between)];
    kept = std::min(kept.value_or(blocks), blocks);
  }
}

bool Dependencies::has_observed() const { return std::ranges::any_of(listeners_, &Listener::has_observed); }

std::map<Dependency, Dependencies::Blocks> Dependencies::found() const {
  std::map<Dependency, Blocks> all;
  for (const Listener& listener : listeners_) {
    for (uint32_t site = 0; site < listener.found.size(); ++site) {
      for (uint8_t between = 0; const std::optional<Blocks>& blocks : listener.found[site]) {
        const Dependency dependency{site, static_cast<Dependency::Between>(between++)};
        if (!blocks) continue;
        Blocks& kept = all.try_emplace(dependency, *blocks).first->second;
        kept = std::min(kept, *blocks);
      }
    }
  }
  return all;
}

uint64_t Dependencies::blocks_that_polled() const {
  uint64_t count = 0;
  for (const Listener& listener : listeners_) count += listener.blocks_that_polled;
  return count;
}

std::optional<Site> Dependencies::signal_for(const std::byte* word, uint64_t waiter) const {
  const auto found = global_.find(word);
  if (found == global_.end()) return std::nullopt;
  for (const Accessor& writer : {found->second.first_signal, found->second.last_signal}) {
    if (writer.pc == kNone || writer.block == waiter) continue;
    Site site = site_of(*launch_.kernel, writer.pc, Role::signal);
    site.threads = {launch_.grid.position_of(writer.block), writer.warp, lane_bit(writer.lane)};
    return site;
  }
  return std::nullopt;
}

}  // namespace heddle
