#pragma once

#include <array>
#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <vector>

#include "weft/ops/operands.hpp"
#include "weft/ops/slice.hpp"

// Joining tensors along an axis. The parts come in braces, or in a std::vector, std::array or std::tuple. Where their
// layouts differ, a tuple gives a static layout; braces give a DynTensor, and need `cat<T>` unless T is float.
namespace weft {
namespace detail {

struct Cat {
  static constexpr std::string_view name = "cat";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;

  /// Where each part goes.
  std::vector<Window> windows;
  Shape shape;
  LayoutKind layout;

  template <class T>
  DynTensor<T> forward(const std::vector<DynTensor<T>>& parts) const {
    DynTensor<T> whole = fresh<T>(shape, layout);
    for (std::size_t k = 0; k < parts.size(); ++k) copy_elements(*windows[k].view(body(whole)), body(parts[k]));
    return whole;
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    for (Index k = 0; k < static_cast<Index>(windows.size()); ++k) {
      if (result.needs(k)) result.set(k, dispatch<DynTensor<T>>(SliceOp{windows[k]}, grad));
    }
  }

  /// With `stacks`, each part is one position of a new axis.
  [[gnu::noinline]] void append(const Shape& part, Index axis, bool stacks) {
    const std::string_view op = stacks ? "stack" : "cat";
    const int along = stacks ? wrap_axis(op, axis, part.rank() + 1) : existing_axis(op, part, axis);
    const Shape empty = stacks ? part.inserted(along, 0) : part.with(along, 0);
    if (windows.empty()) shape = empty;
    if (shape.rank() != empty.rank() || shape.with(along, 0) != empty) {
      const Window& first = windows[0];
      fail(op, {"part ", windows.size(), " has shape ", part, ", expected that of part 0, ",
                stacks ? shape.erased(first.axis) : shape.with(first.axis, first.length),
                stacks ? "." : ", in all but the axis that is joined."});
    }
    windows.push_back({along, shape[along], stacks ? 1 : part[along], 1, stacks});
    shape[along] += windows.back().length;
  }
};

template <class T, class L>
[[gnu::noinline]] DynOf<T, L> join(const std::vector<Tensor<T, L>>& parts, Index axis, bool stacks, LayoutKind layout) {
  if (parts.empty()) fail(stacks ? "stack" : "cat", {"got no tensors, expected at least one."});
  Cat op{{}, {}, layout};
  for (const Tensor<T, L>& part : parts) op.append(part.shape(), axis, stacks);
  return dispatch<DynTensor<T>>(op, parts);
}

template <class Parts>
struct JoinedLayout;
template <class X>
struct JoinedLayout<std::vector<X>> {
  using element = typename X::value_type;
  using type = DenseOf<typename X::layout_type>;
  using operand = OperandLayout<typename X::layout_type>;
  static constexpr bool require_alike() { return true; }
};
template <class... X>
struct JoinedLayout<std::tuple<X...>> {
  using element = ElementAmong<std::remove_cvref_t<X>...>;
  using type = DenseOf<typename std::remove_cvref_t<X>::layout_type...>;
  /// The op takes a list of one type, so plain parts among wrappers are wrapped.
  using operand = WrapperOr<any_layout, type>;
  static constexpr bool require_alike() {
    return require_same_elements<typename std::remove_cvref_t<X>::value_type...>();
  }
};

template <bool stacks, class Parts>
auto join_bundle(const Parts& parts, Index axis) {
  using T = typename JoinedLayout<Parts>::element;
  using Layout = typename JoinedLayout<Parts>::type;
  using Operand = typename JoinedLayout<Parts>::operand;
  std::vector<Tensor<T, Operand>> list;
  LayoutKind layout = LayoutKind::contiguous;
  if constexpr (JoinedLayout<Parts>::require_alike()) {
    Bundle<Parts>::each(parts, [&](const auto& part) {
      list.push_back(to_layout<Operand>(part));
      if (!stacks) layout = dense_kind(layout, kind(part));
    });
  }
  return Tensor<T, std::conditional_t<stacks, StaticOr<contiguous, Layout>, Layout>>(join(list, axis, stacks, layout));
}

template <class Parts>
concept TensorList = requires {
  typename JoinedLayout<Parts>::element;
};

/// An item of a list in braces whose layouts differ.
template <class T>
struct MixedPart {
  template <class L>
  MixedPart(const Tensor<T, L>& x) : tensor(x), layout(kind(x)) {}
  template <class U, class L>
  MixedPart(const Tensor<U, L>&) = delete;  // cast the parts to one element type, and name it as in cat<double>

  DynTensor<T> tensor;
  LayoutKind layout;
};

template <class T>
DynTensor<T> join_mixed(std::initializer_list<MixedPart<T>> parts, Index axis, bool stacks) {
  std::vector<DynTensor<T>> list;
  LayoutKind layout = LayoutKind::contiguous;
  for (const MixedPart<T>& part : parts) {
    list.push_back(part.tensor);
    if (!stacks) layout = dense_kind(layout, part.layout);
  }
  return join(list, axis, stacks, layout);
}

}  // namespace detail

/// The parts one after another along `axis`. The result is channels-last if any part is.
template <detail::TensorList Parts>
auto cat(const Parts& parts, Index axis = 0) {
  return detail::join_bundle<false>(parts, axis);
}
template <Element T, LayoutPolicy Layout>
auto cat(std::initializer_list<Tensor<T, Layout>> parts, Index axis = 0) {
  return cat(std::vector(parts), axis);
}
template <TensorLike X, std::size_t count>
auto cat(const std::array<X, count>& parts, Index axis = 0) {
  return cat(std::vector(parts.begin(), parts.end()), axis);
}
template <Element T = float>
DynTensor<T> cat(std::initializer_list<std::type_identity_t<detail::MixedPart<T>>> parts, Index axis = 0) {
  return detail::join_mixed<T>(parts, axis, false);
}

/// Parts of one shape along a new `axis`. The result is contiguous.
template <detail::TensorList Parts>
auto stack(const Parts& parts, Index axis = 0) {
  return detail::join_bundle<true>(parts, axis);
}
template <Element T, LayoutPolicy Layout>
auto stack(std::initializer_list<Tensor<T, Layout>> parts, Index axis = 0) {
  return stack(std::vector(parts), axis);
}
template <TensorLike X, std::size_t count>
auto stack(const std::array<X, count>& parts, Index axis = 0) {
  return stack(std::vector(parts.begin(), parts.end()), axis);
}
template <Element T = float>
Tensor<T> stack(std::initializer_list<std::type_identity_t<detail::MixedPart<T>>> parts, Index axis = 0) {
  return Tensor<T>(detail::join_mixed<T>(parts, axis, true));
}

}  // namespace weft
