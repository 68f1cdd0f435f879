#include "explore/sequels.h"

#include "explore/dependence.h"

namespace heddle::explore {
namespace {

/// How far a path has come towards acquiring what a read has seen, and releasing it to a write.
enum class Fencing : uint8_t { open, acquired, released, lost };

enum class Runner : uint8_t { reader, ordered, unordered };

struct Point {
  unsigned step;
  Fencing fencing;
  Runner runner;
};

Fencing after_fence(const MemoryForm& form, Fencing fencing) {
  if (fencing == Fencing::open && acquires(form.order)) fencing = Fencing::acquired;
  return fencing == Fencing::acquired && releases(form.order) ? Fencing::released : fencing;
}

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

bool is_in_waiting_loop(const Kernel& kernel, uint32_t pc) {
  const uint32_t loop = kernel.blocks[kernel.block_of[pc]].loop;
  return loop != kNone && kernel.code[kernel.blocks[kernel.loops[loop].end - 1].end - 1].waits;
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

}  // namespace

Sequels::Sequels(const Problem& problem, bool exits_release) : problem_(problem), exits_release_(exits_release) {
  for (unsigned step = 0; step < problem.steps; ++step) {
    if (is_sc_fence(step)) sc_fences_.push_back(step);
    if (waits_for_others(problem.instruction(step)) && part_of(step).cluster_threads() > 1) meetings_.push_back(step);
  }
}

const Sequel& Sequels::of(unsigned read, bool in_shared_memory) {
  const auto [place, is_new] = known_.try_emplace({read, in_shared_memory});
  if (is_new) place->second = work_out(read, in_shared_memory);
  return place->second;
}

bool Sequels::is_sc_fence(unsigned step) const {
  return part_of(step).effects[step - part_of(step).first_step] == Effect::sc_fence;
}

template <class Visit>
void Sequels::each_waiter(unsigned step, Visit visit) const {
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

Sequel Sequels::work_out(unsigned read, bool in_shared_memory) const {
  Sequel sequel{.independent = independent_of(part_of(read), read - part_of(read).first_step)};
  std::array<std::array<IndexSet, 3>, 4> visited;
  std::vector<Point> pending;
  const auto reach = [&](const Point& point) {
    IndexSet& steps = visited[static_cast<size_t>(point.fencing)][static_cast<size_t>(point.runner)];
    if (!steps.has(point.step)) pending.push_back(point);
    steps.add(point.step);
  };
  const auto go_on = [&](const Point& from) {
    const Part& part = part_of(from.step);
    for (const uint32_t pc : part.outlooks->successors(from.step - part.first_step))
      reach({part.first_step + pc, from.fencing, from.runner});
  };
  const MemoryForm& form = problem_.instruction(read).memory;
  const bool spins = is_in_waiting_loop(part_of(read).kernel(), read - part_of(read).first_step);
  for (go_on({read,
              form.reduction         ? Fencing::lost
              : acquires(form.order) ? Fencing::acquired
                                     : Fencing::open,
              Runner::reader});
       !pending.empty();) {
    Point point = pending.back();
    pending.pop_back();
    const Instruction& instruction = problem_.instruction(point.step);
    sequel.all.add(point.step);
    if (point.runner != Runner::reader) sequel.in_others.add(point.step);
    if (point.runner == Runner::unordered) sequel.unordered.add(point.step);
    if (point.fencing != Fencing::released &&
        (point.fencing != Fencing::acquired || !releases(instruction.memory.order)))
      sequel.unfenced.add(point.step);
    if (instruction.op == Op::fence && problem_.reaches_everyone(instruction.memory, in_shared_memory ? kSharedSpot : 0,
                                                                 problem_.part_of_step(point.step)))
      point.fencing = after_fence(instruction.memory, point.fencing);
    go_on(point);
    const bool has_acquired = point.fencing == Fencing::acquired || point.fencing == Fencing::released;
    each_waiter(point.step, [&](unsigned step, bool is_ordered) {
      // Otherwise any loop that polls and votes would be promised values without end. docs/explore.md states the gap.
      if (spins && !is_ordered) return;
      reach({step, has_acquired && is_ordered ? Fencing::acquired : Fencing::lost,
             is_ordered ? std::max(point.runner, Runner::ordered) : Runner::unordered});
    });
  }
  // Whoever waits for a spinning thread goes on only because of what that one reads.
  if (!spins) sequel.independent.add(sequel.in_others);
  return sequel;
}

}  // namespace heddle::explore
