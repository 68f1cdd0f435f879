// Accesses whose lanes go one by one: gathers, scatters, local memory, strong accesses and atomics.
#include <atomic>
#include <cstring>
#include <utility>

#include "engine/access.h"
#include "engine/load_store.h"
#include "engine/local_memory.h"
#include "engine/processors.h"
#include "jit/sites.h"

namespace heddle::jit {
namespace {

template <class Element>
using Word = std::conditional_t<sizeof(Element) == 8, uint64_t, uint32_t>;

template <class Visit>
[[gnu::always_inline]] inline void for_each_lane(LaneMask lanes, Visit visit) {
  if (lanes == kAllLanes) {
#pragma clang loop vectorize(disable) unroll_count(8)
    for (unsigned lane = 0; lane < kWarpSize; ++lane) visit(lane);
  } else {
    for (const unsigned lane : EachLane{lanes}) visit(lane);
  }
}

class Transfer {
 public:
  Transfer(Site& site, LaneMask lanes)
      : site_(site),
        session_(*site.session),
        form_(site.instruction->memory),
        offsets_(session_.addresses),
        lanes_(lanes) {}

  bool run() {
    if (form_.is_strong() && session_.watched != nullptr) return session_.decline();
    if ((form_.is_strong() && !session_.may_access_strongly(lanes_)) || !locate()) return false;
    const bool tracked = region_->space == Space::local ? session_.screened : site_.tracked;
    if (!form_.is_strong()) return (!tracked || screen()) && carry_out(tracked);

    Processor* processor = site_.instruction->is_ordered ? session_.worker->processor : nullptr;
    if (form_.kind != AccessKind::read && !site_.delays && (processor == nullptr || !has_company()))
      prefetch_lanes(*region_, lanes_, offsets_.data());
    if (tracked && !screen()) return false;
    session_.accessed |= lanes_;
    if (processor != nullptr && can_post(tracked)) {
      form_.element_size == 4 ? post<uint32_t>(*processor) : post<uint64_t>(*processor);
      announce_strong_access();
      return true;
    }
    return in_order(processor, *site_.instruction, [&] {
      carry_out(tracked);
      announce_strong_access();
      return true;
    });
  }

 private:
  /// Whether all that its turn would do is to update the words. With one core, it is quicker to take the turn.
  bool can_post(bool tracked) const {
    if (form_.kind == AccessKind::read || form_.element_size < 4 || !session_.worker->has_company) return false;
    return !tracked || form_.kind != AccessKind::write || are_defined();
  }

  template <class Element>
  void post(Processor& processor) {
    const AtomicLanes to{region_->bytes, offsets_.data(), lanes_, session_.worker->rules.lanes_descending};
    note(
        post_update<Element>(processor, atomic_form(), to, values<Element>(0), values<Element>(1), values<Element>(0)));
  }

  const AtomicForm& atomic_form() const {
    static constexpr AtomicForm kStore{AtomicForm::Kind::exchange};
    return form_.kind == AccessKind::write ? kStore : site_.instruction->detail_as<AtomicForm>().in(region_->space);
  }

  void note(Updated updated) {
    written_ = updated.written;
    if (updated.changes == 0) return;
    session_.worker->strong_changes += updated.changes;
    session_.last_changer = session_.frame;
  }

  bool are_defined() const {
    const Definedness& definedness = region_->definedness;
    if (definedness.all_defined()) return true;
    uint64_t undefined = 0;
    for_each_lane(lanes_,
                  [&](unsigned lane) { undefined |= ~screen::bits_at(definedness.defined_bits(), offsets_[lane]); });
    return (undefined & lanes_below(form_.size())) == 0;
  }

  bool carry_out(bool tracked) {
    if (tracked && form_.kind == AccessKind::write && !region_->definedness.all_defined())
      define_each(region_->definedness, lanes_, offsets_.data(), form_.size(), has_company());
    switch (form_.element_size) {
      case 1: move<uint8_t>(); break;
      case 2: move<uint16_t>(); break;
      case 4: move<uint32_t>(); break;
      default: move<uint64_t>();
    }
    return true;
  }

  void announce_strong_access() const {
    const std::vector<Observer*>& observers = session_.worker->observers;
    if (observers.size() <= 1 || !region_->is_common()) return;
    const Access access{session_.warp(), *site_.instruction,         form_,    *region_,
                        lanes_,          Access::Pattern::scattered, offsets_, written_};
    for (Observer* observer : observers) observer->on_strong_access(access);
  }

  /// Finds the one region that all the lanes are in, and turns their addresses into offsets.
  bool locate() {
    const uint64_t size = form_.size();
    const uint64_t lead = offsets_[first_lane(lanes_)];
    const bool is_local =
        form_.space == Space::local || (form_.space == Space::generic && (lead & kWindowMask) == kLocalWindow);
    uint64_t first = form_.space == Space::local ? 0 : kLocalWindow;
    uint64_t extent = 0;
    uint64_t origin = first;
    if (is_local) {
      const LocalBounds bounds = local_bounds(session_.warp(), first_lane(lanes_), lead);
      std::tie(region_, first, extent, origin) =
          std::tuple(&session_.warp().local, first + bounds.first, bounds.size, origin + bounds.origin);
    } else {
      if (!site_.contains(lead, size) && !site_.refill(lead)) return false;
      std::tie(region_, first, extent, origin) = std::tuple(site_.region, site_.first, site_.size, site_.origin);
    }
    const LaneVector<uint64_t> addresses = load_lanes(offsets_.data());
    // The top bit is set in a distance that is out of bounds, or in what it leaves of the extent.
    const LaneVector<uint64_t> distances = addresses - first;
    const LaneVector<uint64_t> faults = ((distances | (extent - size - distances)) >> 63) | (addresses & (size - 1));
    if (__builtin_reduce_or(faults) != 0 && (lanes_where(faults != 0) & lanes_) != 0) return false;
    LaneVector<uint64_t> offsets = addresses - origin;
    if (is_local) offsets += load_lanes(kLaneNumbers.data()) * uint64_t{session_.warp().local_stride};
    std::memcpy(offsets_.data(), &offsets, sizeof offsets);
    return true;
  }

