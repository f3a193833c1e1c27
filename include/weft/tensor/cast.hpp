#pragma once

#include <concepts>
#include <string_view>

#include "weft/tensor/to_layout.hpp"

namespace weft {
namespace detail {

template <class To, class From>
struct Convert {
  auto operator()(auto x) const {
    if constexpr (std::same_as<To, bool>) {
      return x != 0;
    } else if constexpr (std::same_as<From, bool>) {
      return convert<kernels::LaneOf<To>>(x & 1);
    } else {
      return convert<kernels::LaneOf<To>>(x);
    }
  }
};

template <class To, class From>
struct Cast {
  static constexpr std::string_view name = "cast";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool only_maps = true;
  static constexpr bool runs_on_gpu = true;

  LayoutKind layout;

  DynTensor<To> forward(const DynTensor<From>& x) const { return map<To>(layout, Convert<To, From>{}, x); }

  void backward(InputGrads& result, const DynTensor<To>& grad) const {
    result.set(0, dispatch<DynTensor<From>>(Cast<From, To>{grad.layout()}, grad));
  }
};

}  // namespace detail

/// Each element converted to U, as by static_cast. A tensor that is dense and holds U already is returned as it is.
template <Element U, Element T, LayoutPolicy Layout>
Tensor<U, detail::DenseOf<Layout>> cast(const Tensor<T, Layout>& x) {
  using Result = Tensor<U, detail::DenseOf<Layout>>;
  if constexpr (std::same_as<U, T>) {
    return Result(detail::to_dense(x, detail::kind(x)));
  } else {
    return dispatch<Result>(detail::Cast<U, T>{detail::kind(x)}, x);
  }
}

}  // namespace weft
