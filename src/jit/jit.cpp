#include "jit/jit.h"

#include <thread>

#include "engine/chooser.h"
#include "engine/threads.h"
#include "jit/compiler_library.h"
#include "jit/executor.h"
#include "jit/pace.h"
#include "jit/version.h"
#include "support/background.h"

namespace heddle::jit {
namespace {

constexpr uint64_t kBackEdgesPerLook = 512;  // at the clock, while there is no code
constexpr uint64_t kMostPatience = 256;
constexpr uint32_t kShortRun = 32;  // instructions; fewer do not repay a change of tier
constexpr uint64_t kMuchData = uint64_t{4} << 20;
constexpr unsigned kManyJobs = 4;
constexpr std::chrono::milliseconds kShortProgram(4);  // one that ends sooner is not worth a core's work
constexpr uint64_t kLeastWork = 64;  // warp instructions; fewer take less time than setting compiled code up

class Tier final : public FastTier, NextBlocks {
 public:
  Tier(Worker& worker, unsigned workers, const Settings& settings, bool screened, const Suspects* watched,
       Flavor flavor)
      : worker_(worker),
        workers_(workers),
        settings_(settings),
        screened_(screened),
        watched_(watched),
        observers_(worker.observers.size()),
        version_(Version::of(worker.launch, screened, Meter::of(worker) != nullptr, flavor)) {}

  ~Tier() override {
    note_failure();
    // What the launch's last stretch took counts towards the next launch.
    if (!is_final_ && !version_.is_compiling()) version_.note_spent(pace_.unreported() / workers_);
  }

  void run_block(Block& block, NextBlocks* next) override {
    if (!is_final_ && !block.warps[0].groups.empty() && block.warps[0].groups[0].pc == worker_.launch.kernel->entry)
      ++blocks_;
    next_ = next;
    if (prepare() && executor_->run_block(block, next == nullptr || is_final_ ? next : this)) note_outcome();
  }

  bool run_loop(Warp& warp) override {
    if (!prepare()) return false;
    const uint64_t before = worker_.back_edges;
    const uint32_t start = warp.pc;
    const bool ran = executor_->run_loop(warp);
    const bool is_near = !warp.groups.empty() && warp.groups[0].pc - start < kShortRun;
    const bool in_vain = !ran || (executor_->has_yielded() && worker_.back_edges <= before + 1) ||
                         (is_near && worker_.back_edges == before);
    patience_ = in_vain ? std::min((2 * patience_) + 1, kMostPatience) : 0;
    worker_.next_offer = worker_.back_edges + patience_;
    if (ran) note_outcome();
    return ran;
  }

 private:
  /// Compiled code goes from block to block by itself, and a draft must come back to be weighed and replaced.
  bool replace(Block& block) override {
    const bool goes_on = blocks_ % kBlocksPerLook != 0 && version_.generation() == generation_ && next_->replace(block);
    blocks_ += goes_on ? 1 : 0;
    return goes_on;
  }

  bool prepare() {
    if (worker_.observers.size() != observers_) return false;
    note_failure();
    if (!is_final_ && version_.generation() == generation_) weigh();
    if (const uint32_t generation = version_.generation(); generation != generation_) {
      generation_ = generation;
      failure_ = kEnded;
      executor_ = std::make_unique<Executor>(version_.program(), worker_, screened_, watched_);
      is_final_ = !executor_->program().image().is_draft;
      pace_ = {};
      if (!is_final_) weigh();
      worker_.next_offer = 0;
    }
    return executor_ != nullptr;
  }

  void weigh() {
    if (!executor_) worker_.next_offer = version_.has_failed() ? ~uint64_t{0} : worker_.back_edges + kBackEdgesPerLook;
    if (version_.has_failed() || version_.is_compiling()) return;
    const std::optional<Clock::duration> spent = pace_.look(blocks_);
    if (!spent) return;
    const uint64_t share = worker_.launch.grid.count() / workers_;
    const Clock::duration ahead = pace_.time_for(share - std::min(share, blocks_));
    const std::span<const SiteCache> sites = worker_.sites;
    if (executor_) {
      version_.note_draft_run(*spent / workers_, ahead, settings_);
    } else {
      version_.note_interpreted(*spent / workers_, ahead, workers_, blocks_ > kFirstBlocks ? sites : sites.first(0),
                                settings_);
    }
    if (*spent != Clock::duration{}) pace_.resume();
  }

