#include <algorithm>
#include <array>
#include <functional>
#include <optional>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

using Kind = Operation::Kind;
constexpr unsigned kMostEvents = 32;
constexpr unsigned kInitial = ~0U;

/// Row `a` has bit `b` if a is related to b.
struct Relation {
  std::array<uint32_t, kMostEvents> rows{};

  bool operator()(unsigned a, unsigned b) const { return has_lane(rows[a], b); }
  void add(unsigned a, unsigned b) { rows[a] |= lane_bit(b); }
  Relation operator|(Relation other) const {
    for (unsigned a = 0; a < kMostEvents; ++a) other.rows[a] |= rows[a];
    return other;
  }
  Relation then(const Relation& other) const {
    Relation result;
    for (unsigned a = 0; a < kMostEvents; ++a) {
      for (const unsigned b : EachLane{rows[a]}) result.rows[a] |= other.rows[b];
    }
    return result;
  }
  Relation closed() const {
    const Relation wider = *this | then(*this);
    return wider.rows == rows ? wider : wider.closed();
  }
  bool is_reflexive_somewhere() const {
    for (unsigned a = 0; a < kMostEvents; ++a) {
      if ((*this)(a, a)) return true;
    }
    return false;
  }
};

/// An atomic is a read and then a write.
struct Event {
  enum class Type : uint8_t { read, write, fence };
  Type type;
  unsigned thread;
  Operation operation;
  std::optional<unsigned> own_read, last_read;
};
using Type = Event::Type;

class Axioms {
 public:
  explicit Axioms(const Litmus& litmus) : litmus_(litmus) {
    for (unsigned location = 0; location < kLocations; ++location) {
      events_.push_back(
          {Type::write, kInitial, {.kind = Kind::store, .location = location, .order = Order::weak, .value = 0}});
    }
    for (unsigned thread = 0; thread < litmus.threads.size(); ++thread) {
      std::optional<unsigned> last;
      for (const Operation& operation : litmus.threads[thread]) {
        const std::optional<unsigned> read = operation.reads() ? std::optional<unsigned>(events_.size()) : std::nullopt;
        if (read) events_.push_back({Type::read, thread, operation});
        if (operation.kind != Kind::load)
          events_.push_back({operation.kind == Kind::fence ? Type::fence : Type::write, thread, operation, read, last});
        if (operation.has_result()) last = read;
      }
    }
    source_.resize(events_.size());
  }

  std::set<Outcome> run() {
    choose_sources(0);
    return outcomes_;
  }

 private:
  template <class Test>
  Relation where(Test test) const {
    Relation relation;
    for (unsigned a = 0; a < events_.size(); ++a) {
      for (unsigned b = 0; b < events_.size(); ++b) {
        if (a != b && happens(a) && happens(b) && test(a, b)) relation.add(a, b);
      }
    }
    return relation;
  }
  const Operation& op(unsigned event) const { return events_[event].operation; }
  bool is(unsigned event, Type type) const { return events_[event].type == type; }
  bool overlap(unsigned a, unsigned b) const {
    return !is(a, Type::fence) && !is(b, Type::fence) && op(a).location == op(b).location;
  }
  bool happens(unsigned event) const {
    return !is(event, Type::write) || op(event).kind != Kind::swap_if_zero || values_[*events_[event].own_read] == 0;
  }
  bool in_order(unsigned a, unsigned b) const {
    return a < b && events_[a].thread == events_[b].thread && events_[a].thread != kInitial;
  }
  bool strong(unsigned a, unsigned b) const {
    if (events_[a].thread == kInitial || events_[b].thread == kInitial) return false;
    const bool same_block =
        events_[a].thread / litmus_.threads_per_block == events_[b].thread / litmus_.threads_per_block;
    const auto covers = [&](unsigned event) {
      return op(event).order != Order::weak && (same_block || op(event).scope != Scope::cta);
    };
    return events_[a].thread == events_[b].thread || (covers(a) && covers(b));
  }

  void choose_sources(unsigned event) {
    if (event == events_.size()) return judge();
    if (!is(event, Type::read)) return choose_sources(event + 1);
    for (unsigned write = 0; write < events_.size(); ++write) {
      if (!is(write, Type::write) || !overlap(write, event) || in_order(event, write)) continue;
      source_[event] = write;
      choose_sources(event + 1);
    }
  }

  /// Nothing if it would come out of thin air.
  std::optional<uint32_t> value_of(unsigned event, unsigned depth) const {
    const Event& it = events_[event];
    if (depth > events_.size()) return std::nullopt;
    if (it.type != Type::write) return it.type == Type::read ? value_of(source_[event], depth + 1) : 0;
    const auto last = it.operation.adds_last && it.last_read ? value_of(*it.last_read, depth + 1) : 0;
    const auto old = it.own_read && it.operation.kind != Kind::exchange ? value_of(*it.own_read, depth + 1) : 0;
    return last && old ? std::optional(it.operation.value + *last + *old) : std::nullopt;
  }

