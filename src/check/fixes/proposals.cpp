#include "check/fixes/proposals.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "check/fixes/balance.h"
#include "session/frameworks.h"
#include "session/wire.h"

namespace heddle::fixes {
namespace {

using Kind = Change::Kind;
using Style = Placement::Style;

constexpr size_t kMostOtherRaces = 64;

// Races that order within the block would remove.
constexpr auto kLackBlockOrder = std::to_array<Cause>(
    {"missing-barrier", "plain-against-atomic", "only-issuer-has-waited", "wgmma-operand-overwritten",
     "stage-refilled-early", "operation-overtakes-write", "copy-source-reused", "missing-syncwarp",
     "shuffle-is-no-barrier", "ordered-by-shuffle", "copy-group-not-awaited", "copies-overlap"});
constexpr auto kLackFence =
    std::to_array<Cause>({"missing-acquire", "missing-release", "missing-fences", "volatile-without-acquire"});

const Site* site_with(const Finding& finding, Role role) {
  const auto site = std::ranges::find(finding.sites, role, &Site::role);
  return site == finding.sites.end() ? nullptr : &*site;
}

bool is_among(const Point& point, std::span<const Point> points) { return std::ranges::binary_search(points, point); }

bool stops(const Kernel& kernel, const Instruction& instruction, Kind kind) {
  if (kind == Kind::fence) return false;
  return is_block_barrier(kernel, instruction) || (kind == Kind::warp_barrier && instruction.op == Op::collective &&
                                                   instruction.detail_as<Collective>().kind == Collective::Kind::sync);
}

bool stands_for(Kind made, Kind wanted) {
  return made == wanted || (made == Kind::block_barrier && wanted == Kind::warp_barrier);
}

unsigned loops_around(const syntax::Outline& outline, uint32_t line) {
  return std::ranges::count_if(outline.loops, [&](const syntax::SourceLoop& it) { return it.lines.contains(line); });
}

template <class Key>
std::vector<Ranked> in_order(std::vector<std::pair<Key, Ranked>> keyed) {
  std::ranges::sort(keyed, {}, &std::pair<Key, Ranked>::first);
  std::vector<Ranked> ranked;
  std::set<std::vector<Point>> seen;
  for (auto& [key, proposal] : keyed) {
    if (seen.insert(proposal.edits.front().points).second) ranked.push_back(std::move(proposal));
  }
  return ranked;
}

}  // namespace

Remedy remedy_for(const Finding& finding) {
  const std::vector<Site>& sites = finding.sites;
  if (finding.kind != heddle::Kind::data_race || sites.size() < 2 || !sites[0].threads || !sites[1].threads)
    return Remedy::none;
  if (has_narrow_scope(finding.cause)) return Remedy::wider_scope;
  if (std::ranges::count(kLackFence, finding.cause) != 0) return Remedy::fence;
  if (spans_blocks(finding) || std::ranges::count(kLackBlockOrder, finding.cause) == 0) return Remedy::none;
  return sites[0].threads->warp == sites[1].threads->warp ? Remedy::warp_barrier : Remedy::block_barrier;
}

void Proposals::set_splits(const std::set<uint32_t>& splits) {
  splits_.insert(splits.begin(), splits.end());
  std::erase_if(placements_, [](const auto& it) { return it.first.first == Kind::warp_barrier; });
}

const Placement& Proposals::placement_for(Kind kind, Style style) {
  if (!placements_.contains({kind, style})) {
    placements_.try_emplace({kind, style}, map_,
                            kind == Kind::block_barrier  ? divergence_in_block(map_.kernel)
                            : kind == Kind::warp_barrier ? divergence_in_warp(map_.kernel, splits_)
                                                         : no_divergence(map_.kernel),
                            style);
  }
  return placements_.at({kind, style});
}

bool Proposals::has_source(const Finding& race) const {
  const auto has_outline = [&](uint32_t pc) {
    return std::ranges::any_of(map_.path_of(pc), [](const Step& step) { return step.outline != nullptr; });
  };
  return std::ranges::any_of(map_.instructions_at(race.sites[0]), has_outline) ||
         std::ranges::any_of(map_.instructions_at(race.sites[1]), has_outline);
}

/// In each block of statements that holds one of the instructions, or a call that leads to it.
std::vector<Proposals::Candidate> Proposals::gaps_around(std::span<const uint32_t> pcs) const {
  std::vector<Candidate> candidates;
  std::set<const syntax::Gap*> seen;
  for (const uint32_t pc : pcs) {
    unsigned depth = 0;
    for (size_t level = 0; const Step& step : map_.path_of(pc)) {
      ++level;
      if (step.outline == nullptr) continue;
      for (const syntax::Gap& gap : step.outline->gaps) {
        if (!step.outline->runs_on_host && gap.owner.contains(step.line) && seen.insert(&gap).second)
          candidates.push_back({step.outline, &gap, depth + gap.depth, level});
      }
      depth += loops_around(*step.outline, step.line);
    }
  }
  return candidates;
}

bool Proposals::is_open(const Way& way, Kind kind, std::span<const Edit> made, std::span<const Point> more) const {
  const Kernel& kernel = map_.kernel;
  const auto is_cut = [&](Point point) {
    return is_among(point, more) || std::ranges::any_of(made, [&](const Edit& edit) {
             return stands_for(edit.change.kind, kind) && is_among(point, edit.points);
           });
  };
  std::vector<bool> seen(kernel.code.size());
  for (std::vector<uint32_t> passed = way.from; !passed.empty();) {
    const uint32_t pc = passed.back();
    passed.pop_back();
    if (is_cut({pc, Point::Side::after})) continue;
    const auto reaches = [&](uint32_t next) {
      if (seen[next] || is_cut({next})) return false;
      seen[next] = true;
      if (!stops(kernel, kernel.code[next], kind)) passed.push_back(next);
      return std::ranges::binary_search(way.to, next);
    };
    const BasicBlock& block = kernel.blocks[kernel.block_of[pc]];
    if (pc + 1 < block.end ? reaches(pc + 1) : std::ranges::any_of(block.successors, [&](uint32_t successor) {
          const Point edge = point_between(kernel, kernel.block_of[pc], successor);
          return !(edge.is_on_branch() && is_cut(edge)) && reaches(kernel.blocks[successor].first);
        }))
      return true;
  }
  return false;
}

/// By the source alone.
bool Proposals::lies_on(const Way& way, const Candidate& candidate) const {
  const uint32_t from = map_.line_in(*candidate.outline, way.from[0]), to = map_.line_in(*candidate.outline, way.to[0]);
  const syntax::Gap& gap = *candidate.gap;
  const bool follows = from != 0 && from <= gap.line, precedes = gap.line < to;
  // Such as a barrier at the end of a function, for accesses in two of its callers.
  if (from == 0 && to == 0) return true;
  if (from != 0 && from < to) return follows && precedes;
  if (from == 0 || to == 0) return follows || precedes;
  bool has_loop = false, is_in_loop = false;
  for (const syntax::SourceLoop& loop : candidate.outline->loops) {
    if (!loop.lines.contains(from) || !loop.lines.contains(to)) continue;
    has_loop = true;
    is_in_loop |= loop.body.start() <= gap.body.start() && gap.body.end() <= loop.body.end();
  }
  return (follows || precedes) && (has_loop ? is_in_loop : candidate.level > 1);
}

std::vector<Proposals::Way> Proposals::open_ways(const Finding& race, Kind kind, std::span<const Edit> made) const {
  const std::vector<uint32_t> first = map_.instructions_at(race.sites[0]), second = map_.instructions_at(race.sites[1]);
  std::vector<Way> ways{{first, second}};
  if (first != second) ways.push_back({second, first});
  std::erase_if(ways, [&](const Way& way) { return !is_open(way, kind, made); });
  return ways;
}

std::vector<Ranked> Proposals::barriers(Kind kind, Style style, const Finding& race,
                                        std::span<const Finding* const> others, std::span<const Edit> made) {
  std::vector<Way> ways = open_ways(race, kind, made);
  // The compiler may have moved the two into the arms of one branch, so that no way leads from either to the other.
  const bool are_apart = ways.empty() && style == Style::each_path;
  if (are_apart) ways.push_back({map_.instructions_at(race.sites[0]), map_.instructions_at(race.sites[1])});
  if (ways.empty() || ways[0].from.empty() || ways[0].to.empty()) return {};
  // A library decides which of its threads call the user's function, and has its own words for a barrier.
  if (const Path& path = map_.path_of(ways[0].from[0]);
      path.empty() || path[0].outline == nullptr || is_in_framework({.function = map_.kernel.name}))
    return {};
  std::vector<Way> all_ways = are_apart ? std::vector<Way>() : ways;
  for (const Finding* other : others.first(std::min(others.size(), kMostOtherRaces))) {
    const Remedy remedy = other == &race ? Remedy::none : remedy_for(*other);
    if (remedy != Remedy::warp_barrier && (remedy != Remedy::block_barrier || kind == Kind::warp_barrier)) continue;
    std::ranges::move(open_ways(*other, kind, made), std::back_inserter(all_ways));
  }

  const Placement& placement = placement_for(kind, style);
  std::vector<std::pair<std::tuple<int, unsigned, bool, int, size_t, uint32_t>, Ranked>> keyed;
  for (const Candidate& candidate : gaps_around(std::array{ways[0].from[0], ways[0].to[0]})) {
    const auto& [outline, gap, depth, level] = candidate;
    std::vector<Point> points = placement.points_for(*outline, *gap);
    if (style == Style::each_path) points = balanced(map_.kernel, placement.divergence(), std::move(points));
    const auto is_cut = [&](const Way& way) { return !is_open(way, kind, made, points); };
    const uint32_t one = map_.line_in(*outline, ways[0].from[0]), other = map_.line_in(*outline, ways[0].to[0]);
    const bool is_between = one != 0 && other != 0 && (one <= gap->line) != (other <= gap->line);
    if (points.empty() || !(are_apart ? is_between : std::ranges::any_of(ways, is_cut)) ||
        placement.parting_line(*outline, *gap) != 0)
      continue;
    const auto holds = [&](syntax::Node statement, std::vector<uint32_t> Way::* end) {
      return std::ranges::any_of(
          ways, [&](const Way& way) { return statement.lines().contains(map_.line_in(*outline, (way.*end)[0])); });
    };
    // In an arm that holds only one of the accesses, it would do nothing for an input that takes another arm.
    const bool is_one_sided =
        std::ranges::any_of(gap->arms, [&](syntax::Lines arm) { return !arm.contains(one) || !arm.contains(other); });
    // People put a barrier right after the work that it ends, or else right before the work that needs it.
    const int oddness = gap->previous && holds(gap->previous, &Way::from) ? 0
                        : gap->previous && !gap->next                     ? 1
                        : gap->next && holds(gap->next, &Way::to)         ? 2
                                                                          : 3;
    // The compiler may have moved an access across the gap, which it could not do with a barrier there.
    int cuts = 0;
    bool is_faithful = true;
    for (const Way& way : all_ways) {
      if (!is_cut(way)) continue;
      ++cuts;
      is_faithful &= lies_on(way, candidate);
    }
    if (!is_faithful) continue;
    keyed.push_back({{-cuts, depth, is_one_sided, oddness, level, gap->line},
                     {{insertion(kind, *outline, *gap, std::move(points), Scope::cta)}, depth}});
    keyed.back().second.edits[0].is_aligned = style == Style::together;
  }
  return in_order(std::move(keyed));
}

/// For one side at a time. If both lack a fence, the rerun says that the other still does.
std::vector<Ranked> Proposals::fences(const Finding& race, std::span<const Edit> made) {
  const bool releases = race.cause == "missing-release" || race.cause == "missing-fences";
  const Site* flag = site_with(race, releases ? Role::signal : Role::wait);
  if (flag == nullptr) return {};
  const std::vector<uint32_t> data = map_.instructions_at(race.sites[releases ? 0 : 1]);
  const std::vector<uint32_t> flags = map_.instructions_at(*flag);
  if (data.empty() || flags.empty()) return {};
  const Way way = releases ? Way{data, flags} : Way{flags, data};
  // That these two threads are in one block says nothing of the others that take the same lock.
  const auto space = race.facts.find("space");
  const bool is_one_blocks = race.grid.count() == 1 || (space != race.facts.end() && space->second == "shared");
  const Scope scope = is_one_blocks && !spans_blocks(race) ? Scope::cta : Scope::gpu;

  std::vector<std::pair<std::tuple<bool, unsigned, uint32_t, int>, Ranked>> keyed;
  for (const auto& [outline, gap, depth, level] : gaps_around(std::array{flags[0], data[0]})) {
    std::vector<Point> points = placement_for(Kind::fence, Style::each_path).points_for(*outline, *gap);
    const uint32_t line = map_.line_in(*outline, flags[0]);
    if (points.empty()) continue;
    // Only the thread that sends or reads the signal needs the fence, and that need not be the one with the data.
    const bool is_beside =
        line != 0 && (releases ? gap->next.lines().contains(line)
                               : gap->previous.lines().contains(line) || (!gap->previous && gap->owner.first == line));
    if (!is_beside && is_open(way, Kind::fence, made, points)) continue;
    const uint32_t distance = line == 0 ? kNone : std::max(line, gap->line) - std::min(line, gap->line);
    keyed.push_back({{!is_beside, depth, distance, -static_cast<int>(level)},
                     {{insertion(Kind::fence, *outline, *gap, std::move(points), scope)}, depth}});
  }
  return in_order(std::move(keyed));
}

std::vector<Ranked> Proposals::wider_scopes(const Finding& race, std::span<const Edit> made) const {
  Proposal edits;
  for (const Site& site : race.sites) {
    std::vector<uint32_t> pcs = map_.instructions_at(site);
    std::erase_if(pcs, [&](uint32_t pc) {
      const MemoryForm& form = map_.kernel.code[pc].memory;
      return !form.is_strong() || form.scope >= Scope::gpu;
    });
    if (pcs.empty()) continue;
    Edit edit = widening(map_, pcs);
    const auto is_same = [&](const Edit& other) {
      return other.change.kind == Kind::wider_scope && other.points == edit.points;
    };
    if (edit.change.line != 0 && std::ranges::none_of(edits, is_same) && std::ranges::none_of(made, is_same))
      edits.push_back(std::move(edit));
  }
  return edits.empty() ? std::vector<Ranked>() : std::vector<Ranked>{{std::move(edits)}};
}

std::vector<Ranked> Proposals::for_race(const Finding& race, std::span<const Finding* const> others,
                                        std::span<const Edit> made, Style style) {
  switch (remedy_for(race)) {
    case Remedy::none: return {};
    case Remedy::fence: return style == Style::together ? fences(race, made) : std::vector<Ranked>();
    case Remedy::wider_scope: return style == Style::together ? wider_scopes(race, made) : std::vector<Ranked>();
    case Remedy::block_barrier: return barriers(Kind::block_barrier, style, race, others, made);
    case Remedy::warp_barrier: break;
  }
  std::vector<Ranked> ranked = barriers(Kind::warp_barrier, style, race, others, made);
  return ranked.empty() ? barriers(Kind::block_barrier, style, race, others, made) : ranked;
}

/// If a barrier parts the accesses within a round, the only way between them leads round the loop.
void Proposals::explain_rounds(const Finding& race, Facts& facts) const {
  const Kind kind = remedy_for(race) == Remedy::warp_barrier ? Kind::warp_barrier : Kind::block_barrier;
  const std::vector<Way> ways = open_ways(race, kind, {});
  if (ways.size() != 1) return;
  const Path &from = map_.path_of(ways[0].from[0]), &to = map_.path_of(ways[0].to[0]);
  const size_t level = std::ranges::mismatch(from, to).in1 - from.begin();
  if (level >= std::min(from.size(), to.size()) || from[level].line <= to[level].line) return;
  for (size_t at = level + 1; at-- > 0;) {
    if (from[at].outline == nullptr) continue;
    for (auto loop = from[at].outline->loops.rbegin(); loop != from[at].outline->loops.rend(); ++loop) {
      if (!loop->lines.contains(from[at].line) || !loop->lines.contains(to[at].line)) continue;
      const bool first_is_next = ways[0].to == map_.instructions_at(race.sites[0]);
      facts["diagnosis"] = "next-round";
      facts["loop_line"] = std::to_string(loop->lines.first);
      facts["next_round"] = first_is_next ? "1" : "2";
      return;
    }
  }
}

Facts Proposals::explain(const Finding& race, bool is_fixed) {
  Facts facts;
  const Remedy remedy = remedy_for(race);
  if (remedy != Remedy::block_barrier && remedy != Remedy::warp_barrier) return facts;
  const std::vector<uint32_t> first = map_.instructions_at(race.sites[0]), second = map_.instructions_at(race.sites[1]);
  if (first.empty() || second.empty()) return facts;
  explain_rounds(race, facts);
  if (is_fixed) return facts;

  const Kind kind = remedy == Remedy::warp_barrier ? Kind::warp_barrier : Kind::block_barrier;
  facts["barrier"] = kind == Kind::warp_barrier ? "__syncwarp()" : "__syncthreads()";
  if (first == second) {
    facts["obstacle"] = "one-store";
    return facts;
  }
  // The innermost block of statements that holds both is where the barrier would belong.
  const Candidate* between = nullptr;
  const std::vector<Candidate> candidates = gaps_around(std::array{first[0]});
  for (const Candidate& candidate : candidates) {
    const auto [low, high] =
        std::minmax({map_.line_in(*candidate.outline, first[0]), map_.line_in(*candidate.outline, second[0])});
    if (low != 0 && syntax::statement_at(*candidate.outline->file, low).contains(high)) {
      facts["obstacle"] = "one-statement";
    } else if (low != 0 && (low <= candidate.gap->line && candidate.gap->line < high) &&
               candidate.gap->owner.contains(low) && candidate.gap->owner.contains(high)) {
      between = &candidate;
    }
  }
  if (between == nullptr) return facts;
  facts.erase("obstacle");
  if (const uint32_t line = placement_for(kind, Style::together).parting_line(*between->outline, *between->gap)) {
    facts["obstacle"] = "branch";
    facts["parting_line"] = std::to_string(line);
  }
  return facts;
}

}  // namespace heddle::fixes
