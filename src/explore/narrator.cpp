#include "explore/narrator.h"

namespace heddle::explore {
namespace {

bool is_same_step(const StoryStep& a, const StoryStep& b) {
  const auto fields = [](const StoryStep& it) {
    return std::tie(it.action, it.kernel, it.site.ptx_line, it.subject, it.offset, it.read, it.written, it.stale,
                    it.early);
  };
  return fields(a) == fields(b);
}

StoryStep::Action action_of(const AccessSummary& summary) {
  if (!summary.written) return StoryStep::Action::read;
  return summary.read ? StoryStep::Action::update : StoryStep::Action::write;
}

StoryStep named_like(const StoryStep& access, StoryStep::Action action) {
  return {
      .action = action, .subject = access.subject, .offset = access.offset, .size = access.size, .whole = access.whole};
}

}  // namespace

/// Threads that do the same thing one after another share a line of the story.
void Narrator::add(StoryStep event) {
  if (!story_.empty() && is_same_step(story_.back(), event)) {
    const auto& [first, next] = std::pair(story_.back().site.threads, event.site.threads);
    const bool same_thread =
        first && next &&
        std::tie(first->block, first->warp, first->lanes) == std::tie(next->block, next->warp, next->lanes);
    story_.back().threads += same_thread ? 0 : 1;
  } else {
    story_.push_back(std::move(event));
  }
}

Threads Narrator::threads_at(const Position& position) const {
  const NumberedTask& task = problem_.tasks[position.task];
  const Dim3 grid = task.launch.grid;
  const Dim3 extent = task.launch.cluster;
  const Dim3 corner =
      Dim3{grid.x / extent.x, grid.y / extent.y, grid.z / extent.z}.position_of(position.cluster - task.first_cluster);
  const Dim3 within = extent.position_of(position.rank);
  return {{(corner.x * extent.x) + within.x, (corner.y * extent.y) + within.y, (corner.z * extent.z) + within.z},
          position.thread / kWarpSize,
          lane_bit(position.thread % kWarpSize)};
}

void Narrator::access(const Access& access, unsigned lane, uint64_t offset, const ContendedAccess& contended) {
  const Launch& launch = *access.warp.block->launch;
  const AccessSummary summary = contended.summary();
  const Place place = place_of(launch, access.region, offset);
  const uint32_t size = contended.location().size;
  const StoryStep event{.action = action_of(summary),
                        .kernel = launch.kernel->name,
                        .site = site_of(access.warp, access.instruction.pc, lane_bit(lane), role_of(access.form.kind)),
                        .subject = place.variable,
                        .offset = place.offset,
                        .size = size,
                        .whole = place.extent == size,
                        .read = summary.read.value_or(0),
                        .written = summary.written.value_or(0),
                        .stale = summary.stale,
                        .early = summary.early};
  names_.try_emplace(contended.spot(), event);
  add(event);
}

void Narrator::instruction(StoryStep::Action action, const Warp& warp, unsigned lane, uint32_t pc,
                           std::string subject) {
  add({.action = action,
       .kernel = warp.block->launch->kernel->name,
       .site = site_of(warp, pc, lane_bit(lane), Role::use),
       .subject = std::move(subject)});
}

void Narrator::cluster(StoryStep::Action action, const Position& position) {
  add({.action = action,
       .kernel = problem_.tasks[position.task].kernel().name,
       .site = {.threads = threads_at(position)}});
}

void Narrator::last_write(Spot spot, uint64_t value) {
  StoryStep event = named_like(names_.at(spot), StoryStep::Action::last_write);
  event.written = value;
  add(std::move(event));
}

void Narrator::stuck(const Thread& thread) {
  const Position position = problem_.position_of(thread.id);
  const Kernel& kernel = problem_.tasks[position.task].kernel();
  const auto name = names_.find(thread.snapshot->spot);
  StoryStep event = name != names_.end() ? named_like(name->second, StoryStep::Action::stuck)
                                         : StoryStep{.action = StoryStep::Action::stuck};
  event.kernel = kernel.name;
  event.site = site_of(kernel, thread.reachable().pc, thread.snapshot->wait == Wait::none ? Role::wait : Role::barrier);
  event.site.threads = threads_at(position);
  add(std::move(event));
}

void Narrator::fault(const Finding& finding) {
  const auto condition = finding.facts.find("condition");
  add({.action = StoryStep::Action::fault,
       .kernel = finding.kernel,
       .site = finding.sites.front(),
       .subject = condition != finding.facts.end() ? "assert(" + condition->second + ")" : finding.cause.text()});
}

}  // namespace heddle::explore
