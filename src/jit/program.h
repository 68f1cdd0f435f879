// An image made ready to run.
#pragma once

#include <span>

#include "jit/abi.h"
#include "jit/image.h"

namespace heddle::jit {

class Program {
 public:
  /// Throws Error.
  Program(Image image, const Kernel& kernel);
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  const Image& image() const { return image_; }
  Entry entry() const { return reinterpret_cast<Entry>(code_ + image_.entry); }
  std::span<const SavedGroup> groups_of(uint32_t checkpoint) const;
  std::span<const Saved> saved_of(const SavedGroup& group) const;
  /// The checkpoint of this kind at a pc, or kNone.
  uint32_t find(Checkpoint::Kind kind, uint32_t pc) const;

 private:
  Image image_;
  std::byte* code_ = nullptr;
  std::vector<uint32_t> entries_, after_barriers_;  // checkpoints, by pc
};

}  // namespace heddle::jit
