#include "jit/program.h"

#include <sys/mman.h>

#include <cstring>

#include "support/error.h"

namespace heddle::jit {

Program::Program(Image image, const Kernel& kernel)
    : image_(std::move(image)), entries_(kernel.code.size(), kNone), after_barriers_(entries_) {
  for (uint32_t index = 0; index < image_.checkpoints.size(); ++index) {
    const Checkpoint::Kind kind = image_.checkpoints[index].kind;
    if (kind == Checkpoint::Kind::exit) continue;
    (kind == Checkpoint::Kind::entry ? entries_ : after_barriers_)[groups_of(index)[0].pc] = index;
  }
  const size_t size = image_.code.size();
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  code_ = static_cast<std::byte*>(std::memcpy(pages, image_.code.data(), size));
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0) {
    munmap(pages, size);
    throw Error("this system does not let programs run code that they have made");
  }
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + size);
}

Program::~Program() { munmap(code_, image_.code.size()); }

std::span<const SavedGroup> Program::groups_of(uint32_t checkpoint) const {
  const Checkpoint& place = image_.checkpoints[checkpoint];
  return std::span(image_.groups).subspan(place.first, place.end - place.first);
}

std::span<const Saved> Program::saved_of(const SavedGroup& group) const {
  return std::span(image_.saved).subspan(group.first, group.end - group.first);
}

uint32_t Program::find(Checkpoint::Kind kind, uint32_t pc) const {
  return (kind == Checkpoint::Kind::entry ? entries_ : after_barriers_)[pc];
}

}  // namespace heddle::jit