  bool screen() {
    if (form_.kind != AccessKind::write && !are_defined()) return session_.decline();
    if (region_->space == Space::shared && site_.heard) session_.log->add_scattered(site_.number(), lanes_, offsets_);
    if (region_->space == Space::global && site_.heard)
      screen::touch_each(site_.probe, session_.warp(), lanes_, offsets_.data());
    return true;
  }

  template <class Element>
  Word<Element>* values(unsigned element) {
    return reinterpret_cast<Word<Element>*>(session_.values[element].data());
  }

  template <class Element>
  void move() {
    if (form_.is_strong()) return move_strongly<Element>();
    const uint64_t* offsets = offsets_.data();
    for (unsigned element = 0; element < form_.elements; ++element) {
      std::byte* memory = region_->bytes + (element * sizeof(Element));
      Word<Element>* words = values<Element>(element);
      const auto at = [=](unsigned lane) -> Element& { return *reinterpret_cast<Element*>(memory + offsets[lane]); };
      if (form_.kind == AccessKind::read) {
        for_each_lane(lanes_, [=](unsigned lane) { words[lane] = at(lane); });
      } else {
        for_each_lane(lanes_, [=](unsigned lane) { at(lane) = words[lane]; });
      }
    }
  }

  template <class Element>
  void move_strongly() {
    Word<Element>* words = values<Element>(0);
    if (form_.kind == AccessKind::read) {
      for (const unsigned lane : EachLane{lanes_}) {
        words[lane] = std::atomic_ref(*reinterpret_cast<Element*>(region_->bytes + offsets_[lane]))
                          .load(std::memory_order_acquire);
      }
      return;
    }
    const AtomicForm& atomic = atomic_form();
    const bool contended = session_.worker->races_for(*region_), descending = session_.worker->rules.lanes_descending;
    Updated updated{.written = lanes_};
    if (site_.delays && region_ == site_.region) {
      for_each_lane(lanes_, [&](unsigned lane) { session_.sums.add(offsets_[lane], words[lane]); });
      updated.changes = nonzero_lanes(words);
    } else if (atomic.kind == AtomicForm::Kind::add && !contended && site_.instruction->result_count == 0) {
      for_each_lane(lanes_, [words, memory = region_->bytes, offsets = offsets_.data()](unsigned lane) {
        *reinterpret_cast<Element*>(memory + offsets[lane]) += words[lane];
      });
      updated.changes = nonzero_lanes(words);
    } else if (atomic.kind == AtomicForm::Kind::add && contended && !descending) {
      updated.changes = add_by_runs<Element>();
    } else {
      updated = update_lanes<Element>(atomic, {region_->bytes, offsets_.data(), lanes_, descending, contended}, words,
                                      values<Element>(1), words);
    }
    note(updated);
  }

  uint32_t nonzero_lanes(const auto* words) const {
    return std::popcount(lanes_where(load_lanes(words) != 0) & lanes_);
  }
  bool has_company() const { return session_.worker->has_company && region_->space == Space::global; }

  /// Neighbours at one address, as with a counter, need only one locked instruction. Returns how many add anything.
  template <class Element>
  uint32_t add_by_runs() {
    Word<Element>* words = values<Element>(0);
    const uint32_t changes = nonzero_lanes(words);
    for (LaneMask rest = lanes_; rest != 0;) {
      const uint64_t offset = offsets_[first_lane(rest)];
      const LaneMask before = rest;
      Element sum = 0;
      for (; rest != 0 && offsets_[first_lane(rest)] == offset; rest &= rest - 1)
        sum += static_cast<Element>(std::exchange(words[first_lane(rest)], sum));
      const std::atomic_ref word(*reinterpret_cast<Element*>(region_->bytes + offset));
      const Element old = sum == 0 ? word.load() : word.fetch_add(sum);
      for (const unsigned lane : EachLane{before & ~rest}) words[lane] += old;
    }
    return changes;
  }

  static constexpr PerLane<uint64_t> kLaneNumbers = affine_lanes(0, {1, 2, 4, 8, 16});

  Site& site_;
  Session& session_;
  const MemoryForm& form_;
  PerLane<uint64_t>& offsets_;
  LaneMask lanes_;
  LaneMask written_ = 0;  // by a strong access
  Region* region_ = nullptr;
};

}  // namespace

bool transfer(SiteView* view, LaneMask lanes) {
  Site& site = *static_cast<Site*>(view);
  return shielded(*site.session, [&] { return Transfer(site, lanes).run(); });
}

}  // namespace heddle::jit
