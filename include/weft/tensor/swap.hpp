#pragma once

#include <concepts>
#include <string_view>
#include <utility>

#include "weft/tensor/op.hpp"

namespace weft {
namespace detail {

/// Whether a graph that has not been released leads to the tensor, or has saved its memory.
inline bool is_in_graph(const Body& tensor) {
  if (tensor.storage->claims() > 0 || (tensor.leaf_owner && tensor.edge.node->claims() > 0)) return true;
  for (Index k = 0; tensor.wrapped && k < tensor.wrapped->inner.size(); ++k) {
    const Ref<Body>& inner = tensor.wrapped->inner[k].body;
    if (inner && is_in_graph(*inner)) return true;
  }
  return false;
}

/// Throws if new contents for `tensor` would leave a view or a graph behind.
[[gnu::noinline]] inline void check_not_held(std::string_view op, std::string_view name, const Body& tensor) {
  run_pending(op, "gives a tensor other contents");
  if (tensor.claims() > 0) {
    fail(op, {name, " is held by a live view, expected none.\nDrop the view first, or keep a clone() of it."});
  }
  if (is_in_graph(tensor)) {
    fail(op, {name, " is held by a graph that has not been released, expected none.\nRun its backward without ",
              "retain_graph, or drop its results. A gradient made with create_graph holds one too."});
  }
}

/// Exchanges all but the addresses, which is what handles hold.
[[gnu::noinline]] inline void swap_contents(Body& a, Body& b) noexcept {
  std::swap(a.storage, b.storage);
  std::swap(a.offset, b.offset);
  std::swap(a.shape, b.shape);
  std::swap(a.strides, b.strides);
  std::swap(a.layout, b.layout);
  std::swap(a.wrapped, b.wrapped);
  std::swap(a.requires_grad, b.requires_grad);
  std::swap(a.edge, b.edge);
  std::swap(a.leaf_owner, b.leaf_owner);
  std::swap(a.base, b.base);
  std::swap(a.tangents, b.tangents);
}

/// `typed` says that the handles' type fixes the layout.
[[gnu::noinline]] inline void swap_bodies(Body& a, Body& b, bool typed) {
  constexpr std::string_view op = "swap_tensors";
  if (&a == &b) return;
  check_not_held(op, "'a'", a);
  check_not_held(op, "'b'", b);
  // Behind a strided handle may be a tensor that another handle knows to be dense.
  const bool alike = a.layout == b.layout && a.layout != LayoutKind::custom;
  if (!typed && !alike && (a.use_count() > 1 || b.use_count() > 1)) {
    fail(op, {"'a' is ", a.layout, " and 'b' is ", b.layout, ", expected one layout, as other handles rely on it."});
  }
  swap_contents(a, b);
}

}  // namespace detail

/// Exchanges two tensors whole, for every handle to either: shapes, memory, inner tensors, requires_grad, gradients and
/// hooks. Throws if either has a live view, or is held by a graph that has not been released.
template <Element T, LayoutPolicy A, Element U, LayoutPolicy B>
void swap_tensors(const Tensor<T, A>& a, const Tensor<U, B>& b) {
  static_assert(std::same_as<Tensor<T, A>, Tensor<U, B>>,
                "weft::swap_tensors: the tensors need the same element type and layout. Use cast or to_layout first.");
  detail::swap_bodies(detail::body(a), detail::body(b), PackedLayout<A> || WrapperLayout<A>);
}

}  // namespace weft
