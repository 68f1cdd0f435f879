#include "advice/advisor.h"

#include <algorithm>

#include "engine/fault.h"

namespace heddle {
namespace {

constexpr size_t kMostBranches = 3;
constexpr uint64_t kFewestSplits = 32;

bool is_intrinsic(const Frame& frame) {
  return is_library(frame) && frame.file.find("/cccl/") == std::string::npos &&
         frame.file.find("/cooperative_groups") == std::string::npos;
}

Finding with_cause(Finding finding, const char* cause) {
  finding.cause = cause;
  return finding;
}

}  // namespace

Advisor::Subject* Advisor::subject_for(Subjects& subjects, const Launch& launch, uint32_t pc, Role role) {
  Site site = site_of(*launch.kernel, pc, role);
  const auto own = std::ranges::find_if_not(site.frames, is_intrinsic);
  if (own == site.frames.end() || is_library(*own)) return nullptr;
  const Line line = own->file.empty() ? Line(launch.kernel->module->name, site.ptx_line) : Line(own->file, own->line);
  const auto [entry, added] = subjects.try_emplace(line);
  if (added) {
    entry->second.finding = make_finding(launch, Kind::advice, "", {std::move(site)});
    entry->second.finding.severity = Severity::note;
    entry->second.finding.in_library = false;
  }
  return &entry->second;
}

void Advisor::add(const Launch& launch, const Needs& needs) {
  for (const auto& [pc, need] : needs.barriers) {
    Subject* subject = subject_for(barriers_, launch, pc, Role::barrier);
    if (subject == nullptr) continue;
    subject->barrier.cover(need);
    subject->threads = std::min<uint64_t>(subject->threads, launch.block.count());
  }
  for (const auto& [pc, scope] : needs.scopes()) {
    const Instruction& instruction = launch.kernel->code[pc];
    Subject* subject = subject_for(scopes_, launch, pc, instruction.op == Op::fence ? Role::fence : Role::atomic);
    if (subject == nullptr) continue;
    subject->has = std::max(subject->has, instruction.memory.scope);
    subject->needs = std::max(subject->needs, scope);
  }
  for (const auto& [pc, divergence] : needs.branches) {
    Subject* subject = subject_for(branches_, launch, pc, Role::branch);
    if (subject == nullptr) continue;
    subject->divergence.splits += divergence.splits;
    subject->divergence.lanes_parted += divergence.lanes_parted;
  }
}

std::optional<Finding> Advisor::barrier_advice(const Subject& subject) {
  const BarrierNeed& need = subject.barrier;
  if (need.threads.empty()) return with_cause(subject.finding, "barrier-orders-nothing");
  if (!need.crosses_warps) return with_cause(subject.finding, "barrier-within-warps");
  // Whole warps, since only those have a barrier in hardware.
  const uint32_t first = need.threads.first / kWarpSize * kWarpSize;
  const uint32_t last = need.threads.last | (kWarpSize - 1);
  if (last >= subject.threads || (first == 0 && last + 1 == subject.threads)) return std::nullopt;
  Finding finding = with_cause(subject.finding, "barrier-for-some-warps");
  finding.facts = {{"first", std::to_string(first)}, {"last", std::to_string(last)}};
  return finding;
}

std::optional<Finding> Advisor::scope_advice(const Subject& subject) {
  if (subject.needs >= subject.has) return std::nullopt;
  const bool is_fence = subject.finding.sites.front().role == Role::fence;
  const bool block = subject.needs == Scope::cta;
  Finding finding = with_cause(subject.finding, is_fence ? "fence-too-wide" : "atomic-too-wide");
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
  std::multimap<uint64_t, const Subject*, std::greater<>> worst;
  for (const auto& [line, subject] : branches_) {
    if (subject.divergence.splits >= kFewestSplits) worst.emplace(subject.divergence.lanes_parted, &subject);
  }
  for (size_t listed = 0; const auto& [lanes, subject] : worst) {
    if (listed++ == kMostBranches) break;
    all.push_back(with_cause(subject->finding, "divergent-branch"));
    all.back().facts = {{"splits", std::to_string(subject->divergence.splits)},
                        {"lanes", std::to_string(lanes / subject->divergence.splits)}};
  }
  return all;
}

}  // namespace heddle
