#include "check/fixes/fixes.h"

#include <algorithm>
#include <utility>

#include "check/fixes/last_writers.h"
#include "check/fixes/proposals.h"
#include "check/fixes/reruns.h"
#include "check/fixes/state.h"
#include "check/schedules/schedules.h"
#include "engine/fault.h"
#include "session/wire.h"

namespace heddle {

using fixes::Edit;
using fixes::Facts;
using fixes::Proposal;
using fixes::Remedy;
using fixes::Rerun;
using Style = fixes::Placement::Style;

namespace {

constexpr size_t kMostTried = 6;       // proposals for one race
constexpr size_t kMostFollowed = 2;    // of those, to be completed by a further edit
constexpr unsigned kMostSteps = 3;     // edits that build on each other
constexpr unsigned kMostSearches = 8;  // executions of one kernel

bool is_wanted(const Finding& finding) {
  if (finding.kind != Kind::data_race || finding.sites.size() < 2) return false;
  if (finding.execution.hostile && finding.execution.hostile->withholds_signals) return false;
  return finding.severity == Severity::error || (!finding.in_library && fixes::remedy_for(finding) != Remedy::none);
}

/// Other kinds of finding stay errors of their own, even if they follow from a race.
bool may_share_fix(const Finding& finding) {
  return finding.kind == Kind::data_race || finding.kind == Kind::uninitialized_read;
}

std::pair<uint32_t, uint32_t> ptx_lines_of(const Finding& finding) {
  return std::minmax(finding.sites.front().ptx_line, finding.sites[finding.sites.size() < 2 ? 0 : 1].ptx_line);
}

bool has_ended_well(Grid::End end) { return end == Grid::End::finished || end == Grid::End::paused; }

}  // namespace

class Fixes::Search {
 public:
  Search(State& state, std::span<const Finding> findings, const Launch& launch, fixes::Reruns reruns)
      : state_(state), proposals_(state.proposals), launch_(launch), reruns_(std::move(reruns)) {
    for (const Finding& finding : findings) {
      const std::string place = fixes::place_of(finding);
      note_known(place, finding);
      if (!is_wanted(finding)) continue;
      const Finding*& widest = widest_.try_emplace(place, &finding).first->second;
      if (finding.severity <= widest->severity && spans_blocks(finding) && !spans_blocks(*widest)) widest = &finding;
    }
    for (const auto& [place, finding] : widest_) {
      if (state_.tried.insert(place).second) wanted_.push_back(finding);
    }
    // A barrier of the block also removes races within a warp, but not the other way round.
    std::ranges::sort(wanted_, {}, [&](const Finding* it) {
      return std::tuple(it->severity, fixes::remedy_for(*it), it - findings.data());
    });
  }

  void run(const Schedule& schedule) {
    while (!wanted_.empty()) {
      const Finding& race = *wanted_.front();
      const bool may_help = (fixes::remedy_for(race) != Remedy::none && proposals_.has_source(race)) ||
                            (spans_blocks(race) && launch_.kernel->block_order_matters);
      std::optional<Rerun> rerun = may_help ? reruns_.reproduce(schedule, wanted_) : std::nullopt;
      if (!rerun) {
        wanted_.erase(wanted_.begin());
        continue;
      }
      std::vector<const Finding*> shown;
      std::erase_if(wanted_, [&](const Finding* it) { return rerun->shows(*it) && shown.emplace_back(it) != nullptr; });
      fix_all(std::move(*rerun), shown);
    }
  }

 private:
  struct Attempt {
    Proposal edits;
    Rerun rerun;
    unsigned depth = 0;
  };

  void note_known(const std::string& place, const Finding& finding) {
    Severity& known = known_.try_emplace(place, finding.severity).first->second;
    known = std::min(known, finding.severity);
  }

  bool is_harmless(const Rerun& rerun) const {
    if (!has_ended_well(rerun.end) && rerun.end != end_ && !(rerun.end == Grid::End::cut && end_ == Grid::End::faulted))
      return false;
    return std::ranges::all_of(rerun.findings, [&](const auto& entry) {
      const auto& [place, finding] = entry;
      if (finding.severity != Severity::error && finding.kind != Kind::barrier_misuse) return true;
      return known_.contains(place) && known_.at(place) <= finding.severity;
    });
  }

  /// Stores of equal values are no reason to withhold a fix.
  static bool is_gone(const std::string& place, const Rerun& rerun) {
    const auto left = rerun.findings.find(place);
    return left == rerun.findings.end() ||
           (left->second.severity != Severity::error && fixes::remedy_for(left->second) == Remedy::none);
  }

  static std::vector<const Finding*> curable_in(const Rerun& rerun) {
    std::vector<const Finding*> races;
    for (const auto& [place, finding] : rerun.findings) {
      if (is_wanted(finding) && fixes::remedy_for(finding) != Remedy::none) races.push_back(&finding);
    }
    return races;
  }

