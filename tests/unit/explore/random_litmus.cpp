#include <random>

#include "explore/litmus.h"

namespace heddle::explore::test {
namespace {

using Kind = Operation::Kind;

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  Litmus scattered(bool with_control_flow) {
    const unsigned threads = pick({2U, 2U, 2U, 3U, 3U, 4U});
    Litmus litmus{.threads_per_block = block_size(threads), .all_alike = with_control_flow && one_in(5)};
    const bool fences_everything = with_control_flow && one_in(5);
    while (litmus.threads.size() < threads) {
      std::vector<Operation>& code = litmus.threads.emplace_back();
      const unsigned first_location = below(2);
      for (unsigned count = (threads == 2 ? 2 : 1) + below(2); count != 0; --count) {
        Operation operation = access(any_kind(), one_in(4) ? first_location : (first_location + count) % 2);
        operation.adds_last = one_in(6);
        if (with_control_flow && operation.kind == Kind::load && one_in(3))
          std::tie(operation.kind, operation.is_peeled) = std::pair(Kind::spin, one_in(2));
        if (!code.empty() && (fences_everything || one_in(3))) code.push_back(fence(fences_everything));
        if (with_control_flow && !code.empty() && one_in(4))
          code.push_back({.kind = pick({Kind::barrier, Kind::skip_if_zero})});
        code.push_back(operation);
      }
    }
    return litmus;
  }

  Litmus ring() {
    const unsigned threads = pick({2U, 2U, 3U, 3U, 3U, 4U});
    Litmus litmus{.threads_per_block = block_size(threads)};
    std::vector<unsigned> locations;
    while (locations.size() < threads)
      locations.push_back(one_in(3) ? below(kLocations) : locations.size() % kLocations);
    for (unsigned thread = 0; thread < threads; ++thread)
      litmus.threads.push_back(link(locations[thread], locations[(thread + 1) % threads]));
    for (unsigned more = below(threads == 2 ? 3 : threads == 3 ? 2 : 1); more != 0; --more)
      insert(litmus.threads[below(threads)],
             dependent(access(any_kind(), one_in(3) ? below(kLocations) : locations[below(threads)])));
    if (litmus.threads_per_block > 1 && one_in(2)) {
      const Kind meeting = pick({Kind::barrier, Kind::vote});
      for (unsigned thread = 0; thread < litmus.threads_per_block; ++thread)
        insert(litmus.threads[thread], {.kind = meeting});
    }
    return litmus;
  }

  /// The first block's threads meet, so that one of them can pass on what another has spun for.
  Litmus ring_with_spins() {
    const unsigned threads = pick({2U, 3U, 3U, 3U});
    Litmus litmus{.threads_per_block = 2};
    for (unsigned thread = 0; thread < threads; ++thread)
      litmus.threads.push_back(link(thread, (thread + 1) % threads));
    if (one_in(2)) litmus.threads[0].erase(litmus.threads[0].begin() + 1, litmus.threads[0].end());
    if (threads == 3) litmus.threads.emplace_back();
    if (one_in(2)) insert(litmus.threads[below(litmus.threads.size())], access(Kind::store, below(kLocations)));
    if (one_in(2)) std::swap(litmus.threads[0], litmus.threads[1]);
    for (std::vector<Operation>& code : litmus.threads) {
      for (Operation& operation : code) {
        if (operation.kind == Kind::load && !one_in(3))
          std::tie(operation.kind, operation.value, operation.is_peeled) = std::tuple(Kind::spin, 1, one_in(5));
      }
    }
    const Kind meeting = pick({Kind::barrier, Kind::vote, Kind::vote, Kind::fence});
    for (unsigned thread = 0; thread < 2; ++thread)
      insert(litmus.threads[thread], meeting == Kind::fence ? fence(true) : Operation{.kind = meeting});
    if (meeting == Kind::vote && one_in(2)) {
      add_fences_and_barrier(litmus);
    } else if (litmus.threads[0].back().kind == Kind::vote && one_in(2)) {
      litmus.threads[0].pop_back();  // its exit lets the other through just as well
    }
    return litmus;
  }

