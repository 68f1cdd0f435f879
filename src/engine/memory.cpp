#include "engine/memory.h"

#include <atomic>
#include <mutex>

#include "support/thread_sanitizer.h"

namespace heddle {
namespace {

constexpr size_t kFreedRemembered = 1 << 16;
constexpr uint64_t kBeside = 1 << 16;

using Allocations = std::map<uint64_t, std::shared_ptr<Allocation>>;

uint64_t distance(const Allocation& allocation, uint64_t address) {
  if (address < allocation.address) return allocation.address - address;
  return address - allocation.address < allocation.size ? 0 : address - allocation.address - allocation.size + 1;
}

void keep_nearer(std::shared_ptr<const Allocation>& best, const Allocations& allocations, uint64_t address) {
  const auto consider = [&](const std::shared_ptr<Allocation>& candidate) {
    if (distance(*candidate, address) < (best ? distance(*best, address) : kBeside)) best = candidate;
  };
  const auto above = allocations.upper_bound(address);
  if (above != allocations.begin()) consider(std::prev(above)->second);
  if (above != allocations.end()) consider(above->second);
}

}  // namespace

void AddressSpace::add(std::shared_ptr<Allocation> allocation) {
  const std::unique_lock lock(mutex_);
  tsan::leave_to_program(allocation->bytes, allocation->size);
  allocation->id = ++added_;
  const uint64_t address = allocation->address;
  live_[address] = std::move(allocation);
}

void AddressSpace::remove(Allocation& allocation, HostStack freed_at) {
  const std::unique_lock lock(mutex_);
  allocation.freed = true;
  allocation.freed_at = std::move(freed_at);
  allocation.shadow.reset();
  allocation.definedness.reset(0, true);
  const uint64_t address = allocation.address;
  // Addresses only grow, so a short-lived allocation belongs at the end.
  freed_.insert_or_assign(freed_.end(), address, std::move(live_.extract(address).mapped()));
  freed_order_.push_back(address);
  if (freed_order_.size() > kFreedRemembered) {
    freed_.erase(freed_order_.front());
    freed_order_.pop_front();
  }
}

bool AddressSpace::has_aliases_in(const Allocation& allocation) const {
  const auto next = aliases.lower_bound(allocation.address);
  return next != aliases.end() && allocation.contains(next->first, 1);
}

Granule AddressSpace::first_mapping(Allocation& allocation, uint64_t offset) const {
  const auto found = aliases.find(allocation.address + offset);
  return found == aliases.end() ? Granule{&allocation, offset} : found->second;
}

Allocation* AddressSpace::find(uint64_t address) const {
  const std::shared_lock lock(mutex_);
  const auto above = live_.upper_bound(address);
  if (above == live_.begin()) return nullptr;
  Allocation* below = std::prev(above)->second.get();
  // A kernel's `free` only sets the flag, so that a rollback can undo it.
  return below->contains(address, 1) && !std::atomic_ref(below->freed).load() ? below : nullptr;
}

std::shared_ptr<const Allocation> AddressSpace::nearest(uint64_t address) const {
  const std::shared_lock lock(mutex_);
  std::shared_ptr<const Allocation> best;
  keep_nearer(best, live_, address);
  keep_nearer(best, freed_, address);
  return best;
}

std::vector<std::shared_ptr<Allocation>> AddressSpace::live() const {
  const std::shared_lock lock(mutex_);
  std::vector<std::shared_ptr<Allocation>> all;
  all.reserve(live_.size());
  for (const auto& [address, allocation] : live_) all.push_back(allocation);
  return all;
}

}  // namespace heddle
