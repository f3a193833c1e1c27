#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "weft/distributed/fsdp/gather.hpp"
#include "weft/tensor/rules.hpp"
#include "weft/tensor/wrapper_conversion.hpp"

namespace weft {
namespace dist {

/// The wrapper subclass of a parameter under FSDP, and of its gradient. Ops gather it, and give plain tensors.
struct Sharded {
  static constexpr std::string_view name = "Sharded";
  static constexpr bool plain_results = true;
  static constexpr bool wrapped_gradient = true;

  template <class T>
  struct Parts {
    /// This rank's range of the flattened tensor. A buffer has no `place`, and is here whole, in its own shape.
    DynTensor<T> shard;
    detail::fsdp::Place place;
    WEFT_FIELDS(Parts, shard, place);

    Shape shape() const { return place ? place.member().shape : shard.shape(); }
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {x, {}};
  }

  template <class T>
  static DynTensor<T> to_plain(const Parts<T>& parts) {
    if constexpr (Floating<T>) {
      if (parts.place) return detail::fsdp::gathered(parts.shard, parts.place);
    }
    return parts.shard;
  }

  template <class T>
  static Parts<T> align(const Parts<T>& parts, const Parts<T>& like) {
    const detail::fsdp::Place &from = parts.place, &to = like.place;
    if (from && to && from.sharding->group == to.sharding->group) return {parts.shard, to};
    const DynTensor<T> whole = from ? DynTensor<T>(from.gather(detail::body(parts.shard))) : parts.shard;
    if (!to) return {whole, to};
    // A copy, or a load would keep all of `whole` until its end.
    return {DynTensor<T>(detail::duplicate(*to.cut(detail::body(whole)))), to};
  }

  template <class T>
  static double across_ranks(const Parts<T>& parts, double measure, bool largest) {
    if (!parts.place) return measure;
    const Tensor<double> all(
        detail::allocate(DType::f64, {parts.place.sharding->group.size()}, LayoutKind::contiguous));
    const Tensor<double> own(detail::allocate(DType::f64, {}, LayoutKind::contiguous));
    *own.data() = measure;
    parts.place.group_for("norm").all_gather(all, own);
    double total = 0;
    for (const double part : all.to_vector())
      total = !largest ? total + part : part > total || part != part ? part : total;
    return total;
  }

  template <class T>
  static std::string describe(const Parts<T>& parts) {
    if (!parts.place) return "whole";
    const detail::ShardRange range = parts.place.member().range;
    return detail::concat({"elements ", range.start, " to ", range.start + range.length});
  }

  template <Op O, class... Operands>
  static auto rule(const O& op, const Operands&... operands) {
    return on_plain_values<Sharded>(op, operands...);
  }
};

}  // namespace dist

namespace detail::fsdp {

template <class X>
concept ShardedTensor = std::same_as<typename X::layout_type, wrapper<dist::Sharded>>;

/// What this rank has of a tensor, which need not be sharded.
struct Holding {
  AnyTensor local;
  Place place;
};

template <class X>
Holding holding_of(const X& x) {
  if constexpr (ShardedTensor<X>) {
    const auto& parts = static_cast<WrappedParts<typename X::value_type, dist::Sharded>&>(*body(x).wrapped).parts;
    return {parts.shard, parts.place};
  } else {
    return {x, {}};
  }
}

}  // namespace detail::fsdp
}  // namespace weft