  /// The time until compiled code runs again is what a failed test has cost.
  void note_outcome() {
    failure_ = executor_->take_blame();
    if (failure_ != kEnded) since_ = Clock::now();
  }

  void note_failure() {
    if (failure_ == kEnded) return;
    version_.note_failure(failure_, Clock::now() - since_, settings_);
    since_ = Clock::now();
  }

  static constexpr uint64_t kFirstBlocks = 2, kBlocksPerLook = 32;

  Worker& worker_;
  unsigned workers_;
  const Settings& settings_;
  bool screened_;
  const Suspects* watched_;
  size_t observers_;
  Version& version_;
  std::unique_ptr<Executor> executor_;
  uint32_t generation_ = 0, failure_ = kEnded;
  uint64_t blocks_ = 0, patience_ = 0;
  Clock::time_point since_;
  NextBlocks* next_ = nullptr;
  bool is_final_ = false;  // the code is no draft
  Pace pace_;
};

/// Only the interpreter shows it a part of the lanes.
bool reads_active_mask(const Instruction& instruction) {
  return instruction.op == Op::special && static_cast<Special>(instruction.argument) == Special::activemask;
}

bool may_compile(const Settings& settings) { return settings.jit != JitUse::never && settings.mode != Mode::explore; }

void warm_up_once() try {
  static std::atomic<bool> has_begun = false;
  if (!has_begun.exchange(true)) warm_up_compiler();
} catch (const std::exception&) {
  return;  // the first compilation meets the same trouble, and deals with it
}

}  // namespace

void prepare_for_work(const Settings& settings) {
  if (settings.jobs < kManyJobs || !may_compile(settings)) return;
  run_in_background([] {
    std::this_thread::sleep_for(kShortProgram);
    warm_up_once();
  });
}

void expect_work(uint64_t allocated_bytes, const Settings& settings) {
  static std::atomic<bool> has_begun = false;
  const bool is_likely = allocated_bytes * (settings.jobs - 1) >= kMuchData;
  if (!is_likely || !may_compile(settings) || has_begun.exchange(true)) return;
  run_in_background([jobs = settings.jobs] {
    on_threads(jobs, [](unsigned /*index*/) {});
    warm_up_once();
  });
}

void equip(Worker& worker, unsigned workers, const Settings& settings, const Suspects* watched, Flavor flavor) {
  const WarpRules& rules = worker.rules;
  const bool screened = screen::is_screened(worker);
  // Weak writes to one place go in ascending order here. The screen sees any that differ, and has the launch repeated.
  const bool plain = rules.lockstep_width == 0 && (screened || !(rules.interleaves || rules.lanes_descending)) &&
                     rules.resident_warps >= worker.launch.warps_per_block();
  if (settings.jit == JitUse::never || !plain || rules.tracks_definedness != screened) return;
  const Launch& launch = worker.launch;
  if (rules.interleaves &&
      (!launch.kernel->schedule_matters || std::ranges::any_of(launch.kernel->code, reads_active_mask)))
    return;
  const bool serves_others =
      screened && watched != nullptr && !watched->touches_shared() && !launch.kernel->is_pipelined;
  const std::span others = std::span(worker.observers).subspan(screened ? 1 : 0);
  if (!serves_others && !std::ranges::all_of(others, &Observer::hears_only_synchronization)) return;
  if (worker.chooser != nullptr && worker.chooser->has_delays()) return;
  if (!launch.memory->aliases.empty()) return;
  const uint64_t warps = launch.grid.count() * launch.warps_per_block();
  const bool tiny =
      launch.kernel->loops.empty() && warps < kLeastWork && warps * launch.kernel->code.size() < kLeastWork;
  if (tiny && settings.jit == JitUse::hot) return;
  worker.fast_tier = std::make_unique<Tier>(worker, workers, settings, screened, watched, flavor);
  worker.next_offer = 0;
}

}  // namespace heddle::jit
