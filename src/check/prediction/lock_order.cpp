// Predicts deadlocks from the order in which threads take locks, as the Goodlock algorithm does (Havelund, 2000).
//
// No lock is recognised by its shape. A thread holds a word from when it has polled it until its next write there that
// is no poll; that fits test-and-set locks, ticket locks and semaphores alike. Polling word B while holding word A is
// an edge from A to B. For a cycle of edges by different threads, the prediction stops each in front of its second
// poll. A cycle that cannot happen, say because a third lock guards it, costs only the schedule that refutes it.
#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/strong_components.hpp>
#include <map>
#include <set>

#include "check/analysis.h"
#include "check/hangs/hang_findings.h"
#include "check/order/by_block.h"
#include "engine/atomic_update.h"

namespace heddle {
namespace {

constexpr size_t kMostHeld = 6;          // by one thread; it forgets the oldest
constexpr size_t kCyclesPerPlace = 6;    // for one instruction that waits
constexpr size_t kMostVisits = 1 << 16;  // to words, after which no further search for a cycle starts
constexpr size_t kMostEdges = 1 << 20;   // for one worker
constexpr size_t kFirstCompaction = 1024;

struct Word {
  uint64_t memory = 0, offset = 0;  // an allocation's id, or the complement of a block's index
  auto operator<=>(const Word&) const = default;
};

struct Poll {
  Word word;
  uint32_t pc = 0;
};

struct Edge {
  Word held, wanted;
  uint64_t block = 0;
  uint32_t thread = 0, pc = 0;
  uint64_t cluster = 0;
  auto operator<=>(const Edge&) const = default;
};

/// Two threads for each edge are enough to find a cycle in which no thread waits for itself.
void compact(std::vector<Edge>& edges) {
  std::ranges::sort(edges);
  size_t kept = 0;
  for (const Edge& edge : edges) {
    const auto joins_same = [&](size_t back) {
      return kept >= back && edges[kept - back].held == edge.held && edges[kept - back].wanted == edge.wanted;
    };
    const bool same_thread =
        joins_same(1) && edges[kept - 1].block == edge.block && edges[kept - 1].thread == edge.thread;
    if (!same_thread && !joins_same(2)) edges[kept++] = edge;
  }
  edges.resize(kept);
}

class LockListener final : public Observer {
 public:
  explicit LockListener(const Worker& /*worker*/) {}
  bool hears_only_synchronization() const override { return true; }

  void on_block_start(Block& block) override {
    Threads& threads = blocks_[block];
    for (const unsigned warp : EachLane{std::exchange(threads.holders, 0)}) {
      for (Polls& polls : threads.warps[warp]) polls.clear();
    }
  }

  void on_strong_access(const Access& access) override {
    Threads& threads = blocks_[*access.warp.block];
    if (!access.form.polls && (access.written == 0 || !has_lane(threads.holders, access.warp.index))) return;
    threads.holders |= lane_bit(access.warp.index);
    if (threads.warps.size() <= access.warp.index) threads.warps.resize(access.warp.index + 1);
    const Block* owner = access.region.owner;
    const uint64_t memory = owner != nullptr ? ~owner->index : static_cast<const Allocation&>(access.region).id;
    for (const unsigned lane : EachLane{access.form.polls ? access.lanes : access.written}) {
      Polls& polls = threads.warps[access.warp.index][lane];
      const Word word{memory, access.offsets[lane]};
      const auto held = std::ranges::find(polls, word, &Poll::word);
      if (access.form.polls && held == polls.end()) {
        if (polls.size() == kMostHeld) polls.erase(polls.begin());
        polls.push_back({word, access.instruction.pc});
      } else if (!access.form.polls && held != polls.end()) {
        release(polls, held, access.warp, lane);
      }
    }
  }

  std::vector<Edge> edges;

 private:
  using Polls = boost::container::static_vector<Poll, kMostHeld>;  // oldest first
  struct Threads {
    uint32_t holders = 0;  // warps
    std::vector<PerLane<Polls>> warps;
  };

  /// Only now is it known that the word was a lock. Earlier polls may yet turn out to be, or to be mere waits.
  void release(Polls& polls, Polls::iterator held, const Warp& warp, unsigned lane) {
    const auto add = [&](const Poll& first, const Poll& second) {
      edges.push_back({first.word, second.word, warp.block->index, (warp.index * kWarpSize) + lane, second.pc,
                       warp.block->cluster->index});
    };
    for (auto other = polls.begin(); other != polls.end() && compact_at_ <= 2 * kMostEdges; ++other) {
      if (other != held) add(*std::min(other, held), *std::max(other, held));
    }
    polls.erase(held);
    if (edges.size() < compact_at_) return;
    compact(edges);
    compact_at_ = std::max(kFirstCompaction, 2 * edges.size());
  }

