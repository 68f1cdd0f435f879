#include "explore/speculative_loads.h"

#include <map>

#include "engine/load_store.h"
#include "explore/dependence.h"

namespace heddle::explore {
namespace {

/// The steps that the search makes after a read, or the locations that those write.
struct Sequel {
  IndexSet all, independent, unfenced;

  void add(const Sequel& other) {
    all.add(other.all);
    independent.add(other.independent);
    unfenced.add(other.unfenced);
  }
};

/// How far a path has come towards acquiring what a read has seen, and releasing it to a write.
enum class Fencing : uint8_t { open, acquired, released, lost };

bool waits_for_others(const Instruction& instruction) {
  return instruction.op == Op::barrier || instruction.op == Op::collective || instruction.pipelines;
}

bool orders_memory(const Instruction& meeting) {
  return meeting.op == Op::collective ? meeting.detail_as<Collective>().kind == Collective::Kind::sync
                                      : meeting.op == Op::barrier || meeting.op == Op::fence;
}

/// Threads of one part can meet at these two.
bool can_meet(const Kernel& kernel, const Instruction& a, const Instruction& b) {
  if (a.pipelines || b.pipelines) return a.pipelines && b.pipelines;
  if (a.op != b.op) return false;
  if (a.op == Op::collective) return a.detail == b.detail;
  const auto stands_alone = [&](const Instruction& it) {
    return it.detail_as<BarrierForm>().aligned && !counts_warps(kernel, it);
  };
  return a.pc == b.pc || !stands_alone(a) || !stands_alone(b);
}

/// The steps that can run after a load, in its own thread, without depending on its value.
IndexSet independent_of(const Part& part, uint32_t load) {
  Thread start;
  spread_taint(start, part.kernel().code[load], 1);
  std::map<uint32_t, Taints> surely_tainted;  // before each pc
  std::vector<uint32_t> pending;
  const auto flow_on = [&](uint32_t from, const Taints& taints) {
    for (const uint32_t to : part.outlooks->successors(from)) {
      const auto [place, is_new] = surely_tainted.try_emplace(to, taints);
      const size_t before = place->second.size();
      for (auto it = place->second.begin(); it != place->second.end();)
        it = taints.contains(it->first) ? it + 1 : place->second.erase(it);
      if (is_new || place->second.size() != before) pending.push_back(to);
    }
  };
  IndexSet steps;
  for (flow_on(load, start.taints); !pending.empty();) {
    const Instruction& instruction = part.kernel().code[pending.back()];
    pending.pop_back();
    Thread thread{.taints = surely_tainted[instruction.pc]};
    if (taint_of_inputs(thread, instruction) == 0) steps.add(part.first_step + instruction.pc);
    spread_taint(thread, instruction, 0);
    if (thread.control == 0) flow_on(instruction.pc, thread.taints);
  }
  return steps;
}

class Sequels {
 public:
  Sequels(const Problem& problem, bool exits_release) : problem_(problem), exits_release_(exits_release) {
    for (unsigned step = 0; step < problem.steps; ++step) {
      if (is_sc_fence(step)) sc_fences_.push_back(step);
      if (waits_for_others(problem.instruction(step)) && part_of(step).cluster_threads() > 1) meetings_.push_back(step);
    }
  }

  const Sequel& of(unsigned read) {
    const auto [place, is_new] = known_.try_emplace(read);
    if (is_new) place->second = work_out(read);
    return place->second;
  }

 private:
  struct Point {
    unsigned step;
    Fencing fencing;
    bool in_other_thread;
  };

  const Part& part_of(unsigned step) const { return problem_.parts[problem_.part_of_step(step)]; }
  bool is_sc_fence(unsigned step) const {
    return part_of(step).effects[step - part_of(step).first_step] == Effect::sc_fence;
  }

  Fencing after(const Instruction& instruction, Fencing fencing) const {
    const MemoryForm& form = instruction.memory;
    if (instruction.op != Op::fence || !problem_.reaches_everyone(form)) return fencing;
    if (fencing == Fencing::open && acquires(form.order)) fencing = Fencing::acquired;
    return fencing == Fencing::acquired && releases(form.order) ? Fencing::released : fencing;
  }

  /// Calls `visit(step, whether memory is ordered)` for each step at which another thread may wait for this one.
  template <class Visit>
  void each_waiter(unsigned step, Visit visit) const {
    const Instruction& instruction = problem_.instruction(step);
    const Part& part = part_of(step);
    if (is_sc_fence(step)) {
      for (const unsigned other : sc_fences_) visit(other, true);
    }
    const bool ends = instruction.op == Op::exit;
    if (!ends && !waits_for_others(instruction)) return;
    for (const unsigned other : meetings_) {
      const bool meets = ends ? exits_release_ || part.cluster_blocks > 1
                              : can_meet(part.kernel(), instruction, problem_.instruction(other));
      if (meets && &part_of(other) == &part) visit(other, orders_memory(instruction));
    }
    for (const Part& later : problem_.parts) {
      const bool follows = std::ranges::count(later.after, problem_.part_of_step(step)) != 0;
      if (ends && (follows || problem_.room)) visit(later.first_step + later.kernel().entry, follows);
    }
  }

