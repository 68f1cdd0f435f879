// When to compile is the ski rental problem: interpret until the time lost, with what the launch still has ahead, would
// have paid for compiling. That rule is applied three times: for a quick draft, for optimised code in place of a draft,
// and for warier code in place of code whose speculations keep failing. A wrong guess costs time, never a result.
#include "jit/version.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include "engine/barriers.h"
#include "jit/compiler_library.h"
#include "jit/disk_cache.h"
#include "jit/draft_too_large.h"
#include "screen/fast_path.h"
#include "support/background.h"
#include "support/error.h"

namespace heddle::jit {
namespace {

using namespace std::chrono_literals;

// Rough costs. They decide only when a kernel is compiled, never what it computes.
constexpr Clock::duration kLoadingLlvm = 9ms;
constexpr Clock::duration kCompilingAnything = 3ms;
constexpr Clock::duration kCompilingAnInstruction = 80us;
constexpr Clock::duration kCompilingAnAccess = 500us;
constexpr Clock::duration kLookingAtDisk = 300us;

constexpr int kDraftSpeedUp = 3;
constexpr unsigned kMostEagerness = 4;
constexpr size_t kLargeKernel = 500;  // instructions
constexpr uint32_t kMostInstructions = 50'000;
constexpr uint32_t kPatientGenerations = 3;  // after these, no shape is speculated any more
constexpr uint32_t kMostGenerations = 6;
constexpr uint32_t kRareShare = 16;  // of the commonest failure; rarer ones are let be

bool is_access(const Instruction& instruction) { return instruction.op >= Op::load && instruction.op <= Op::atomic; }

Clock::duration cost_of_compiling(const Recipe& recipe) {
  Clock::duration cost = kCompilingAnything;
  for (const BasicBlock& block : recipe.kernel->blocks) {
    for (uint32_t pc = block.first; pc < block.end && recipe.cautions[pc] != Caution::left; ++pc) {
      cost += is_access(recipe.kernel->code[pc]) ? kCompilingAnAccess : kCompilingAnInstruction;
    }
  }
  return (recipe.is_draft ? cost / kDraftSpeedUp : cost) + (compiler_is_loaded() ? Clock::duration{} : kLoadingLlvm);
}

Image compile_to_fit(Recipe recipe) {
  try {
    return compile(recipe);
  } catch (const DraftTooLarge&) {
    recipe.is_draft = false;
    return compile(recipe);
  }
}

}  // namespace

struct Versions {
  std::deque<Version> all;
};

Version& Version::of(const Launch& launch, bool screened, bool metered, Flavor flavor) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!launch.kernel->compiled) launch.kernel->compiled = std::make_shared<Versions>();
  std::deque<Version>& versions = launch.kernel->compiled->all;
  const auto found = std::ranges::find_if(versions, [&](const Version& version) {
    return version.recipe_.block == launch.block && version.recipe_.screened == screened &&
           version.recipe_.metered == metered && version.recipe_.cpu == flavor.cpu;
  });
  return found != versions.end() ? *found : versions.emplace_back(launch, screened, metered, flavor);
}

Version::Version(const Launch& launch, bool screened, bool metered, Flavor flavor)
    : kernel_(launch.kernel),
      recipe_{.kernel = launch.kernel.get(),
              .cpu = std::string(flavor.cpu),
              .is_draft = flavor.is_draft,
              .block = launch.block,
              .screened = screened,
              .metered = metered} {
  const Kernel& kernel = *launch.kernel;
  failed_ = kernel.code.size() > kMostInstructions;

  for (const Instruction& instruction : kernel.code) {
    const bool traps = instruction.op == Op::exit && instruction.run != run_exit;
    recipe_.cautions.push_back(traps ? Caution::left : Caution::none);
    recipe_.overwritten.push_back(screened && screen::is_overwritten(kernel, instruction.pc));
    recipe_.quiet.push_back(screened && instruction.op == Op::load &&
                            screen::is_quiet_in_shared(kernel, instruction.pc));
  }
}

std::shared_ptr<const Program> Version::program() const {
  const std::scoped_lock lock(publishing_);
  return program_;
}

/// Library kernels are mostly paths for ragged ends and odd alignments, which a large launch hardly takes.
Recipe Version::without_unreached(std::span<const SiteCache> sites) const {
  Recipe recipe = recipe_;
  if (sites.empty() || recipe.kernel->code.size() < kLargeKernel) return recipe;
  for (const Instruction& instruction : recipe.kernel->code) {
    const Space space = instruction.memory.space;
    const bool leaves_trace =
        is_access(instruction) && !instruction.guard && (space == Space::global || space == Space::shared);
    if (leaves_trace && sites[instruction.site].first == 0) recipe.cautions[instruction.pc] = Caution::left;
  }
  return recipe;
}

Recipe Version::warier() const {
  Recipe recipe = recipe_;
  const bool impatient = generation() >= kPatientGenerations;
  const uint32_t commonest = std::ranges::max(failures_);
  const auto is_common = [&](const Instruction& at) { return failures_[at.pc] > commonest / kRareShare; };
  const auto was_unreached = [&](const Instruction& at) {
    return recipe_.cautions[at.pc] == Caution::left && is_access(at);
  };
  const bool guessed_wrongly = std::ranges::any_of(
      recipe.kernel->code, [&](const Instruction& at) { return was_unreached(at) && is_common(at); });
  for (const Instruction& instruction : recipe.kernel->code) {
    Caution& caution = recipe.cautions[instruction.pc];
    if (guessed_wrongly && was_unreached(instruction)) {
      caution = Caution::none;
    } else if (caution == Caution::none && (is_common(instruction) || (impatient && !is_access(instruction)))) {
      caution = Caution::unspeculated;
    } else if (caution == Caution::unspeculated && is_common(instruction)) {
      caution = Caution::called;
    }
  }
  return recipe;
}

