#include "explore/litmus.h"

#include <fmt/core.h>

#include <random>

#include "decode/decode.h"
#include "explore/search.h"

namespace heddle::explore::test {
namespace {

using Kind = Operation::Kind;

std::string qualifiers(const Operation& operation) {
  constexpr std::array kOrders{"weak", "relaxed", "acquire", "release", "acq_rel", "sc"};
  constexpr std::array kScopes{"cta", "cluster", "gpu", "sys"};
  if (operation.order == Order::weak) return "weak";
  return fmt::format("{}.{}", kOrders.at(static_cast<size_t>(operation.order)),
                     kScopes.at(static_cast<size_t>(operation.scope)));
}

std::string text_of(const Operation& operation, const std::string& label, const std::string& end) {
  const std::string how = qualifiers(operation);
  const std::string at = fmt::format("[base + {}]", 4 * operation.location);
  const std::string value = fmt::format("add.u32 value, {}, {}; ", operation.adds_last ? "last" : "0", operation.value);
  switch (operation.kind) {
    case Kind::load: return fmt::format("ld.{}.u32 last, {};", how, at);
    case Kind::store: return value + fmt::format("st.{}.u32 {}, value;", how, at);
    case Kind::add: return value + fmt::format("atom.{}.add.u32 last, {}, value;", how, at);
    case Kind::exchange: return value + fmt::format("atom.{}.exch.b32 last, {}, value;", how, at);
    case Kind::swap_if_zero: return value + fmt::format("atom.{}.cas.b32 last, {}, 0, value;", how, at);
    case Kind::reduce: return value + fmt::format("red.{}.add.u32 {}, value;", how, at);
    case Kind::fence: return fmt::format("fence.{};", how);
    case Kind::barrier: return "barrier.sync 0;";
    case Kind::spin:
      return fmt::format("{0}: ld.{1}.u32 value, {2}; setp.eq.u32 p, value, 0; @p bra {0};", label, how, at);
    case Kind::skip_if_zero: return fmt::format("setp.eq.u32 p, last, 0; @p bra {};", end);
  }
  return {};
}

}  // namespace

std::string Litmus::ptx() const {
  std::string text =
      ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k(.param .u64 memory) {\n"
      ".reg .b64 base; .reg .b32 id, block, last, value, all; .reg .pred p;\n"
      "ld.param.u64 base, [memory]; mov.u32 last, 0; mov.u32 all, 0;\n";
  if (!all_alike)
    text +=
        fmt::format("mov.u32 id, %tid.x; mov.u32 block, %ctaid.x; mad.lo.u32 id, block, {}, id;\n", threads_per_block);
  for (size_t thread = 1; thread < threads.size() && !all_alike; ++thread)
    text += fmt::format("setp.eq.u32 p, id, {0}; @p bra thread{0};\n", thread);
  for (size_t thread = 0; thread < (all_alike ? 1 : threads.size()); ++thread) {
    text += fmt::format("thread{}:\n", thread);
    for (const Operation& operation : threads[thread]) {
      text += "  " + text_of(operation, fmt::format("spin{}", text.size()), fmt::format("end{}", thread));
      text += operation.has_result() ? " mad.lo.u32 all, all, 16, last;\n" : "\n";
    }
    text += fmt::format("end{}: {} [base + {}], all; ret;\n", thread, all_alike ? "red.add.u32" : "st.u32",
                        4 * (kLocations + thread));
  }
  return text + "}\n";
}

Searched explore_ptx(const std::string& ptx, unsigned blocks, unsigned threads, unsigned words,
                     const Options& options) {
  const auto program = std::make_shared<const ptx::Program>(
      std::vector<std::shared_ptr<const ptx::Module>>{ptx::parse_module(ptx, "test")});
  Outcome zeros(words);
  const auto allocation = std::make_shared<Allocation>();
  allocation->bytes = reinterpret_cast<std::byte*>(zeros.data());
  allocation->size = words * sizeof(uint32_t);
  allocation->address = 0x10000;
  AddressSpace memory;
  memory.add(allocation);
  const auto pointer = std::as_bytes(std::span(&allocation->address, 1));
  std::vector<Task> tasks(1);
  tasks[0].launch = {.kernel = decode_kernel(program, *program->find("k"), {}, BranchOrder::then_first),
                     .grid = {blocks},
                     .block = {threads},
                     .parameters = {pointer.begin(), pointer.end()},
                     .memory = &memory};
  const Problem problem(std::move(tasks), {}, options.reductions);
  const Found found = search(
      problem, {.jobs = options.jobs, .states = options.states, .shard = options.shard, .shards = options.shards});

  Searched searched{.states = found.states, .omissions = found.omissions};
  for (const Path& path : found.endings) {
    const Ending ending = follow(problem, found.lessons, path);
    Outcome outcome = ending.hangs ? Outcome() : zeros;
    for (const auto& [address, value] : ending.written)
      reinterpret_cast<std::byte*>(outcome.data())[address - allocation->address] = value;
    searched.outcomes.insert(outcome);
  }
  return searched;
}

Searched explore_litmus(const Litmus& litmus, const Options& options) {
  const auto threads = static_cast<unsigned>(litmus.threads.size());
  return explore_ptx(litmus.ptx(), threads / litmus.threads_per_block, litmus.threads_per_block, kLocations + threads,
                     options);
}

Litmus random_litmus(uint32_t seed, bool with_control_flow) {
  std::mt19937 random(seed);
  const auto pick = [&]<class T>(std::initializer_list<T> options) {
    return options.begin()[random() % options.size()];
  };
  const unsigned threads = pick({2U, 2U, 2U, 3U, 3U, 4U});
  Litmus litmus{.threads_per_block = random() % 3 != 0  ? 1
                                     : threads % 2 == 0 ? 2
                                                        : threads,
                .all_alike = with_control_flow && random() % 5 == 0};
  const bool mixes_scopes = random() % 3 == 0;
  const bool has_weak = random() % 2 == 0;
  const bool fences_everything = with_control_flow && random() % 5 == 0;
  unsigned accesses = 0;
  while (litmus.threads.size() < threads) {
    std::vector<Operation>& code = litmus.threads.emplace_back();
    const unsigned first_location = random() % kLocations;
    for (unsigned count = threads == 2 ? 2 + (random() % 2) : 1 + (random() % 2); count != 0; --count) {
      Operation operation{.kind = pick({Kind::load, Kind::load, Kind::load, Kind::store, Kind::store, Kind::store,
                                        Kind::store, Kind::add, Kind::exchange, Kind::swap_if_zero, Kind::reduce}),
                          .location = random() % 4 == 0 ? first_location : (first_location + count) % kLocations,
                          .scope = mixes_scopes ? pick({Scope::cta, Scope::gpu, Scope::sys}) : Scope::gpu,
                          .value = 1 + (accesses++ % 2),
                          .adds_last = random() % 6 == 0};
      const Order plain = has_weak ? Order::weak : Order::relaxed;
      operation.order = operation.kind == Kind::load    ? pick({plain, Order::relaxed, Order::acquire})
                        : operation.kind == Kind::store ? pick({plain, Order::relaxed, Order::release})
                        : operation.kind == Kind::reduce
                            ? pick({Order::relaxed, Order::release})
                            : pick({Order::relaxed, Order::relaxed, Order::acquire, Order::release, Order::acq_rel});
      if (with_control_flow && operation.kind == Kind::load && random() % 4 == 0) operation.kind = Kind::spin;
      if (!code.empty() && (fences_everything || random() % 3 == 0)) {
        code.push_back({.kind = Kind::fence,
                        .order = fences_everything ? Order::sc : pick({Order::acq_rel, Order::sc}),
                        .scope = mixes_scopes ? pick({Scope::cta, Scope::gpu}) : Scope::gpu});
      }
      if (with_control_flow && !code.empty() && random() % 4 == 0)
        code.push_back({.kind = pick({Kind::barrier, Kind::skip_if_zero})});
      code.push_back(operation);
    }
  }
  return litmus;
}

}  // namespace heddle::explore::test
