// Accesses with an affine pattern.
#include "jit/sites.h"

#include <algorithm>

#include "engine/access.h"

namespace heddle::jit {
namespace {

constexpr uint64_t kSmallestPage = 4096;
constexpr int64_t kMaxStride = int64_t{1} << 48;

/// The lanes of a site's accesses, before their displacements.
struct Lanes {
  uint64_t base;
  Strides strides;
  LaneMask active;

  uint64_t address(unsigned lane) const { return base + lane_offset(strides, lane); }
};

/// Compiled loads read the bytes of idle lanes too.
bool is_readable(const Site& site, uint64_t lowest, uint64_t span) {
  uint64_t first = (site.first + site.to_host) / kSmallestPage * kSmallestPage;
  uint64_t end = (site.first + site.size + site.to_host + kSmallestPage - 1) / kSmallestPage * kSmallestPage;
  if (site.region->space == Space::shared) {
    const std::vector<Slot>& storage = site.session->block->storage;
    first = reinterpret_cast<uint64_t>(storage.data());
    end = first + (storage.size() * sizeof(Slot));
  }
  const uint64_t place = lowest + site.to_host - first;
  return place < end - first && span <= end - first - place;
}

[[gnu::noinline]] bool locate_active_lanes(Site& site, const Lanes& lanes, uint64_t lowest, uint64_t span) {
  const SitePlan& plan = *site.plan;
  const uint64_t reach =
      site.displacements[plan.end - plan.first - 1] - site.displacements[0] + site.instruction->memory.size();
  const auto start_of = [&](unsigned lane) { return lanes.address(lane) + site.displacements[0]; };
  const uint64_t lead = start_of(first_lane(lanes.active));
  if (!site.contains(lead, reach) && !site.refill(lead)) return false;
  // Contiguous lanes, which is most of them, lie between the first and the last.
  const bool ascends = std::ranges::equal(lanes.strides, Strides{0, 1, 2, 3, 4}, [&](int64_t stride, int64_t bit) {
    return stride == lanes.strides[0] << bit;
  });
  const LaneMask ends = lane_bit(first_lane(lanes.active)) | lane_bit(last_lane(lanes.active));
  for (const unsigned lane : EachLane{ascends ? ends : lanes.active}) {
    if (!site.contains(start_of(lane), reach)) return false;
  }
  return site.instruction->op == Op::store || is_readable(site, lowest, span);
}

/// Calls `visit(offset, bytes)` for each run of neighbouring lanes, until it returns false.
template <class Visit>
bool all_runs(LaneMask lanes, uint64_t origin, uint64_t size, Visit visit) {
  for (uint64_t rest = lanes; rest != 0;) {
    const unsigned first = std::countr_zero(rest);
    const unsigned count = std::countr_one(rest >> first);
    if (!visit(origin + (first * size), count * size)) return false;
    rest &= rest + (uint64_t{1} << first);
  }
  return true;
}

/// Tells the screen, and keeps definedness. Offsets are into the region.
class Announcer {
 public:
  Announcer(const Site& site, const Warp& warp, bool tells, bool keeps)
      : site_(site),
        warp_(warp),
        tells_(tells),
        keeps_(keeps),
        definedness_(site.region->definedness),
        size_(site.instruction->memory.size()),
        writes_(site.instruction->op == Op::store) {}

  bool announce(const Lanes& lanes) const {
    const bool same = lanes.strides[0] == 0;
    unsigned bits = 0;
    while (bits < kLaneBits && lanes.strides[bits] == (same ? 0 : static_cast<int64_t>(size_ << bits))) ++bits;
    const std::span displacements(site_.displacements, site_.plan->end - site_.plan->first);
    if (bits < kMinRowBits) return scattered(lanes, displacements);
    for (unsigned first = 0; first < kWarpSize; first += 1U << bits) {
      const LaneMask row = lanes.active & (lanes_below(1U << bits) << first);
      const uint64_t offset = lanes.address(first) - site_.origin;
      if (row == 0) continue;
      if (!(same ? broadcast(row, offset, displacements) : run(row, offset - (first * size_), displacements)))
        return false;
    }
    return true;
  }

 private:
  static constexpr unsigned kMinRowBits = 3;

  bool keep_definedness(uint64_t offset, uint64_t bytes) const {
    if (!keeps_ || definedness_.all_defined()) return true;
    if (writes_) definedness_.define(offset, bytes);
    return writes_ || !(site_.session->met_undefined = definedness_.first_undefined(offset, bytes).has_value());
  }

