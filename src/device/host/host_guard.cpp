#include "device/host/host_guard.h"

#include <sys/mman.h>

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

// Host code cannot be proved to spin, so these stand for "forever".
constexpr uint64_t kEndlessReads = 5000, kEndlessSlowReads = 20;
constexpr std::chrono::seconds kEndlessTime{2};
constexpr uint64_t kRepeatedCalls = 3;
constexpr Cause kOrderedOnlyByFree = "ordered-only-by-free";
// Each access that is let through costs two signals.
constexpr uint64_t kManyAtomics = 1000;

/// The parts of a registered buffer, as offsets, that lie before and after the pages that it has to itself.
std::array<ByteRange, 2> edges_of(const Buffer& buffer) {
  const uint64_t head = std::min(round_up(buffer.address, kPageBytes) - buffer.address, buffer.size);
  return {{{0, head}, {buffer.size - ((buffer.size - head) % kPageBytes), buffer.size}}};
}

/// The stack of the code that faulted at `pc`, without the signal handler's frames.
HostStack stack_at(uint64_t pc) {
  HostStack stack = HostStack::here();
  if (pc == 0) return stack;
  // In the trap that follows a step, the code has moved on by one instruction.
  constexpr uint64_t kLongestInstruction = 15;
  const auto at =
      std::ranges::find_if(stack.returns, [&](void* it) { return as_address(it) - pc <= kLongestInstruction; });
  if (at == stack.returns.end()) return stack;  // a script's
  stack.returns.erase(stack.returns.begin(), at);
  // The others are return addresses, which are looked up one byte back.
  stack.returns[0] = as_pointer(pc + 1);
  return stack;
}

/// The host's atomics and polls look like plain accesses, so each access is given the benefit of the doubt.
bool conflicts_with_host(const Mark& mark, bool writes) {
  const AccessClass device{.writes = mark.access.writes, .strong = mark.access.strong, .scope = mark.access.scope};
  return conflict_between(device, {.writes = writes, .strong = true}, Scope::sys) != Conflict::none;
}

/// Whether nothing that the host does on the address's page could race with unawaited work.
bool has_only_atomics(Machine& machine, const Buffer& buffer, uint64_t address) {
  const uint64_t page = page_of(address);
  bool only_atomics = true;
  buffer.history.for_each({std::max(page, buffer.address) - buffer.address, page + kPageBytes - buffer.address},
                          machine.queue.host(),
                          [&](const Mark& mark, ByteRange) { only_atomics &= !conflicts_with_host(mark, true); });
  return only_atomics;
}

}  // namespace

Site faulting_site(Role role, uint64_t pc) { return host_site(role, stack_at(pc)); }

/// As indices into Guarded::pages.
ByteRange HostGuard::pages_of(const Guarded& guarded, ByteRange addresses) {
  const auto index = [&](uint64_t address) {
    return std::min<uint64_t>((std::max(address, guarded.first_page) - guarded.first_page) / kPageBytes,
                              guarded.pages.size());
  };
  return {index(addresses.first), index(round_up(addresses.end, kPageBytes))};
}

void HostGuard::apply(const Guarded& guarded, ByteRange pages, Level at_most, bool for_step) const {
  constexpr std::array kProtections{PROT_READ | PROT_WRITE, PROT_READ, PROT_NONE};
  const auto level_of = [&](uint64_t page) {
    const bool is_outer = page == 0 || page + 1 == guarded.pages.size();
    if (is_outer && !for_step && bounds.keeps_closed(guarded.first_page + (page * kPageBytes))) return Level::closed;
    return std::min(guarded.pages[page], at_most);
  };
  for (uint64_t first = pages.first, end = first; first < pages.end; first = end) {
    while (end < pages.end && level_of(end) == level_of(first)) ++end;
    if (mprotect(as_pointer(guarded.first_page + (first * kPageBytes)), (end - first) * kPageBytes,
                 kProtections[static_cast<unsigned>(level_of(first))]) != 0) {
      stop("too many pieces of pinned or managed memory are in use at once; raise the sysctl vm.max_map_count");
    }
  }
}

