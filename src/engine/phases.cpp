#include "engine/phases.h"

#include <atomic>
#include <thread>
#include <vector>

#include "engine/floating_point.h"
#include "engine/threads.h"
#include "processor/traits.h"

namespace heddle {
namespace {

// A thread that has waited this long suspects that the system has put another to sleep, and does its work for it.
constexpr unsigned kPatience = 512;

class Phases {
 public:
  Phases(unsigned cores, const std::function<void(unsigned)>& share, const std::function<bool()>& between)
      : share_(share), between_(between), cores_(cores), unfinished_(cores) {}

  void serve(unsigned own) {
    const DefaultFloatingPoint floating_point;
    for (unsigned spins = 0;; ++spins) {
      const uint64_t phase = phase_.load(std::memory_order_acquire);
      if (phase == kEnd) return;
      if (cores_[own].is_deserted.load(std::memory_order_relaxed)) set_deserted(own, false);
      if (try_share(own, phase) || help_others(own, phase, spins >= kPatience)) {
        spins = 0;
      } else if (spins >= kPatience) {
        std::this_thread::yield();
      } else {
        processor::relax();
      }
    }
  }

 private:
  static constexpr uint64_t kEnd = ~uint64_t{0};

  struct alignas(128) Core {
    std::atomic<uint64_t> begun = 0;        // the last phase whose share some thread has taken
    std::atomic<bool> is_deserted = false;  // by its own thread
  };

  bool is_open(unsigned core, uint64_t phase) const {
    return cores_[core].begun.load(std::memory_order_relaxed) == phase - 1;
  }

  bool try_share(unsigned core, uint64_t phase) {
    uint64_t last = phase - 1;
    if (!is_open(core, phase) || !cores_[core].begun.compare_exchange_strong(last, phase)) return false;
    share_(core);
    if (unfinished_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      unfinished_.store(cores_.size(), std::memory_order_relaxed);
      phase_.store(between_() ? phase + 1 : kEnd, std::memory_order_release);
    }
    return true;
  }

  bool help_others(unsigned own, uint64_t phase, bool is_impatient) {
    if (!is_impatient && deserted_.load(std::memory_order_relaxed) == 0) return false;
    for (unsigned step = 1; step < cores_.size(); ++step) {
      const unsigned core = (own + step) % cores_.size();
      if (!(is_impatient || cores_[core].is_deserted) || !is_open(core, phase)) continue;
      set_deserted(core, true);
      if (try_share(core, phase)) return true;
    }
    return false;
  }

  void set_deserted(unsigned core, bool is_deserted) {
    if (cores_[core].is_deserted.exchange(is_deserted) != is_deserted) deserted_ += is_deserted ? 1 : -1;
  }

  const std::function<void(unsigned)>& share_;
  const std::function<bool()>& between_;
  std::vector<Core> cores_;
  alignas(128) std::atomic<uint64_t> phase_ = 1;
  std::atomic<int> deserted_ = 0;
  alignas(128) std::atomic<unsigned> unfinished_;
};

}  // namespace

void run_in_phases(unsigned cores, const std::function<void(unsigned)>& share, const std::function<bool()>& between) {
  Phases phases(cores, share, between);
  if (cores == 1) return phases.serve(0);
  on_threads(cores, [&](unsigned core) { phases.serve(core); });
}

}  // namespace heddle
