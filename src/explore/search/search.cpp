#include "explore/search/search.h"

#include <sys/resource.h>
#include <unistd.h>
#include <utility>

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <unordered_set>

#include "engine/floating_point.h"
#include "engine/threads.h"
#include "explore/narrator.h"
#include "explore/search/fair_cycles.h"

namespace heddle::explore {
namespace {

constexpr size_t kBatch = 512;
constexpr size_t kSmallestParallelBatch = 32;
constexpr size_t kStatesPerShard = 16;
constexpr unsigned kQuietWalks = 2;  // in a row without a discovery, before the search starts again
constexpr unsigned kLastWalks = 64;  // once the budget is spent
constexpr uint64_t kMostMemory = uint64_t{8} << 30;

bool is_short_of_memory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  const auto physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return static_cast<uint64_t>(usage.ru_maxrss) * 1024 > std::min(kMostMemory, physical / 2);
}

class Search {
 public:
  Search(const Problem& problem, const Limits& limits)
      : problem_(problem), limits_(limits), facts_(problem), expanders_(limits.jobs) {}

  SearchResult run() {
    while (!spent() && !sweep()) walk_until_quiet();
    if (spent()) walk_for_endings();
    found_.discoveries = facts_.discoveries();
    found_.omissions = pass_.observations.omissions | spent_on_;
    found_.endings = std::move(pass_.endings);
    for (const std::unique_ptr<Expander>& expander : expanders_) {
      if (expander) expander->sandbox().add_touched(found_.touched);
    }
    std::ranges::sort(found_.touched);
    found_.touched.erase(std::unique(found_.touched.begin(), found_.touched.end()), found_.touched.end());
    return std::move(found_);
  }

 private:
  struct Node {
    uint32_t parent = 0;
    uint32_t path_end = 0;  // in Pass::moves; it starts where the previous node's ends
  };
  struct Open {
    uint32_t node;
    State state;
  };
  /// One attempt to search everything, under one set of facts.
  struct Pass {
    boost::unordered_flat_map<uint64_t, uint32_t> visited;
    std::vector<Node> nodes{1};
    Path moves;
    std::vector<Open> next;
    std::vector<Open> promised;  // states with open promises are many, so all others go first
    CycleFinder cycles;
    std::unordered_set<uint64_t> ended;
    std::vector<Path> endings;
    Observations observations;
  };

  Expander& expander(size_t slot = 0) {
    if (!expanders_[slot]) expanders_[slot] = std::make_unique<Expander>(problem_, facts_);
    return *expanders_[slot];
  }

  bool spent() {
    if (limits_.states && found_.states > *limits_.states) spent_on_ |= bit_of(Omission::states);
    if (limits_.deadline && std::chrono::steady_clock::now() > *limits_.deadline) spent_on_ |= bit_of(Omission::time);
    return spent_on_ != 0;
  }

  /// Random walks make most discoveries far more cheaply than starting the search again for each.
  void walk_until_quiet() {
    for (unsigned quiet = 0; quiet < kQuietWalks && !spent();) {
      Expansion totals;
      expander().random_walk(random_, totals, limits_.deadline.value_or(std::chrono::steady_clock::time_point::max()));
      found_.executions += totals.executions;
      quiet = facts_.learn(totals.observations.discoveries) ? 0 : quiet + 1;
    }
    if (facts_.is_better_interleaved()) facts_.learn(std::array{Discovery{Discovery::Kind::endless}});
  }

  /// A breadth-first search that is cut short may not have reached any ending.
  void walk_for_endings() {
    const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    for (unsigned walk = 0; walk < kLastWalks && std::chrono::steady_clock::now() < until; ++walk) {
      Expansion totals;
      std::optional<Successor> ending = expander().random_walk(random_, totals, until);
      if (pass_.endings.empty() && facts_.learn(totals.observations.discoveries)) continue;
      if (ending && totals.observations.discoveries.empty()) add_ending(ending->fingerprint, 0, ending->path);
    }
  }

  void add_ending(uint64_t fingerprint, uint32_t node, const Path& last) {
    if (!pass_.ended.insert(fingerprint).second) return;
    Path reversed(last.rbegin(), last.rend());
    for (; node != 0; node = pass_.nodes[node].parent) {
      for (uint32_t at = pass_.nodes[node].path_end; at-- > pass_.nodes[node - 1].path_end;)
        reversed.push_back(pass_.moves[at]);
    }
    pass_.endings.emplace_back(reversed.rbegin(), reversed.rend());
  }

  uint32_t node_for(uint32_t parent, Successor& successor) {
    const auto [place, is_new] = pass_.visited.try_emplace(successor.fingerprint, pass_.nodes.size());
    if (is_new) {
      pass_.moves.insert(pass_.moves.end(), successor.path.begin(), successor.path.end());
      pass_.nodes.push_back({parent, static_cast<uint32_t>(pass_.moves.size())});
      std::vector<Open>& queue = successor.state->promises == 0 ? pass_.next : pass_.promised;
      queue.push_back({place->second, std::move(*successor.state)});
    }
    return place->second;
  }

  void merge(uint32_t node, Expansion& expansion) {
    found_.executions += expansion.executions;
    Observations& all = pass_.observations;
    all.omissions |= expansion.observations.omissions;
    all.findings.merge(expansion.observations.findings);
    all.discoveries.insert(all.discoveries.end(), expansion.observations.discoveries.begin(),
                           expansion.observations.discoveries.end());
    if (!expansion.movers.empty()) pass_.cycles.add_state(node, expansion.movers);
    for (Successor& successor : expansion.successors) {
      if (successor.kind == Successor::Kind::ending) {
        add_ending(successor.fingerprint, node, successor.path);
        continue;
      }
      const uint32_t to = successor.kind == Successor::Kind::wait ? node : node_for(node, successor);
      if (!expansion.movers.empty()) pass_.cycles.add_edge(to, successor.fairness);
    }
  }

