#include "advice/advisor.h"

#include <algorithm>

#include "advice/own_code.h"
#include "engine/fault.h"

namespace heddle {
namespace {

/// libcu++ makes a sequentially consistent access from a fence and a weaker access.
bool is_part_of_atomic(const Frame& called) {
  return called.file.find("/__atomic/") != std::string::npos &&
         called.function.find("atomic_thread_fence") == std::string::npos;
}

Finding with_cause(Finding finding, Cause cause) {
  finding.cause = cause;
  return finding;
}

}  // namespace

Advisor::Subject* Advisor::subject_for(Subjects& subjects, const Launch& launch, uint32_t pc, Role role) {
  Site site = site_of(*launch.kernel, pc, role);
  const auto own = std::ranges::find_if_not(site.frames, is_library);
  if (own == site.frames.end()) return nullptr;
  const Frame* called = own == site.frames.begin() ? nullptr : &*std::prev(own);
  const bool replaceable = is_replaceable(site);
  if (called != nullptr && is_part_of_atomic(*called)) site.role = Role::atomic;
  const Line line = own->file.empty() ? Line(launch.kernel->module->name, site.ptx_line) : Line(own->file, own->line);
  const auto [entry, added] = subjects.try_emplace(line);
  if (added) {
    entry->second.finding = make_note(launch);
    entry->second.finding.sites = {std::move(site)};
  }
  entry->second.must_stay |= !replaceable;
  return &entry->second;
}

void Advisor::add(const Launch& launch, const Needs& needs) {
  profiler.meter(launch, 0)->add(needs.meter);
  for (const auto& [pc, need] : needs.barriers) {
    Subject* subject = subject_for(barriers_, launch, pc, Role::barrier);
    if (subject == nullptr) continue;
    subject->barrier.cover(need);
    subject->threads = std::min<uint64_t>(subject->threads, launch.block.count());
  }
  // A template's `group.sync()` may be a block's barrier in one use and a tile's in another.
  for (const uint32_t pc : needs.warp_barriers) {
    if (Subject* subject = subject_for(barriers_, launch, pc, Role::barrier)) subject->must_stay = true;
  }
  for (const auto& [pc, scope] : needs.scopes()) {
    const Instruction& instruction = launch.kernel->code[pc];
    Subject* subject = subject_for(scopes_, launch, pc, instruction.op == Op::fence ? Role::fence : Role::atomic);
    if (subject == nullptr) continue;
    subject->has = std::max(subject->has, instruction.memory.scope);
    subject->needs = std::max(subject->needs, scope);
  }
}

std::optional<Finding> Advisor::barrier_advice(const Subject& subject) {
  const BarrierNeed& need = subject.barrier;
  if (subject.must_stay) return std::nullopt;
  if (need.threads.empty()) return with_cause(subject.finding, "barrier-orders-nothing");
  if (!need.crosses_warps) return with_cause(subject.finding, "barrier-within-warps");
  // Whole warps, since only those have a barrier in hardware.
  const uint32_t first = need.threads.first / kWarpSize * kWarpSize;
  const uint32_t last = need.threads.last | (kWarpSize - 1);
  if (last >= subject.threads || (first == 0 && last + 1 == subject.threads)) return std::nullopt;
  // A named barrier, unlike the block's, waits for warps that have exited.
  for (uint32_t warp = first / kWarpSize; warp <= last / kWarpSize; ++warp) {
    if (has_lane(need.exited_warps, warp)) return std::nullopt;
  }
  Finding finding = with_cause(subject.finding, "barrier-for-some-warps");
  finding.facts = {{"first", std::to_string(first)}, {"last", std::to_string(last)}};
  return finding;
}

std::optional<Finding> Advisor::scope_advice(const Subject& subject) {
  if (subject.must_stay || subject.needs >= subject.has) return std::nullopt;
  const bool is_fence = subject.finding.sites.front().role == Role::fence;
  const bool block = subject.needs == Scope::cta;
  Finding finding = with_cause(subject.finding, is_fence ? Cause("fence-too-wide") : "atomic-too-wide");
  finding.facts = {{"scope", block ? "block" : "device"},
                   {"fence", block ? "__threadfence_block()" : "__threadfence()"}};
  return finding;
}

std::vector<Finding> Advisor::advice() const {
  std::vector<Finding> all;
  for (const auto& [line, subject] : barriers_) {
    if (auto finding = barrier_advice(subject); finding && trusts_barriers_) all.push_back(std::move(*finding));
  }
  for (const auto& [line, subject] : scopes_) {
    if (auto finding = scope_advice(subject); finding && trusts_scopes_) all.push_back(std::move(*finding));
  }
  return all;
}

}  // namespace heddle
