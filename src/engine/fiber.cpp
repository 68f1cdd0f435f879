#include "engine/fiber.h"

#include <sanitizer/common_interface_defs.h>
#include <sanitizer/tsan_interface.h>

#include <boost/context/protected_fixedsize_stack.hpp>
#include <mutex>
#include <vector>

#include "support/thread_sanitizer.h"

namespace heddle {
namespace {

namespace context = boost::context;

constexpr bool kHasAsan = __has_feature(address_sanitizer);
// Less than a huge page, so that only the pages in use take memory.
constexpr size_t kStackBytes = size_t{1536} << 10;

/// Mapping a stack and touching its pages costs more than a small launch.
class StackPool {
 public:
  static StackPool& instance() {
    static auto& pool = *new StackPool;  // programs launch kernels from their own destructors
    return pool;
  }
  context::stack_context take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return make_stack();
    const context::stack_context stack = idle_.back();
    idle_.pop_back();
    return stack;
  }
  void give_back(context::stack_context stack) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(stack);
  }

 private:
  /// Stacks that all began at the end of a page would compete for the same few sets of the cache.
  context::stack_context make_stack() {
    context::stack_context stack = context::protected_fixedsize_stack(kStackBytes).allocate();
    const size_t stagger = stacks_made_++ % 32 * 1280;
    stack.sp = static_cast<std::byte*>(stack.sp) - stagger;
    stack.size -= stagger;
    return stack;
  }

  std::mutex mutex_;
  size_t stacks_made_ = 0;
  std::vector<context::stack_context> idle_;
};

struct BorrowedStack {
  context::stack_context stack;
  context::stack_context allocate() const { return stack; }
  void deallocate(context::stack_context& /*stack*/) const {}
};

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : stack_(StackPool::instance().take()),
      inside_(std::allocator_arg, BorrowedStack{stack_}, [this, body = std::move(body)](context::fiber&& outside) {
        outside_ = std::move(outside);
        enter();
        body();
        has_ended_ = true;
        leave();
        return std::move(outside_);
      }) {
  if constexpr (tsan::kEnabled) tsan_fiber_ = __tsan_create_fiber(0);
}

Fiber::~Fiber() {
  inside_ = {};
  StackPool::instance().give_back(stack_);
  if constexpr (tsan::kEnabled) __tsan_destroy_fiber(tsan_fiber_);
}

void Fiber::resume() {
  void* outer_fake_stack = nullptr;
  if constexpr (kHasAsan)
    __sanitizer_start_switch_fiber(&outer_fake_stack, static_cast<char*>(stack_.sp) - stack_.size, stack_.size);
  if constexpr (tsan::kEnabled) {
    outer_tsan_fiber_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(tsan_fiber_, 0);
  }
  inside_ = std::move(inside_).resume();
  if constexpr (tsan::kEnabled) __tsan_switch_to_fiber(outer_tsan_fiber_, 0);
  if constexpr (kHasAsan) __sanitizer_finish_switch_fiber(outer_fake_stack, nullptr, nullptr);
}

void Fiber::suspend() {
  leave();
  outside_ = std::move(outside_).resume();
  enter();
}

void Fiber::enter() {
  if constexpr (kHasAsan) __sanitizer_finish_switch_fiber(fake_stack_, &outer_stack_, &outer_stack_size_);
}

void Fiber::leave() {
  // The frames that end a fiber may lie on its fake stack, so that is kept even then.
  if constexpr (kHasAsan) __sanitizer_start_switch_fiber(&fake_stack_, outer_stack_, outer_stack_size_);
}

}  // namespace heddle
