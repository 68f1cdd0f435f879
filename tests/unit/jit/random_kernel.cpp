#include "random_kernel.h"

#include <fmt/core.h>

#include <array>
#include <random>
#include <vector>

namespace heddle {
namespace {

constexpr unsigned kValues = 8, kPredicates = 3, kDeepest = 3;
constexpr unsigned kTileBytes = 4096;

class Generator {
 public:
  Generator(uint64_t seed, bool may_read_unwritten) : random_(seed), may_read_unwritten_(may_read_unwritten) {}

  RandomKernel generate() {
    const Dim3 block = pick<Dim3>({{64}, {64}, {128}, {32}, {16, 4}, {8, 8}, {4, 2, 8}, {48}, {10, 5}, {32, 2}, {7}});
    whole_warps_ = block.count() % 32 == 0;
    racy_ = chance(2);
    begin(block);
    statements(0, true, 8 + below(14));
    emit("mul.wide.u32 %a, %thread, {}; add.u64 %a, %a, %out;", kRandomResultBytes);
    for (unsigned i = 0; i < kValues; ++i) emit("st.global.u32 [%a+{}], %v{};", 4 * i, i);
    emit("DONE: ret;");
    return {text_, block, racy_};
  }

 private:
  template <class... Arguments>
  void emit(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }
  unsigned below(unsigned count) { return random_() % count; }
  bool chance(unsigned one_in) { return below(one_in) == 0; }
  template <class T = const char*>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  std::string value() { return fmt::format("%v{}", below(kValues)); }
  std::string predicate() { return fmt::format("%p{}", below(kPredicates)); }
  std::string label() { return fmt::format("L{}", labels_++); }
  std::string constant() {
    return std::to_string(pick<int>({0, 1, 2, 3, 4, 7, 15, 16, 31, 32, 33, 96, -1, -32, INT32_MAX}));
  }
  std::string uniform() { return chance(2) ? constant() : pick({"%n", "%ctaid.x", "%ntid.x", "%k0", "%k1"}); }
  std::string source() {
    if (chance(3)) return uniform();
    return chance(3) ? pick({"%tid.x", "%tid.y", "%tid.z", "%laneid", "%local_id", "%thread", "%warpid"}) : value();
  }
  std::string guard() { return chance(6) ? fmt::format("@{}{} ", pick({"", "!"}), predicate()) : ""; }

  void begin(Dim3 block) {
    emit(".reg .b32 %v<{}>, %k<{}>, %t, %u, %w, %thread, %local_id; .reg .b64 %a, %b; .reg .pred %p<{}>, %q;", kValues,
         kDeepest + 1, kPredicates);
    emit(".shared .align 16 .b8 tile[{}]; .local .align 16 .b8 own[64];", kTileBytes);
    emit("mov.u32 %t, %tid.z; mov.u32 %u, %tid.y; mad.lo.u32 %t, %t, {}, %u;", block.y);
    emit("mov.u32 %u, %tid.x; mad.lo.u32 %local_id, %t, {}, %u;", block.x);
    emit("mov.u32 %u, %ctaid.x; mad.lo.u32 %thread, %u, {}, %local_id;", block.count());
    for (unsigned i = 0; i <= kDeepest; ++i) emit("mov.u32 %k{}, 0;", i);
    for (unsigned i = 0; i < kValues; ++i)
      emit("mov.u32 %v{}, {};", i, pick({"%thread", "%tid.x", "%n", "5", "%tid.y"}));
    for (unsigned i = 0; i < kPredicates; ++i) compare(fmt::format("%p{}", i));
    if (chance(8) && may_read_unwritten_) return;
    for (unsigned offset = 0; offset < 64; offset += 16)
      emit("st.local.v4.u32 [own+{}], {{%v0, %v1, %v2, %v3}};", offset);
    emit("shl.b32 %t, %local_id, 2; FILL: mov.u32 %u, tile; add.u32 %u, %u, %t; st.shared.u32 [%u], %t;");
    emit("add.u32 %t, %t, {}; setp.lt.u32 %q, %t, {}; @%q bra FILL; bar.sync 0;", 4 * block.count(), kTileBytes);
  }

  void compare(const std::string& result) {
    emit("and.b32 %t, {}, {}; setp.{}.s32 {}, %t, {};", source(), pick({"-1", "-1", "1", "7", "63"}),
         pick({"lt", "ge", "ne", "eq"}), result, chance(2) ? uniform() : source());
  }

