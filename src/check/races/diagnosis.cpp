#include "check/races/diagnosis.h"

#include <algorithm>
#include <utility>

#include "check/races/race_findings.h"

namespace heddle {
namespace {

// A value carries one origin, so two raced loads that meet take a pass each to confirm.
constexpr unsigned kMostConfirmingPasses = 3;

constexpr uint32_t kBlocksAlwaysTraced = 8;
constexpr unsigned kMostTracings = 2;  // before all blocks are traced

}  // namespace

void Diagnosis::start_schedule(const Kernel& kernel) {
  *this = {.depth = depth,
           .may_restart = true,
           .used = std::move(used),
           .most_doubted = std::min(most_doubted, Diagnosis().most_doubted),
           .traces_all = traces_all};
  // Volatile data behind a fence is common, and found only at the end of a launch.
  const auto reads_data = [](const Instruction& it) { return is_volatile(it, Op::load) && !it.memory.only_steers; };
  if (depth == Depth::races && kernel.schedule_matters && std::ranges::any_of(kernel.code, reads_data)) {
    depth = Depth::fences;
    traces_all = true;
  }
  if (traces_all || !kernel.has_strong_accesses || kernel.is_pipelined) return;
  traced.emplace();
  for (uint32_t block = 0; block < kBlocksAlwaysTraced; ++block) traced->insert(block);
}

void Diagnosis::trace_all() {
  traced.reset();
  // A traced block's time runs differently, and loads are known by it.
  doubted.clear();
  passes = 0;
}

const Finding* Diagnosis::sample_for(Span span) const {
  auto found = sampled.find(span);
  if (found == sampled.end()) found = sampled.find({span.low_pc, span.high_pc, true});
  return found == sampled.end() ? nullptr : &found->second;
}

uint32_t RaceFindings::doubt(const Race& race) {
  const bool first = is_plain_load(race.trail.form);
  if (!first && !is_plain_load(race.access.form)) return kNone;
  const uint32_t pc = first ? race.trail.pc : race.access.instruction.pc;
  // Only a load into registers can be followed.
  if (launch_.kernel->code[pc].op != Op::load || launch_.kernel->code[pc].pipelines) return kNone;
  if (diagnosis_.used.contains(pc)) return pc;
  if (++doubts_by_pc_[pc] > diagnosis_.most_doubted) {
    // There has to be another pass to follow these, and that will see all that is left of this one.
    if (diagnosis_.may_restart && diagnosis_.doubted.empty()) wants_closer_look_ = true;
    return pc;
  }
  const Record& load = first ? race.earlier : race.later;
  const unsigned lane = first ? race.earlier_lane : race.later_lane;
  const unsigned size = (first ? race.trail.form : race.access.form).size();
  const unsigned start = first_byte(race.bytes & load.bytes_of(lane, size)) / size * size;
  doubted_[{pc, load.agent.block, (load.agent.warp * kWarpSize) + lane, load.time, race.line + start}] |=
      static_cast<uint32_t>(race.bytes >> start) & lanes_below(size);
  return pc;
}

bool RaceFindings::look_closer() {
  if (!wants_closer_look_) return false;
  diagnosis_.doubted = std::move(doubted_);
  if (accusation_) {
    const bool tries_fences = diagnosis_.depth == Diagnosis::Depth::races && launch_.kernel->schedule_matters;
    diagnosis_.depth = tries_fences ? Diagnosis::Depth::fences : Diagnosis::Depth::everything;
    if (diagnosis_.traced) diagnosis_.traced->insert(accusation_->earlier_block);
  }
  if (diagnosis_.traces_all && diagnosis_.traced) diagnosis_.trace_all();
  return true;
}

RaceFindings::Pair* RaceFindings::traced_error_for(const Span& span) {
  const auto [low, high, is_between_blocks] = span;
  Pair* error = nullptr;
  for (auto& [key, pair] : pairs_) {
    if (std::get<0>(key) != low || std::get<1>(key) != high || pair.finding.severity != Severity::error) continue;
    if (is_between_blocks && !pair.is_between_blocks) continue;
    if (error == nullptr || (!is_certain(*error) && is_certain(pair))) error = &pair;
  }
  return error;
}

/// Returns whether some unjudged races lack a traced error.
bool RaceFindings::trace_more() {
  bool lacks_error = false;
  for (const auto& [span, unjudged] : unjudged_) {
    if (traced_error_for(span) != nullptr) continue;
    lacks_error = true;
    diagnosis_.traced->insert(unjudged.first_block);
  }
  if (!lacks_error) return false;
  diagnosis_.doubted.clear();
  if (++diagnosis_.tracings > kMostTracings) diagnosis_.trace_all();
  return true;
}

bool RaceFindings::needs_another_pass() {
  if (look_closer() || accused_wrongly_ || trace_more() || follow_doubts()) return true;
  // A traced error whose value was never used says nothing about the loads of other blocks.
  if (std::ranges::all_of(unjudged_, [&](const auto& it) { return is_certain(*traced_error_for(it.first)); }))
    return false;
  diagnosis_.trace_all();
  return true;
}

/// Returns whether that takes another pass.
bool RaceFindings::follow_doubts() {
  bool in_doubt = false;
  bool overflowed = false;
  for (const auto& [key, pair] : pairs_) {
    if (is_certain(pair)) continue;
    in_doubt = true;
    overflowed |= doubts_by_pc_[pair.load] > diagnosis_.most_doubted;
  }
  const auto is_new = [&](const auto& load) {
    return !diagnosis_.used.contains(load.first.pc) && !diagnosis_.doubted.contains(load.first);
  };
  const bool unfollowed = std::ranges::any_of(doubted_, is_new);
  diagnosis_.doubted = std::move(doubted_);
  if (!in_doubt) return false;
  if (unfollowed || (confirmed_more_ && ++diagnosis_.passes < kMostConfirmingPasses)) return true;
  // With nothing confirmed, the verdict hangs on the loads that were left out.
  if (!overflowed || !diagnosis_.used.empty()) return false;
  diagnosis_.most_doubted *= 64;
  return true;
}

}  // namespace heddle
