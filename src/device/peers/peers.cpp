#include "device/peers/peers.h"

#include <sys/stat.h>

#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <mutex>

#include "device/findings.h"
#include "device/machine.h"
#include "device/peers/peer_messages.h"

namespace heddle::device {
namespace {

enum class News : uint8_t { task, host, event };

Places& places(Machine& machine) { return machine.races.order.exchange.places; }

auto windows_of(Machine& machine, const Allocation& allocation) {
  auto& shared = places(machine).shared;
  return std::ranges::subrange(shared.lower_bound(allocation.address),
                               shared.lower_bound(allocation.address + allocation.size));
}

/// The part of a use that lies in a window, in places.
AllocationUse seen_through(const AllocationUse& use, ByteRange window, PlaceId origin) {
  AllocationUse part{.allocation = use.allocation, .pcs = use.pcs};
  for (const UseList& list : kUseLists) {
    for (const ByteRange range : use.*list.ranges) {
      const uint64_t first = std::max(range.first, window.first), end = std::min(range.end, window.end);
      if (first < end) (part.*list.ranges).push_back({origin + first, origin + end});
    }
  }
  return part;
}

}  // namespace

uint32_t gpu_of(unsigned device) {
  static const auto& visible = *new std::vector<std::string>([] {
    std::vector<std::string> names;
    if (const char* list = std::getenv("CUDA_VISIBLE_DEVICES"))
      boost::split(names, list, [](char c) { return c == ','; });
    return names;
  }());
  if (visible.empty()) return device;
  if (device >= visible.size()) return ~device;
  const std::string& name = visible[device];
  unsigned number = 0;
  const bool is_number =
      std::from_chars(name.data(), name.data() + name.size(), number).ptr == name.data() + name.size();
  return is_number ? number : std::hash<std::string>()(name);
}

struct Peers::State {
  PeerLog log;
  PeerWriter writer;
  std::map<int32_t, ClockDecoder> decoders;
  History history;  // of all shared memory, by place
  std::map<uint64_t, Clock> events;
  uint64_t own_moves = 0;
  bool has_turn = false;
};

Peers::Peers(Machine& machine) : machine_(machine) {}
Peers::~Peers() = default;

void Peers::join() {
  if (state_) return;
  state_ = std::make_unique<State>();
  tell_what_host_knows();
}

void Peers::share(const Buffer& buffer, ByteRange bytes, int file, uint64_t offset) {
  join();
  struct stat status{};
  if (!machine_.checking() || fstat(file, &status) != 0) return;
  const Places::Window window{bytes.end - bytes.first, Places::in_file(status.st_ino, offset)};
  if (!places(machine_).shared.emplace(buffer.address + bytes.first, window).second) return;
  std::vector<std::shared_ptr<const Visit>> unawaited;
  buffer.history.for_each(bytes, machine_.queue.host(), [&](const Mark& mark, ByteRange) {
    if (std::ranges::count(unawaited, mark.visit) == 0) unawaited.push_back(mark.visit);
  });
  std::ranges::sort(unawaited, {}, [](const auto& visit) { return visit->task->epoch.time; });
  take_turn([&] {
    for (const auto& visit : unawaited) {
      // Its ledger knows the bytes by their old names.
      const auto task = std::make_shared<TaskRecord>(*visit->task);
      task->ledger.reset();
      add(task, {&visit, 1});
    }
  });
}

void Peers::forget(const Buffer& buffer) {
  if (!state_) return;
  const auto windows = windows_of(machine_, buffer);
  places(machine_).shared.erase(windows.begin(), windows.end());
}

bool Peers::shares(const Allocation& allocation) const { return state_ && !windows_of(machine_, allocation).empty(); }

void Peers::catch_up() {
  Exchange& exchange = machine_.races.order.exchange;
  exchange.blocks = std::max(exchange.blocks, state_->log.board().blocks);
  exchange.write_count = std::max(exchange.write_count, state_->log.board().write_count);
  read_messages(state_->log.read(), state_->decoders, [&](PeerReader& reader) {
    switch (reader.take<News>()) {
      case News::task: {
        SharedTask shared = reader.take_task(exchange);
        for (AllocationUse& use : shared.uses) {
          machine_.races.conflicts.add(state_->history,
                                       std::make_shared<const Visit>(shared.task, std::move(use), PlaceId{0}),
                                       {.places = places(machine_), .host = machine_.queue.horizon()});
        }
        return;
      }
      case News::host: {
        const Clock awaited = reader.take_clock();
        return machine_.queue.learn_from_peer(awaited, reader.take_clock());
      }
      case News::event: {
        const auto event = reader.take<uint64_t>();
        return machine_.queue.note_finished(state_->events[event] = reader.take_clock());
      }
    }
  });
}

void Peers::take_turn(const std::function<void()>& body) {
  if (!state_ || state_->has_turn || !machine_.checking()) return body ? body() : void();
  const std::scoped_lock held(state_->log);
  const auto end_turn = [](State* state) { state->has_turn = false; };
  const std::unique_ptr<State, decltype(end_turn)> turn(state_.get(), end_turn);
  state_->has_turn = true;
  catch_up();
  if (body) body();
  const Exchange& exchange = machine_.races.order.exchange;
  state_->log.board().blocks = exchange.blocks;
  state_->log.board().write_count = exchange.write_count;
  if (state_->writer.bytes.empty()) return;
  const std::string message = state_->writer.take_message();
  if (!state_->log.append(message))
    stop(
        "the processes have done more to the memory that they share than heddle can follow; give them a smaller input");
}

void Peers::add(const std::shared_ptr<const TaskRecord>& task, std::span<const std::shared_ptr<const Visit>> visits) {
  if (!state_) return;
  HEDDLE_ASSERT(state_->has_turn);
  SharedTask shared{task};
  for (const auto& visit : visits) {
    const Allocation& allocation = *visit->use.allocation;
    for (const auto& [address, window] : windows_of(machine_, allocation)) {
      const uint64_t offset = address - allocation.address;
      const PlaceId origin = window.first - offset;
      shared.uses.push_back(seen_through(visit->use, {offset, offset + window.size}, origin));
      machine_.races.conflicts.add(state_->history, std::make_shared<const Visit>(task, shared.uses.back(), origin),
                                   {.places = places(machine_), .host = machine_.queue.horizon()});
      if (visit->element_sizes != 0 && !task->ledger && has_fences(*task->kernel))
        note_undecided(machine_, name_of(*task), "another process", allocation);
    }
  }
  if (shared.uses.empty()) return;
  state_->writer.put(News::task);
  state_->writer.put_task(shared, machine_.races.order.exchange);
}

void Peers::put_with_acquired(const Clock& clock) {
  Clock known = clock, unsure;
  machine_.races.order.complete(known, unsure);
  state_->writer.put_clock(known);
}

void Peers::tell_what_host_knows() {
  if (!state_ || !machine_.checking()) return;
  take_turn([&] {
    state_->writer.put(News::host);
    put_with_acquired(machine_.queue.host());
    state_->writer.put_clock(machine_.queue.by_free());
  });
}

void Peers::record_event(uint64_t event, const Clock& clock) {
  if (!state_ || !machine_.checking()) return;
  take_turn([&] {
    state_->events[event] = clock;
    state_->writer.put(News::event);
    state_->writer.put(event);
    put_with_acquired(clock);
  });
}

Clock Peers::clock_of_event(uint64_t event) {
  take_turn();
  return state_ ? state_->events[event] : Clock();
}

uint64_t Peers::moves() const { return state_ ? state_->log.board().moves - state_->own_moves : 0; }

void Peers::note_move() {
  if (!state_) return;
  ++state_->log.board().moves;
  ++state_->own_moves;
}

bool Peers::are_all_stuck() {
  const uint64_t now = state_->log.self().stuck_at = state_->log.board().moves + 1;
  return state_->log.has_had_others() && std::ranges::all_of(state_->log.others(), [&](const PeerLog::Member* other) {
           return other->stuck_at == now;
         });
}

std::vector<int32_t> Peers::processes() const {
  std::vector<int32_t> processes;
  for (const PeerLog::Member* other : state_ ? state_->log.others() : std::vector<const PeerLog::Member*>())
    processes.push_back(other->process);
  return processes;
}

}  // namespace heddle::device
