#include "device/streams/stream.h"

#include <fmt/format.h>

#include <unordered_set>

#include "device/findings.h"
#include "device/machine.h"

namespace heddle::device {
namespace {

Refusal failure_of(const Capture& capture, Status status, Cause cause) {
  if (capture.reported) return already_reported(status);
  Refusal refusal = misuse(status, cause);
  refusal.finding->sites = {host_site(Role::signal, capture.began_at)};
  return refusal;
}

[[noreturn]] void invalidate(Capture& capture, Status status, Cause cause = "call-spoils-capture") {
  Refusal refusal = failure_of(capture, status, cause);
  capture.invalidated = capture.reported = true;
  throw std::move(refusal);
}

bool is_being_captured(const Event& event) { return event.capture && !event.capture->streams.empty(); }

void forbid_capture(const Event& event) {
  if (is_being_captured(event)) invalidate(*event.capture, Status::captured_event);
  require_outside_capture(event);
}

Clock clock_of(const Event& event) {
  Clock clock = event.clock;
  if (event.shared_id != 0) clock.join(event.machine.peers.clock_of_event(event.shared_id));
  return clock;
}

/// The legacy default stream waits for every blocking stream, and they wait for it.
const Clock& catch_up(Stream& stream) {
  Device& device = stream.machine.devices[stream.device];
  Clock& clock = stream.position.clock;
  if (stream.kind == Stream::Kind::blocking) clock.join(device.legacy->position.clock);
  if (stream.kind != Stream::Kind::legacy) return clock;
  require_usable(stream);
  clock.join(device.blocking_work);
  return clock;
}

void publish(const Stream& stream) {
  Device& device = stream.machine.devices[stream.device];
  device.all_work.join(stream.position.clock);
  if (stream.kind == Stream::Kind::blocking) device.blocking_work.join(stream.position.clock);
}

/// Waiting for a blocking stream does not wait for default-stream work that came after its last task.
const Clock& work_of(Stream& stream) {
  forbid_capture(stream);
  return stream.kind == Stream::Kind::legacy ? catch_up(stream) : stream.position.clock;
}

void wait_in_capture(Stream& stream, const Event& event) {
  require_usable(stream);
  if (!is_being_captured(event)) {
    if (event.recorded) invalidate(*stream.capture, Status::capture_isolation, "wait-spoils-capture");
    return;
  }
  if (event.capture->invalidated) invalidate(*event.capture, Status::capture_invalidated, "capture-refused");
  if (stream.kind == Stream::Kind::legacy) {
    invalidate(*event.capture, Status::capture_implicit, "default-stream-spoils-capture");
  }
  if (!stream.capture) {
    stream.capture = event.capture;
    stream.capture->streams.push_back(stream.shared_from_this());
  }
  if (stream.capture != event.capture) {
    event.capture->invalidated = event.capture->reported = true;
    invalidate(*stream.capture, Status::capture_merge, "wait-spoils-capture");
  }
  extend_capture_tail(stream, event.capture_tail);
}

/// Whether the last nodes of every stream in the capture lead to those of the first.
bool is_joined(const Capture& capture) {
  std::vector<Node*> frontier = capture.streams[0]->capture_tail;
  std::unordered_set<const Node*> reached(frontier.begin(), frontier.end());
  while (!frontier.empty()) {
    const Node* node = frontier.back();
    frontier.pop_back();
    for (Node* dependency : node->dependencies) {
      if (reached.insert(dependency).second) frontier.push_back(dependency);
    }
  }
  return std::ranges::all_of(capture.streams, [&](const auto& stream) {
    return std::ranges::all_of(stream->capture_tail, [&](const Node* node) { return reached.contains(node); });
  });
}

}  // namespace

std::shared_ptr<Stream> make_stream(Machine& machine, unsigned device, Stream::Kind kind, std::string name) {
  static uint64_t streams = 0, unnamed = 0;
  auto stream = std::make_shared<Stream>(machine);
  stream->kind = kind;
  stream->device = device;
  stream->id = ++streams;
  stream->name = name.empty() ? fmt::format("stream {}", ++unnamed) : std::move(name);
  return stream;
}

void enqueue(Stream& stream, const std::function<void(Position&)>& submit) {
  stream.machine.devices[stream.device].require_working();
  // Submitting can let go of the lock, and another thread may then use or destroy the stream.
  const auto keep = stream.shared_from_this();
  catch_up(stream);
  submit(stream.position);
  publish(stream);
}

void enqueue(Stream& stream, Work work) {
  if (stream.capture) return capture(stream, std::move(work));
  enqueue(stream, [&](Position& position) {
    stream.machine.queue.submit(std::move(work), position,
                                {stream.device, stream.name, stream.machine.stack_if_checking()});
  });
}

void pass_through(Stream& stream) {
  if (!stream.capture) enqueue(stream, [](Position&) {});
}

void record(Event& event, Stream& stream) {
  require_usable(stream);
  require(event.device.value_or(stream.device) == stream.device, Status::invalid_handle);
  event.capture = stream.capture;
  event.capture_tail = stream.capture_tail;
  if (stream.capture) return;
  enqueue(stream, [&](Position& position) { event.clock = position.clock; });
  event.recorded = std::chrono::steady_clock::now();
  if (!event.shared) return;
  const auto [id, clock] = std::pair(event.shared_id, event.clock);
  stream.machine.queue.finish(clock);
  if (id != 0) stream.machine.peers.record_event(id, clock);
}

void wait(Stream& stream, const Event& event) {
  if (event.capture && !is_being_captured(event)) throw misuse(Status::invalid_value, "event-of-ended-capture");
  if (stream.capture || is_being_captured(event)) return wait_in_capture(stream, event);
  enqueue(stream, [&](Position& position) { position.clock.join(clock_of(event)); });
}

uint64_t allocate_in_order(Stream& stream, uint64_t size, std::shared_ptr<Pool> pool) {
  require_usable(stream);
  if (!stream.capture) forbid_during_capture(stream.machine);
  Request request{.size = size, .device = pool->device, .pool = std::move(pool)};
  const uint64_t address =
      stream.capture ? stream.machine.graphs.plan_allocation(request) : stream.machine.memory.allocate(request).address;
  request.address = address;
  enqueue(stream, AllocateWork{std::move(request)});
  return address;
}

void free_in_order(Stream& stream, uint64_t address) {
  if (stream.capture) {
    require(stream.machine.graphs.will_allocate(address));
  } else {
    require_usable(stream);
    forbid_during_capture(stream.machine);
    stream.machine.memory.find_to_free(address, false);
  }
  enqueue(stream, FreeWork{address});
}

void synchronize(Stream& stream) {
  const unsigned device = stream.device;
  stream.machine.queue.wait(work_of(stream));
  stream.machine.devices[device].require_working();
}

void synchronize(const Event& event, const Device& current) {
  forbid_capture(event);
  forbid_during_capture(event.machine);
  event.machine.queue.wait(clock_of(event));
  current.require_working();
}

void synchronize_device(Machine& machine, unsigned device) {
  for (const auto& capture : machine.captures) {
    if (capture->streams[0]->device == device) invalidate(*capture, Status::capture_unsupported);
  }
  machine.queue.wait(machine.devices[device].all_work);
  machine.devices[device].require_working();
}

bool query(Stream& stream) {
  forbid_during_capture(stream.machine);
  stream.machine.devices[stream.device].require_working();
  return stream.machine.queue.query(work_of(stream));
}

bool query(const Event& event, const Device& current) {
  forbid_capture(event);
  forbid_during_capture(event.machine);
  current.require_working();
  return event.machine.queue.query(clock_of(event));
}

void forbid_capture(const Stream& stream) {
  if (stream.capture) invalidate(*stream.capture, Status::capture_unsupported);
  require_usable(stream);
}

Capture* capture_behind(const Stream& stream) {
  if (stream.kind != Stream::Kind::legacy) return nullptr;
  for (const auto& capture : stream.machine.captures) {
    for (const auto& other : capture->streams) {
      if (other->kind == Stream::Kind::blocking && other->device == stream.device) return capture.get();
    }
  }
  return nullptr;
}

void require_usable(const Stream& stream) {
  if (Capture* behind = capture_behind(stream)) {
    invalidate(*behind, Status::capture_implicit, "default-stream-spoils-capture");
  }
  if (stream.capture && stream.capture->invalidated) {
    invalidate(*stream.capture, Status::capture_invalidated, "capture-refused");
  }
}

void require_outside_capture(const Event& event) {
  require(event.capture == nullptr, is_being_captured(event) ? Status::captured_event : Status::invalid_value);
}

CaptureMode& thread_capture_mode() {
  thread_local CaptureMode mode = CaptureMode::global;
  return mode;
}

void forbid_during_capture(Machine& machine) {
  if (thread_capture_mode() == CaptureMode::relaxed) return;
  for (const auto& capture : machine.captures) {
    const bool binds_this_thread =
        capture->thread == std::this_thread::get_id()
            ? capture->mode != CaptureMode::relaxed
            : capture->mode == CaptureMode::global && thread_capture_mode() == CaptureMode::global;
    if (binds_this_thread) invalidate(*capture, Status::capture_unsupported);
  }
}

void begin_capture(Stream& stream, std::shared_ptr<Graph> graph, std::vector<Node*> tail, CaptureMode mode) {
  static uint64_t count = 0;
  require(stream.kind != Stream::Kind::legacy, Status::capture_unsupported);
  require(!stream.capture, Status::illegal_state);
  stream.capture = std::make_shared<Capture>(++count, std::move(graph), std::vector{stream.shared_from_this()}, mode);
  stream.capture_tail = std::move(tail);
  stream.machine.captures.push_back(stream.capture);
}

void capture(Stream& stream, Action action) {
  require_usable(stream);
  stream.capture_tail = {&stream.capture->graph->add(std::move(action), stream.capture_tail, stream.device)};
}

void extend_capture_tail(Stream& stream, const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    if (std::ranges::count(stream.capture_tail, node) == 0) stream.capture_tail.push_back(node);
  }
}