  Sequel work_out(unsigned read) const {
    Sequel sequel{.independent = independent_of(part_of(read), read - part_of(read).first_step)};
    std::array<std::array<IndexSet, 2>, 4> visited;
    std::vector<Point> pending;
    const auto reach = [&](const Point& point) {
      IndexSet& steps = visited[static_cast<size_t>(point.fencing)][point.in_other_thread ? 1 : 0];
      if (!steps.has(point.step)) pending.push_back(point);
      steps.add(point.step);
    };
    const auto go_on = [&](const Point& from) {
      const Part& part = part_of(from.step);
      for (const uint32_t pc : part.outlooks->successors(from.step - part.first_step))
        reach({part.first_step + pc, from.fencing, from.in_other_thread});
    };
    const MemoryForm& form = problem_.instruction(read).memory;
    for (go_on({read,
                form.reduction         ? Fencing::lost
                : acquires(form.order) ? Fencing::acquired
                                       : Fencing::open,
                false});
         !pending.empty();) {
      Point point = pending.back();
      pending.pop_back();
      const Instruction& instruction = problem_.instruction(point.step);
      sequel.all.add(point.step);
      if (point.in_other_thread) sequel.independent.add(point.step);
      if (point.fencing != Fencing::released &&
          (point.fencing != Fencing::acquired || !releases(instruction.memory.order)))
        sequel.unfenced.add(point.step);
      point.fencing = after(instruction, point.fencing);
      go_on(point);
      const bool has_acquired = point.fencing == Fencing::acquired || point.fencing == Fencing::released;
      each_waiter(point.step, [&](unsigned step, bool is_ordered) {
        reach({step, has_acquired && is_ordered ? Fencing::acquired : Fencing::lost, true});
      });
    }
    return sequel;
  }

  const Problem& problem_;
  bool exits_release_;
  std::vector<unsigned> sc_fences_, meetings_;
  std::map<unsigned, Sequel> known_;
};

/// Whether some of its accesses may not be morally strong towards each other.
bool is_loose(const Problem& problem, const Location& location) {
  bool loose = location.is_racy;
  for (const IndexSet* steps : {&location.readers, &location.writers}) {
    steps->each([&](unsigned step) {
      loose |= !problem.reaches_everyone(problem.instruction(step).memory, location.spot, problem.part_of_step(step));
    });
  }
  return loose;
}

Sequel edges_of(const Problem& problem, const Sequel& steps, unsigned read, unsigned from,
                const std::vector<Location>& locations) {
  Sequel edges;
  for (unsigned to = 0; to < locations.size(); ++to) {
    for (const auto kind : {&Sequel::all, &Sequel::independent, &Sequel::unfenced}) {
      if ((steps.*kind).meets(locations[to].writers)) (edges.*kind).add(to);
    }
  }
  const Instruction& instruction = problem.instruction(read);
  if (instruction.op != Op::atomic) return edges;
  // An atomic's own write follows its read too.
  edges.all.add(from);
  if (instruction.detail_as<AtomicForm>().kind == AtomicForm::Kind::exchange) edges.independent.add(from);
  return edges;
}

/// `edges` is by location, and its `all` is transitive.
bool allows_cycle(const Problem& problem, const std::vector<Location>& locations, const std::vector<Sequel>& edges,
                  unsigned through) {
  IndexSet members;
  edges[through].all.each([&](unsigned other) {
    if (edges[other].all.has(through)) members.add(other);
  });
  bool has_independent = false;
  bool has_unfenced = false;
  bool has_loose = false;
  bool has_others = false;
  members.each([&](unsigned member) {
    has_independent |= edges[member].independent.meets(members);
    has_unfenced |= edges[member].unfenced.meets(members);
    has_loose |= is_loose(problem, locations[member]);
    has_others |= member != through;
  });
  return has_independent && (has_loose || (has_unfenced && has_others));
}

}  // namespace

void find_speculative_loads(const Problem& problem, std::vector<Location>& locations, bool exits_release) {
  Sequels sequels(problem, exits_release);
  const auto edges_from = [&](unsigned from, unsigned read) {
    return edges_of(problem, sequels.of(read), read, from, locations);
  };
  std::vector<Sequel> edges(locations.size());
  for (unsigned from = 0; from < locations.size(); ++from)
    locations[from].readers.each([&](unsigned read) { edges[from].add(edges_from(from, read)); });
  for (unsigned via = 0; via < locations.size(); ++via) {
    for (Sequel& from : edges) {
      if (from.all.has(via)) from.all.add(edges[via].all);
    }
  }
  for (unsigned from = 0; from < locations.size(); ++from) {
    if (!allows_cycle(problem, locations, edges, from)) continue;
    locations[from].readers.each([&](unsigned read) {
      edges_from(from, read).all.each([&](unsigned to) {
        if (to == from || edges[to].all.has(from)) locations[from].speculative.add(read);
      });
    });
  }
}

}  // namespace heddle::explore