  ByBlock<Threads> blocks_;
  size_t compact_at_ = kFirstCompaction;
};

class LockGraph {
 public:
  explicit LockGraph(std::vector<Edge> edges) : edges_(std::move(edges)) {
    compact(edges_);
    for (const Edge& edge : edges_) {
      if (words_.empty() || words_.back() != edge.held) words_.push_back(edge.held);
    }
    // A word that nobody holds while waiting ends every path.
    std::erase_if(edges_, [&](const Edge& edge) { return !std::ranges::binary_search(words_, edge.wanted); });
    std::vector<std::pair<size_t, size_t>> ends;
    for (const Edge& edge : edges_) ends.emplace_back(number_of(edge.held), number_of(edge.wanted));
    const boost::compressed_sparse_row_graph<> graph(boost::edges_are_sorted, ends.begin(), ends.end(), words_.size());
    components_.resize(words_.size());
    boost::strong_components(graph,
                             boost::make_iterator_property_map(components_.begin(), get(boost::vertex_index, graph)));
  }

  const std::vector<Edge>& edges() const { return edges_; }
  bool is_on_cycle(const Edge& edge) const {
    return components_[number_of(edge.held)] == components_[number_of(edge.wanted)];
  }

  /// The shortest that has this edge and no other by its thread; empty if there is none. Counts the words it visits.
  std::vector<const Edge*> cycle_through(const Edge& start, size_t& visits) const {
    std::map<Word, const Edge*> reached_by{{start.wanted, &start}};
    for (std::deque<Word> frontier{start.wanted}; !frontier.empty() && !reached_by.contains(start.held);
         frontier.pop_front()) {
      const Edge& last = *reached_by.at(frontier.front());
      for (const Edge& edge : std::ranges::equal_range(edges_, frontier.front(), {}, &Edge::held)) {
        const auto by_same = [&](const Edge& other) {
          return other.block == edge.block && other.thread == edge.thread;
        };
        if (!by_same(start) && !by_same(last) && is_on_cycle(edge) && reached_by.emplace(edge.wanted, &edge).second)
          frontier.push_back(edge.wanted);
      }
    }
    visits += reached_by.size();
    std::vector<const Edge*> cycle;
    for (auto step = reached_by.find(start.held); step != reached_by.end();
         step = reached_by.find(step->second->held)) {
      cycle.push_back(step->second);
      if (step->second == &start) break;
    }
    return cycle;
  }

 private:
  size_t number_of(Word word) const { return std::ranges::lower_bound(words_, word) - words_.begin(); }

  std::vector<Edge> edges_;
  std::vector<Word> words_;
  std::vector<size_t> components_;
};

class LockOrder final : public ParallelAnalysis<LockListener> {
 public:
  explicit LockOrder(const Kernel& kernel) : kernel_(kernel) {}

  void predict(std::vector<Prediction>& predictions) const override {
    std::vector<Edge> edges;
    for (const LockListener& listener : listeners_) std::ranges::copy(listener.edges, std::back_inserter(edges));
    if (edges.empty()) return;
    const LockGraph graph(std::move(edges));
    std::map<uint32_t, size_t> cycles_at;
    std::set<const Edge*> used;
    size_t visits = 0;
    for (const Edge& edge : graph.edges()) {
      if (!graph.is_on_cycle(edge) || used.contains(&edge) || cycles_at[edge.pc] == kCyclesPerPlace) continue;
      if (visits > kMostVisits) return;
      const std::vector<const Edge*> cycle = graph.cycle_through(edge, visits);
      if (cycle.empty()) continue;
      ++cycles_at[edge.pc];
      used.insert(cycle.begin(), cycle.end());
      predictions.push_back(stop_in_front_of(cycle));
    }
  }

 private:
  Prediction stop_in_front_of(const std::vector<const Edge*>& cycle) const {
    Prediction prediction{.pcs = std::minmax(cycle.front()->pc, cycle.back()->pc), .hang_cause = kLockOrderCycle};
    std::set<uint64_t> clusters;
    for (const Edge* edge : cycle) {
      clusters.insert(edge->cluster);
      prediction.delays.push_back({edge->block, edge->thread / kWarpSize, lane_bit(edge->thread % kWarpSize),
                                   ptx_line_of(kernel_, edge->pc), edge->wanted.offset});
    }
    prediction.clusters.assign(clusters.begin(), clusters.end());
    return prediction;
  }

  const Kernel& kernel_;
};

}  // namespace

std::unique_ptr<Analysis> record_lock_order(const Pass& pass) {
  const Kernel& kernel = *pass.launch.kernel;
  const auto polls = [](const Instruction& it) { return it.memory.polls && it.waits; };
  // A word that is only loaded and then swapped is lock-free code. A lock that a swap frees was taken by an atomic.
  const bool takes_by_atomic =
      std::ranges::any_of(kernel.code, [&](const Instruction& it) { return polls(it) && it.op == Op::atomic; });
  const auto may_unlock = [&](const Instruction& it) {
    const bool swaps = it.op == Op::atomic && it.detail_as<AtomicForm>().kind == AtomicForm::Kind::compare_and_swap;
    if (swaps && !takes_by_atomic) return false;
    return (it.op == Op::store || it.op == Op::atomic) && it.memory.is_strong() && !it.memory.polls;
  };
  const bool may_lock = kernel.schedule_matters && std::ranges::any_of(kernel.code, polls) &&
                        std::ranges::any_of(kernel.code, may_unlock);
  return pass.is_committed && may_lock ? std::make_unique<LockOrder>(kernel) : nullptr;
}

}  // namespace heddle