void HostGuard::raise(Guarded& guarded, ByteRange offsets, Level level) const {
  const uint64_t base = guarded.buffer->address;
  const ByteRange pages = pages_of(guarded, {base + offsets.first, base + offsets.end});
  bool changed = false;
  for (uint64_t page = pages.first; page < pages.end; ++page) {
    if (guarded.pages[page] >= level) continue;
    guarded.pages[page] = level;
    changed = true;
  }
  if (changed && !guarded.buffer->registered) apply(guarded, pages, Level::closed);
}

/// Lowers the pages' levels to what the history still calls for.
void HostGuard::refresh(Guarded& guarded, ByteRange pages) const {
  const Buffer& buffer = *guarded.buffer;
  const auto offset_of = [&](uint64_t page) {
    return std::max(guarded.first_page + (page * kPageBytes), buffer.address) - buffer.address;
  };
  std::fill(guarded.pages.begin() + pages.first, guarded.pages.begin() + pages.end, Level::open);
  const std::span<const PageWatch> watches = machine_.memory.host_definedness.watches_of(buffer);
  for (uint64_t page = pages.first; page < std::min(pages.end, watches.size()); ++page) {
    if (watches[page] != PageWatch::nothing)
      guarded.pages[page] = watches[page] == PageWatch::writes ? Level::read_only : Level::closed;
  }
  buffer.history.for_each(
      {offset_of(pages.first), offset_of(pages.end)}, machine_.queue.known_to_all_threads(),
      [&](const Mark& mark, ByteRange bytes) {
        const ByteRange used = pages_of(guarded, {buffer.address + bytes.first, buffer.address + bytes.end});
        for (uint64_t page = used.first; page < used.end; ++page) {
          guarded.pages[page] = std::max(guarded.pages[page], mark.access.writes ? Level::closed : Level::read_only);
        }
      });
}

void HostGuard::protect(Buffer& buffer, const AllocationUse& use) {
  const auto [entry, is_new] = guarded_.try_emplace(buffer.address);
  Guarded& guarded = entry->second;
  if (is_new) {
    const auto [head, tail] = edges_of(buffer);
    const uint64_t first = buffer.registered ? round_up(buffer.address, kPageBytes) : page_of(buffer.address);
    const uint64_t own_bytes =
        buffer.registered ? tail.first - head.end : round_up(buffer.address + buffer.size, kPageBytes) - first;
    guarded = {&buffer, first, std::vector<Level>(own_bytes / kPageBytes)};
    if (buffer.registered) {
      registered_.insert(buffer.address);
      lowest_registered_ = std::min(lowest_registered_.load(), buffer.address);
      end_of_registered_ = std::max(end_of_registered_.load(), buffer.address + buffer.size);
    }
  }
  guarded.is_in_use = true;
  // The gaps between ranges are protected too, which keeps the mappings few. A fault there opens its page.
  for (const UseList& list : kUseLists) {
    const std::vector<ByteRange>& ranges = use.*list.ranges;
    if (!ranges.empty())
      raise(guarded, {ranges.front().first, ranges.back().end}, list.access.writes ? Level::closed : Level::read_only);
  }
  if (!use.strong_writes.empty() || !use.volatile_writes.empty()) {
    host_written_.erase(host_written_.lower_bound(buffer.address),
                        host_written_.lower_bound(buffer.address + buffer.size));
  }
}

void HostGuard::note_progress() {
  for (auto& [address, poll] : polls_) poll = {0, poll.calls + 1, std::chrono::steady_clock::now()};
}

void HostGuard::relax() {
  for (auto entry = guarded_.begin(); entry != guarded_.end();) {
    Guarded& guarded = (entry++)->second;
    if (guarded.buffer->history.retire(machine_.queue.horizon())) {
      lower(guarded);
    } else if (machine_.memory.host_definedness.watches_of(*guarded.buffer).empty()) {
      forget(*guarded.buffer);
    } else if (std::exchange(guarded.is_in_use, false)) {
      refresh(guarded, {0, guarded.pages.size()});
      apply(guarded, {0, guarded.pages.size()}, Level::closed);
    }
  }
}

