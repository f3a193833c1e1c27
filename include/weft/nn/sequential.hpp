#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/tensor/tensor.hpp"

namespace weft {
namespace detail {

/// A copy of `x`, or for a Parameter, which has none, a handle to it.
template <class X>
auto pass_on(const X& x) {
  if constexpr (TensorLike<X>) {
    return Tensor<typename X::value_type, typename X::layout_type>(x);
  } else {
    return x;
  }
}

/// One layer, held as a member. std::tuple would make an empty layer a base class, which confuses nested ones.
template <std::size_t k, class Layer>
struct Stage {
  Layer layer;
};

template <class Positions, class... Layers>
struct Stages;
template <std::size_t... k, class... Layers>
struct Stages<std::index_sequence<k...>, Layers...> : Stage<k, Layers>... {};

}  // namespace detail

namespace nn {

struct Identity {
  auto operator()(const auto& x) const { return detail::pass_on(x); }
};

/// Applies its layers in turn. A layer is any module or function, such as a lambda or another Sequential, and each may
/// give a different type. The layers are named "0", "1"...
///
///     nn::Sequential mlp{nn::Linear<float>{4, 8}, nn::ReLU{}, [](const auto& x) { return x * 2; }};
///     nn::Sequential<nn::Linear<P>, nn::ReLU> as_member{{4, 8}, {}};
template <class... Layers>
class Sequential {
 public:
  Sequential(Layers... layers) : stages_{{std::move(layers)}...} {}

  /// Layer number `k`.
  template <std::size_t k>
  auto& get() {
    return static_cast<detail::Stage<k, LayerAt<k>>&>(stages_).layer;
  }
  template <std::size_t k>
  const auto& get() const {
    return static_cast<const detail::Stage<k, LayerAt<k>>&>(stages_).layer;
  }

  auto operator()(const auto& x) const { return apply_from<0>(detail::pass_on(x)); }

 private:
  template <std::size_t k>
  using LayerAt = std::tuple_element_t<k, std::tuple<Layers...>>;

  template <std::size_t k>
  auto apply_from(auto x) const {
    if constexpr (k == sizeof...(Layers)) {
      return x;
    } else {
      // In two statements, so that each input is released before the layers after it run.
      auto y = get<k>()(decltype(x)(std::move(x)));
      return apply_from<k + 1>(std::move(y));
    }
  }

  detail::Stages<std::index_sequence_for<Layers...>, Layers...> stages_;
};

template <std::size_t k, class... Layers>
auto& get(Sequential<Layers...>& sequential) {
  return sequential.template get<k>();
}
template <std::size_t k, class... Layers>
const auto& get(const Sequential<Layers...>& sequential) {
  return sequential.template get<k>();
}

}  // namespace nn
}  // namespace weft

template <class... Layers>
struct std::tuple_size<weft::nn::Sequential<Layers...>> : std::tuple_size<std::tuple<Layers...>> {};
template <std::size_t k, class... Layers>
struct std::tuple_element<k, weft::nn::Sequential<Layers...>> : std::tuple_element<k, std::tuple<Layers...>> {};
