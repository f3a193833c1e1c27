#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "weft/core/shape.hpp"

namespace weft {

/// A layout policy says how a tensor's elements lie in memory. It holds no data.
template <class L>
concept LayoutPolicy = std::is_empty_v<L> && requires {
  { L::name } -> std::convertible_to<std::string_view>;
};

/// A policy whose strides follow from the shape, with no gap and no overlap. Users can write their own.
template <class L>
concept PackedLayout = LayoutPolicy<L> && requires(const Shape& shape) {
  { L::strides(shape) } -> std::same_as<Strides>;
};

/// Row-major: the last axis varies fastest.
struct contiguous {
  static constexpr std::string_view name = "contiguous";

  /// Shape {2, 3, 4, 5} gives {60, 20, 5, 1}.
  static constexpr Strides strides(const Shape& shape) {
    Strides result = shape;
    Index step = 1;
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      result[axis] = step;
      step *= shape[axis];
    }
    return result;
  }
};

/// Indexed as (N, C, spatial...), stored with C varying fastest. Below rank 3, the same bytes as contiguous.
struct channels_last {
  static constexpr std::string_view name = "channels_last";

  /// Shape {2, 3, 4, 5} gives {60, 1, 15, 3}.
  static constexpr Strides strides(const Shape& shape) {
    if (shape.rank() < 3) return contiguous::strides(shape);
    Strides result = shape.with(1, 1);
    Index step = shape[1];
    for (int axis = shape.rank() - 1; axis > 1; --axis) {
      result[axis] = step;
      step *= shape[axis];
    }
    result[0] = step;
    return result;
  }
};

/// Any view: nothing is promised about the strides.
struct strided {
  static constexpr std::string_view name = "strided";
};

/// The layout that the tensor was made with, read at run time. An op's own code works on this, so that it is compiled
/// once rather than once for each mix of layouts.
struct any_layout {
  static constexpr std::string_view name = "any_layout";
};

/// A tensor that is made of other tensors, as its Subclass says: see docs/wrappers.md.
template <class Subclass>
struct wrapper {
  using subclass = Subclass;
  static constexpr std::string_view name = "wrapper";
};

template <class L>
concept WrapperLayout = std::same_as<L, wrapper<typename L::subclass>>;

/// The two layouts that kernels are written for, and in which gradients travel.
template <class L>
concept DenseLayout = std::same_as<L, contiguous> || std::same_as<L, channels_last>;

/// A policy as a run-time value. `custom` is a user's PackedLayout.
enum class LayoutKind : std::uint8_t { contiguous, channels_last, strided, custom, wrapper };

constexpr std::string_view to_string(LayoutKind kind) {
  constexpr const char* names[] = {"contiguous", "channels_last", "strided", "custom", "wrapper"};
  return names[static_cast<int>(kind)];
}

namespace detail {

template <LayoutPolicy L>
inline constexpr LayoutKind kind_of = std::same_as<L, contiguous>      ? LayoutKind::contiguous
                                      : std::same_as<L, channels_last> ? LayoutKind::channels_last
                                      : PackedLayout<L>                ? LayoutKind::custom
                                      : WrapperLayout<L>               ? LayoutKind::wrapper
                                                                       : LayoutKind::strided;

/// A wrapper that only stores a value in its own way: ops on it give plain tensors.
template <class L>
concept PlainResults = WrapperLayout<L> && L::subclass::plain_results;
/// Any other wrapper: ops on it give wrappers.
template <class L>
concept WrappedResults = WrapperLayout<L> && !PlainResults<L>;
/// One with plain results whose gradient is plain too. Training reads and writes it by its plain value.
template <class L>
concept PlainGradient = PlainResults<L> && !requires {
  requires L::subclass::wrapped_gradient;
};

constexpr bool is_dense(LayoutKind kind) { return kind <= LayoutKind::channels_last; }

/// The layout of a fresh result: channels-last if any operand is, else contiguous.
template <std::same_as<LayoutKind>... Kinds>
constexpr LayoutKind dense_kind(Kinds... kinds) {
  return ((kinds == LayoutKind::channels_last) || ...) ? LayoutKind::channels_last : LayoutKind::contiguous;
}

template <class Otherwise, class... Operands>
struct FirstWrapper {
  using type = Otherwise;
};
template <class Otherwise, class First, class... Rest>
struct FirstWrapper<Otherwise, First, Rest...> {
  using type = std::conditional_t<WrappedResults<First>, First, typename FirstWrapper<Otherwise, Rest...>::type>;
};
/// `Otherwise`, unless an operand is a wrapper whose results are wrappers.
template <class Otherwise, class... Operands>
using WrapperOr = typename FirstWrapper<Otherwise, Operands...>::type;

template <class Static, class... Operands>
struct ResultLayout {
  using type =
      WrapperOr<std::conditional_t<(std::same_as<Operands, any_layout> || ...), any_layout, Static>, Operands...>;
};
/// `Static`, unless an operand is such a wrapper, or its layout is known only at run time.
template <class Static, class... Operands>
using StaticOr = typename ResultLayout<Static, Operands...>::type;

/// dense_kind, for types.
template <class... Operands>
using DenseOf = StaticOr<std::conditional_t<(std::same_as<Operands, channels_last> || ...), channels_last, contiguous>,
                         Operands...>;

/// The layout of a view of a tensor in layout L.
template <class L>
using ViewOf = StaticOr<strided, L>;

/// The layout of the gradient of a leaf in layout L.
template <class L>
using GradientOf = std::conditional_t<PlainGradient<L>, contiguous, L>;

[[gnu::noinline]] inline Strides dense_strides(LayoutKind kind, const Shape& shape) {
  return kind == LayoutKind::channels_last ? channels_last::strides(shape) : contiguous::strides(shape);
}

/// The axes of a dense tensor from slowest to fastest: channels-last at rank 4 gives {0, 2, 3, 1}.
constexpr Axes memory_order(LayoutKind kind, int rank) {
  const bool channel_moves = kind == LayoutKind::channels_last && rank >= 3;
  Axes order;
  for (int axis = 0; axis < rank; ++axis) {
    if (!channel_moves || axis != 1) order.push_back(axis);
  }
  if (channel_moves) order.push_back(1);
  return order;
}

/// A dense tensor seen in memory order as (outer, one axis, inner). A scalar counts as one element.
struct AroundAxis {
  Index outer = 1, length = 1, inner = 1;

  [[gnu::noinline]] AroundAxis(const Shape& shape, int axis, LayoutKind layout) {
    bool passed = false;
    for (const Index next : memory_order(layout, shape.rank())) {
      (next == axis ? length : passed ? inner : outer) *= shape[next];
      passed = passed || next == axis;
    }
  }
};

/// The layout whose axes lie in `order`, slowest first.
constexpr LayoutKind kind_with_order(const Axes& order) {
  if (order == memory_order(LayoutKind::contiguous, order.rank())) return LayoutKind::contiguous;
  if (order == memory_order(LayoutKind::channels_last, order.rank())) return LayoutKind::channels_last;
  return LayoutKind::strided;
}

template <LayoutKind kind>
using PolicyOf = std::conditional_t<kind == LayoutKind::contiguous, contiguous,
                                    std::conditional_t<kind == LayoutKind::channels_last, channels_last, strided>>;

/// Whether two sets of strides address the same elements. The stride of an axis of size 1 is never used.
[[gnu::noinline]] inline bool same_addresses(const Shape& shape, const Strides& a, const Strides& b) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && a[axis] != b[axis]) return shape.numel() == 0;
  }
  return true;
}

}  // namespace detail
}  // namespace weft