  void arithmetic() {
    switch (below(8)) {
      case 0: return emit("{}mov.u32 {}, {};", guard(), value(), source());
      case 1:
        return emit("{}{} {}, {}, {};", guard(), pick({"shl.b32", "shr.u32", "shr.s32"}), value(), source(), below(6));
      case 2: return emit("selp.b32 {}, {}, {}, {};", value(), source(), source(), predicate());
      case 3: return compare(predicate());
      case 4:
        return emit("mul.wide.{}32 %a, {}, {}; shr.u64 %a, %a, {}; cvt.u32.u64 {}, %a;", pick({"s", "u"}), source(),
                    uniform(), pick({0, 0, 8, 32}), value());
      case 5: return emit("cvt.rn.f32.s32 %t, {}; fma.rn.f32 %t, %t, %t, %t; sqrt.rn.f32 {}, %t;", source(), value());
      default:
        emit("{}{} {}, {}, {};", guard(),
             pick({"add.s32", "add.s32", "sub.s32", "mul.lo.s32", "and.b32", "or.b32", "xor.b32", "min.s32", "div.s32",
                   "shl.b32"}),
             value(), source(), source());
    }
  }

  /// Leaves in %t an element's number, which is usually below `count`.
  void index(unsigned count) {
    switch (below(6)) {
      case 0: return emit("and.b32 %t, {}, {};", source(), (count / 2) - 1);
      case 1: return emit("and.b32 %t, {}, 15; add.s32 %t, %t, %local_id;", uniform());
      case 2: return emit("and.b32 %t, {}, 15; mad.lo.s32 %t, %tid.y, %t, %tid.x;", uniform());
      case 3: return emit("and.b32 %t, %local_id, {}; mul.lo.s32 %t, %t, {};", pick({3, 15, 31}), pick({1, 2, 3, 5}));
      case 4: return emit("shr.u32 %t, %local_id, {}; xor.b32 %t, %t, {};", below(6), below(4));
      default: return emit("sub.s32 %t, {}, %local_id;", chance(12) ? 20 : 130);
    }
  }

  /// Returns the space to name, and the address register.
  std::pair<const char*, const char*> address(unsigned size, bool writes) {
    const unsigned place = below(5);
    if (place == 0) {
      emit("and.b32 %t, {}, {}; mul.wide.u32 %a, %t, {}; mov.u64 %b, own; add.u64 %a, %a, %b;", source(),
           (32 / size) - 1, size);
      if (chance(2)) return {".local", "%a"};
      emit("cvta.local.u64 %a, %a;");
      return {"", "%a"};
    }
    const bool shared = place <= 2;
    if (writes && !racy_) {
      emit("mov.u32 %t, {}; mul.lo.u32 %t, %t, {};", shared ? "%local_id" : "%thread", shared ? 1 : 16 / size);
    } else {
      index((shared ? kTileBytes : kRandomBufferBytes) / size);
    }
    if (!shared) {
      emit("mul.wide.{}32 %a, %t, {}; add.u64 %a, %a, {};", pick({"s", "u"}), size,
           writes || (racy_ && chance(2)) ? "%scratch" : "%in");
      return {pick({".global", ".global", ""}), "%a"};
    }
    emit("mov.u32 %u, tile; mad.lo.s32 %u, %t, {}, %u;", size);
    if (!chance(4)) return {".shared", "%u"};
    emit("cvt.u64.u32 %a, %u; cvta.shared.u64 %a, %a;");
    return {"", "%a"};
  }

  void access() {
    const bool writes = chance(2);
    const auto [type, size] = pick<std::pair<const char*, unsigned>>({{".u32", 4},
                                                                      {".u32", 4},
                                                                      {".u32", 4},
                                                                      {".s8", 1},
                                                                      {".u16", 2},
                                                                      {".v2.u32", 8},
                                                                      {".v4.u32", 16},
                                                                      {".u64", 8},
                                                                      {".volatile.u32", 4}});
    const auto [space, base] = address(size, writes);
    const std::string when = guard();
    for (unsigned repeat = writes || chance(2) ? 1 : 2; repeat-- > 0;) {
      const unsigned first = below(kValues - 3);
      std::string values = fmt::format("%v{}", first);
      if (size == 8) values = type[1] == 'u' ? "%b" : fmt::format("{{%v{}, %v{}}}", first, first + 1);
      if (size == 16) values = fmt::format("{{%v{}, %v{}, %v{}, %v{}}}", first, first + 1, first + 2, first + 3);
      if (values == "%b") emit("mov.b64 %b, {{{}, {}}};", value(), value());
      if (writes) emit("{}st{}{} [{}], {};", when, space, type, base, values);
      if (!writes) emit("{}ld{}{} {}, [{}+{}];", when, space, type, values, base, repeat * size);
      if (values == "%b") emit("cvt.u32.u64 {}, %b;", value());
    }
  }