  void expand(std::span<Open> batch, uint32_t deeper_from) {
    const Expander::Lookup lookup = [&](uint64_t fingerprint) {
      const auto found = pass_.visited.find(fingerprint);
      if (found == pass_.visited.end()) return Expander::Seen::no;
      return found->second >= deeper_from ? Expander::Seen::deeper : Expander::Seen::not_deeper;
    };
    std::vector<Expansion> expansions(batch.size());
    const auto expand_one = [&](size_t index, size_t slot) {
      expansions[index] = expander(slot).expand(batch[index].state, lookup);
      batch[index].state = {};
    };
    if (limits_.jobs == 1 || batch.size() < kSmallestParallelBatch) {
      for (size_t index = 0; index < batch.size(); ++index) expand_one(index, 0);
    } else {
      std::atomic<size_t> next = 0;
      on_threads(limits_.jobs, [&](unsigned slot) {
        const DefaultFloatingPoint floats;
        for (size_t index = next++; index < batch.size(); index = next++) expand_one(index, slot);
      });
    }
    for (size_t index = 0; index < batch.size(); ++index) merge(batch[index].node, expansions[index]);
    found_.states += batch.size();
    if (limits_.on_progress) limits_.on_progress(batch.size());
    if (batch.size() >= kSmallestParallelBatch && is_short_of_memory()) spent_on_ |= bit_of(Omission::memory);
  }

  /// Drops the open states that belong to other shards. It also forgets the visited states, so that a cycle through one
  /// of them is followed in full within this share.
  void keep_own_share(std::vector<Open>& level) {
    for (std::vector<Open>* queue : {&level, &pass_.promised})
      std::erase_if(*queue, [&](const Open& open) { return open.node % limits_.shards != limits_.shard; });
    pass_.visited.clear();
    found_.was_split = true;
  }

  /// Findings can be reported before the search ends. They lie on paths that broke no assumption, so they are real
  /// whatever is discovered later.
  void report_findings() {
    for (auto& [key, finding] : std::exchange(pass_.observations.findings, {})) {
      if (reported_.insert(key).second && limits_.on_finding) limits_.on_finding(std::move(finding));
    }
  }

  /// Searches under the present facts. Returns false if it has discovered something, and must start again.
  bool sweep() {
    // Shards agree on their shares only while they have the same facts. So a shard that makes a discovery after the
    // split searches everything.
    may_split_ &= !std::exchange(found_.was_split, false);
    pass_.next.push_back({0, initial_state(problem_)});
    while (!(pass_.next.empty() && pass_.promised.empty()) && found_.unexplored == 0) {
      std::vector<Open> level = std::exchange(pass_.next.empty() ? pass_.promised : pass_.next, {});
      if (may_split_ && !found_.was_split && level.size() >= kStatesPerShard * limits_.shards) keep_own_share(level);
      const auto deeper_from = static_cast<uint32_t>(pass_.nodes.size());
      const size_t batch = std::clamp<size_t>(kBatch * kWarpSize / problem_.threads, 1, kBatch);
      for (size_t first = 0; first < level.size() && found_.unexplored == 0; first += batch) {
        if (spent()) {
          found_.unexplored = level.size() - first + pass_.next.size() + pass_.promised.size();
          break;
        }
        expand(std::span(level).subspan(first, std::min(batch, level.size() - first)), deeper_from);
        if (facts_.learn(std::exchange(pass_.observations.discoveries, {}))) {
          pass_ = {};
          return false;
        }
        report_findings();
      }
    }
    pass_.next.clear();
    pass_.promised.clear();
    if (const auto node = pass_.cycles.find()) add_ending(kHang, *node, {Move{Move::Kind::hang}.code()});
    return true;
  }

  const Problem& problem_;
  const Limits& limits_;
  Facts facts_;
  std::vector<std::unique_ptr<Expander>> expanders_;  // one for each worker
  std::mt19937 random_;  // NOLINT(bugprone-random-generator-seed): the same program must give the same witnesses
  bool may_split_ = limits_.shards > 1;
  uint32_t spent_on_ = 0;  // the budgets that have run out, as bits of Omission
  Pass pass_;
  std::unordered_set<uint64_t> reported_;  // the keys of the findings
  SearchResult found_;
};

}  // namespace

SearchResult search(const Problem& problem, const Limits& limits) {
  const DefaultFloatingPoint floats;
  return Search(problem, limits).run();
}

Ending follow(const Problem& problem, std::span<const Discovery> discoveries, std::span<const uint32_t> path) {
  const DefaultFloatingPoint floats;
  Facts facts(problem);
  facts.learn(discoveries);
  Narrator narrator(problem);
  Ending ending;
  const State state = Expander(problem, facts).follow(path, narrator, ending.hangs);
  for (const Thread& thread : state.threads) {
    if (thread.snapshot->halt != Halt::unstarted) narrator.stuck(thread);
  }
  if (!ending.hangs) {
    each_written_byte(state, facts,
                      [&](uint64_t address, std::byte value) { ending.written.emplace_back(address, value); });
    ending.printed = state.printed;
  }
  if (state.fault) ending.fault = *state.fault;
  ending.failed_task = state.failed_task;
  ending.story = narrator.take();
  return ending;
}

}  // namespace heddle::explore
