#pragma once

#include "weft/tensor/add.hpp"
#include "weft/tensor/to_layout.hpp"

namespace weft::detail {

template <class T>
struct GradientOpsOf {
  static void accumulate(AnyTensor& total, const AnyTensor& term, bool in_place) {
    const DynTensor<T> a(handle(total)), b(handle(term));
    if (body(a).wrapped) {
      total = AnyTensor(body(a).wrapped->add(a, &b));
    } else if (in_place && !may_overlap(body(a), body(b))) {
      body(a).storage->bump_version();
      map_into(a, Add::Formula{}, a, b);
    } else {
      total = dispatch<DynTensor<T>>(Add{dense_kind(a.layout(), b.layout())}, a, b);
    }
  }

  static AnyTensor to_layout(const AnyTensor& gradient, LayoutKind layout, const Strides& strides, bool copy) {
    if (const Ref<Wrapped>& wrapped = body(gradient).wrapped)
      return copy ? AnyTensor(wrapped->add(gradient, nullptr)) : gradient;
    return lay_out(DynTensor<T>(handle(gradient)), layout, strides, copy);
  }
};

template <Floating T>
const GradientOps* gradient_ops() {
  static constexpr GradientOps ops{dtype_of<T>, GradientOpsOf<T>::accumulate, GradientOpsOf<T>::to_layout};
  return &ops;
}

}  // namespace weft::detail
