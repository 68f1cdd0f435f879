#include "check/pipelines/mbarrier_phases.h"

#include <algorithm>
#include <utility>

#include "engine/exemptions.h"
#include "engine/fault.h"
#include "engine/mbarrier.h"
#include "support/assert.h"

namespace heddle {
namespace {

using Event = AsyncEvent::Kind;

/// Keeps only the latest of what the same lanes do again.
void note(std::vector<PastOperation>& operations, const PastOperation& operation) {
  const auto same = std::ranges::find_if(operations, [&](const PastOperation& other) {
    return other.agent == operation.agent && other.lanes == operation.lanes;
  });
  (same == operations.end() ? operations.emplace_back() : *same) = operation;
}

Role role_of_part(const PastOperation& part) {
  return part.agent.actor == Actor::thread || part.agent.actor == Actor::tensor_core ? Role::signal : Role::copy;
}

}  // namespace

PastOperation MbarrierPhases::operation(const AsyncEvent& event, std::optional<Agent> agent) const {
  return operation_by(event.warp, event.instruction.pc, event.lanes, orderings_.times, agent);
}

Finding* MbarrierPhases::report(const AsyncEvent& event, Cause cause, std::initializer_list<Misuses::Party> parties,
                                uint32_t phase) {
  Finding* finding = misuses_.add(Kind::barrier_misuse, cause, parties);
  if (finding == nullptr) return nullptr;
  finding->facts = {{"mbarrier", name_of(event.mbarrier)},
                    {"phase", std::to_string(phase)},
                    {"next_phase", std::to_string(phase + 1)},
                    {"arrivals", std::to_string(word_of(*event.mbarrier.block, event.mbarrier.offset).expected)}};
  return finding;
}

const PastOperation* MbarrierPhases::unfinished(const AsyncEvent& event,
                                                const std::vector<PastOperation>& operations) const {
  if (operations.empty()) return nullptr;
  const Agent own = orderings_.times.agent_of(event.warp);
  const Clock known = orderings_.executed().known_by_any(event.warp, event.lanes);
  // A warp's commits arrive in order.
  const Agent in_order = event.channel == Channel::tensor_core ? agent_for(Actor::tensor_core, own) : own;
  const auto found = std::ranges::find_if(operations, [&](const PastOperation& it) {
    return it.agent != own && it.agent != in_order && !it.is_partly_known_to(known);
  });
  return found == operations.end() ? nullptr : &*found;
}

void MbarrierPhases::init(const AsyncEvent& event, State& state) {
  if (state.live && state.used)
    report(event, "mbarrier-initialized-twice", {{state.init, Role::write}, {operation(event), Role::write}},
           state.number);
  state = {.init = operation(event), .live = true};
  state.gathered = state.offered = orderings_.empty_clocks();
}

void MbarrierPhases::inval(const AsyncEvent& event, State& state) {
  for (const std::vector<PastOperation>* uses : {&state.previous.waits, &state.current.parts, &state.previous.parts}) {
    const PastOperation* use = unfinished(event, *uses);
    if (use == nullptr) continue;
    Finding* finding = report(event, "mbarrier-invalidated-in-use",
                              {{*use, Role::barrier}, {operation(event), Role::write}}, state.number);
    if (finding != nullptr &&
        is_exempt(Exemption::invalidates_mbarrier_in_use, *event.warp.block->launch->kernel, operation(event).pc)) {
      finding->severity = Severity::warning;
    }
    break;
  }
  state.live = false;
}

void MbarrierPhases::on_init_fence(const AsyncEvent& event) {
  const Agent own = orderings_.times.agent_of(event.warp);
  const Clock known = orderings_.executed().known_by_any(event.warp, event.lanes);
  // PTX speaks of the thread's own initializations, but CUTLASS lets a warp's other lanes or a barrier come between.
  for (auto& [offset, state] : blocks_[*event.warp.block])
    state.init_is_fenced |= state.init.agent == own || state.init.is_known_to(known);
}

void MbarrierPhases::check_initialized(const AsyncEvent& event, State& state) {
  state.used = true;
  const bool own = state.init.agent == orderings_.times.agent_of(event.warp);
  const HappensBefore& order = state.init_is_fenced ? orderings_.executed() : orderings_.actual();
  for (const HappensBefore::Share& share : order.shares_of(event.warp)) {
    const LaneMask lanes = share.lanes & event.lanes & ~(own ? state.init.lanes : 0);
    if (lanes == 0 || state.init.is_partly_known_to(share.knowledge.known)) continue;
    const bool executed = state.init.is_partly_known_to(orderings_.executed().known_by(event.warp, first_lane(lanes)));
    const bool lacks_fence = executed && event.mbarrier.block != event.warp.block;
    Finding* finding =
        report(event, lacks_fence ? Cause("mbarrier-init-not-released") : "mbarrier-init-unordered",
               {{state.init, Role::write},
                {operation_by(event.warp, event.instruction.pc, lanes, orderings_.times), Role::barrier}},
               state.number);
    if (finding != nullptr && lacks_fence &&
        is_exempt(Exemption::initializes_after_fence, *event.warp.block->launch->kernel, state.init.pc)) {
      finding->severity = Severity::warning;
    }
  }
}

void MbarrierPhases::check_phase_has_begun(const AsyncEvent& event, const State& state) {
  if (state.number == 0) return;
  const PastOperation now = operation(event);
  if (const PastOperation* part = unfinished(event, state.previous.parts)) {
    report(event, "arrives-in-either-phase", {{*part, role_of_part(*part)}, {now, Role::signal}}, state.number - 1);
  } else if (state.previous.waits.empty()) {
    Finding* finding = report(event, "phase-never-awaited", {{now, Role::signal}}, state.number - 1);
    if (finding != nullptr) finding->severity = Severity::warning;
  }
}

void MbarrierPhases::arrive(const AsyncEvent& event, State& state) {
  check_phase_has_begun(event, state);
  const MemoryForm& form = event.instruction.memory;
  const bool remote = event.mbarrier.block != event.warp.block;
  if (remote && form.scope == Scope::cta && releases(form.order)) {
    Finding* finding = report(event, "block-scope-remote-arrive", {{operation(event), Role::signal}}, state.number);
    if (finding != nullptr) finding->severity = Severity::warning;
  }
  note(state.current.parts, operation(event));
  state.current.before_arrivals.join(
      orderings_.executed().released_by(event.warp, event.lanes, form.order, Scope::cta));
  orderings_.release(state.gathered, event.warp, event.lanes, form.order, remote ? Scope::cluster : Scope::cta);
}

/// A copy's end tells of nothing but the copy, though it shows that the issuer came that far.
void MbarrierPhases::add_copies(const AsyncEvent& event, State& state, Agent agent) {
  const PastOperation copies = operation(event, agent);
  const Clock issued = orderings_.executed().released_by(event.warp, event.lanes, Order::relaxed, Scope::cta);
  note(state.current.parts, copies);
  const Clock landed(agent, agent.actor == Actor::mbarrier ? kAllLanes : event.lanes, copies.time);
  for (Clock& clock : state.gathered) clock.join(landed);
  state.gathered.back().join(issued);
  if (event.kind == Event::complete_bytes) {
    state.current.copied.push_back({copies, event.count, issued});
  } else if (event.count != 0) {
    state.current.before_arrivals.join(issued);
  } else {
    state.current.expected.push_back({operation(event)});
  }
}

void MbarrierPhases::on_commit(const AsyncEvent& event) {
  commit_ = operation(event, agent_for(Actor::tensor_core, orderings_.times.agent_of(event.warp)));
}

/// It releases what its thread knows. PTX does not say so, but no pipeline could refill a stage otherwise.
void MbarrierPhases::add_commit(const AsyncEvent& event, State& state) {
  note(state.current.parts, commit_);
  orderings_.release(state.gathered, event.warp, event.lanes, Order::release, Scope::cluster);
  state.current.before_arrivals.join(
      orderings_.executed().released_by(event.warp, event.lanes, Order::release, Scope::cta));
  const Clock ended(commit_.agent, commit_.lanes, commit_.time);
  for (Clock& clock : state.gathered) clock.join(ended);
}

/// A phase can end without an expectation that follows all its arrivals, unless other bytes hold it open until then.
void MbarrierPhases::check_expectations(const AsyncEvent& event, const State& state) {
  const Phase& phase = state.current;
  const auto in_time = [&](const Bytes& bytes) { return bytes.operation.is_partly_known_to(phase.before_arrivals); };
  uint64_t awaited = 0;
  for (const Bytes& bytes : phase.expected) awaited += in_time(bytes) ? bytes.count : 0;
  for (const Bytes& late : phase.expected) {
    if (in_time(late)) continue;
    uint64_t independent = 0;
    for (const Bytes& copy : phase.copied)
      independent += late.operation.is_partly_known_to(copy.after) ? 0 : copy.count;
    if (independent >= awaited)
      report(event, "expectation-may-be-late", {{late.operation, Role::signal}}, state.number);
  }
}

void MbarrierPhases::end_phase(const AsyncEvent& event, State& state) {
  check_expectations(event, state);
  for (const PastOperation& wait : state.previous.waits) {
    if (wait.is_partly_known_to(state.gathered.back())) continue;
    Finding* finding =
        report(event, "lapped-waiter", {{wait, Role::wait}, {operation(event), Role::signal}}, state.number);
    if (finding == nullptr) continue;
    finding->facts["parity"] = std::to_string((state.number + 1) % 2);
    if (is_exempt(Exemption::laps_waiters, *event.warp.block->launch->kernel, wait.pc))
      finding->severity = Severity::warning;
  }
  state.offered = state.gathered;
  state.parts_before_previous = std::move(state.previous.parts);
  state.previous = std::exchange(state.current, {});
  ++state.number;
}

void MbarrierPhases::see_phase(const AsyncEvent& event, State& state) {
  if (const PastOperation* part = unfinished(event, state.parts_before_previous)) {
    Finding* finding = report(event, "wait-may-pass-early",
                              {{*part, role_of_part(*part)}, {operation(event), Role::wait}}, state.number - 2);
    if (finding != nullptr) finding->facts["parity"] = std::to_string((state.number + 1) % 2);
  }
  note(state.previous.waits, operation(event));
  // A test whose answer nobody looks at might as well have failed.
  if (event.instruction.argument == 0)
    orderings_.acquire(state.offered, event.warp, event.lanes, event.instruction.memory.order);
}

void MbarrierPhases::on_event(const AsyncEvent& event) {
  State& state = blocks_[*event.mbarrier.block][event.mbarrier.offset];
  if (event.kind == Event::init) return init(event, state);
  if (!state.live) {
    if (event.kind != Event::phase_end) report(event, "mbarrier-uninitialized", {{operation(event), Role::barrier}}, 0);
    return;
  }
  if (event.kind != Event::phase_end) check_initialized(event, state);
  switch (event.kind) {
    case Event::inval: return inval(event, state);
    case Event::arrive: return arrive(event, state);
    case Event::arrive_after_copies:
      check_phase_has_begun(event, state);
      if (event.channel == Channel::tensor_core) return add_commit(event, state);
      return add_copies(event, state, agent_for(Actor::copy, orderings_.times.agent_of(event.warp)));
    case Event::expect_bytes: return state.current.expected.push_back({operation(event), event.count});
    case Event::complete_bytes: return add_copies(event, state, agent_for(event.mbarrier, orderings_.times));
    case Event::phase_end: return end_phase(event, state);
    default: HEDDLE_ASSERT(event.kind == Event::phase_seen); return see_phase(event, state);
  }
}

void MbarrierPhases::report_access(const Access& access, LaneMask lanes, uint32_t offset) {
  const Mbarrier mbarrier{access.region.owner, offset};
  State& state = blocks_[*mbarrier.block][offset];
  // A later use of the mbarrier is still an error.
  if (!state.used &&
      is_exempt(Exemption::overwrites_unused_mbarrier, *mbarrier.block->launch->kernel, access.instruction.pc)) {
    state.live = false;
    return;
  }
  const PastOperation use = operation_by(access.warp, access.instruction.pc, lanes, orderings_.times);
  const Role role = access.form.kind == AccessKind::read ? Role::read : Role::write;
  if (Finding* finding =
          misuses_.add(Kind::barrier_misuse, "mbarrier-used-as-data", {{state.init, Role::write}, {use, role}}))
    finding->facts["mbarrier"] = name_of(mbarrier);
}

}  // namespace heddle
