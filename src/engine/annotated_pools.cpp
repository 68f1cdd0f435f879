#include "engine/annotated_pools.h"

#include <algorithm>

namespace heddle {

AnnotatedPools& annotated_pools() {
  static auto& instance = *new AnnotatedPools;
  return instance;
}

AnnotatedPools::PoolId AnnotatedPools::add_pool(Stretch bounds) {
  pools_[++last_id_] = {bounds};
  return last_id_;
}

void AnnotatedPools::remove_pool(PoolId id) { pools_.erase(id); }

void AnnotatedPools::reset_pool(PoolId id, const HostStack& stack) {
  const auto found = pools_.find(id);
  if (found == pools_.end()) return;
  for (auto& [first, region] : found->second.live) region.freed_at = stack;
  found->second.freed.merge(found->second.live);
  found->second.live.clear();
}

void AnnotatedPools::add_region(PoolId id, Stretch bounds, const HostStack& stack) {
  const auto found = pools_.find(id);
  if (found == pools_.end()) return;
  Pool& pool = found->second;
  const Region* before = at_or_before(pool.freed, bounds.first);
  const uint64_t reused =
      before != nullptr && before->bounds.contains(bounds.first) ? before->bounds.first : bounds.first;
  pool.freed.erase(pool.freed.lower_bound(reused), pool.freed.upper_bound(std::max(bounds.first, bounds.end() - 1)));
  pool.live[bounds.first] = {.bounds = bounds, .allocated_at = stack};
}

void AnnotatedPools::resize_region(Stretch bounds) {
  if (Pool* pool = pool_with_region(bounds.first)) pool->live[bounds.first].bounds = bounds;
}

void AnnotatedPools::name_region(uint64_t first, std::string name) {
  if (Pool* pool = pool_with_region(first)) pool->live[first].name = std::move(name);
}

void AnnotatedPools::remove_region(uint64_t first, const HostStack& stack) {
  if (Pool* pool = pool_with_region(first))
    (pool->freed[first] = std::move(pool->live.extract(first).mapped())).freed_at = stack;
}

const AnnotatedPools::Region* AnnotatedPools::at_or_before(const Regions& regions, uint64_t address) {
  const auto next = regions.upper_bound(address);
  return next == regions.begin() ? nullptr : &std::prev(next)->second;
}

const AnnotatedPools::Pool* AnnotatedPools::innermost(uint64_t address) const {
  const Pool* found = nullptr;
  for (const auto& [id, pool] : pools_) {
    if (pool.bounds.contains(address) && (found == nullptr || pool.bounds.size <= found->bounds.size)) found = &pool;
  }
  return found;
}

AnnotatedPools::Pool* AnnotatedPools::pool_with_region(uint64_t first) {
  Pool* found = nullptr;
  for (auto& [id, pool] : pools_) {
    if (pool.live.contains(first) && (found == nullptr || pool.bounds.size <= found->bounds.size)) found = &pool;
  }
  return found;
}

Stretch AnnotatedPools::narrow(uint64_t address, Stretch allocation) const {
  uint64_t first = allocation.first, end = allocation.end();
  if (const Pool* pool = innermost(address)) {
    const Region* region = at_or_before(pool->live, address);
    if (region == nullptr || !region->bounds.contains(address)) return {};
    first = std::max(first, region->bounds.first);
    end = std::min(end, region->bounds.end());
  }
  for (const auto& [id, pool] : pools_) {
    if (pool.bounds.end() <= address) first = std::max(first, pool.bounds.end());
    if (pool.bounds.first > address) end = std::min(end, pool.bounds.first);
  }
  return {first, end - first};
}

bool AnnotatedPools::forbids(Stretch bytes) const {
  const Pool* pool = outdated_ ? nullptr : innermost(bytes.first);
  if (pool == nullptr || (bytes.first == pool->bounds.first && bytes.size >= pool->bounds.size)) return false;
  const Region* region = at_or_before(pool->live, bytes.first);
  return region == nullptr || bytes.end() > region->bounds.end();
}

void AnnotatedPools::describe(Finding& finding, Stretch bytes) const {
  const Pool& pool = *innermost(bytes.first);
  const Region* region = at_or_before(pool.live, bytes.first);
  const Region* freed = at_or_before(pool.freed, bytes.first);
  const bool is_freed = freed != nullptr && freed->bounds.contains(bytes.first) &&
                        (region == nullptr || !region->bounds.contains(bytes.first));
  const auto next = pool.live.upper_bound(bytes.first);
  if (is_freed) {
    region = freed;
  } else if (next != pool.live.end() && (region == nullptr || next->first + region->bounds.end() < 2 * bytes.first)) {
    region = &next->second;  // the nearer
  }
  finding.cause = is_freed ? Cause("use-of-freed-region") : "outside-region";
  finding.facts = {{"bytes", std::to_string(bytes.size)}};
  if (region == nullptr) return;
  finding.facts["offset"] = std::to_string(static_cast<int64_t>(bytes.first - region->bounds.first));
  finding.facts["extent"] = std::to_string(region->bounds.size);
  if (!region->name.empty()) finding.facts["variable"] = region->name;
  finding.sites.resize(1);
  finding.sites.push_back({.role = Role::allocation, .frames = region->allocated_at.frames()});
  if (is_freed) finding.sites.push_back({.role = Role::free, .frames = region->freed_at.frames()});
}

}  // namespace heddle