/// Opens the pages before the first and after the last that is still in use. The rest stay, to keep the mappings few.
void HostGuard::lower(Guarded& guarded) const {
  const ByteRange all{0, guarded.pages.size()};
  const std::vector<Level> before = guarded.pages;
  refresh(guarded, all);
  const auto in_use = [](Level level) { return level != Level::open; };
  const auto first = std::ranges::find_if(guarded.pages, in_use);
  const auto end = std::find_if(guarded.pages.rbegin(), std::reverse_iterator(first), in_use).base();
  std::transform(first, end, before.begin() + (first - guarded.pages.begin()), first, std::ranges::max);
  const bool stays_open = guarded.buffer->registered && registered_are_open_;
  if (guarded.pages != before && !stays_open) apply(guarded, all, Level::closed);
}

void HostGuard::forget(const Buffer& buffer) {
  if (const auto entry = guarded_.extract(buffer.address)) {
    apply(entry.mapped(), {0, entry.mapped().pages.size()}, Level::open);
    registered_.erase(buffer.address);
    polls_.erase(polls_.lower_bound(buffer.address), polls_.lower_bound(buffer.address + buffer.size));
  }
}

void HostGuard::check_registered() {
  if (registered_are_open_) return;
  for (const uint64_t address : registered_) {
    Guarded& guarded = guarded_[address];
    const Buffer& buffer = *guarded.buffer;
    auto copy = guarded.edges.begin();
    for (const ByteRange edge : edges_of(buffer)) {
      for (uint64_t offset = edge.first; offset < edge.end; ++offset) {
        if (std::exchange(*copy++, buffer.bytes[offset]) == buffer.bytes[offset]) continue;
        judge(*guarded.buffer, {address + offset, address + offset + 1}, true, 0);
      }
    }
  }
}

void HostGuard::open_registered() {
  check_registered();
  registered_are_open_ = true;
  for (const uint64_t address : registered_) {
    const Guarded& guarded = guarded_[address];
    apply(guarded, {0, guarded.pages.size()}, Level::open);
  }
}

void HostGuard::close_registered() {
  registered_are_open_ = false;
  for (const uint64_t address : registered_) {
    Guarded& guarded = guarded_[address];
    const std::byte* bytes = guarded.buffer->bytes;
    guarded.edges.clear();
    for (const ByteRange edge : edges_of(*guarded.buffer)) {
      guarded.edges.insert(guarded.edges.end(), bytes + edge.first, bytes + edge.end);
    }
    apply(guarded, {0, guarded.pages.size()}, Level::closed);
  }
}

Buffer* HostGuard::guarding(uint64_t address) const {
  const Buffer* owner = bounds.owner(address);
  const auto next = guarded_.upper_bound(owner != nullptr ? owner->address : address);
  if (next == guarded_.begin()) return nullptr;
  Buffer* buffer = std::prev(next)->second.buffer;
  return buffer == owner || buffer->contains(address, 1) ? buffer : nullptr;
}

