#pragma once

#include <string_view>

#include "weft/ops/rearrange_pattern.hpp"
#include "weft/ops/regroup.hpp"

namespace weft {
namespace detail {

template <Literal name>
struct AxisSize {
  Index size;
};

/// The size of every part, given those of the parts listed in `given`.
[[gnu::noinline]] inline Shape part_sizes(std::string_view pattern, const Regrouping& grouping, const Shape& shape,
                                          const Axes& given, const Shape& given_sizes) {
  if (shape.rank() != grouping.from.rank()) {
    fail("rearrange", {"'x' has shape ", shape, ", expected ", grouping.from.rank(), " axes for \"", pattern, "\"."});
  }
  check_sizes("rearrange", given_sizes);
  Shape sizes = Shape::filled(grouping.order.rank(), -1);
  for (int k = 0; k < given.rank(); ++k) sizes[given[k]] = given_sizes[k];
  for (int axis = 0, part = 0; axis < shape.rank(); ++axis) {
    Index known = 1;
    Index* unknown = nullptr;
    for (Index k = 0; k < grouping.from[axis]; ++k, ++part) {
      if (sizes[part] < 0) unknown = &sizes[part];
      if (sizes[part] >= 0) known *= sizes[part];
    }
    if (unknown != nullptr ? known == 0 || shape[axis] % known != 0 : shape[axis] != known) {
      fail("rearrange", {"'x' has shape ", shape, ", expected the size of axis ", axis, " to be ",
                         unknown != nullptr ? "a multiple of " : "", known, " for \"", pattern, "\"."});
    }
    if (unknown != nullptr) *unknown = shape[axis] / known;
  }
  return sizes;
}

template <PatternFault fault, bool names_exist, bool sizes_follow>
constexpr bool require_sound_pattern() {
  using enum PatternFault;
  static_assert(fault != arrow, "weft::rearrange: the pattern needs an arrow, as in \"b c h w -> b (h w) c\".");
  static_assert(fault != syntax, "weft::rearrange: a side holds only names, 1, and parentheses that do not nest.");
  static_assert(fault != repeated_name, "weft::rearrange: a name appears twice on one side of the pattern.");
  static_assert(fault != unmatched_name, "weft::rearrange: both sides of the pattern must have the same names.");
  static_assert(fault != too_long, "weft::rearrange: a side of the pattern has at most 12 axes and 12 names.");
  static_assert(fault != none || names_exist, "weft::rearrange: an axis<\"...\"> names nothing in the pattern.");
  static_assert(fault != none || !names_exist || sizes_follow,
                "weft::rearrange: give the size of all but one part of each split axis, as in axis<\"h\">(3).");
  return fault == none && names_exist && sizes_follow;
}

}  // namespace detail

/// The size of a named part, for rearrange: `axis<"h">(3)`.
template <detail::Literal name>
constexpr detail::AxisSize<name> axis(Index size) {
  return {size};
}

/// Splits, reorders and joins axes by name: `rearrange<"b (h w) c -> b c h w">(tokens, axis<"h">(7))`. The result's
/// layout is worked out at compile time. It is a view if any view can express it, and else a contiguous copy.
template <detail::Literal text, Element T, LayoutPolicy Layout, detail::Literal... names>
auto rearrange(const Tensor<T, Layout>& x, detail::AxisSize<names>... sizes) {
  static constexpr detail::Pattern pattern(text.view());
  static constexpr Axes given{pattern.input.find(names.view())...};
  constexpr bool names_exist = ((pattern.input.find(names.view()) >= 0) && ...);
  if constexpr (detail::require_sound_pattern<pattern.fault, names_exist, pattern.sizes_follow(given)>()) {
    using Result = Tensor<T, detail::RegroupedLayout<Layout, pattern.grouping.result_layout(detail::kind_of<Layout>)>>;
    const Shape parts = detail::part_sizes(text.view(), pattern.grouping, x.shape(), given, {sizes.size...});
    return dispatch<Result>(detail::Regroup{pattern.grouping, parts}, x);
  } else {
    return x;
  }
}

}  // namespace weft
