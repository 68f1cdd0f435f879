// From races to findings: one for each pair of instructions and cause.
#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <set>

#include "check/order/orderings.h"
#include "check/races/diagnosis.h"
#include "check/races/race.h"
#include "engine/exemptions.h"
#include "session/finding.h"

namespace heddle {

class RaceFindings {
 public:
  /// An error that a pass has found, and does not look closely enough to explain.
  struct Accusation {
    Diagnosis::Span span;
    uint32_t earlier_block;          // as numbered in Diagnosis::traced
    std::array<uint64_t, 2> blocks;  // in the grid
  };

  RaceFindings(const Launch& launch, const Orderings& orderings, Diagnosis& diagnosis);

  bool traces(uint32_t block) const { return !diagnosis_.traced || diagnosis_.traced->contains(block); }
  void start_block(const Block& block);
  void note_fence(const Warp& warp, const Instruction& fence);
  void note_access(const Access& access);
  /// Before a store takes effect on these bytes of a line; after an atomic has.
  void note_write(const Access& access, uint64_t line, LineBytes bytes);
  void add(const Race& race);
  void confirm(OriginId origin);

  void note_poll(const Access& access);
  /// Whether these two instructions have raced so often that more would tell nothing.
  bool has_enough(uint32_t pc, uint32_t other_pc) const {
    return !enough_.empty() && enough_.contains(std::minmax(pc, other_pc));
  }

  /// Whether that holds for this weak access and every instruction that it could race with.
  bool is_spent(uint32_t pc) const { return !rivals_left_.empty() && rivals_left_[pc] == 0; }

  const std::optional<Accusation>& accusation() const { return accusation_; }
  const std::atomic<bool>& wants_closer_look() const { return wants_closer_look_; }
  /// Deepens the diagnosis if that is wanted, and returns whether it was.
  bool look_closer();
  /// Once the pass is over. If true, the diagnosis has been brought up to date for another.
  bool needs_another_pass();
  std::vector<Finding> take();

 private:
  struct Verdict {
    Cause cause;
    Severity severity = Severity::error;
  };
  struct Pair {
    Finding finding;
    uint32_t load = kNone;  // the pc whose use is in doubt
    bool is_between_blocks = false;
  };
  /// Races of one pair of instructions that could not be judged, since their earlier blocks were not traced.
  struct Unjudged {
    uint32_t first_block = 0;
    uint64_t count = 0;
  };
  using Span = Diagnosis::Span;
  /// The latest synchronization of a warp, to point at in a report.
  struct Recent {
    uint32_t read = kNone, narrow_fence = kNone;    // pcs
    uint32_t signal = kNone, signal_fence = kNone;  // the write that it read, and the narrow fence before that
  };
  /// What the latest stores to a line overwrote, which a load would have seen had it gone first.
  struct Replaced {
    LineBytes known = 0, undefined = 0;
    std::array<std::byte, kLineBytes> bytes;
  };

  void note_signals(const Access& access);
  bool is_harmless(const Race& race);
  bool is_mere_hint(const Race& race);
  Verdict judge(const Race& race);
  // In async_races.cpp:
  static bool is_async(const Race& race);
  Verdict judge_async(const Race& race) const;
  Verdict judge_unfenced(const Race& race) const;
  void describe_async(Finding& finding, const Race& race) const;
  // In tensor_races.cpp:
  bool is_harmless_in_tensor_memory(const Race& race) const;
  Verdict judge_in_tensor_memory(const Race& race) const;
  static void describe_in_tensor_memory(Finding& finding, const Race& race);

  Verdict judge_unordered(const Race& race, std::optional<Cure> cure) const;
  bool exempts_both(Exemption exemption, const Race& race) const;
  Finding describe(const Race& race, Verdict verdict) const;
  void add_synchronization(Finding& finding, const Race& race) const;
  void add_values_at_load(Finding& finding, const Race& race) const;
  void add_judged(const Race& race, Span span, Verdict verdict);
  void add_sampled(Span span, const Finding& sample);
  void note_enough(Span span);
  bool is_certain(const Pair& pair) const { return pair.load == kNone || diagnosis_.used.contains(pair.load); }
  // In diagnosis.cpp:
  uint32_t doubt(const Race& race);
  /// The error that speaks for unjudged races, if there is one. A certain one is preferred.
  Pair* traced_error_for(const Span& span);
  bool trace_more();
  bool follow_doubts();

  const Launch& launch_;
  const Orderings& orderings_;
  Diagnosis& diagnosis_;
  bool has_wgmma_ = uses_wgmma(*launch_.kernel);
  std::map<std::tuple<uint32_t, uint32_t, Cause>, Pair> pairs_;
  std::map<Span, Unjudged> unjudged_;
  std::optional<Accusation> accusation_;
  std::map<Diagnosis::Load, uint32_t> doubted_;
  std::map<uint32_t, size_t> doubts_by_pc_;
  std::unordered_map<const std::byte*, Replaced> replaced_;
  std::set<std::pair<uint32_t, uint32_t>> enough_;
  std::vector<uint32_t> rivals_left_;  // by pc, once there is enough of anything
  std::atomic<bool> wants_closer_look_ = false;
  bool has_volatile_stores_;
  std::set<Diagnosis::Word> accused_;  // of volatile stores that collide
  bool accused_wrongly_ = false;
  std::map<std::pair<const std::byte*, uint32_t>, std::array<std::byte, 8>> hints_;  // by word and its block, if shared
  bool confirmed_more_ = false;
  LaneMask collided_ = 0;  // lanes of the store in progress
  Exemptions exemptions_{*launch_.kernel};
  std::vector<std::array<Recent, kMaxWarpsPerBlock>> recent_;  // by Block::serial
  /// By word: the pc of the latest strong write, and of its warp's narrow fence.
  boost::unordered_flat_map<const std::byte*, std::pair<uint32_t, uint32_t>> signals_;
};

}  // namespace heddle
