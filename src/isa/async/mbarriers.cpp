// The `mbarrier` instructions. Inputs: the mbarrier's generic address, then a count, a parity or a token.
#include "engine/mbarrier.h"
#include "isa/async/definitions.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"

namespace heddle {
namespace {

// A token holds the phase's parity, and above it the arrivals that were pending.
constexpr unsigned kTokenPendingShift = 1;

struct Arrival {
  bool drops = false, expects_bytes = false, may_complete = true;
};

/// Calls `act(operation, lanes, value)` for each set of lanes that agree in both inputs, `most(word, value)` at a time.
template <class Most, class Act>
Flow for_each_alike(Warp& warp, const Instruction& instruction, LaneMask lanes, Most most, Act act) {
  const auto* addresses = warp.read<uint64_t>(instruction.input(0));
  const auto* values = warp.read<uint32_t>(instruction.input(1));
  while (lanes != 0) {
    const uint64_t address = addresses[first_lane(lanes)];
    const uint32_t value = values[first_lane(lanes)];
    const LaneMask alike =
        lanes & lanes_where(load_lanes(addresses) == address) & lanes_where(load_lanes(values) == value);
    MbarrierOperation operation(warp, instruction, alike, address, instruction.memory.kind);
    const LaneMask taken = operation.keep_first(most(operation.word(), value));
    act(operation, taken, value);
    lanes &= ~taken;
  }
  return Flow::next;
}

template <auto act>
Flow run_together(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  return for_each_alike(warp, instruction, lanes, [](MbarrierWord, uint32_t) { return kWarpSize; }, act);
}

/// Lanes arrive together as long as they fall in one phase.
unsigned fitting(MbarrierWord word, uint32_t count) {
  return std::max<unsigned>(word.pending / std::max(count, 1U), 1);
}

Flow run_arrive(Warp& warp, const Instruction& instruction, LaneMask all) {
  const auto& arrival = instruction.detail_as<Arrival>();
  const auto most = [&](MbarrierWord word, uint32_t value) { return fitting(word, arrival.expects_bytes ? 1 : value); };
  return for_each_alike(warp, instruction, all, most,
                        [&](MbarrierOperation& operation, LaneMask lanes, uint32_t value) {
                          const uint64_t threads = std::popcount(lanes);
                          const uint64_t count = arrival.expects_bytes ? 1 : value;
                          const MbarrierWord before = operation.word();
                          uint64_t pending = before.pending;
                          if (arrival.expects_bytes) operation.expect_bytes(threads * value);
                          if (arrival.drops) operation.drop(threads * count);
                          operation.arrive(threads * count, arrival.may_complete);
                          for (const unsigned lane : EachLane{lanes}) {
                            warp.set_value(instruction.result(), lane, (pending << kTokenPendingShift) | before.parity);
                            pending -= count;
                          }
                        });
}

Flow run_copy_arrival(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  return for_each_alike(
      warp, instruction, lanes,
      [](MbarrierWord word, uint32_t counted) { return counted != 0 ? fitting(word, 1) : kWarpSize; },
      [](MbarrierOperation& operation, LaneMask, uint32_t counted) { operation.arrive_after_copies(counted != 0); });
}

Flow run_test(Warp& warp, const Instruction& instruction, LaneMask all) {
  return for_each_alike(
      warp, instruction, all, [](MbarrierWord, uint32_t) { return kWarpSize; },
      [&](MbarrierOperation& operation, LaneMask lanes, uint32_t parity) {
        warp.write_predicate(instruction.result(), operation.test(parity) ? kAllLanes : 0, lanes);
      });
}

constexpr auto kInit = [](MbarrierOperation& operation, LaneMask, uint32_t count) { operation.init(count); };
constexpr auto kInval = [](MbarrierOperation& operation, LaneMask, uint32_t) { operation.inval(); };
constexpr auto kExpect = [](MbarrierOperation& operation, LaneMask lanes, uint64_t bytes) {
  operation.expect_bytes(bytes * std::popcount(lanes));
};
constexpr auto kComplete = [](MbarrierOperation& operation, LaneMask lanes, uint64_t bytes) {
  operation.complete_bytes(bytes * std::popcount(lanes), Channel::mbarrier);
};

/// The result, if there is one, is the first operand; the address follows it.
Instruction& emit(Decoding& decoding, Handler run, AccessKind kind, Order usual, Operand value,
                  std::optional<Type> result = {}) {
  const MemoryForm form{.space = Space::shared,
                        .kind = kind,
                        .order = take_order(decoding).value_or(usual),
                        .scope = take_scope(decoding).value_or(Scope::cta)};
  decoding.take("b64");
  const std::array inputs{generic_address(decoding, result ? 1 : 0, take_space(decoding)), value};
  const Operand written = result ? decoding.result(0, *result) : Operand{};
  Instruction& instruction = emit_pipelined(decoding, run, {&written, result ? 1U : 0U}, inputs);
  instruction.memory = form;
  return instruction;
}

void arrive(Decoding& decoding, bool drops) {
  const Arrival* arrival = decoding.keep(Arrival{drops, decoding.take("expect_tx"), !decoding.take("noComplete")});
  const bool counted = decoding.ptx().operands.size() > 2;
  const Operand value = counted ? decoding.input(2, Type::u32) : decoding.constant(1, Type::u32);
  emit(decoding, run_arrive, AccessKind::atomic, Order::release, value, Type::b64).detail = arrival;
}

void test(Decoding& decoding) {
  decoding.take("parity");
  const Operand parity = decoding.temporary(Type::u32);
  lanewise(decoding, parity, {decoding.input(2, Type::u32)}, [](uint32_t token) { return token & 1; });
  emit(decoding, run_test, AccessKind::read, Order::acquire, parity, Type::pred).waits = true;
}

void pending_count(Decoding& decoding) {
  decoding.take("b64");
  const Operand token = decoding.input(1, Type::u32);
  lanewise(decoding, decoding.result(0, Type::u32), {token}, [](uint32_t a) { return a >> kTokenPendingShift; });
}

}  // namespace

void mbarrier(Decoding& decoding) {
  if (const auto drops = decoding.take_one_of({"arrive", "arrive_drop"})) {
    arrive(decoding, *drops == 1);
  } else if (decoding.take_one_of({"test_wait", "try_wait"})) {
    test(decoding);
  } else if (decoding.take("pending_count")) {
    pending_count(decoding);
  } else if (decoding.take("init")) {
    emit(decoding, run_together<kInit>, AccessKind::write, Order::weak, decoding.input(1, Type::u32));
  } else if (decoding.take("inval")) {
    emit(decoding, run_together<kInval>, AccessKind::write, Order::weak, decoding.constant(0, Type::u32));
  } else if (decoding.take("expect_tx")) {
    emit(decoding, run_together<kExpect>, AccessKind::atomic, Order::relaxed, decoding.input(1, Type::u32));
  } else if (decoding.take("complete_tx")) {
    emit(decoding, run_together<kComplete>, AccessKind::atomic, Order::relaxed, decoding.input(1, Type::u32));
  } else {
    decoding.unsupported();
  }
}

void copy_arrival(Decoding& decoding) {
  if (!decoding.take("arrive")) decoding.unsupported();
  const Operand counted = decoding.constant(decoding.take("noinc") ? 1 : 0, Type::u32);
  emit(decoding, run_copy_arrival, AccessKind::atomic, Order::relaxed, counted);
}

}  // namespace heddle