  std::vector<Edit> on_top(const Proposal& edits) const {
    std::vector<Edit> all = made_;
    all.insert(all.end(), edits.begin(), edits.end());
    return all;
  }

  /// Goes on from `start` with one more edit or, if none is enough, with several.
  std::optional<Attempt> cure(const std::string& place, const Attempt& start, Style style, unsigned steps) {
    std::vector<fixes::Ranked> ranked =
        proposals_.for_race(start.rerun.findings.at(place), curable_in(start.rerun), on_top(start.edits), style);
    std::optional<Attempt> best;
    std::vector<Attempt> partial;
    for (size_t tried = 0; fixes::Ranked& proposal : ranked) {
      // Once there is a fix, only one that runs less often is of interest.
      if (best && proposal.depth >= best->depth) continue;
      if (++tried > kMostTried) break;
      proposal.edits.insert(proposal.edits.begin(), start.edits.begin(), start.edits.end());
      std::optional<Rerun> rerun = reruns_.run(on_top(proposal.edits));
      is_spent_ |= !rerun;
      if (!rerun || !is_harmless(*rerun)) continue;
      Attempt attempt{std::move(proposal.edits), std::move(*rerun), proposal.depth};
      if (!is_gone(place, attempt.rerun)) {
        // A fence on one side changes the cause to the lack of one on the other.
        const bool has_helped = attempt.rerun.findings.at(place).cause != start.rerun.findings.at(place).cause;
        partial.insert(has_helped && !has_helped_before(partial, place, start) ? partial.begin() : partial.end(),
                       std::move(attempt));
      } else if (!best || curable_in(attempt.rerun).size() <= curable_in(best->rerun).size()) {
        best = std::move(attempt);
      }
    }
    return best || steps == 1 ? best : complete(place, partial, start.edits.size(), style, steps - 1);
  }

  /// Builds on attempts that were not enough. They all begin with the same `settled` edits.
  std::optional<Attempt> complete(const std::string& place, std::span<const Attempt> partial, size_t settled,
                                  Style style, unsigned steps) {
    std::optional<Attempt> best;
    for (const Attempt& start : partial.first(std::min(partial.size(), kMostFollowed))) {
      std::optional<Attempt> attempt = cure(place, start, style, steps);
      if (!attempt) continue;
      drop_if_needless(*attempt, settled, start.edits.size(), place);
      if (!best || curable_in(attempt->rerun).size() < curable_in(best->rerun).size()) best = std::move(attempt);
      if (curable_in(best->rerun).empty()) break;
    }
    return best;
  }

  /// A later edit can make an earlier one needless, as a block's barrier does a warp's.
  void drop_if_needless(Attempt& attempt, size_t first, size_t end, const std::string& place) {
    Proposal fewer = attempt.edits;
    fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(first), fewer.begin() + static_cast<ptrdiff_t>(end));
    std::optional<Rerun> rerun = reruns_.run(on_top(fewer));
    if (rerun && is_harmless(*rerun) && is_gone(place, *rerun) &&
        curable_in(*rerun).size() <= curable_in(attempt.rerun).size()) {
      attempt = {std::move(fewer), std::move(*rerun), attempt.depth};
    }
  }

  static bool has_helped_before(const std::vector<Attempt>& partial, const std::string& place, const Attempt& start) {
    return !partial.empty() && partial[0].rerun.findings.at(place).cause != start.rerun.findings.at(place).cause;
  }

  /// Gives the fix to all that it has removed.
  void adopt(Attempt attempt) {
    Fix fix;
    for (const Edit& edit : attempt.edits) {
      if (std::ranges::count(fix, edit.change) == 0) fix.push_back(edit.change);
    }
    for (const auto& [place, finding] : left_.findings) {
      const bool is_removed =
          finding.severity == Severity::error ? is_gone(place, attempt.rerun) : !attempt.rerun.findings.contains(place);
      if (!is_removed || !may_share_fix(finding) || (widest_.contains(place) && !left_.shows(*widest_.at(place))))
        continue;
      Facts& facts = state_.by_place[place].facts;
      state_.by_place[place].ptx_lines = ptx_lines_of(finding);
      facts.try_emplace(kFixFact, encode_fix(fix));
      if (const std::optional<uint64_t> blocks = reruns_.blocks())
        facts["tried_blocks"] = std::to_string(*blocks) + (*blocks == 1 ? " block" : " blocks");
    }
    made_ = on_top(attempt.edits);
    left_ = std::move(attempt.rerun);
  }

