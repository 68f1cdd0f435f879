#pragma once

#include <bit>
#include <boost/container/small_vector.hpp>
#include <cstdint>

namespace heddle::explore {

/// A set of small numbers. It allocates nothing while they are below 64.
class IndexSet {
 public:
  bool has(unsigned index) const { return ((word(index / 64) >> (index % 64)) & 1) != 0; }
  void add(unsigned index) {
    if (index / 64 >= words_.size()) words_.resize((index / 64) + 1);
    words_[index / 64] |= uint64_t{1} << (index % 64);
  }
  void add(const IndexSet& other) {
    if (other.words_.size() > words_.size()) words_.resize(other.words_.size());
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }
  bool meets(const IndexSet& other) const {
    for (size_t i = 0; i < words_.size(); ++i) {
      if ((words_[i] & other.word(i)) != 0) return true;
    }
    return false;
  }
  bool operator==(const IndexSet&) const = default;
  bool empty() const { return words_.empty(); }

  template <class Visit>
  void each(Visit visit) const {
    for (size_t i = 0; i < words_.size(); ++i) {
      for (uint64_t rest = words_[i]; rest != 0; rest &= rest - 1)
        visit(static_cast<unsigned>((i * 64) + std::countr_zero(rest)));
    }
  }

 private:
  uint64_t word(size_t index) const { return index < words_.size() ? words_[index] : 0; }

  boost::container::small_vector<uint64_t, 1> words_;  // the last is never 0
};

}  // namespace heddle::explore
