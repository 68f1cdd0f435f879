#include "isa/memory/atomics.h"

#include "isa/arithmetic/nans.h"
#include "isa/async/async.h"
#include "isa/families.h"
#include "isa/lanewise.h"
#include "isa/memory/modifiers.h"
#include "support/error.h"

namespace heddle {
namespace {

template <class T, auto meaning>
uint64_t combine(uint64_t old, uint64_t operand) {
  return lane::word_of<T>(meaning(lane::value_of<T>(old), lane::value_of<T>(operand)));
}

template <AtomicForm::Kind kind, class T, auto meaning>
constexpr AtomicForm kForm = {kind, combine<T, meaning>};

constexpr auto kAdd = [](auto a, auto b) { return host_result(a + b, a, b); };
constexpr auto kMin = [](auto a, auto b) { return std::min(a, b); };
constexpr auto kMax = [](auto a, auto b) { return std::max(a, b); };
constexpr auto kFloatMin = [](float a, float b) { return std::fmin(a, b); };
constexpr auto kFloatMax = [](float a, float b) { return std::fmax(a, b); };
constexpr auto kAnd = [](uint64_t a, uint64_t b) { return a & b; };
constexpr auto kOr = [](uint64_t a, uint64_t b) { return a | b; };
constexpr auto kXor = [](uint64_t a, uint64_t b) { return a ^ b; };
constexpr auto kInc = [](uint32_t a, uint32_t b) { return a >= b ? 0 : a + 1; };
constexpr auto kDec = [](uint32_t a, uint32_t b) { return a == 0 || a > b ? b : a - 1; };
constexpr auto kAddFlushing = [](float a, float b) {
  return flush_subnormal(kAdd(flush_subnormal(a), flush_subnormal(b)));
};
// PTX flushes subnormals in global memory only.
constexpr AtomicForm kAddSharedFloats = kForm<AtomicForm::Kind::add_f32, float, kAdd>;
constexpr AtomicForm kAddFloats = {AtomicForm::Kind::add_f32, combine<float, kAddFlushing>, &kAddSharedFloats};
constexpr AtomicForm kExchange = {AtomicForm::Kind::exchange};
constexpr AtomicForm kCompareAndSwap = {AtomicForm::Kind::compare_and_swap};

/// Serves one value and two alike: a lone value's upper half is not stored.
template <class Format, auto meaning>
constexpr auto kOnHalves = [](uint32_t a, uint32_t b) {
  const auto half = [&](unsigned shift) {
    return uint32_t{Format::narrow(meaning(Format::widen(a >> shift), Format::widen(b >> shift)))} << shift;
  };
  return half(0) | half(16);
};

template <class Format>
const AtomicForm* on_halves(std::string_view name) {
  if (name == "add") return &kForm<AtomicForm::Kind::other, uint32_t, kOnHalves<Format, kAdd>>;
  if (name == "min") return &kForm<AtomicForm::Kind::other, uint32_t, kOnHalves<Format, kFloatMin>>;
  return name == "max" ? &kForm<AtomicForm::Kind::other, uint32_t, kOnHalves<Format, kFloatMax>> : nullptr;
}

template <class T>
const AtomicForm* on_integers(std::string_view name) {
  constexpr bool kSigned = std::is_signed_v<T>;
  if (name == "add") return &kForm<AtomicForm::Kind::add, uint64_t, kAdd>;
  if (name == "and") return &kForm<AtomicForm::Kind::bit_and, uint64_t, kAnd>;
  if (name == "or") return &kForm<AtomicForm::Kind::bit_or, uint64_t, kOr>;
  if (name == "xor") return &kForm<AtomicForm::Kind::bit_xor, uint64_t, kXor>;
  if (name == "min") return &kForm<(kSigned ? AtomicForm::Kind::min_signed : AtomicForm::Kind::min_unsigned), T, kMin>;
  if (name == "max") return &kForm<(kSigned ? AtomicForm::Kind::max_signed : AtomicForm::Kind::max_unsigned), T, kMax>;
  if (sizeof(T) == 4 && name == "inc") return &kForm<AtomicForm::Kind::inc, uint32_t, kInc>;
  return sizeof(T) == 4 && name == "dec" ? &kForm<AtomicForm::Kind::dec, uint32_t, kDec> : nullptr;
}

void atom(Decoding& decoding) {
  if (decoding.take("async")) return async_store(decoding);
  MemoryForm form{.kind = AccessKind::atomic, .reduction = decoding.ptx().opcode == "red"};
  form.space = take_space(decoding);
  form.order = take_order(decoding).value_or(Order::relaxed);
  form.scope = take_scope(decoding).value_or(Scope::gpu);
  drop_cache_hints(decoding);
  const Type type = take_shape(decoding, form);
  const AtomicForm& operation = take_atomic_operation(decoding, type, form.space);

  const size_t at = form.reduction ? 0 : 1;
  const Address address = decoding.address(decoding.operand(at), form.space);
  form.offset = address.offset;
  std::vector<Operand> inputs{address.base};
  for (size_t index = 1; index <= (operation.kind == AtomicForm::Kind::compare_and_swap ? 2 : 1); ++index) {
    const std::vector<Operand> values = decoding.inputs(decoding.operand(at + index), type);
    if (values.size() != form.elements) throw Error("the operand's length does not match the vector's");
    inputs.insert(inputs.end(), values.begin(), values.end());
  }
  std::vector<Operand> results = form.reduction ? std::vector<Operand>{} : decoding.results(decoding.operand(0), type);
  results.resize(std::min<size_t>(results.size(), form.elements));
  Instruction& instruction = decoding.emit(Op::atomic, run_atomic, results, inputs);
  instruction.memory = form;
  instruction.detail = &operation;
}

}  // namespace

const AtomicForm* find_atomic_operation(std::string_view name, Type type, Space space) {
  switch (type) {
    case Type::b32:
    case Type::u32: return on_integers<uint32_t>(name);
    case Type::s32: return on_integers<int32_t>(name);
    case Type::b64:
    case Type::u64: return on_integers<uint64_t>(name);
    case Type::s64: return on_integers<int64_t>(name);
    case Type::f16:
    case Type::f16x2: return on_halves<Float16>(name);
    case Type::bf16:
    case Type::bf16x2: return on_halves<BFloat16>(name);
    case Type::f64: return name == "add" ? &kForm<AtomicForm::Kind::add_f64, double, kAdd> : nullptr;
    case Type::f32:
      if (name != "add") return nullptr;
      return &kAddFloats.in(space);
    default: return nullptr;
  }
}

const AtomicForm& take_atomic_operation(Decoding& decoding, Type type, Space space) {
  decoding.take("noftz");
  if (ptx::bits_of(type) < 16) decoding.unsupported();
  if (decoding.take("exch")) return kExchange;
  if (decoding.take("cas")) return kCompareAndSwap;
  for (const std::string_view name : decoding.remaining()) {
    const AtomicForm* operation = find_atomic_operation(name, type, space);
    if (operation != nullptr && decoding.take(name)) return *operation;
  }
  decoding.unsupported();
}

void add_atomics(InstructionSet& set) { set.insert({{"atom", atom}, {"red", atom}}); }

}  // namespace heddle
