#pragma once

#include <type_traits>
#include <utility>

namespace treadle {

template <class Signature>
class FunctionRef;

// A callable, borrowed for the length of a call. Unlike std::function it never allocates.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class F>
    requires std::is_invocable_r_v<Result, const F&, Args...>
  FunctionRef(const F& callable)  // NOLINT(google-explicit-constructor): stands in for a lambda
      : callable_(&callable), call_([](const void* f, Args... args) -> Result {
          return (*static_cast<const F*>(f))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

  const void* object() const { return callable_; }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace treadle
