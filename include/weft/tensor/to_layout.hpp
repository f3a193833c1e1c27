#pragma once

#include <concepts>
#include <string_view>

#include "weft/tensor/dispatch.hpp"

namespace weft {
namespace detail {

struct ToLayout {
  static constexpr std::string_view name = "to_layout";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool only_copies = true;
  static constexpr bool runs_on_gpu = true;

  LayoutKind layout;
  Strides strides;
  bool always_copy;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(rearranged(body(x)));
  }

  /// Any dense layout will do for a gradient, so it goes on as it came.
  void backward(InputGrads& result, const auto& grad) const { result.set(0, grad); }

  [[gnu::noinline]] Ref<Body> rearranged(Body& source) const {
    const bool in_place = same_addresses(source.shape, source.strides, strides);
    if (in_place && !always_copy) return view_of(source, source.shape, strides, layout);
    if (!in_place && !always_copy) count_layout_copy(source);
    Ref<Body> result = allocate(source.dtype, source.shape, layout, strides, device_of(source));
    copy_elements(*result, source);
    return result;
  }
};

template <class T>
[[gnu::noinline]] DynTensor<T> lay_out(const DynTensor<T>& x, LayoutKind layout, const Strides& strides, bool copy) {
  if (!copy && x.layout() == layout && (is_dense(layout) || x.strides() == strides)) return x;
  return dispatch<DynTensor<T>>(ToLayout{layout, strides, copy}, x);
}

/// to_layout with a run-time layout: channels-last if `layout` is, else contiguous. A wrapper is left as it is.
template <class T, class L>
auto to_dense(const Tensor<T, L>& x, [[maybe_unused]] LayoutKind layout) {
  if constexpr (WrappedResults<L>) {
    return x;
  } else {
    return lay_out<T>(to_layout<any_layout>(x), dense_kind(layout), dense_strides(layout, x.shape()), false);
  }
}

// Defined in wrapper_conversion.hpp.
template <class S, class T>
Tensor<T, wrapper<S>> wrap_plain(const DynTensor<T>& x);
template <class T, class S>
DynTensor<T> plain_value(const Tensor<T, wrapper<S>>& x);

/// The layout of a copy of a tensor in layout L.
template <class L>
using CopyOf = std::conditional_t<PackedLayout<L>, L, DenseOf<L>>;

}  // namespace detail

/// `x` in layout To. It is copied only if its elements lie differently. Into and out of a wrapper, this is the
/// subclass's from_plain and to_plain.
template <LayoutPolicy To, Element T, LayoutPolicy From>
Tensor<T, To> to_layout(const Tensor<T, From>& x) {
  if constexpr (std::same_as<To, From> || detail::Forgets<From, To>) {
    return x;
  } else if constexpr (WrapperLayout<From>) {
    return to_layout<To>(detail::plain_value(x));
  } else if constexpr (WrapperLayout<To>) {
    return detail::wrap_plain<typename To::subclass, T>(x);
  } else {
    return Tensor<T, To>(detail::lay_out<T>(x, detail::kind_of<To>, To::strides(x.shape()), false));
  }
}

/// `x` in the layout of `like`.
template <Element U, LayoutPolicy To, Element T, LayoutPolicy From>
Tensor<T, To> to_layout_of([[maybe_unused]] const Tensor<U, To>& like, const Tensor<T, From>& x) {
  if constexpr (std::same_as<To, any_layout>) {
    return detail::to_dense(x, like.layout());
  } else {
    return to_layout<To>(x);
  }
}

/// A copy with memory of its own, through which gradients flow. The copy of a strided view is contiguous.
template <Element T, LayoutPolicy Layout>
Tensor<T, detail::CopyOf<Layout>> clone(const Tensor<T, Layout>& x) {
  const LayoutKind layout = PackedLayout<Layout> ? detail::kind(x) : detail::dense_kind(detail::kind(x));
  const Strides strides = PackedLayout<Layout> ? x.strides() : detail::dense_strides(layout, x.shape());
  return Tensor<T, detail::CopyOf<Layout>>(detail::lay_out<T>(x, layout, strides, true));
}

/// Calls `f` with `x` as a Tensor<T, contiguous> or a Tensor<T, channels_last>, copying it if it is neither. Only the
/// layouts that `x` can have are compiled. This is the way into a layout-sensitive op.
template <Element T, LayoutPolicy Layout, class F>
auto visit_dense(const Tensor<T, Layout>& x, const F& f) {
  if constexpr (WrapperLayout<Layout>) {
    return f(x);
  } else if constexpr (std::same_as<Layout, any_layout>) {
    using Contiguous = decltype(f(Tensor<T>()));
    using Result = std::conditional_t<std::same_as<Contiguous, decltype(f(Tensor<T, channels_last>()))>, Contiguous,
                                      typename detail::Bundle<Contiguous>::template In<any_layout>>;
    if (x.layout() == LayoutKind::channels_last) return detail::retype<Result>(f(Tensor<T, channels_last>(x)));
    return detail::retype<Result>(f(to_layout<contiguous>(x)));
  } else {
    return f(to_layout<detail::DenseOf<Layout>>(x));
  }
}

namespace detail {

/// The type in which an op's public function keeps a tensor between steps: a wrapper as it is, and else a DynTensor.
template <class T, class... Layouts>
using DynOf = Tensor<T, WrapperOr<any_layout, Layouts...>>;

template <class T, class L>
DynOf<T, L> erased(const Tensor<T, L>& x) {
  return x.defined() ? to_layout<WrapperOr<any_layout, L>>(x) : DynOf<T, L>();
}

/// For an operand on its way to dispatch. Unlike erased(), it leaves a wrapper with plain results for its rule to
/// decode.
template <class L>
using OperandLayout = std::conditional_t<WrapperLayout<L>, L, any_layout>;

template <class T, class L>
Tensor<T, OperandLayout<L>> as_operand(const Tensor<T, L>& x) {
  return x;
}

/// A result in `Layout`, unless one of the `Others`, such as a weight, is a wrapper whose results are wrappers.
template <class T, class Layout, class... Others>
using ResultOf = Tensor<T, WrapperOr<Layout, Layout, typename Others::layout_type...>>;

/// For checks that read elements: calls `f` with `x` if it is plain, and else with each plain tensor of its values.
template <class T, class F>
void for_each_plain(const TensorBase& x, const F& f) {
  const Ref<Wrapped>& wrapped = body(x).wrapped;
  if (!wrapped || wrapped->plain_results) return f(DynTensor<T>(wrapped ? wrapped->to_plain() : handle(x)));
  for (const InnerTensor& inner : wrapped->inner) {
    if (inner.holds_values && inner.body) for_each_plain<T>(AnyTensor(inner.body), f);
  }
}

/// Whether a tensor of one element is not zero, in any of its parts.
template <class T, class L>
bool is_set_anywhere(const Tensor<T, L>& x) {
  bool found = false;
  for_each_plain<T>(x, [&](const DynTensor<T>& part) { found |= part.item() != 0; });
  return found;
}

}  // namespace detail

template <class X>
typename detail::Bundle<X>::template In<contiguous> detail::contiguous_bundle(const X& bundle) {
  const Array<AnyTensor> list = flatten_bundle(bundle);
  Index next = 0;
  Bundle<X>::each(
      bundle, [&](const auto& x) { list[next++] = x.defined() ? AnyTensor(to_layout<contiguous>(x)) : AnyTensor(); });
  return read_bundle<typename Bundle<X>::template In<contiguous>>(list.begin(), list.size());
}

}  // namespace weft