  /// Each lane sums its own stretch of the input.
  void walk() {
    const std::string head = label();
    const std::string end = label();
    const std::string sum = value();
    emit("and.b32 %t, {}, 255; and.b32 %u, {}, 7; mul.wide.u32 %a, %t, 4; add.u64 %a, %a, %in;", value(), value());
    emit("setp.eq.u32 %q, %u, 0; @%q bra {}; {}: ld.global.u32 %t, [%a+4]; ld.global.u32 %w, [%a];", end, head);
    if (chance(2)) emit("mul.wide.u32 %b, %t, 4; add.u64 %b, %b, %in; ld.global.u32 %t, [%b];");
    emit("mad.lo.u32 {0}, %t, %w, {0}; add.u64 %a, %a, 8; sub.u32 %u, %u, 1; setp.ne.u32 %q, %u, 0; @%q bra {1}; {2}:",
         sum, head, end);
  }

  void atomic() {
    index(256);
    emit("and.b32 %t, %t, 255; mul.wide.u32 %a, %t, 4; add.u64 %a, %a, %scratch;");
    const std::string operation = pick({"add.u32", "add.u32", "max.s32", "exch.b32", "cas.b32"});
    emit("{}atom.global.{} {}, [%a+{}], {}{};", guard(), operation, value(), kRandomBufferBytes - 1024, source(),
         operation[0] == 'c' ? ", 3" : "");
  }

  void collective(bool together) {
    emit("{}", together && whole_warps_ ? "mov.u32 %w, -1;" : "activemask.b32 %w;");
    if (together && whole_warps_ && chance(2)) emit("and.b32 %w, %laneid, 16; shl.b32 %w, 0xffff, %w;");
    switch (below(5)) {
      case 0: return emit("vote.sync.ballot.b32 {}, {}, %w;", value(), predicate());
      case 1: return emit("vote.sync.{}.pred {}, {}, %w;", pick({"all", "any", "uni"}), predicate(), predicate());
      case 2: return emit("bar.warp.sync %w; redux.sync.add.u32 {}, {}, %w;", value(), value());
      default:
        emit("shfl.sync.{}.b32 {}|{}, {}, {}, {}, %w;", pick({"up", "down", "bfly", "idx"}), value(), predicate(),
             value(), source(), pick({"31", "0", "0x101f"}));
    }
  }

  void branch(unsigned depth, bool together) {
    const std::string other = label();
    const std::string end = label();
    const bool alike = chance(3);
    if (alike) emit("setp.lt.s32 %q, {}, {};", uniform(), uniform());
    if (!alike) compare("%q");
    emit("@{}%q bra {};", pick({"", "!"}), other);
    statements(depth + 1, together && alike, 1 + below(3));
    emit("bra {}; {}:", end, other);
    statements(depth + 1, together && alike, below(3));
    emit("{}:", end);
  }

  void loop(unsigned depth, bool together) {
    const std::string head = label();
    const bool alike = chance(2);
    jumps_.push_back({label(), label()});
    emit("mov.u32 %k{}, 0; {}:", depth, head);
    statements(depth + 1, together && alike, 1 + below(4));
    emit("{}: add.u32 %k{}, %k{}, 1;", jumps_.back()[0], depth, depth);
    emit("and.b32 %t, {}, 5; setp.le.u32 %q, %k{}, %t; @%q bra {};", alike ? "%n" : source(), depth, head);
    emit("{}: mov.u32 %k{}, 0;", jumps_.back()[1], depth);
    jumps_.pop_back();
  }

  /// `together` says that the whole block gets here, so that a barrier is in order.
  void statements(unsigned depth, bool together, unsigned count) {
    while (count-- > 0) {
      const unsigned kind = below(20);
      if (kind < 6) {
        arithmetic();
      } else if (kind < 11) {
        access();
      } else if (kind < 15 && depth < kDeepest) {
        kind < 13 ? branch(depth, together) : loop(depth, together);
      } else if (kind == 15) {
        chance(2) ? atomic() : walk();
      } else if (kind == 16) {
        collective(together);
      } else if (together) {
        emit("bar.sync 0;");
      } else if (!jumps_.empty() && kind == 17) {
        emit("@{} bra {};", predicate(), jumps_.back()[below(2)]);
      } else if (chance(6)) {
        emit("@{} {};", predicate(), pick({"bra DONE", "exit"}));
      }
    }
  }

  std::mt19937_64 random_;
  bool may_read_unwritten_;
  std::string text_;
  unsigned labels_ = 0;
  bool whole_warps_ = false, racy_ = false;
  std::vector<std::array<std::string, 2>> jumps_;  // where `continue` and `break` go
};

}  // namespace

RandomKernel random_kernel(uint64_t seed, bool may_read_unwritten) {
  return Generator(seed, may_read_unwritten).generate();
}

}  // namespace heddle
