#include "engine/mbarrier.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/access.h"
#include "engine/fault.h"

namespace heddle {
namespace {

using Event = AsyncEvent::Kind;

constexpr uint64_t kLargestMbarrierArray = 64 * sizeof(MbarrierWord);

}  // namespace

const MbarrierLedger* ledger_of(const Block& block, uint64_t offset) {
  const auto found = std::ranges::lower_bound(block.mbarriers, offset, {}, &MbarrierLedger::offset);
  return found == block.mbarriers.end() || found->offset != offset ? nullptr : &*found;
}

MbarrierWord word_of(const Block& block, uint64_t offset) {
  return *reinterpret_cast<const MbarrierWord*>(block.shared.bytes + offset);
}

std::string name_of(const Mbarrier& mbarrier) {
  const Place place = place_of(*mbarrier.block->launch, mbarrier.block->shared, mbarrier.offset);
  if (place.extent == sizeof(MbarrierWord)) return fmt::format("`{}`", place.variable);
  if (place.extent > kLargestMbarrierArray) return fmt::format("`{}`+{}", place.variable, place.offset);
  return fmt::format("`{}[{}]`", place.variable, place.offset / sizeof(MbarrierWord));
}

MbarrierOperation::MbarrierOperation(Warp& warp, const Instruction& instruction, LaneMask lanes, uint64_t address,
                                     AccessKind kind)
    : warp_(warp), instruction_(instruction), lanes_(lanes) {
  static constexpr std::array<std::byte, size_t{kWarpSize} * kChunkBytes> kOpaque{};
  const Order order = kind == AccessKind::write ? Order::weak : Order::relaxed;
  const MemoryForm form{.kind = kind, .order = order, .element_size = sizeof(MbarrierWord), .polls = true};
  const Transfer transfer{Channel::mbarrier, Transfer::Operand::mbarrier, {}, {}, kOpaque.data()};
  PerLane<uint64_t> addresses;
  addresses.fill(address);
  if ((address & kWindowMask) != kSharedWindow) fail("mbarrier-outside-shared-memory");
  for (Accesses accesses(warp, instruction, form, addresses, lanes, &transfer);
       const Access* access = accesses.next();) {
    mbarrier_ = {access->region.owner, static_cast<uint32_t>(access->offsets[first_lane(lanes)])};
  }
  if (mbarrier_.block == nullptr) fail("mbarrier-outside-shared-memory");
  word_ = reinterpret_cast<MbarrierWord*>(mbarrier_.block->shared.bytes + mbarrier_.offset);
}

LaneMask MbarrierOperation::keep_first(unsigned count) {
  while (std::cmp_greater(std::popcount(lanes_), count)) lanes_ &= ~lane_bit(last_lane(lanes_));
  return lanes_;
}

MbarrierLedger& MbarrierOperation::ledger() const {
  std::vector<MbarrierLedger>& ledgers = mbarrier_.block->mbarriers;
  const auto place = std::ranges::lower_bound(ledgers, mbarrier_.offset, {}, &MbarrierLedger::offset);
  if (place != ledgers.end() && place->offset == mbarrier_.offset) return *place;
  return *ledgers.insert(place, {.offset = mbarrier_.offset});
}

Finding MbarrierOperation::misuse(Cause cause) const {
  Finding finding = make_finding(*warp_.block->launch, Kind::barrier_misuse, cause,
                                 {site_of(warp_, instruction_.pc, lanes_, Role::barrier)});
  if (mbarrier_.block != nullptr) finding.facts["mbarrier"] = name_of(mbarrier_);
  return finding;
}

void MbarrierOperation::fail(Cause cause, uint64_t count) const {
  Finding finding = misuse(cause);
  finding.facts["amount"] = std::to_string(count);
  if (word_ != nullptr) finding.facts["pending"] = std::to_string(word_->pending);
  throw Fault{Failure::illegal_instruction, std::move(finding)};
}

void MbarrierOperation::require_valid() const {
  if (word_->state == MbarrierWord::invalid) fail("mbarrier-uninitialized");
}

void MbarrierOperation::require_local() const {
  if (mbarrier_.block != warp_.block) fail("mbarrier-of-other-block");
}

void MbarrierOperation::tell(Event kind, uint32_t count) const {
  announce({kind, warp_, instruction_, lanes_, Channel::mbarrier, count, mbarrier_});
}

void MbarrierOperation::init(uint32_t count) {
  require_local();
  if (count == 0 || count > MbarrierWord::kMostCount) fail("mbarrier-count-out-of-range", count);
  *word_ = {.pending = count, .expected = count, .state = MbarrierWord::valid};
  Definedness& definedness = mbarrier_.block->shared.definedness;
  if (!definedness.all_defined()) definedness.define(mbarrier_.offset, sizeof(MbarrierWord));
  ledger() = {.offset = mbarrier_.offset, .init_pc = instruction_.pc};
  ++warp_.block->worker->strong_changes;
  tell(Event::init);
}

void MbarrierOperation::inval() {
  require_local();
  tell(Event::inval);
  *word_ = {};
}

void MbarrierOperation::add_bytes(int64_t bytes) {
  require_valid();
  const int64_t total = word_->bytes + bytes;
  if (std::abs(total) > MbarrierWord::kMostCount) fail("mbarrier-count-out-of-range", std::abs(total));
  word_->bytes = total;
}

void MbarrierOperation::expect_bytes(uint64_t bytes) {
  add_bytes(static_cast<int64_t>(bytes));
  ledger().expected_bytes += bytes;
  ledger().expect_pc = instruction_.pc;
  tell(Event::expect_bytes, bytes);
  end_phase_if_due();
}

void MbarrierOperation::complete_bytes(uint64_t bytes, Channel channel) {
  add_bytes(-static_cast<int64_t>(bytes));
  if (channel != Channel::mbarrier) word_->state = MbarrierWord::awaits_copies;
  ledger().arrived_bytes += bytes;
  ledger().copy_pc = instruction_.pc;
  tell(Event::complete_bytes, bytes);
  end_phase_if_due();
}

void MbarrierOperation::drop(uint64_t count) {
  require_valid();
  if (count > word_->expected) fail("mbarrier-too-many-arrivals", count);
  word_->expected -= count;
}

void MbarrierOperation::count_down(uint64_t count) {
  require_valid();
  if (count == 0 || count > MbarrierWord::kMostCount) fail("mbarrier-count-out-of-range", count);
  if (count > word_->pending) fail("mbarrier-too-many-arrivals", count);
  word_->pending -= count;
  ledger().arrive_pc = instruction_.pc;
}

void MbarrierOperation::arrive(uint64_t count, bool may_complete) {
  count_down(count);
  if (!may_complete && word_->pending == 0 && word_->bytes == 0) fail("no-complete-ends-phase", count);
  tell(Event::arrive);
  end_phase_if_due();
}

void MbarrierOperation::arrive_after_copies(bool counted) {
  require_local();
  require_valid();
  if (counted) count_down(std::popcount(lanes_));
  word_->state = MbarrierWord::awaits_copies;
  tell(Event::arrive_after_copies, counted ? 1 : 0);
  if (counted) end_phase_if_due();
}

void MbarrierOperation::arrive_after_commit() {
  count_down(1);
  word_->state = MbarrierWord::awaits_copies;
  announce({Event::arrive_after_copies, warp_, instruction_, lanes_, Channel::tensor_core, 1, mbarrier_});
  end_phase_if_due();
}

void MbarrierOperation::end_phase_if_due() {
  Worker& worker = *warp_.block->worker;
  ++worker.strong_changes;
  if (word_->pending != 0 || word_->bytes != 0) return;
  // A check lets the first question find the copies still on their way, as it may on a GPU.
  const bool lags = word_->state == MbarrierWord::awaits_copies && worker.rules.tracks_definedness;
  word_->state = lags ? MbarrierWord::lags : MbarrierWord::valid;
  word_->pending = word_->expected;
  word_->parity ^= 1;
  MbarrierLedger& past = ledger();
  past = {.offset = past.offset, .phase = past.phase + 1, .init_pc = past.init_pc};
  tell(Event::phase_end);
}

bool MbarrierOperation::test(unsigned parity) {
  require_local();
  require_valid();
  if (word_->parity == parity) return false;
  if (word_->state == MbarrierWord::lags) {
    word_->state = MbarrierWord::valid;
    ++warp_.block->worker->strong_changes;
    return false;
  }
  tell(Event::phase_seen);
  return true;
}

}  // namespace heddle