void Version::note_interpreted(Clock::duration spent, Clock::duration ahead, unsigned workers,
                               std::span<const SiteCache> sites, const Settings& settings) {
  std::unique_lock lock(deciding_, std::defer_lock);
  if (settings.jit == JitUse::always) {
    lock.lock();
    if (generation() == 0 && !failed_ && !load(settings)) build(recipe_, settings);
    return;
  }
  if (!lock.try_lock() || generation() != 0 || failed_ || compiling_) return;
  lost_ += spent + Clock::duration(unweighed_.exchange(0));
  // Compiling takes one core of several and holds nobody up, so it need not wait until it has been paid for. But
  // without an idle core it slows this launch, which gains nothing if it ends first.
  const int eagerness = static_cast<int>(std::min(settings.jobs, kMostEagerness));
  const bool has_idle_core = workers < settings.jobs;
  const Clock::duration saving = (lost_ * eagerness) + (has_idle_core ? ahead * eagerness : ahead);
  if (saving < std::max(next_look_, kLookingAtDisk * static_cast<int>(1 + (recipe_.cautions.size() / kLargeKernel))))
    return;
  if (!std::exchange(has_tried_disk_, true) && load(settings)) return;
  Recipe recipe = without_unreached(sites);
  recipe.is_draft = true;
  const Clock::duration cost = cost_of_compiling(recipe);
  next_look_ = std::min(cost, 2 * saving);
  if (saving < cost) return;
  build(recipe, settings);
  // This worker lends the compiler its core, for as long as the others have work.
  if (workers == settings.jobs && workers > 1)
    compiled_.wait_for(lock, ahead * workers / (workers - 1), [&] { return !compiling_; });
}

void Version::note_draft_run(Clock::duration spent, Clock::duration ahead, const Settings& settings) {
  const std::unique_lock lock(deciding_, std::try_to_lock);
  if (!lock || failed_ || compiling_ || !recipe_.is_draft || settings.jit != JitUse::hot) return;
  in_draft_ += spent + Clock::duration(unweighed_.exchange(0));
  // With one job it stops the launch. With more, it is worth a core's while once all of them have worked as long.
  const Clock::duration saving = settings.jobs == 1 ? (in_draft_ + ahead) / 2 : (in_draft_ + ahead) * settings.jobs;
  if (saving < next_draft_look_) return;
  Recipe recipe = recipe_;
  recipe.is_draft = false;
  const Clock::duration cost = next_draft_look_ = cost_of_compiling(recipe);
  // A draft whose tests keep failing had better be redrafted first.
  const bool is_settled = lost_ < in_draft_ / 2 || in_draft_ > cost;
  if (saving >= cost && is_settled) build(recipe, settings);
}

void Version::note_failure(uint32_t pc, Clock::duration cost, const Settings& settings) {
  const std::unique_lock lock(deciding_, std::try_to_lock);
  if (!lock || failed_ || compiling_ || generation() >= kMostGenerations) return;
  failures_.resize(recipe_.cautions.size());
  ++failures_[pc];
  lost_ += cost;
  if (lost_ < next_look_) return;
  const Recipe recipe = warier();
  next_look_ = recipe.cautions == recipe_.cautions ? 2 * lost_ : cost_of_compiling(recipe);
  if (lost_ >= next_look_) build(recipe, settings);
}

bool Version::load(const Settings& settings) {
  const bool is_forced = settings.jit == JitUse::always;
  attempt(
      [&] {
        std::optional<Image> image = DiskCache(settings.cache_folder, recipe_).load();
        if (image && !(is_forced && image->is_draft)) install(std::move(image));
      },
      is_forced);
  return generation() != 0 || failed_;
}

void Version::build(const Recipe& recipe, const Settings& settings) {
  if (settings.jobs > 1 && settings.jit == JitUse::hot && build_in_background(recipe, settings)) return;
  attempt(
      [&] {
        // A worker's stack may be too small for LLVM.
        Image image = std::async(std::launch::async, compile_to_fit, recipe).get();
        DiskCache(settings.cache_folder, recipe).store(image);
        install(std::move(image));
      },
      settings.jit == JitUse::always && generation() == 0);
}

bool Version::build_in_background(const Recipe& recipe, const Settings& settings) {
  // The kernel owns this object.
  const auto task = [this, recipe, kernel = kernel_.lock(), folder = settings.cache_folder] {
    std::optional<Image> image;
    attempt([&] { image = compile_to_fit(recipe); }, false);
    {
      const std::scoped_lock lock(deciding_);
      attempt([&] { install(image); }, false);
      compiling_ = false;
      compiled_.notify_all();
    }
    if (image) attempt([&] { DiskCache(folder, recipe).store(*image); }, false);
  };
  return compiling_ = run_in_background(task);
}

void Version::attempt(const std::function<void()>& work, bool must_succeed) try {
  work();
} catch (const std::exception& error) {
  const bool is_news = !failed_;
  failed_ = true;
  if (must_succeed) throw;
  // The verdict stays right, but nobody would learn why it takes ten times as long.
  if (is_news) fmt::print(stderr, "heddle: {} is interpreted, which is slow: {}\n", recipe_.kernel->name, error.what());
}

void Version::install(std::optional<Image> image) {
  if (!image) return;
  auto program = std::make_shared<const Program>(std::move(*image), *recipe_.kernel);
  recipe_.cautions = program->image().cautions;
  recipe_.is_draft = program->image().is_draft;
  failures_.clear();
  lost_ = in_draft_ = {};
  next_look_ = kCompilingAnything;
  const std::scoped_lock lock(publishing_);
  program_ = std::move(program);
  ++generation_;
}

}  // namespace heddle::jit
