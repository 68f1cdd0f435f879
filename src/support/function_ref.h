#pragma once

namespace heddle {

/// A reference to a callable that takes and returns nothing. Unlike std::function, it never allocates.
class FunctionRef {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target) { (*static_cast<const Callable*>(target))(); }) {}
  void operator()() const { call_(callable_); }

 private:
  const void* callable_;
  void (*call_)(const void*);
};

}  // namespace heddle
