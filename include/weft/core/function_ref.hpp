#pragma once

#include <type_traits>
#include <utility>

namespace weft::detail {

template <class Signature>
class FunctionRef;

/// A borrowed callable, which lets the function that takes it be compiled once. It must not outlive what it refers to.
template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class F>
  FunctionRef(const F& f)
      : callable_(&f), call_([](const void* callable, Arguments... arguments) -> Result {
          return (*static_cast<const F*>(callable))(static_cast<Arguments&&>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const { return call_(callable_, static_cast<Arguments&&>(arguments)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace weft::detail
