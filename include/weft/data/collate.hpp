#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/nn/traversal.hpp"
#include "weft/ops/operands.hpp"

namespace weft {
namespace detail {

/// The tensors `sample(0)`, `sample(1)`... along a new first axis. Not recorded.
[[gnu::noinline]] inline Ref<Body> stack_samples(Index count, FunctionRef<const TensorBase&(Index)> sample,
                                                 const Trail& trail, LayoutKind layout) {
  const Body& first = body(sample(0));
  for (Index k = 1; k < count; ++k) {
    if (sample(k).shape() != first.shape) {
      fail("collate", {"'sample", trail.parent != nullptr ? "." : "", trail, "' has shape ", sample(k).shape(),
                       " in item ", k, " of the batch, expected ", first.shape, " as in item 0."});
    }
    if (sample(k).device() != device_of(first)) {
      fail("collate", {"'sample", trail.parent != nullptr ? "." : "", trail, "' is on ", sample(k).device(),
                       " in item ", k, " of the batch, expected ", device_of(first), " as in item 0."});
    }
  }
  check_has_values("collate", first);
  Ref<Body> batch = allocate(first.dtype, first.shape.inserted(0, count), layout, device_of(first));
  const Strides strides = batch->strides.erased(0);
  for (Index k = 0; k < count; ++k) {
    copy_elements(*view_of(*batch, first.shape, strides, LayoutKind::strided, k * batch->strides[0]), body(sample(k)));
  }
  return batch;
}

/// Integers widen to the type that labels and indices have. Bytes stay.
template <class X>
using BatchElement = std::conditional_t<Element<X> && !std::same_as<X, i32>, X,
                                        std::conditional_t<std::is_floating_point_v<X>, double, i64>>;

template <class Sample>
struct BatchStruct {
  using type = Sample;
};
template <class Sample>
requires requires { typename Sample::Batch; }
struct BatchStruct<Sample> {
  using type = typename Sample::Batch;
};

/// Collates the same part of each sample.
template <class X>
auto collate_parts(Index count, FunctionRef<const X&(Index)> sample, const Trail& trail) {
  if constexpr (TensorLike<X>) {
    using Layout = std::conditional_t<DenseLayout<typename X::layout_type>, typename X::layout_type, contiguous>;
    return Tensor<typename X::value_type, Layout>(stack_samples(count, sample, trail, kind_of<Layout>));
  } else if constexpr (Scalar<X>) {
    using T = BatchElement<X>;
    Tensor<T> batch(allocate(dtype_of<T>, {count}, LayoutKind::contiguous));
    for (Index k = 0; k < count; ++k) batch.data()[k] = static_cast<T>(scalar_as<T>("collate", sample(k)));
    return batch;
  } else if constexpr (Reflected<X>) {
    using Batch = typename BatchStruct<X>::type;
    static_assert(field_count<Batch> == FieldPositions<X>::size(),
                  "weft: a sample and its Batch need the same fields.");
    return make_memberwise<Batch>([&]<std::size_t k>(Position<k>) -> FieldType<Batch, k> {
      static_assert(field_name<Batch, k> == field_name<X, k>, "weft: a sample and its Batch need the same fields.");
      using Part = FieldType<X, k>;
      const auto part = [&](Index item) -> const Part& { return sample(item).*member_pointer<X, k>; };
      auto column = collate_parts<Part>(count, part, {&trail, field_name<X, k>});
      static_assert(std::convertible_to<decltype(column), FieldType<Batch, k>>,
                    "weft: this field cannot hold a batch: numbers become tensors. Name a struct that can in the "
                    "sample, with `using Batch = ...;`.");
      if constexpr (std::convertible_to<decltype(column), FieldType<Batch, k>>) return column;
      __builtin_unreachable();
    });
  } else if constexpr (TupleLike<X>) {
    const auto column = [&]<std::size_t k>(Position<k>) {
      using Part = std::remove_cvref_t<std::tuple_element_t<k, X>>;
      const auto part = [&](Index item) -> const Part& { return std::get<k>(sample(item)); };
      return collate_parts<Part>(count, part, {&trail, {}, Index{k}});
    };
    return [&]<std::size_t... k>(std::index_sequence<k...>) { return std::make_tuple(column(Position<k>{})...); }
    (std::make_index_sequence<std::tuple_size_v<X>>{});
  } else {
    std::vector<X> batch;
    batch.reserve(static_cast<std::size_t>(count));
    for (Index k = 0; k < count; ++k) batch.push_back(sample(k));
    return batch;
  }
}

}  // namespace detail

namespace data {

/// Makes a batch of samples. Tensors are stacked along a new first axis, and numbers become a tensor. Tuples and
/// structs with WEFT_FIELDS are collated part by part, a struct into its member type `Batch` if it has one. Anything
/// else becomes a std::vector.
template <class Sample>
auto collate(const std::vector<Sample>& samples) {
  if (samples.empty()) detail::fail("collate", {"got no 'samples', expected at least one."});
  const auto count = static_cast<Index>(samples.size());
  if constexpr (std::same_as<Sample, bool>) {  // whose vector has no references to give
    static constexpr bool values[] = {false, true};
    return detail::collate_parts<bool>(count, [&](Index k) -> const bool& { return values[samples[k] ? 1 : 0]; }, {});
  } else {
    return detail::collate_parts<Sample>(count, [&](Index k) -> const Sample& { return samples[k]; }, {});
  }
}

}  // namespace data
}  // namespace weft
