// An instruction that faults on a guarded page is let through by opening the page, stepping over the instruction, and
// closing the page again in the trap that follows. The machine stays locked from fault to trap. On x86, most
// instructions can take a detour instead (processor/stopped_thread.h).
#include "device/host/host_faults.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <csignal>
#include <cstring>

#include "device/findings.h"
#include "device/forks.h"
#include "device/host/host_atomics.h"
#include "device/host/program_signals.h"
#include "device/preload_hooks.h"
#include "device/process.h"
#include "processor/stopped_thread.h"

namespace heddle::device {
namespace {

using processor::StoppedThread;

struct Opened {
  Buffer* buffer = nullptr;
  ByteRange addresses;
  uint64_t pc = 0;
  std::optional<Signal> hidden;  // `before` holds the device's value while the old one stands in for it
};

/// What the stepping thread has opened. The machine's lock guards it.
std::vector<Opened>& opened() {
  static auto& list = *new std::vector<Opened>;
  return list;
}
thread_local bool stepping = false;

void swap_value(const Buffer& buffer, Signal& signal) {
  std::byte* bytes = buffer.bytes + (signal.address - buffer.address);
  std::swap_ranges(bytes, bytes + signal.size, reinterpret_cast<std::byte*>(&signal.before));
}

/// The buffer that an instruction must be stepped for, if it faults at this address.
Buffer* watched_at(uint64_t address) {
  const HostGuard& guard = machine().guard;
  Buffer* buffer = guard.guarding(address);
  return buffer != nullptr ? buffer : guard.bounds.owner(address);
}

std::optional<Signal> judge(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc) {
  HostGuard& guard = machine().guard;
  std::optional<Signal> hidden;
  if (guard.guarding(addresses.first) != nullptr) hidden = guard.judge(buffer, addresses, writes, pc);
  guard.bounds.open(buffer, addresses, writes, pc);
  return hidden;
}

void let_through(Opened entry) {
  machine().guard.open(*entry.buffer, entry.addresses);
  if (entry.hidden) swap_value(*entry.buffer, *entry.hidden);
  opened().push_back(entry);
}

/// heddle's own view has no closed pages, so an operand that may reach the next page has to be stepped.
std::optional<uint64_t> find_detour(const Buffer& buffer, uint64_t address, const StoppedThread& thread) {
  constexpr uint64_t kWidestOperand = 64;
  if (stepping || buffer.registered || page_of(address + kWidestOperand - 1) != page_of(address) ||
      machine().guard.bounds.keeps_closed(page_of(address))) {
    return std::nullopt;
  }
  return thread.detour(as_address(buffer.bytes) - buffer.address);
}

void close_opened() {
  for (Opened& entry : opened()) {
    if (entry.hidden) swap_value(*entry.buffer, *entry.hidden);
  }
  for (const Opened& entry : opened()) {
    machine().guard.bounds.close(entry.addresses, entry.pc);
    machine().guard.close(*entry.buffer, entry.addresses);
  }
  opened().clear();
}

/// Does the work of an instruction that would trap after every byte.
bool emulate_bulk_move(StoppedThread& thread) {
  const std::optional<processor::BulkMove> move = thread.bulk_move();
  if (!move) return false;
  const auto open = [&](uint64_t address, bool writes) {
    Buffer* buffer = watched_at(address);
    if (buffer == nullptr && in_host_range(address)) buffer = machine().memory.find(address);
    if (buffer == nullptr) return;
    const ByteRange addresses{address, address + move->count};
    let_through({buffer, addresses, thread.pc(), judge(*buffer, addresses, writes, thread.pc())});
  };
  if (move->from) open(*move->from, false);
  open(move->to, true);
  if (move->from) {
    std::memmove(as_pointer(move->to), as_pointer(*move->from), move->count);
  } else {
    std::memset(as_pointer(move->to), move->filler, move->count);
  }
  thread.skip_bulk_move();
  close_opened();
  return true;
}

/// Work behind a host function may be about to use the bytes, so it runs first. The access is judged before that too,
/// since the host does not yet know what the function will. Returns whether there was such work.
bool run_work_held_back(Buffer& buffer, ByteRange addresses, bool writes, uint64_t pc) {
  Machine& m = machine();
  if (!m.queue.holds_back_work() || m.guard.guarding(addresses.first) == nullptr) return false;
  m.guard.judge(buffer, addresses, writes, pc);
  m.queue.call_host_functions(m.queue.submitted());
  return true;
}

/// Returns whether the fault was heddle's doing.
bool handle_fault(uint64_t address, StoppedThread& thread) {
  Machine& m = machine();
  const uint64_t pc = thread.pc();
  const bool writes = thread.writes();
  if (in_device_range(address)) {
    report_memory_error(machine(), "host-access-to-device-memory", faulting_site(writes ? Role::write : Role::read, pc),
                        address);
    m.journal.incomplete("the program stopped where it touched device memory; the rest went unchecked");
    end_process(kFoundErrors);
  }
  Buffer* buffer = watched_at(address);
  if (buffer == nullptr && in_host_range(address) && m.memory.find(address) == nullptr) {
    if (report_stray_access(machine(), address, writes, pc)) return true;
    m.journal.incomplete("the program stopped at a wild pointer; the rest went unchecked");
    end_process(kFoundErrors);
  }
  if (buffer == nullptr) {
    // Another thread may have waited for the device, and so opened the page, since the fault. Try once more.
    thread_local uint64_t retried = 0;
    return in_host_range(address) || (m.memory.find(address) != nullptr && std::exchange(retried, address) != address);
  }
  if (!stepping && run_work_held_back(*buffer, {address, address + 1}, writes, pc)) return true;
  if (!stepping && emulate_bulk_move(thread)) return true;
  if (writes) check_host_atomic(machine(), *buffer, {address, address + 1}, pc);
  const ByteRange byte{address, address + 1};
  const std::optional<uint64_t> detour = find_detour(*buffer, address, thread);
  const std::optional<Signal> hidden = judge(*buffer, byte, writes, pc);
  if (detour && !hidden) {
    m.guard.reconsider(*buffer, address, writes);
    thread.resume_at(*detour);
    return true;
  }
  let_through({buffer, byte, pc, hidden});
  thread.begin_step();
  if (!std::exchange(stepping, true)) m.mutex.lock();
  return true;
}

void on_fault(int number, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const uint64_t address = as_address(info->si_addr);
  StoppedThread thread(context);
  // Only a protected page can be heddle's, and a crash elsewhere must not wait for the lock.
  const bool handled = info->si_code == SEGV_ACCERR && with_machine([&] { return handle_fault(address, thread); });
  errno = saved_errno;
  if (!handled) pass_to_program(number, info, context);
}

void on_trap(int number, siginfo_t* info, void* context) {
  if (!std::exchange(stepping, false)) return pass_to_program(number, info, context);
  StoppedThread(context).end_step();
  close_opened();
  machine().mutex.unlock();
}

/// A call that fills a buffer may be offered more room than it uses. If it uses too much, the margin shows it.
void check_system_call(uint64_t address, size_t size, bool writes) {
  if (!in_host_range(address)) return;
  const Buffer* buffer = machine().memory.find(address);
  if (buffer == nullptr || (!writes && !buffer->contains(address, size)))
    report_stray_access(machine(), buffer == nullptr ? address : buffer->address + buffer->size, writes, 0);
  if (buffer != nullptr)
    machine().guard.bounds.open_for_good({address, std::min(address + size, buffer->address + buffer->size)});
}

bool begin_system_call(const void* bytes, size_t size, bool writes) {
  const uint64_t address = as_address(bytes);
  if (size == 0 || !machine().guard.may_guard(address)) return false;
  return with_machine([&] {
    HostGuard& guard = machine().guard;
    check_system_call(address, size, writes);
    Buffer* buffer = guard.guarding(address);
    if (buffer != nullptr && run_work_held_back(*buffer, {address, address + size}, writes, 0))
      buffer = guard.guarding(address);
    if (buffer == nullptr) return false;
    guard.judge(*buffer, {address, address + size}, writes, 0);
    guard.open(*buffer, {address, address + size});
    return true;
  });
}

void end_system_call(const void* bytes, size_t size) {
  const uint64_t address = as_address(bytes);
  with_machine([&] {
    HostGuard& guard = machine().guard;
    if (const Buffer* buffer = guard.guarding(address)) guard.close(*buffer, {address, address + size});
  });
}

[[gnu::destructor]] void finish_guarding() {
  if (!owns_machine()) return;
  if (const int crash = crash_in_progress()) {
    process_journal().incomplete(fmt::format(
        "the program exited from its handler for SIG{}; the rest of it went unchecked", sigabbrev_np(crash)));
  }
  with_machine([] { machine().guard.bounds.check_patterns(); });
}

}  // namespace

void catch_host_faults() {
  intercept_signals(on_fault, on_trap);
  if (void* hooks = dlsym(RTLD_DEFAULT, "heddle_system_call_hooks")) {
    *static_cast<HeddleSystemCallHooks*>(hooks) = {begin_system_call, end_system_call};
  }
}

}  // namespace heddle::device
