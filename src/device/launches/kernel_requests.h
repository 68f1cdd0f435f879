// What one launch asks of the device: heap memory, and child launches.
//
// A launch may be attempted many times and rolled back, so nothing is final before `commit`. A thread's nth request
// gets the same memory in every attempt, which lets the second race check trust what the first suspected. Children are
// only noted. They run once their parent has ended, which CUDA allows.
#pragma once

#include <mutex>

#include "check/order/clock.h"
#include "device/status.h"
#include "device/streams/work.h"
#include "engine/device_services.h"

namespace heddle::device {

struct Machine;

/// Something that a kernel has put into one of the device's own streams.
struct NestedOperation {
  static constexpr uint64_t kPerThreadStream = 2, kTailStream = 3, kFireAndForget = 4;
  enum class Kind : uint8_t { launch, record, wait };

  Kind kind = Kind::launch;
  uint64_t block = 0, thread = 0;
  uint64_t stream = 0, event = 0;
  uint64_t serial = 0;
  KernelWork work;
  Clock known;  // by the thread that launched it, if the parent has a ledger
};

class KernelRequests final : public DeviceServices {
 public:
  KernelRequests(Module& module, unsigned device) : machine_(module.machine()), module_(module), device_(device) {}

  void begin_attempt() override;
  uint64_t call(Service service, Warp& warp, const Instruction& instruction, unsigned lane) override;
  /// The latest attempt stands: frees what it does not keep.
  void commit();

  std::vector<NestedOperation> operations;  // of the latest attempt; `commit` puts them in the order of running

 private:
  using ThreadId = std::pair<uint64_t, uint64_t>;  // the block, and the thread in it
  struct Refused {
    Refusal refusal;
    bool fetched = false;
  };
  struct Thread {
    uint64_t requests = 0;
    Status last_error = Status::success;
    std::vector<Refused> refused;
  };

  Buffer& obtain(ThreadId thread, uint64_t size, const char* name);
  uint64_t allocate(ThreadId thread, uint64_t size);
  void free(uint64_t address, Warp& warp, const Instruction& instruction, unsigned lane);
  uint64_t prepare(ThreadId thread, Function& child, LaunchShape shape);
  std::optional<Refusal> launch(uint64_t parameters, NestedOperation operation);
  Status refuse(ThreadId thread, Refusal refusal, Site site);
  Status fetch_error(ThreadId thread);
  void report_refusals();

  Machine& machine_;
  Module& module_;
  unsigned device_;
  std::mutex mutex_;
  std::map<std::tuple<ThreadId, uint64_t, uint64_t>, Buffer*> obtained_;  // by thread, request and size
  std::vector<Buffer*> freed_;

  // The latest attempt.
  std::map<ThreadId, Thread> threads_;
  std::map<uint64_t, KernelWork> prepared_;  // by parameter buffer
  int64_t heap_growth_ = 0;
  uint64_t handles_ = 0, children_ = 0;
};

}  // namespace heddle::device