  void judge() {
    values_.clear();
    for (unsigned event = 0; event < events_.size(); ++event) {
      const auto value = value_of(event, 0);
      if (!value) return;
      values_.push_back(*value);
    }
    for (unsigned event = 0; event < events_.size(); ++event) {
      if (is(event, Type::read) && !happens(source_[event])) return;
    }
    const Relation observation =
        where([&](unsigned a, unsigned b) {
          return (is(b, Type::read) && source_[b] == a && strong(a, b)) || events_[b].own_read == a;
        }).closed();
    const Relation observed_writes =
        where([&](unsigned a, unsigned b) { return is(a, Type::write) && observation(a, b); });
    const auto starts_release = [&](unsigned first, unsigned write) {
      if (!is(write, Type::write) || op(write).order == Order::weak || is(first, Type::read) ||
          !releases(op(first).order))
        return false;
      return first == write || (in_order(first, write) && (is(first, Type::fence) || overlap(first, write)));
    };
    const auto ends_acquire = [&](unsigned read, unsigned last) {
      if (!is(read, Type::read) || op(read).order == Order::weak || op(read).kind == Kind::reduce ||
          is(last, Type::write) || !acquires(op(last).order))
        return false;
      return read == last || (in_order(read, last) && (is(last, Type::fence) || overlap(read, last)));
    };
    const Relation synchronizes = where([&](unsigned first, unsigned last) {
      for (unsigned write = 0; write < events_.size() && strong(first, last); ++write) {
        for (const unsigned read : EachLane{starts_release(first, write) ? observation.rows[write] : 0}) {
          if (ends_acquire(read, last)) return true;
        }
      }
      return false;
    });
    const Relation order = where([&](unsigned a, unsigned b) { return in_order(a, b); });
    const Relation fence_pairs = where([&](unsigned a, unsigned b) {
      return a < b && op(a).order == Order::sc && op(b).order == Order::sc && strong(a, b);
    });
    orient(fence_pairs, (order | synchronizes).closed(),
           [&](const Relation& base) { judge_coherence(base | observed_writes.then(base)); });
  }

  /// Calls `visit` with each acyclic extension of `order` that relates all these pairs.
  static void orient(const Relation& pairs, const Relation& order, const std::function<void(const Relation&)>& visit) {
    if (order.is_reflexive_somewhere()) return;
    for (unsigned a = 0; a < kMostEvents; ++a) {
      for (const unsigned b : EachLane{pairs.rows[a]}) {
        if (order(a, b) || order(b, a)) continue;
        for (const auto& [earlier, later] : {std::pair(a, b), std::pair(b, a)}) {
          Relation wider = order;
          wider.add(earlier, later);
          orient(pairs, wider.closed(), visit);
        }
        return;
      }
    }
    visit(order);
  }

  void judge_coherence(const Relation& causality) {
    const auto both_write = [&](unsigned a, unsigned b) {
      return is(a, Type::write) && is(b, Type::write) && overlap(a, b);
    };
    const Relation forced = where(
        [&](unsigned a, unsigned b) { return both_write(a, b) && (events_[a].thread == kInitial || causality(a, b)); });
    const Relation reads_from = where([&](unsigned a, unsigned b) { return is(b, Type::read) && source_[b] == a; });
    for (unsigned event = 0; event < events_.size(); ++event) {
      if (is(event, Type::write) && causality(event, event)) return;
    }
    orient(where([&](unsigned a, unsigned b) { return both_write(a, b) && strong(a, b); }), forced.closed(),
           [&](const Relation& coherence) {
             const Relation reads_before =
                 where([&](unsigned a, unsigned b) { return is(a, Type::read) && coherence(source_[a], b); });
             const Relation intruders = where([&](unsigned other, unsigned write) {
               const auto read = events_[write].own_read;
               return read && reads_before(*read, other) && coherence(other, write) && strong(other, write);
             });
             if (!(reads_from | reads_before).then(causality).is_reflexive_somewhere() &&
                 intruders.rows == Relation().rows)
               add_outcomes(coherence);
           });
  }

  void add_outcomes(const Relation& coherence) {
    Outcome outcome(kLocations + litmus_.threads.size());
    std::array<std::vector<uint32_t>, kLocations> finals;
    for (unsigned event = 0; event < events_.size(); ++event) {
      if (is(event, Type::write) && happens(event) && coherence.rows[event] == 0)
        finals[op(event).location].push_back(values_[event]);
      if (!is(event, Type::read) || !op(event).has_result()) continue;
      uint32_t& results = outcome[kLocations + events_[event].thread];
      results = (results * 16) + values_[event];
    }
    for (const uint32_t x : finals[0]) {
      for (const uint32_t y : finals[1]) {
        std::tie(outcome[0], outcome[1]) = std::pair(x, y);
        outcomes_.insert(outcome);
      }
    }
  }

  const Litmus& litmus_;
  std::vector<Event> events_;
  std::vector<unsigned> source_;
  std::vector<uint32_t> values_;
  std::set<Outcome> outcomes_;
};

}  // namespace

std::set<Outcome> allowed_by_axioms(const Litmus& litmus) { return Axioms(litmus).run(); }

}  // namespace heddle::explore::test
