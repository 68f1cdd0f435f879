// Streams and events: the order that they give to work, or to a graph's nodes while a stream is being captured.
#pragma once

#include <chrono>
#include <thread>

#include "device/streams/graph.h"
#include "device/streams/queue.h"

namespace heddle::device {

struct Machine;

struct Capture;
struct Device;

struct Stream : std::enable_shared_from_this<Stream> {
  enum class Kind : uint8_t { legacy, blocking, non_blocking };
  static constexpr const char* kNoun = "a stream";

  explicit Stream(Machine& machine) : machine(machine) {}

  Machine& machine;
  Kind kind = Kind::blocking;
  bool per_thread = false;
  unsigned device = 0;
  uint64_t id = 0;
  std::string name;
  int priority = 0;
  std::map<int, Hint> hints;
  Position position;
  std::shared_ptr<Capture> capture;
  std::vector<Node*> capture_tail;  // what the next captured node depends on
};

struct Event {
  static constexpr const char* kNoun = "an event";

  Machine& machine;
  bool timed = true;
  bool shared = false;             // with other processes,
  uint64_t shared_id = 0;          // which know it by this once it has a handle
  std::optional<unsigned> device;  // the only one in whose streams it can be recorded
  Clock clock;
  std::optional<std::chrono::steady_clock::time_point> recorded;
  std::shared_ptr<Capture> capture;  // if it was last recorded in one
  std::vector<Node*> capture_tail;
};

/// Numbered as in CUDA.
enum class CaptureMode : uint8_t { global, this_thread, relaxed };

struct Capture {
  uint64_t id = 0;
  std::shared_ptr<Graph> graph;
  std::vector<std::shared_ptr<Stream>> streams;  // the first began it; empty once it has ended
  CaptureMode mode = CaptureMode::global;
  std::thread::id thread = std::this_thread::get_id();  // that has to end it, unless it is relaxed
  HostStack began_at = HostStack::here();
  bool invalidated = false;
  bool reported = false;  // that it is invalidated
};

std::shared_ptr<Stream> make_stream(Machine& machine, unsigned device, Stream::Kind kind, std::string name = {});

void enqueue(Stream& stream, Work work);
/// Calls `submit` with the stream's position, after and before the ordering that the default stream brings.
void enqueue(Stream& stream, const std::function<void(Position&)>& submit);
/// Work that has no effect here, but takes its place in the order.
void pass_through(Stream& stream);
void record(Event& event, Stream& stream);
void wait(Stream& stream, const Event& event);
/// Allocates now, for use by work that is ordered after this point of the stream. Returns the address.
uint64_t allocate_in_order(Stream& stream, uint64_t size, std::shared_ptr<Pool> pool);
void free_in_order(Stream& stream, uint64_t address);

// These refuse if the device has failed.
void synchronize(Stream& stream);
void synchronize(const Event& event, const Device& current);
void synchronize_device(Machine& machine, unsigned device);
bool query(Stream& stream);
bool query(const Event& event, const Device& current);

void begin_capture(Stream& stream, std::shared_ptr<Graph> graph, std::vector<Node*> tail, CaptureMode mode);
/// The calling thread's.
CaptureMode& thread_capture_mode();
/// For a call that allocates, frees or waits: a graph would not repeat it. Refuses it as the capture modes say.
void forbid_during_capture(Machine& machine);
/// For a call on the stream that a graph cannot hold.
void forbid_capture(const Stream& stream);
/// Refuses the legacy default stream while a blocking stream is being captured, and a stream whose capture has failed.
void require_usable(const Stream& stream);
/// A capture that the legacy default stream would have to wait for, if this is that stream.
Capture* capture_behind(const Stream& stream);
/// Refuses an event that has not been recorded since a capture that has ended.
void require_outside_capture(const Event& event);
/// Adds a node after the stream's last ones.
void capture(Stream& stream, Action action);
void extend_capture_tail(Stream& stream, const std::vector<Node*>& nodes);
std::shared_ptr<Graph> end_capture(Stream& stream);
/// The process is ending.
void report_open_captures(Machine& machine);

}  // namespace heddle::device
