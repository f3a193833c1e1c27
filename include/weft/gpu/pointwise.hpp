#pragma once

#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/core/progression.hpp"
#include "weft/gpu/traced.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {
namespace formulas {

inline constexpr int max_inputs = 4;

/// Runs a function on Traced inputs 0, 1..., and gives the number of its result.
using Trace = int (*)(const void* function);

/// How a formula sees an element. A bool is a mask that is fit to select among values of `bytes` bytes.
template <class T, int bytes>
using Input = Traced<std::conditional_t<std::same_as<T, bool>, MaskLane<bytes>, Compute<T>>>;

template <class... T>
inline constexpr int widest = ((sizeof(T) == 8) || ...)  ? 8
                              : ((sizeof(T) > 1) || ...) ? 4
                                                         : 1;

template <class F>
concept CpuOnly = (F::runs_on_gpu == false);

template <class F, class... X>
concept Traceable = !CpuOnly<F> && requires(const F& f, const X&... x) {
  f(x...).number;
};

template <class F, class Positions, class... X>
struct Tracing {
  static constexpr Trace run = nullptr;
};
template <class F, std::size_t... k, class... X>
requires Traceable<F, X...>
struct Tracing<F, std::index_sequence<k...>, X...> {
  [[gnu::cold]] static int run(const void* function) {
    return (*static_cast<const F*>(function))(X(ValueNumber{k})...).number;
  }
};

/// For out = f(in...). Null if `f` takes only SIMD vectors.
template <class F, class Out, class... In>
inline constexpr Trace trace_of = Tracing<F, std::index_sequence_for<In...>, Input<In, widest<Out, In...>>...>::run;

struct Formula {
  Trace trace;
  const void* function;
};

}  // namespace formulas

struct Pointwise {
  /// out = formula(inputs...) for views of one shape, at any strides. `out` may be an input, but may not overlap one.
  virtual void map(std::string_view op, const formulas::Formula& formula, const View& out, const View* inputs,
                   int count) = 0;
  /// The same for a cast between floating types that are known only at run time.
  virtual void convert(const View& out, const View& input) = 0;
  /// Element k of the contiguous `out` becomes progression(k).
  virtual void tabulate(const View& out, const WholeProgression& progression) = 0;
  virtual void tabulate(const View& out, const RealProgression& progression) = 0;
  /// Reports a fault if any element of the dense bool `mask` is true.
  virtual void refuse_any(std::string_view op, std::string_view message, const View& mask) = 0;

 protected:
  ~Pointwise() = default;
};

}  // namespace weft::detail::gpu
