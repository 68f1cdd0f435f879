#include "jit/version.h"

#include <algorithm>
#include <deque>

#include "engine/barriers.h"
#include "jit/compiler_library.h"
#include "jit/disk_cache.h"
#include "screen/fast_path.h"
#include "support/error.h"

namespace heddle::jit {
namespace {

using namespace std::chrono_literals;

// Rough costs. They decide only when a kernel is compiled, never what it computes.
constexpr Clock::duration kLoadingLlvm = 25ms;
constexpr Clock::duration kCompilingAnything = 8ms;
constexpr Clock::duration kCompilingAnInstruction = 250us;
constexpr unsigned kCompilingPerLook = 100;  // a look at the disk is this much cheaper

constexpr uint32_t kMostInstructions = 50'000;
constexpr uint32_t kPatientGenerations = 3;  // after these, nothing is speculated on any more
constexpr uint32_t kMostGenerations = 6;
constexpr uint32_t kRareShare = 16;  // of the commonest failure; rarer ones are let be

}  // namespace

Version& Version::of(const Launch& launch, bool screened, std::string_view cpu) {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<void>& kept = launch.kernel->compiled;
  if (!kept) kept = std::make_shared<std::deque<Version>>();
  auto& versions = *static_cast<std::deque<Version>*>(kept.get());
  const auto found = std::ranges::find_if(versions, [&](const Version& version) {
    return version.recipe_.block == launch.block && version.recipe_.screened == screened && version.recipe_.cpu == cpu;
  });
  return found != versions.end() ? *found : versions.emplace_back(launch, screened, cpu);
}

Version::Version(const Launch& launch, bool screened, std::string_view cpu)
    : recipe_{.kernel = launch.kernel.get(), .cpu = std::string(cpu), .block = launch.block, .screened = screened} {
  const Kernel& kernel = *launch.kernel;
  failed_ = kernel.code.size() > kMostInstructions;
  recipe_.cold.resize(kernel.blocks.size());
  for (const Instruction& instruction : kernel.code) {
    const bool traps = instruction.op == Op::exit && instruction.run != run_exit;
    recipe_.cautions.push_back(traps ? Caution::left : Caution::none);
    recipe_.quiet_loads.push_back(screened && instruction.op == Op::load &&
                                  screen::is_quiet_shared_load(kernel, instruction.pc));
  }
}

std::shared_ptr<const Program> Version::program() const {
  const std::scoped_lock lock(publishing_);
  return program_;
}

Clock::duration Version::cost_of_compiling() const {
  return kCompilingAnything + (kCompilingAnInstruction * static_cast<int>(recipe_.kernel->code.size()));
}

void Version::note_interpreted(Clock::duration spent, Clock::duration ahead, const Settings& settings) {
  std::unique_lock lock(deciding_, std::defer_lock);
  if (settings.jit == JitUse::always) {
    lock.lock();
    if (generation() == 0 && !failed_) build(recipe_, true, settings);
  } else if (lock.try_lock() && generation() == 0 && !failed_) {
    lost_ += spent + Clock::duration(unweighed_.exchange(0));
    consider(recipe_, lost_ + ahead, settings);
  }
}

void Version::note_failure(uint32_t pc, Clock::duration cost, const Settings& settings) {
  const std::unique_lock lock(deciding_, std::try_to_lock);
  if (!lock || failed_ || generation() >= kMostGenerations) return;
  failures_.resize(recipe_.cautions.size());
  ++failures_[pc];
  lost_ += cost;
  if (lost_ < next_look_) return;

  Recipe warier = recipe_;
  const uint32_t commonest = std::ranges::max(failures_);
  for (size_t at = 0; at < failures_.size(); ++at) {
    Caution& caution = warier.cautions[at];
    if (failures_[at] > commonest / kRareShare && caution != Caution::left) {
      caution = caution == Caution::none ? Caution::unspeculated : Caution::called;
    } else if (generation() >= kPatientGenerations && caution == Caution::none) {
      caution = Caution::unspeculated;
    }
  }
  consider(warier, lost_, settings);
}

void Version::consider(const Recipe& recipe, Clock::duration saving, const Settings& settings) {
  const Clock::duration cost = cost_of_compiling() + (compiler_is_loaded() ? Clock::duration{} : kLoadingLlvm);
  if (saving < std::max(next_look_, cost / kCompilingPerLook)) return;
  next_look_ = std::min(cost, 4 * saving);
  build(recipe, saving >= cost, settings);
}

void Version::build(const Recipe& recipe, bool may_compile, const Settings& settings) try {
  const DiskCache cache(settings.cache_folder, recipe);
  std::optional<Image> image = cache.load();
  if (!image && !may_compile) return;
  if (!image) cache.store(image.emplace(compile(recipe)));
  auto program = std::make_shared<const Program>(std::move(*image), *recipe.kernel);
  recipe_.cautions = recipe.cautions;
  failures_.clear();
  lost_ = {};
  next_look_ = cost_of_compiling() / kCompilingPerLook;
  const std::scoped_lock lock(publishing_);
  program_ = std::move(program);
  ++generation_;
} catch (const Error&) {
  failed_ = true;  // the interpreter gives the same results
  if (settings.jit == JitUse::always && generation() == 0) throw;
}

}  // namespace heddle::jit