std::optional<Signal> HostGuard::judge(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc) {
  if (addresses.end <= buffer.address) return std::nullopt;
  addresses.first = std::max(addresses.first, buffer.address);
  std::optional<Mark> racing, signaller;
  uint64_t offset = 0;
  const auto by_free = [&](const Mark& mark) { return machine_.queue.by_free().covers(mark.epoch()); };
  const auto consider = [&](const Mark& mark, ByteRange bytes) {
    if (announced_.covers(mark.epoch())) return;
    if (!conflicts_with_host(mark, writes)) {
      if (mark.access.writes && !signaller && !by_free(mark)) signaller = mark;
    } else if ((!racing || by_free(*racing)) && !machine_.races.host_has_acquired(mark, bytes, writes)) {
      racing = mark;
      offset = bytes.first;
    }
  };
  buffer.history.for_each({addresses.first - buffer.address, addresses.end - buffer.address},
                          machine_.queue.known_to_caller(), consider);
  // Until another task uses the pages.
  const auto stop_watching = [&] {
    Guarded& guarded = guarded_[buffer.address];
    const ByteRange pages = pages_of(guarded, addresses);
    std::fill(guarded.pages.begin() + pages.first, guarded.pages.begin() + pages.end, Level::open);
  };
  if (writes || !racing || by_free(*racing))
    machine_.memory.host_definedness.note_host_access(buffer, addresses, writes, pc);
  if (racing) {
    if (reported_.emplace(pc, racing->visit->task->stack.returns).second) {
      report(Kind::data_race, by_free(*racing) ? kOrderedOnlyByFree : "host-access-too-early", buffer, *racing, offset,
             faulting_site(writes ? Role::write : Role::read, pc));
    }
    // The rest of the loop that made this access would only fault to say the same.
    if (pc != 0) stop_watching();
    return std::nullopt;
  }
  if (!signaller || pc == 0) return std::nullopt;
  if (writes) host_written_.insert(addresses.first);
  if (!host_written_.contains(addresses.first)) return poll(buffer, *signaller, addresses.first, pc);
  thread_local uint64_t atomics = 0;
  if (++atomics % kManyAtomics == 0 && has_only_atomics(machine_, buffer, addresses.first)) stop_watching();
  return std::nullopt;
}

/// The device need not move before the host calls CUDA, so a poll sees the flag as it was before the launch.
std::optional<Signal> HostGuard::poll(Buffer& buffer, const Mark& signaller, uint64_t address, uint64_t pc) {
  const std::vector<Signal>& signals = signaller.visit->task->signals;
  const auto signal = std::ranges::find_if(signals, [&](const Signal& s) { return address - s.address < s.size; });
  if (signal == signals.end()) return std::nullopt;
  const auto now = std::chrono::steady_clock::now();
  Poll& poll = polls_.try_emplace(address, Poll{.since = now}).first->second;
  if (poll.calls < kRepeatedCalls) {
    if (++poll.reads < (now - poll.since < kEndlessTime ? kEndlessReads : kEndlessSlowReads)) return *signal;
    report(Kind::hang, "host-spins-without-cuda-call", buffer, signaller, address - buffer.address,
           faulting_site(Role::wait, pc));
  }
  // The flag may announce any work so far.
  polls_.erase(address);
  announced_.join(signaller.epoch());
  machine_.queue.retire(machine_.queue.finished());
  return std::nullopt;
}

void HostGuard::report(Kind kind, Cause cause, const Buffer& buffer, const Mark& mark, uint64_t offset, Site site) {
  Finding finding{.kind = kind,
                  .cause = cause,
                  .severity = cause == kOrderedOnlyByFree ? Severity::warning : Severity::error,
                  .facts = {{"access", site.role == Role::write ? "write" : "read"}}};
  finding.sites = {site_of(mark), std::move(site)};
  describe_task(finding, "first", mark);
  describe_allocation(finding, buffer, offset);
  machine_.journal.record(std::move(finding));
}

void HostGuard::open(const Buffer& buffer, ByteRange addresses) {
  if (const auto entry = guarded_.find(buffer.address); entry != guarded_.end()) {
    apply(entry->second, pages_of(entry->second, addresses), Level::open, /*for_step=*/true);
  }
}

void HostGuard::reconsider(const Buffer& buffer, uint64_t address, bool writes) {
  const auto entry = guarded_.find(buffer.address);
  if (entry == guarded_.end()) return;
  Guarded& guarded = entry->second;
  const ByteRange page = pages_of(guarded, {address, address + 1});
  if (guarded.pages[page.first] != Level::open) refresh(guarded, page);
  if (guarded.pages[page.first] <= (writes ? Level::open : Level::read_only)) apply(guarded, page, Level::closed);
}

void HostGuard::close(const Buffer& buffer, ByteRange addresses) {
  const auto entry = guarded_.find(buffer.address);
  if (entry == guarded_.end()) return;
  Guarded& guarded = entry->second;
  const ByteRange pages = pages_of(guarded, addresses);
  if (pages.end - pages.first == 1 && guarded.pages[pages.first] != Level::open) refresh(guarded, pages);
  apply(guarded, pages, Level::closed);
}

}  // namespace heddle::device