 private:
  unsigned below(size_t limit) { return random_() % limit; }
  bool one_in(unsigned count) { return below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> options) {
    return options.begin()[below(options.size())];
  }

  unsigned block_size(unsigned threads) { return !one_in(3) ? 1 : threads % 2 == 0 ? 2 : threads; }
  Kind any_atomic() { return pick({Kind::add, Kind::exchange, Kind::swap_if_zero, Kind::reduce}); }
  Kind any_kind() { return one_in(3) ? any_atomic() : pick({Kind::load, Kind::store}); }
  Scope any_scope() { return mixes_scopes_ ? pick({Scope::cta, Scope::gpu, Scope::sys}) : Scope::gpu; }

  Order order_for(Kind kind) {
    const Order plain = has_weak_ ? Order::weak : Order::relaxed;
    if (kind == Kind::load && likes_acquire_) return Order::acquire;
    if (kind == Kind::load) return pick({plain, Order::relaxed, Order::acquire});
    if (kind == Kind::store) return pick({plain, Order::relaxed, Order::release});
    if (kind == Kind::reduce) return pick({Order::relaxed, Order::release});
    return pick({Order::relaxed, Order::relaxed, Order::acquire, Order::release, Order::acq_rel});
  }

  Operation access(Kind kind, unsigned location) {
    return {.kind = kind, .location = location, .order = order_for(kind), .scope = any_scope(), .value = 1 + below(2)};
  }
  Operation fence(bool is_sc) {
    return {.kind = Kind::fence,
            .order = is_sc ? Order::sc : pick({Order::acquire, Order::release, Order::acq_rel, Order::sc, Order::sc}),
            .scope = any_scope()};
  }
  Operation dependent(Operation operation) {
    operation.adds_last = one_in(3);
    operation.is_guarded = one_in(6);
    operation.is_indexed = one_in(10);
    return operation;
  }

  /// Reads one location and then writes another. Either half may be missing.
  std::vector<Operation> link(unsigned from, unsigned to) {
    if (from == to && one_in(2)) return {access(any_atomic(), from)};
    std::vector<Operation> code{access(one_in(3) ? any_atomic() : Kind::load, from)};
    if (one_in(8)) code.push_back({.kind = Kind::spill});
    if (one_in(4)) code.push_back(fence(false));
    code.push_back(dependent(access(one_in(3) ? any_atomic() : Kind::store, to)));
    if (one_in(5)) code.insert(code.begin(), fence(false));
    if (one_in(5)) code.push_back(fence(false));
    if (one_in(10)) code.erase(one_in(2) ? code.begin() : code.end() - 1);
    return code;
  }

  /// After the vote of the first two threads.
  void add_fences_and_barrier(Litmus& litmus) {
    const bool has_barrier = one_in(2);
    for (std::vector<Operation>& code : std::span(litmus.threads).first(2)) {
      auto place = std::ranges::find(code, Kind::vote, &Operation::kind) + 1;
      if (!one_in(3)) place = code.insert(place, fence(true)) + 1;
      if (has_barrier) code.insert(place + below(code.end() - place + 1), {.kind = Kind::barrier});
    }
    if (litmus.threads.size() == 2) return;
    insert(litmus.threads[2], fence(true));
    litmus.threads[2].insert(litmus.threads[2].begin(), access(Kind::store, 1));
    litmus.threads[below(2)].push_back(access(Kind::load, 1));
  }

  void insert(std::vector<Operation>& code, const Operation& operation) {
    code.insert(code.begin() + below(code.size() + 1), operation);
  }

  std::mt19937 random_;
  bool mixes_scopes_ = one_in(3);
  bool has_weak_ = one_in(2);
  bool likes_acquire_ = one_in(4);
};

}  // namespace

Litmus random_litmus(uint32_t seed, bool with_control_flow) { return Generator(seed).scattered(with_control_flow); }
Litmus random_ring(uint32_t seed, bool with_spins) {
  return with_spins ? Generator(seed).ring_with_spins() : Generator(seed).ring();
}

}  // namespace heddle::explore::test