  bool run(LaneMask lanes, uint64_t origin, std::span<const int64_t> displacements) const {
    return std::ranges::all_of(displacements, [&](int64_t displacement) {
      if (tells_) screen::touch_run(site_.probe, warp_, lanes, static_cast<int64_t>(origin + displacement));
      return !keeps_ || definedness_.all_defined() ||
             all_runs(lanes, origin + displacement, size_,
                      [&](uint64_t offset, uint64_t bytes) { return keep_definedness(offset, bytes); });
    });
  }

  bool broadcast(LaneMask lanes, uint64_t offset, std::span<const int64_t> displacements) const {
    for (size_t first = 0, end = 0; first < displacements.size(); first = end) {
      while (++end < displacements.size() &&
             displacements[end] - displacements[end - 1] == static_cast<int64_t>(size_)) {
      }
      const uint64_t bytes = (end - first) * size_;
      if (tells_) screen::touch_range(site_.probe, warp_, lanes, offset + displacements[first], bytes);
      if (!keep_definedness(offset + displacements[first], bytes)) return false;
    }
    return true;
  }

  bool scattered(const Lanes& lanes, std::span<const int64_t> displacements) const {
    static constexpr PerLane<uint64_t> kLaneNumbers = affine_lanes(0, {1, 2, 4, 8, 16});
    LaneVector<uint64_t> steps = 0;
#pragma unroll
    for (uint64_t bit = 0; bit < kLaneBits; ++bit) {
      steps += -((load_lanes(kLaneNumbers.data()) >> bit) & 1) & static_cast<uint64_t>(lanes.strides[bit]);
    }
    for (const int64_t displacement : displacements) {
      alignas(64) const auto offsets =
          std::bit_cast<PerLane<uint64_t>>(steps + (lanes.base + displacement - site_.origin));
      if (tells_) screen::touch_each(site_.probe, warp_, lanes.active, offsets.data());
      for (const unsigned lane : EachLane{!keeps_ || definedness_.all_defined() ? 0 : lanes.active}) {
        if (!keep_definedness(offsets[lane], size_)) return false;
      }
    }
    return true;
  }

