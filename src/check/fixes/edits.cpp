#include "check/fixes/edits.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <regex>
#include <utility>

#include "engine/barriers.h"
#include "engine/collectives.h"
#include "engine/load_store.h"
#include "support/digest.h"

namespace heddle::fixes {
namespace {

using Kind = Change::Kind;

constexpr size_t kLongestLine = 2000;

struct Spelling {
  const char *narrow, *wide;  // a regular expression, and its replacement
};
constexpr auto kScopeSpellings = std::to_array<Spelling>({{R"(\b(__threadfence|atomic[A-Z]\w+)_block\b)", "$1"},
                                                          {R"(\bthread_scope_(block|thread)\b)", "thread_scope_device"},
                                                          {R"(\b(__NV_THREAD_SCOPE_)(BLOCK|CLUSTER)\b)", "$1DEVICE"},
                                                          {R"(\bmembar\.cta\b)", "membar.gl"},
                                                          {R"(\.(cta|cluster)\b)", ".gpu"}});

/// Returns whether the line spells a narrow scope.
bool widen_in_text(const syntax::File& file, uint32_t line, Change& change) {
  size_t start = 0;
  for (uint32_t at = 1; at < line; ++at) start = file.text.find('\n', start) + 1;
  std::string text = file.text.substr(start, std::min(file.text.find('\n', start) - start, kLongestLine));
  text = text.substr(0, text.find("//"));
  for (const Spelling& spelling : kScopeSpellings) {
    const std::regex narrow(spelling.narrow);
    for (std::sregex_iterator match(text.begin(), text.end(), narrow), end; match != end; ++match) {
      change.replaced = match->str();
      change.code = match->format(spelling.wide);
      change.splices.push_back(
          {static_cast<uint32_t>(start + match->position()), static_cast<uint32_t>(match->length()), change.code});
    }
    if (!change.splices.empty()) return true;
  }
  return false;
}

template <class T>
T& keep(Kernel& kernel, T value) {
  const auto kept = std::make_shared<T>(std::move(value));
  kernel.storage.push_back(kept);
  return *kept;
}

Operand add_constant(Kernel& kernel, uint32_t value) {
  kernel.constants.emplace_back().words.fill(value);
  return {.offset = static_cast<uint32_t>((kernel.constants.size() - 1) * kSlotBytes), .kind = Operand::Kind::constant};
}

Instruction instruction_for(Kernel& kernel, const Edit& edit) {
  static constexpr BarrierForm kBarrier, kUnalignedBarrier{.aligned = false};
  static constexpr Collective kWarpSync{.kind = Collective::Kind::sync};
  if (edit.change.kind == Kind::fence)
    return {.run = run_fence, .op = Op::fence, .memory = {.order = Order::sc, .scope = edit.scope}};
  const bool is_for_block = edit.change.kind == Kind::block_barrier;
  const Operand operand = add_constant(kernel, is_for_block ? 0 : kAllLanes);
  Operand* operands = keep(kernel, std::array{operand, operand}).data();
  if (is_for_block)
    return {.run = run_barrier,
            .operands = operands,
            .detail = edit.is_aligned ? &kBarrier : &kUnalignedBarrier,
            .input_count = 2,
            .op = Op::barrier};
  return {.run = run_collective,
          .operands = operands,
          .detail = &kWarpSync,
          .input_count = 1,
          .op = Op::collective,
          .site = kernel.sites++};
}

/// `arrivals` says where a jump to each of the original's pcs now lands.
void relink(Kernel& kernel, const std::vector<uint32_t>& arrivals) {
  for (uint32_t pc = 0; Instruction& instruction : kernel.code) {
    instruction.pc = pc++;
    if (instruction.op == Op::branch) {
      instruction.argument = arrivals[instruction.argument];
    } else if (instruction.op == Op::branch_table) {
      auto& targets = keep(kernel, instruction.detail_as<std::vector<uint32_t>>());
      for (uint32_t& target : targets) target = arrivals[target];
      instruction.detail = &targets;
    } else if (instruction.op == Op::call) {
      CallSite& call = keep(kernel, instruction.detail_as<CallSite>());
      for (CallSite::Callee& callee : call.callees) callee.entry = arrivals[callee.entry];
      instruction.detail = &call;
    }
  }
  kernel.entry = arrivals[kernel.entry];
  kernel.block_of.clear();
  for (uint32_t index = 0; BasicBlock& block : kernel.blocks) {
    block.first = arrivals[block.first];
    block.end = arrivals[block.end];
    kernel.block_of.resize(block.end, index++);
  }
  kernel.variable_of_site.resize(kernel.sites, kNone);
}

}  // namespace

Edit insertion(Kind kind, const syntax::Outline& outline, const syntax::Gap& gap, std::vector<Point> points,
               Scope scope) {
  const char* fence = scope == Scope::cta ? "__threadfence_block();" : "__threadfence();";
  Change change{.kind = kind,
                .file = outline.file->path,
                .digest = digest(outline.file->text),
                .line = gap.line,
                .code = kind == Kind::fence          ? fence
                        : kind == Kind::warp_barrier ? "__syncwarp();"
                                                     : "__syncthreads();",
                .adds_braces = gap.opening != 0};
  for (syntax::Insertion& text : insertions_for(*outline.file, gap, change.code))
    change.splices.push_back({text.offset, 0, std::move(text.text)});
  return {std::move(change), std::move(points), scope};
}

Edit widening(const SourceMap& map, const std::vector<uint32_t>& pcs) {
  Edit edit{.change = {.kind = Kind::wider_scope}};
  for (const uint32_t pc : pcs) edit.points.push_back({pc});
  const Path& path = map.path_of(pcs.front());
  for (auto step = path.rbegin(); step != path.rend(); ++step) {
    if (step->outline == nullptr) continue;
    const syntax::File& file = *step->outline->file;
    const bool is_spelled = widen_in_text(file, step->line, edit.change);
    if (is_spelled || edit.change.line == 0) {
      edit.change.file = file.path;
      edit.change.digest = digest(file.text);
      edit.change.line = step->line;
    }
    if (is_spelled) break;
  }
  return edit;
}

EditedKernel apply(const Kernel& original, std::span<const Edit> edits) {
  // The decoder counts up from 1.
  static std::atomic<uint64_t> serials = uint64_t{1} << 62;
  const auto kernel = std::make_shared<Kernel>(original);
  kernel->serial = ++serials;
  kernel->screen_plan = nullptr;
  kernel->compiled = nullptr;

  std::multimap<Point, Instruction> added;
  for (const Edit& edit : edits) {
    if (edit.change.kind == Kind::wider_scope) {
      for (const Point point : edit.points) kernel->code[point.pc].memory.scope = Scope::gpu;
      continue;
    }
    Instruction instruction = instruction_for(*kernel, edit);
    for (const Point point : edit.points) {
      instruction.source = original.code[point.pc].source;
      const Instruction& branch = original.code[point.pc];
      instruction.guard = point.is_on_branch() ? branch.guard : Operand();
      instruction.guard_negated =
          instruction.guard && branch.guard_negated != (point.side == Point::Side::if_not_taken);
      added.emplace(point, instruction);
    }
  }
  EditedKernel result{kernel};
  std::vector<uint32_t> arrivals;
  std::vector<Instruction> code;
  auto next = added.begin();
  const auto add_at = [&](Point point) {
    for (; next != added.end() && next->first == point; ++next) code.push_back(next->second);
  };
  for (const Instruction& instruction : kernel->code) {
    arrivals.push_back(code.size());
    for (const Point::Side side : {Point::Side::before, Point::Side::if_taken, Point::Side::if_not_taken})
      add_at({instruction.pc, side});
    result.moved_to.push_back(code.size());
    code.push_back(instruction);
    add_at({instruction.pc, Point::Side::after});
  }
  arrivals.push_back(code.size());
  kernel->code = std::move(code);
  relink(*kernel, arrivals);
  return result;
}

}  // namespace heddle::fixes