std::shared_ptr<Graph> end_capture(Stream& stream) {
  const std::shared_ptr<Capture> capture = stream.capture;
  require(capture != nullptr, Status::illegal_state);
  if (capture->streams[0].get() != &stream) invalidate(*capture, Status::capture_unmatched, "capture-refused");
  require(capture->mode == CaptureMode::relaxed || capture->thread == std::this_thread::get_id(),
          Status::capture_wrong_thread);
  const bool joined = is_joined(*capture);
  for (const auto& member : std::exchange(capture->streams, {})) {
    member->capture.reset();
    member->capture_tail.clear();
  }
  std::erase(stream.machine.captures, capture);
  std::shared_ptr<Graph> graph = std::move(capture->graph);
  if (joined && !capture->invalidated) return graph;
  stream.machine.graphs.some_failed = true;
  throw capture->invalidated ? failure_of(*capture, Status::capture_invalidated, "capture-refused")
                             : failure_of(*capture, Status::capture_unjoined, "capture-not-joined");
}

void report_open_captures(Machine& machine) {
  for (const auto& capture : machine.captures) {
    if (capture->reported || capture->graph->nodes().empty()) continue;
    machine.journal.record({.kind = Kind::api_misuse,
                            .cause = "capture-never-ended",
                            .sites = {host_site(Role::signal, capture->began_at)}});
  }
}

}  // namespace heddle::device