  const Site& site_;
  const Warp& warp_;
  bool tells_, keeps_;
  Definedness& definedness_;
  uint64_t size_;
  bool writes_;
};

uint8_t row_lanes_of(const SitePlan& plan, int64_t size) {
  constexpr unsigned kLast = kLaneBits - 1;
  for (unsigned bit = 0; bit < kLast; ++bit) {
    if (plan.strides[bit] != size << bit || has_lane(plan.dynamic, bit)) return 0;
  }
  return plan.dynamic == 0 && plan.strides[kLast] == size << kLast ? kWarpSize : kWarpSize / 2;
}

/// The everyday access to global memory, with no undefined bytes to look out for. False if it is not that.
bool announce_rows(Site& site, uint64_t base, LaneMask lanes, int64_t dynamic_stride) {
  const SitePlan& plan = *site.plan;
  const uint64_t size = site.probe.size, row_bytes = site.row_lanes * size;
  const std::span displacements(site.displacements, plan.end - plan.first);
  const uint64_t second = site.row_lanes == kWarpSize ? 0 : plan.dynamic != 0 ? dynamic_stride : plan.strides.back();
  const uint64_t lowest = base + displacements.front(),
                 reach = displacements.back() - displacements.front() + row_bytes;
  if (!site.contains(lowest, reach) || !site.contains(lowest + second, reach) ||
      ((lowest | second) & (size - 1)) != 0 || !site.region->definedness.all_defined()) {
    return false;
  }
  const Warp& warp = site.session->warp();
  const LaneMask first_row = lanes & lanes_below(site.row_lanes), second_row = lanes & ~first_row;
  for (const int64_t displacement : displacements) {
    const uint64_t origin = base + displacement - site.origin;
    if (first_row != 0) screen::touch_run(site.probe, warp, first_row, static_cast<int64_t>(origin));
    if (second_row != 0)
      screen::touch_run(site.probe, warp, second_row, static_cast<int64_t>(origin + second - row_bytes));
  }
  return true;
}

}  // namespace

bool Site::refill(uint64_t address) {
  const MemoryForm& form = instruction->memory;
  const uint64_t window = window_of(form.space);
  const PerLane<uint64_t> unused{};
  const auto found = Accesses(session->warp(), *instruction, form, unused, 0).window_at(address + window);
  if (found.region == nullptr || found.region->space == Space::local) return false;
  const bool is_shared = found.region->space == Space::shared;
  if (is_shared && found.origin != kSharedWindow) return false;
  if (is_shared && (region == nullptr || region->space != Space::shared)) session->shared_sites.push_back(this);

  region = found.region;
  first = found.first - window;
  size = found.size;
  origin = found.origin - window;
  to_host = reinterpret_cast<uint64_t>(region->bytes) - origin;
  start = (first + form.size() - 1) / form.size() * form.size();
  const uint64_t needed = start - first + plan->span;
  // A launch that is not checked must still leave what it writes defined, for the next that is.
  tracked = session->screened || (form.kind != AccessKind::read && !region->definedness.all_defined());
  count = size < needed || tracked != session->screened ? 0 : ((size - needed) / form.size()) + 1;

  lane_count =
      size < start - first || tracked ? 0 : std::min<uint64_t>(size - (start - first), INT32_MAX) / form.size();

  const Kernel& kernel = *session->worker->launch.kernel;
  heard = session->screened && region->space != Space::param &&
          !(is_shared && screen::is_quiet_shared_load(kernel, instruction->pc));
  probe = heard ? screen::make_probe(*session->worker, *instruction, *region) : screen::Probe{};
  row_lanes = heard && !is_shared ? row_lanes_of(*plan, form.size()) : 0;
  marks = probe.shift == mark_shift(form) && region->definedness.all_defined() ? probe.marks : nullptr;
  return true;
}

namespace {

void replay(Session& session, std::span<const LoggedAccess> accesses) {
  for (const LoggedAccess& access : accesses) {
    Site& site = session.sites[access.site];
    const Lanes lanes{static_cast<uint64_t>(static_cast<int32_t>(access.base)), site.plan->strides, access.lanes};
    // One that is known to be in bounds may never have been looked up.
    if (site.region == nullptr) site.refill(lanes.address(first_lane(lanes.active)) + site.displacements[0]);
    Announcer(site, session.block->warps[access.warp], true, false).announce(lanes);
  }
}

}  // namespace

void Session::flush_log() {
  log_is_whole = false;
  if (log) replay(*this, log->take());
}

void Session::close_interval() {
  if (!log) return;
  const std::span<const LoggedAccess> interval = log->take();
  if (!interval.empty() && (!log_is_whole || log->learn(interval))) replay(*this, interval);
}

void Site::forget() {
  region = nullptr;
  count = lane_count = size = row_lanes = 0;
  marks = nullptr;
}

bool examine(SiteView* view, uint64_t base, LaneMask lanes, int64_t stride0, int64_t stride1, int64_t stride2) {
  Site& site = *static_cast<Site*>(view);
  if (site.row_lanes != 0) {
    if (shielded(*site.session, [&] { return announce_rows(site, base, lanes, stride0); })) return true;
    if (site.session->error) return false;
  }
  const SitePlan& plan = *site.plan;
  Lanes pattern{base, plan.strides, lanes};
  uint64_t lowest = base + plan.lowest;
  uint64_t span = plan.span;
  uint64_t misalignment = lowest;
  const std::array given = {stride0, stride1, stride2};
  const int64_t* stride = given.data();
  for (const unsigned bit : EachLane{plan.dynamic}) {
    if (*stride > kMaxStride || *stride < -kMaxStride) return false;
    lowest += std::min<int64_t>(*stride, 0);
    span += std::abs(*stride);
    misalignment |= pattern.strides[bit] = *stride++;
  }
  if ((misalignment & (site.instruction->memory.size() - 1)) != 0) return false;
  return shielded(*site.session, [&] {
    if (!site.contains(lowest, span) && !locate_active_lanes(site, pattern, lowest, span)) return false;
    if (!site.tracked) return true;
    Session& session = *site.session;
    if (site.heard && !plan.logged && site.region->space == Space::shared) session.flush_log();
    if (!Announcer(site, session.warp(), site.heard && !plan.logged, true).announce(pattern)) return false;
    if (!plan.logged) return true;
    if (session.log->is_full()) session.flush_log();
    session.log->append(
        {static_cast<uint32_t>(&site - session.sites.data()), static_cast<uint32_t>(base), lanes, session.frame->warp});
    return true;
  });
}

}  // namespace heddle::jit
