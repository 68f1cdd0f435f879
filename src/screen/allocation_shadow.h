// What all the blocks of a launch have done to one allocation. There is a bitmap, called a plane, for each use and
// granule size.
//
// When a block ends, it marks each byte that it has touched, once. So if a byte is in two planes that clash, or is
// marked as written twice, then two blocks have touched it, and there is no need to record which. After the launch, a
// sweep over the planes finds those bytes. The planes also give the launch's footprint.
//
// Some accesses skip the block's own records and mark a plane at once: those to an array with one role (attempt.h), and
// those that no barrier can order, such as read-only loads.
//
// Workers that mark the same words would keep taking them from each other's caches. So for uses where a second mark
// means nothing, each worker has its own copy of the plane if memory allows. The sweep merges the copies.
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "screen/footprint.h"
#include "screen/undo_log.h"
#include "screen/use.h"
#include "support/zeroed_memory.h"

namespace heddle {
class Suspects;
}

namespace heddle::screen {

constexpr unsigned kShifts = 5, kPlanes = kUses * kShifts;
/// A granule has `1 << shift` bytes; for a strong use that is the element size.
constexpr unsigned plane_number(unsigned use, unsigned shift) { return (use * kShifts) + shift; }
constexpr unsigned shift_of_plane(unsigned plane) { return plane % kShifts; }
constexpr unsigned use_of_plane(unsigned plane) { return plane / kShifts; }

constexpr unsigned kMostCopies = 32, kCopyNotes = 31;
static_assert(kPlanes <= kCopyNotes && kCopyNotes + kMostCopies < 64);
/// Each page has a note of the planes and copies that have marks there, so that the sweep can skip the others. This
/// gives the two bits for one plane and one copy of it. Copy 0 is the plane itself.
constexpr uint64_t note_for(unsigned plane, unsigned copy = 0) {
  return (uint64_t{1} << plane) | (uint64_t{1} << (kCopyNotes + copy));
}

/// It stays with the allocation, and is blank between launches. Workers may mark and save at once.
class AllocationShadow final : public Allocation::Attachment {
 public:
  explicit AllocationShadow(Allocation& allocation);

  /// A plane's bitmap; 8 bytes may be read from any position.
  uint64_t* words(unsigned plane) {
    uint64_t* words = planes_[plane].load(std::memory_order_acquire);
    return words != nullptr ? words : create_plane(plane);
  }
  /// Numbered from 1 to kMostCopies, and like `words`.
  uint64_t* copy_of(unsigned plane, unsigned copy);
  /// Returns the granules that are now written twice.
  uint64_t mark_word(unsigned plane, uint64_t index, uint64_t bits);
  /// Returns whether any granule is now written twice.
  bool mark(Use use, unsigned shift, uint64_t line, LineMask granules);
  /// A page must be noted before it is marked through `words` or `copy_of`. For writes, it must be saved before it is
  /// noted.
  bool is_noted(uint64_t page, uint64_t note) const {
    return (~std::atomic_ref(page_notes_[page]).load(std::memory_order_acquire) & note) == 0;
  }
  void note_page(uint64_t page, uint64_t note) {
    if (!is_noted(page, note)) add_page(page, note);
  }
  /// Puts the page into the undo log, unless it is there. To be called before each write.
  void save(uint64_t page, UndoLog& log) {
    const SavedPage* saved = std::atomic_ref(saved_[page]).load(std::memory_order_acquire);
    if (saved == nullptr || saved == &kBeingSaved) save_page(page, log);
  }

  /// The allocation may not have just one role. See attempt.h.
  void doubt_guess();

  // These are for one thread, after the workers have stopped.
  /// Reads the planes and clears them, with up to `threads` threads.
  AllocationUse sweep(Suspects& suspects, std::vector<Signal>& signals, size_t threads);
  void roll_back(const AllocationUse& use, size_t threads) const;
  /// Forgets the saved pages.
  void end_attempt();

  Allocation& allocation;
  /// See attempt.h.
  struct Guess {
    std::atomic<bool>* attempt_flag = nullptr;  // set while an attempt has this allocation in its list
    uint32_t first_pc = 0;
    bool needs_threads = false;  // the guess is not made, so accesses go through the blocks' own records
    std::atomic<bool> doubted = false;
    /// Counts the bytes of weak writes, so that the sweep notices two workers marking one byte at the same moment.
    uint64_t bytes_written = 0;
  } guess;

 private:
  static constexpr unsigned kPagesPerGroup = 64;
  static constexpr SavedPage kBeingSaved{};

  struct Copy {
    unsigned plane, number;
    Zeroed<uint64_t> words;
  };

  Zeroed<uint64_t> blank_plane(unsigned plane) const;
  uint64_t* create_plane(unsigned plane);
  void add_page(uint64_t page, uint64_t note);
  void fold_copies(uint64_t page, uint64_t notes);
  void note_group(uint64_t group);
  void save_page(uint64_t page, UndoLog& log);
  std::span<uint64_t> words_of(unsigned plane, uint64_t page) const;
  void sweep_groups(std::span<const uint64_t> groups, AllocationUse& use, Suspects& suspects,
                    std::vector<Signal>& signals);
  void compare_bytes_written(const AllocationUse& use, Suspects& suspects);
  void find_clashes(uint64_t page, uint32_t planes, Suspects& suspects);
  void find_signals(uint64_t page, unsigned plane, std::vector<Signal>& signals) const;
  void list_ranges(uint64_t page, unsigned plane, std::vector<ByteRange>& ranges) const;

  uint64_t pages_;
  std::array<std::atomic<uint64_t*>, kPlanes> planes_{};
  Zeroed<uint64_t> page_notes_;  // by page, the planes and the copies that may have marks there
  Zeroed<const SavedPage*> saved_;
  Zeroed<bool> group_touched_;

  std::mutex mutex_;
  std::vector<Zeroed<uint64_t>> plane_storage_;
  std::vector<Copy> copies_;
  std::vector<uint64_t> groups_;  // those touched
};

}  // namespace heddle::screen
