#include "device/machine.h"

#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "device/errors_seen.h"
#include "device/findings.h"
#include "device/python/languages.h"
#include "device/python/tensor_layouts.h"
#include "support/error.h"

namespace heddle::device {
namespace {

void note_error(const Finding& finding) {
  const std::scoped_lock lock(errors_seen().mutex);
  ++errors_seen().count;
  std::string& text = errors_seen().last =
      finding.cause.text() + (finding.kernel.empty() ? "" : " in " + finding.kernel);
  if (finding.sites.empty() || finding.sites[0].frames.empty()) return;
  const Frame& frame = finding.sites[0].frames[0];
  if (!frame.file.empty()) text += " at " + frame.file + ":" + std::to_string(frame.line);
}

/// Supplies the host stack that a launch was not given because nothing was being checked.
class JournalWithStacks final : public Journal {
 public:
  JournalWithStacks(Journal& journal, bool checking) : journal_(journal), checking_(checking) {}

  void record(Finding finding) override {
    if (!checking_ && !finding.kernel.empty() && finding.launched_from.empty()) {
      finding.launched_from = HostStack::here().frames();
    }
    add_language(finding);
    tensor_layouts().annotate(finding);
    if (finding.severity == Severity::error) note_error(finding);
    journal_.record(std::move(finding));
  }
  void retract(const Finding& finding) override {
    journal_.retract(finding);
    const std::scoped_lock lock(errors_seen().mutex);
    errors_seen().count -= finding.count;
  }
  void incomplete(const std::string& reason) override { journal_.incomplete(reason); }
  void count(const Tally& tally) override { journal_.count(tally); }
  void attach(const std::string& topic, const std::string& bytes) override { journal_.attach(topic, bytes); }

 private:
  Journal& journal_;
  bool checking_;
};

/// Changes one device's bit in the mask of an owner or a pool, and in the buffers that follow that mask.
template <class Follows>
void set_access(Machine& machine, uint64_t& devices, unsigned accessor, bool enabled, Follows follows) {
  const uint64_t bit = uint64_t{1} << accessor;
  devices = enabled ? devices | bit : devices & ~bit;
  for (Buffer* buffer : machine.memory.live()) {
    if (follows(*buffer)) buffer->devices = devices;
  }
}

/// A GPU waits before it frees, but CUDA says only that it may.
void warn_if_in_use(Machine& machine, const Buffer& buffer) {
  std::optional<Mark> pending;
  buffer.history.for_each({0, buffer.size}, machine.queue.host(), [&](const Mark& mark, ByteRange) {
    if (machine.queue.by_free().covers(mark.epoch())) return;
    if (mark.visit->task->kernel || buffer.pool) pending = mark;
  });
  if (!pending || pending->visit->task->role == Role::allocation) return;
  // After a fault, the calls that would have waited return at once.
  if (machine.devices[pending->visit->task->device].failure != Status::success) return;
  Finding finding{.kind = Kind::memory_error,
                  .cause = buffer.pool ? Cause("free-not-after-use") : "free-relies-on-waiting",
                  .severity = buffer.pool ? Severity::error : Severity::warning,
                  .sites = {site_of(*pending), host_site(Role::free)}};
  // A library that frees its own scratch memory this way is not the user's concern.
  finding.in_library = !finding.sites[0].frames.empty() && is_library(finding.sites[0].frames.back());
  // Nor is a Python package that frees an array when it is collected.
  const std::vector<Frame>& freed_by = finding.sites[1].frames;
  finding.in_library |= !freed_by.empty() && freed_by[0].binary.find("-packages/") != std::string::npos;
  describe_task(finding, "first", *pending);
  describe_allocation(finding, buffer, 0);
  machine.journal.record(std::move(finding));
}

}  // namespace

Device::Device(Machine& machine, unsigned ordinal)
    : ordinal(ordinal),
      reachable_from(uint64_t{1} << ordinal),
      legacy(make_stream(machine, ordinal, Stream::Kind::legacy, "the default stream")),
      default_pool(make_pool(ordinal)),
      pool(default_pool),
      graph_pool(make_pool(ordinal)) {}

Machine::Machine(const Settings& settings, Journal& findings)
    : settings(settings),
      journal(*new JournalWithStacks(findings, checking())),
      memory(*this, checking()),
      launcher(settings, journal) {
  for (unsigned ordinal = 0; ordinal < settings.devices; ++ordinal) {
    pools.add(devices.emplace_back(*this, ordinal).default_pool);
  }
}

Device& Machine::device(int ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(devices), Status::invalid_device);
  return devices[ordinal];
}

ErrorsSeen& errors_seen() {
  static auto& instance = *new ErrorsSeen;
  return instance;
}

void free_memory(Machine& machine, Buffer& buffer) {
  const uint64_t address = buffer.address;
  const Device& device = machine.devices[buffer.device];
  warn_if_in_use(machine, buffer);
  if (!buffer.pool) machine.queue.wait_to_free(buffer.host_can_touch() ? machine.queue.submitted() : device.all_work);
  // Another thread may have freed it during the wait.
  machine.memory.release(required(machine.memory.find(address)), HostStack::here());
  device.require_working();
}

void reset_device(Machine& machine, Device& device) {
  machine.queue.wait_unasked(device.all_work);
  machine.modules.reset(device.ordinal);
  machine.streams.reset([&](const Stream& stream) { return stream.device == device.ordinal && !stream.per_thread; });
  machine.events.reset([&](const Event& event) { return event.device == device.ordinal; });
  const HostStack stack = HostStack::here();
  for (Buffer* buffer : machine.memory.live()) {
    const bool is_the_programs = !buffer->internal || buffer->kind == Allocation::Kind::heap;
    if (buffer->device == device.ordinal && is_the_programs) machine.memory.release(*buffer, stack);
  }
  for (Device& other : machine.devices) {
    if (&other != &device) set_peer_access(machine, device, other, false);
  }
  device = Device(machine, device.ordinal);
  machine.pools.add(device.default_pool);
}

void set_peer_access(Machine& machine, const Device& accessor, Device& owner, bool enabled) {
  set_access(machine, owner.reachable_from, accessor.ordinal, enabled, [&](const Buffer& buffer) {
    return buffer.device == owner.ordinal && !buffer.host_can_touch() && !buffer.pool;
  });
}

void set_pool_access(Machine& machine, unsigned accessor, Pool& pool, bool enabled) {
  set_access(machine, pool.devices, accessor, enabled,
             [&](const Buffer& buffer) { return buffer.pool.get() == &pool; });
}

void end_process(int status) {
  std::cout.flush();
  std::fflush(nullptr);
  std::_Exit(status);
}

void stop(const std::string& reason) {
  try {
    process_journal().incomplete(reason);
  } catch (const Error&) {
    std::fprintf(stderr, "heddle: %s\n", reason.c_str());
  }
  end_process(kCouldNotCheck);
}

}  // namespace heddle::device