  /// A counter that does not start at zero makes a block believe too early that it is the last. No fence helps then.
  void blame_counters() {
    if (left_.counters.empty()) return;
    std::optional<Rerun> rerun = reruns_.run_from_zero(left_.counters);
    if (!rerun || !is_harmless(*rerun)) return;
    const fixes::Counter counter = left_.counters.front();
    const std::optional<LastWriter> writer = last_writer_of(*counter.allocation, counter.offset);
    for (const auto& [place, finding] : left_.findings) {
      if (!spans_blocks(finding) || !is_gone(place, *rerun)) continue;
      State::Explanation& explanation = state_.by_place[place];
      explanation.facts = {{"diagnosis", "dirty-counter"}, {"counter_start", std::to_string(counter.start)}};
      explanation.sites = {site_of(*launch_.kernel, counter.pc, Role::signal)};
      if (!writer) continue;
      explanation.sites.push_back(writer->site);
      explanation.facts["counter_writer"] = writer->name;
    }
    std::erase_if(left_.findings, [&](const auto& it) { return spans_blocks(it.second) && is_gone(it.first, *rerun); });
  }

  void fix_all(Rerun unedited, std::span<const Finding* const> races) {
    for (const auto& [place, finding] : unedited.findings) note_known(place, finding);
    end_ = unedited.end;
    proposals_.set_splits(unedited.splits);
    left_ = std::move(unedited);
    made_.clear();
    blame_counters();
    for (const Proposal& earlier : state_.accepted) {
      std::optional<Rerun> rerun = reruns_.run(on_top(earlier));
      if (rerun && is_harmless(*rerun)) adopt({earlier, std::move(*rerun)});
    }
    for (const Finding* race : races) {
      const std::string place = fixes::place_of(*race);
      if (is_gone(place, left_)) continue;
      std::optional<Attempt> attempt = cure(place, {.rerun = left_}, Style::together, kMostSteps);
      if (!attempt || !curable_in(attempt->rerun).empty()) {
        std::optional<Attempt> other = cure(place, {.rerun = left_}, Style::each_path, attempt ? 1 : kMostSteps);
        if (other && (!attempt || curable_in(other->rerun).size() < curable_in(attempt->rerun).size()))
          attempt = std::move(other);
      }
      if (!attempt) continue;
      state_.accepted.push_back(attempt->edits);
      adopt(std::move(*attempt));
    }
    for (const Finding* race : races) {
      Facts& facts = state_.by_place[fixes::place_of(*race)].facts;
      if (!proposals_.has_source(*race) || facts.contains("diagnosis")) continue;
      const bool is_fixed = facts.contains(kFixFact);
      facts.merge(proposals_.explain(*race, is_fixed));
      if (!is_fixed && !is_spent_ && fixes::remedy_for(*race) != Remedy::none) facts.try_emplace("obstacle", "unknown");
    }
  }

  State& state_;
  fixes::Proposals& proposals_;
  const Launch& launch_;
  fixes::Reruns reruns_;
  std::map<std::string, const Finding*> widest_;  // by place: one between blocks, if there is any
  std::vector<const Finding*> wanted_;
  std::map<std::string, Severity> known_;  // without edits
  Grid::End end_ = Grid::End::finished;    // likewise
  std::vector<Edit> made_;
  Rerun left_;  // with those
  bool is_spent_ = false;
};

Fixes::Fixes() = default;
Fixes::~Fixes() = default;

bool Fixes::has_work(std::span<const Finding> findings) const {
  if (state_ && state_->searches >= kMostSearches) return false;
  return std::ranges::any_of(findings, [&](const Finding& finding) {
    return is_wanted(finding) && (!state_ || !state_->tried.contains(fixes::place_of(finding)));
  });
}

void Fixes::try_for(std::span<const Finding> findings, const Launch& launch, const Settings& settings,
                    const Suspicions& suspicions, uint64_t work) {
  if (!has_work(findings) || (settings.replay && settings.replay->launch != launch.ordinal)) return;
  if (!state_) state_ = std::make_unique<State>(launch.kernel);
  ++state_->searches;
  const Schedule schedule = findings.front().execution.hostile.value_or(schedule_for(launch, settings, 0));
  Search(*state_, findings, launch, fixes::Reruns(launch, settings, suspicions, work)).run(schedule);
}

void Fixes::explain(Finding& finding) const {
  if (!state_) return;
  const auto known = state_->by_place.find(fixes::place_of(finding));
  if (known == state_->by_place.end()) return;
  finding.facts.insert(known->second.facts.begin(), known->second.facts.end());
  if (finding.sites.size() < 2) return;
  // One finding stands for all the callers of a function that is compiled once, and each may need its own change.
  for (const auto& [place, other] : state_->by_place) {
    if (other.ptx_lines == ptx_lines_of(finding)) join_fixes(finding, {.facts = other.facts});
  }
  finding.sites.insert(finding.sites.begin() + 2, known->second.sites.begin(), known->second.sites.end());
}

}  // namespace heddle
