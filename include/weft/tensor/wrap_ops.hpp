#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/tensor/cast.hpp"
#include "weft/tensor/wrapped.hpp"

// The ops that take gradients into and out of a wrapper. They know its element type, but not its subclass.
namespace weft::detail {

/// Between the two ops below, a DynTensor may hold a wrapper. It goes nowhere else.
template <class T>
using Opaque = std::vector<DynTensor<T>>;

struct Unwrap;

/// Puts tensors in the places of a wrapper's values.
struct Wrap {
  static constexpr std::string_view name = "wrap";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool only_maps = true;
  static constexpr bool runs_on_gpu = true;

  /// A hollow one, for the attributes and the other inner tensors.
  Ref<Body> like;

  template <class T>
  DynTensor<T> forward(const Opaque<T>& values) const {
    auto next = values.begin();
    return DynTensor<T>(map_inner(*like->wrapped, [&](const InnerTensor& inner) {
      return inner.holds_values ? detached(body(*next++)) : inner.body;
    }));
  }

  template <class T, class Inverse = Unwrap>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    Index k = 0;
    for (const DynTensor<T>& part : dispatch<Opaque<T>>(Inverse{like}, grad)) result.set(k++, part);
  }
};

struct Unwrap {
  static constexpr std::string_view name = "unwrap";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool only_maps = true;
  static constexpr bool runs_on_gpu = true;

  Ref<Body> like;

  template <class T>
  Opaque<T> forward(const DynTensor<T>& x) const {
    Opaque<T> values;
    for (const InnerTensor& inner : body(x).wrapped->inner) {
      if (inner.holds_values && inner.body) values.push_back(DynTensor<T>(detached(*inner.body)));
    }
    return values;
  }

  template <class T>
  void backward(InputGrads& result, const Opaque<T>& grads) const {
    result.set(0, dispatch<DynTensor<T>>(Wrap{like}, grads));
  }
};

/// Goes to or from a wrapper whose gradient is plain, and hands that gradient straight through.
template <class To, class From>
struct Recode {
  static constexpr std::string_view name = "recode";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool only_maps = true;
  static constexpr bool runs_on_gpu = true;

  /// Only called by forward, so it need not outlive the call.
  FunctionRef<Ref<Body>()> recoded;

  DynTensor<To> forward(const DynTensor<From>& /*x*/) const { return DynTensor<To>(recoded()); }
  void backward(InputGrads& result, const DynTensor<To>& grad) const { result.set(0, cast<From>(grad)); }
};

template <class To, class From, class L>
Ref<Body> recode(const Tensor<From, L>& x, FunctionRef<Ref<Body>()> recoded) {
  return handle(dispatch<DynTensor<To>>(Recode<To, From>{recoded}, DynTensor<From>(handle(x))));
}

template <class T>
[[gnu::noinline]] Opaque<T> values_inside(const TensorBase& x) {
  const bool recorded = is_differentiating() && (x.requires_grad() || body(x).tangents);
  return dispatch<Opaque<T>>(Unwrap{recorded ? hollow_zeros(body(x), Like::gradient) : Ref<Body>()},
                             DynTensor<T>(handle(x)));
}

template <class T>
[[gnu::noinline]] Ref<Body> wrap_values(const Body& like, const Opaque<T>& values) {
  return handle(dispatch<DynTensor<T>>(Wrap{hollow_zeros(like, Like::tensor)}, values));
}

}  // namespace weft::detail
