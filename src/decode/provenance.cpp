// Which shared variable an address was computed from. An access may touch only that one, however far its index strays.
//
// Each register is a number, a pointer into one variable, or mixed. The analysis ignores the order of instructions,
// which costs little because compilers assign most registers once. It loses track of a pointer that goes through
// memory, that is chosen from two variables, or that is packed into a `wgmma` descriptor.
#include <algorithm>
#include <unordered_map>
#include <utility>

#include "decode/draft.h"
#include "engine/async.h"

namespace heddle {
namespace {

// Anything smaller is a pointer, and says into which variable.
constexpr uint32_t kUnset = kNone, kNumber = kNone - 1, kMixed = kNone - 2;
/// `and` with a constant that has these bits rounds an address down, and does not take a part of it.
constexpr uint64_t kUpperAddressBits = 0x3'c000;

constexpr bool is_pointer(uint32_t value) { return value < kMixed; }

constexpr uint32_t join(uint32_t a, uint32_t b) {
  if (a == kUnset || b == kUnset) return std::min(a, b);
  return a == b ? a : kMixed;
}

constexpr uint32_t sum(uint32_t a, uint32_t b) {
  if (a == kNumber) return b;
  return b == kNumber ? a : kMixed;
}

bool is_one_of(std::string_view opcode, std::initializer_list<std::string_view> all) {
  return std::ranges::find(all, opcode) != all.end();
}

class ProvenanceAnalysis {
 public:
  ProvenanceAnalysis(const Draft& draft, std::span<SharedMemory::Use> uses)
      : kernel_(draft.kernel), has_pairs_(draft.has_pairs), uses_(uses), registers_(draft.registers.size(), kUnset) {
    for (uint32_t index = 0; index < uses.size(); ++index) {
      for (const auto& [width, constant] : uses[index].constants) constants_[constant.offset] = index;
    }
    // What no instruction writes, such as a routine's frame, is a number.
    std::vector<bool> written(registers_.size());
    for (const Instruction& instruction : kernel_.code) {
      for (const Operand& result : instruction.results()) written[result.offset] = true;
    }
    for (size_t reg = 0; reg < written.size(); ++reg) registers_[reg] = written[reg] ? kUnset : kNumber;
  }

  SharedMemory::Provenance run() {
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Instruction& instruction : kernel_.code) {
        const uint32_t value = instruction.result_count == 0 ? kUnset : evaluate(instruction);
        for (const Operand& result : instruction.results()) {
          uint32_t& held = registers_[result.offset];
          const uint32_t joined = result.width == Width::pred ? kNumber : join(held, value);
          changed |= std::exchange(held, joined) != joined;
        }
      }
    }
    SharedMemory::Provenance provenance;
    for (const Instruction& instruction : kernel_.code) note_addresses(instruction, provenance);
    return provenance;
  }

 private:
  std::string_view opcode_of(const Instruction& instruction) const {
    return kernel_.sources[instruction.source].instruction->opcode;
  }

  uint32_t value_of(const Operand& operand) const {
    if (operand.is_register()) return registers_[operand.offset];
    const auto found = operand ? constants_.find(operand.offset) : constants_.end();
    return found == constants_.end() ? kNumber : found->second;
  }

  uint32_t masked(const Operand& address, const Operand& mask) const {
    const uint32_t value = value_of(address);
    if (is_pointer(value)) uses_[value].inspected = true;
    if (mask.is_register() || value_of(mask) != kNumber)
      return sum(value, value_of(mask)) == kNumber ? kNumber : kMixed;
    const uint32_t bits = kernel_.constants[mask.offset / kSlotBytes].words[0];
    if ((bits & kUpperAddressBits) == 0) return kNumber;
    return (~bits & kUpperAddressBits) == 0 || value == kNumber ? value : kMixed;
  }

  uint32_t evaluate(const Instruction& instruction) const {
    if (instruction.op != Op::lanewise && instruction.op != Op::collective) return kNumber;
    uint32_t total = kNumber;
    for (const Operand& input : instruction.inputs()) {
      if (value_of(input) == kUnset) return kUnset;
      total = sum(total, value_of(input));
    }
    if (total == kNumber) return kNumber;
    const std::string_view opcode = opcode_of(instruction);
    const auto input = [&](unsigned index) { return value_of(instruction.input(index)); };
    const unsigned inputs = instruction.input_count;
    if (opcode == "and" && inputs == 2) return masked(instruction.input(0), instruction.input(1));
    if (opcode == "sub" && inputs == 2) {
      if (input(1) == kNumber) return input(0);
      if (is_pointer(input(1)) && input(0) == kNumber) uses_[input(1)].inspected = true;
      return is_pointer(input(0)) && input(0) == input(1) ? kNumber : kMixed;
    }
    if (opcode == "selp" && inputs == 3) return join(input(0), input(1));
    if (opcode == "mad" && inputs == 3) return total == input(2) ? total : kMixed;
    // In a kernel with pairs of blocks, a `mov` adds the block's rank to a variable's address.
    const bool adds_rank = has_pairs_ && inputs == 2 && !instruction.input(0).is_register();
    if (opcode == "mov") return (inputs == 1 || adds_rank) && instruction.result_count == 1 ? total : kMixed;
    // The instructions that access memory are here for the arithmetic that they do on their addresses.
    if (is_one_of(opcode, {"add", "or", "xor", "cvt", "cvta", "mapa", "shfl", "ld", "st", "call", "atom", "red", "cp",
                           "mbarrier", "ldmatrix", "stmatrix", "wmma", "tcgen05", "clusterlaunchcontrol"})) {
      return total;
    }
    if (is_pointer(total) && is_one_of(opcode, {"neg", "rem"})) uses_[total].inspected = true;
    return kMixed;
  }

  void note_addresses(const Instruction& instruction, SharedMemory::Provenance& provenance) const {
    auto& sites = provenance.uses.emplace_back(std::array{kNone, kNone, kNone});
    const auto note = [&](Transfer::Operand operand, unsigned input) {
      const uint32_t value = value_of(instruction.input(input));
      if (is_pointer(value)) sites.at(static_cast<size_t>(operand)) = value;
      provenance.is_complete &= value != kMixed;
    };
    const std::string_view opcode = opcode_of(instruction);
    if (instruction.op == Op::load || instruction.op == Op::store || instruction.op == Op::atomic) {
      note(Transfer::Operand::source, 0);  // its only site
      for (const Operand& stored : instruction.inputs().subspan(1))
        provenance.is_complete &= value_of(stored) == kNumber;
    } else if (opcode == "tcgen05" && instruction.op == Op::other) {
      for (const Operand& input : instruction.inputs()) provenance.is_complete &= value_of(input) == kNumber;
    } else if (instruction.op == Op::other && instruction.pipelines && instruction.input_count >= 2) {
      if (instruction.input_count == 2) {
        note(Transfer::Operand::mbarrier, 0);
      } else {
        note(Transfer::Operand::destination, 0);
        note(opcode == "cp" ? Transfer::Operand::source : Transfer::Operand::mbarrier, 1);
      }
    }
  }

  const Kernel& kernel_;
  bool has_pairs_;
  std::span<SharedMemory::Use> uses_;
  std::vector<uint32_t> registers_;
  std::unordered_map<uint32_t, uint32_t> constants_;  // by Operand::offset
};

}  // namespace

SharedMemory::Provenance find_provenance(const Draft& draft, std::span<SharedMemory::Use> uses) {
  return ProvenanceAnalysis(draft, uses).run();
}

}  // namespace heddle
