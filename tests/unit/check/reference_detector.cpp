#include "reference_detector.h"

namespace heddle::testing {
namespace {

void append_threads(std::vector<std::pair<uint64_t, unsigned>>& threads, const Warp& warp, LaneMask lanes) {
  for (const unsigned lane : EachLane{lanes}) threads.emplace_back(warp.block->index, (warp.index * kWarpSize) + lane);
}

}  // namespace

size_t ReferenceDetector::add(Event event) {
  event.before = past_[event.thread];
  past_[event.thread].insert(events_.size());
  events_.push_back(std::move(event));
  return events_.size() - 1;
}

void ReferenceDetector::meet(const std::vector<Thread>& threads) {
  std::set<size_t> all;
  for (const Thread& thread : threads) all.insert(past_[thread].begin(), past_[thread].end());
  for (const Thread& thread : threads) past_[thread] = all;
}

bool ReferenceDetector::morally_strong(const Event& a, const Event& b) const {
  const bool in_scope = a.thread.first == b.thread.first || std::min(a.form.scope, b.form.scope) >= Scope::gpu;
  const bool same_bytes = a.is_fence || b.is_fence || (a.first == b.first && a.form.size() == b.form.size());
  return same_bytes && (a.thread == b.thread || (a.form.is_strong() && b.form.is_strong() && in_scope));
}

/// `acquirer` ends an acquire pattern that starts with `read`.
void ReferenceDetector::acquire(size_t acquirer, size_t read) {
  for (const size_t write : events_[read].observed) {
    for (size_t head = 0; head <= write; ++head) {
      const Event& release = events_[head];
      const bool starts_pattern = release.thread == events_[write].thread && releases(release.form.order) &&
                                  (release.is_fence || (release.writes && release.first == events_[write].first));
      if (!starts_pattern || !morally_strong(release, events_[acquirer])) continue;
      for (std::set<size_t>* known : {&events_[acquirer].before, &past_[events_[acquirer].thread]}) {
        known->insert(release.before.begin(), release.before.end());
        known->insert(head);
      }
    }
  }
}

void ReferenceDetector::after_access(const Access& access) {
  const Kernel& kernel = *access.warp.block->launch->kernel;
  access.in_order([&](unsigned lane) {
    const uint64_t block = access.warp.block->index;
    const Byte first{access.region.space == Space::shared ? block + 1 : 0, access.offsets[lane]};
    const size_t index = add({.thread = {block, (access.warp.index * kWarpSize) + lane},
                              .form = access.form,
                              .reads = access.form.kind != AccessKind::write,
                              .writes = has_lane(access.written, lane),
                              .uses_value = access.instruction.result_count != 0,
                              .first = first,
                              .line = kernel.sources[access.instruction.source].instruction->line});
    Event& event = events_[index];
    const auto source = last_write_.find(first);
    const auto last = last_write_.find({first.first, first.second + event.form.size() - 1});
    const bool one_source = source != last_write_.end() && last != last_write_.end() && source->second == last->second;
    if (event.reads && event.form.is_strong() && one_source && events_[source->second].form.is_strong() &&
        morally_strong(events_[source->second], event)) {
      event.observed = events_[source->second].observed;
      event.observed.insert(source->second);
      if (acquires(event.form.order)) acquire(index, index);
    }
    for (unsigned byte = 0; event.writes && byte < event.form.size(); ++byte)
      last_write_[{first.first, first.second + byte}] = index;
  });
}

void ReferenceDetector::on_fence(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  std::vector<Thread> threads;
  append_threads(threads, warp, lanes);
  for (const Thread& thread : threads) {
    const size_t fence = add({.thread = thread, .form = instruction.memory, .is_fence = true});
    for (size_t read = 0; read < fence; ++read) {
      if (events_[read].thread == thread && events_[read].reads && !events_[read].form.reduction) acquire(fence, read);
    }
  }
}

void ReferenceDetector::on_collective(Warp& warp, const Instruction& /*instruction*/, LaneMask lanes) {
  std::vector<Thread> threads;
  append_threads(threads, warp, lanes);
  meet(threads);
}

void ReferenceDetector::on_barrier(const BarrierPhase& phase) {
  std::vector<Thread> threads;
  for (const unsigned index : EachLane{phase.waiting})
    append_threads(threads, phase.block.warps[index], phase.block.warps[index].live);
  meet(threads);
}

bool ReferenceDetector::causes(size_t first, size_t second) const {
  const std::set<size_t>& before = events_[second].before;
  return before.contains(first) || std::ranges::any_of(before, [&](size_t read) {
           return events_[read].uses_value && events_[read].observed.contains(first);
         });
}

std::set<std::pair<uint32_t, uint32_t>> ReferenceDetector::races() const {
  std::set<std::pair<uint32_t, uint32_t>> races;
  for (size_t second = 0; second < events_.size(); ++second) {
    for (size_t first = 0; first < second; ++first) {
      const Event& a = events_[first];
      const Event& b = events_[second];
      const bool overlap = a.first.first == b.first.first && a.first.second < b.first.second + b.form.size() &&
                           b.first.second < a.first.second + a.form.size();
      if (a.is_fence || b.is_fence || !overlap || !(a.writes || b.writes) || morally_strong(a, b) ||
          causes(first, second))
        continue;
      races.insert(std::minmax(a.line, b.line));
    }
  }
  return races;
}

}  // namespace heddle::testing
