#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "weft/distributed/dtensor/layer_rules.hpp"
#include "weft/tensor/rules.hpp"

// The wrapper subclass, and the little of its rule that needs types.
namespace weft {
namespace detail {

template <class T>
struct ShardOpsOf {
  static Ref<Body> redistribute(std::string_view op, const AnyTensor& x, const Distribution& from,
                                const Distribution& to) {
    return handle(redistributed(op, DynTensor<T>(handle(x)), from, to));
  }
  static Ref<Body> expand(std::string_view op, const AnyTensor& x, const Shape& shape) {
    return handle(broadcast(op, DynTensor<T>(handle(x)), shape));
  }

  static constexpr ShardOps table{redistribute, expand};
};

template <class S>
struct AddShard {
  ShardedCall& call;

  template <class T, class L>
  [[gnu::noinline]] void operator()(const Tensor<T, L>& x) const {
    if constexpr (std::same_as<L, wrapper<S>>) {
      const auto parts = unwrap(x);
      call.add(parts.local, parts.distribution, ShardOpsOf<T>::table);
    } else {
      static_assert(!WrapperLayout<L>, "weft: an op got a DTensor and another wrapper. Convert one with to_layout.");
      call.add(x, {}, ShardOpsOf<T>::table);
    }
  }
};

template <class S>
struct WrapShard {
  const ShardedCall& call;
  const Array<AnyTensor>& results;
  Index next = 0;

  template <class T>
  [[gnu::noinline]] void operator()(const DynTensor<T>& /*shard*/) {
    const Index position = next++;
    AnyTensor& result = results[position];
    if (!call.keeps_result(position)) result = {};
    if (!result.defined()) return;
    const Distribution distribution = call.settle(position, result, ShardOpsOf<T>::table);
    result = wrap<S>(PartsOf<S, T>{DynTensor<T>(handle(result)), distribution});
    body(result).wrapped->stands_in_for_view = call.copied_for_view();
  }
};

/// Compiled once for an op and its element types, whichever of the operands are DTensors.
template <class S, class... Local, class O, std::size_t... k>
[[gnu::noinline]] auto run_on_shards(O op, ShardedCall& call, std::index_sequence<k...> /*positions*/) {
  shard_op(op, call);
  const Array<AnyTensor> locals = call.locals();
  auto output = redispatch(op, read_bundle<Local>(locals.begin() + k, locals.size() - Index{k})...);
  using Output = Bundle<decltype(output)>;
  const Array<AnyTensor> results = flatten_bundle(output);
  Output::each(output, WrapShard<S>{call, results});
  return read_bundle<typename Output::template In<wrapper<S>>>(results.begin(), results.size());
}

/// Whether a value that is being written to a DTensor is a plain one, such as a random draw, and more than a number.
inline bool may_differ_by_rank(const TensorBase& value, const Distribution& distribution) {
  const bool repeats = value.rank() > 0 && value.strides() == Strides::filled(value.rank(), 0);
  return !distribution.mesh.defined() && !repeats && !value.requires_grad();
}

/// The sum or the largest of a measure of each distinct shard. A NaN on one rank gives NaN on all.
[[gnu::noinline]] inline double across_shards(const Distribution& distribution, Device device, double measure,
                                              bool largest) {
  const bool unsound = measure != measure;
  double numbers[] = {unsound ? 0 : measure, unsound ? 1.0 : 0.0};
  for (int dim = 0; dim < distribution.mesh.dim(); ++dim) {
    const dist::Placement& placement = distribution.placements[dim];
    if (placement.is_partial()) fail("clip_grad", {"a gradient is ", placement, ", expected a Shard or Replicate."});
    if (!placement.is_shard()) continue;
    exchange_numbers(numbers, DType::f64, 2, device, [&](Body& mine) {
      return ShardTransfer(distribution.mesh.group(dim), mine).reduce(largest ? dist::Reduce::max : dist::Reduce::sum);
    });
  }
  return numbers[1] != 0 ? __builtin_nan("") : numbers[0];
}

}  // namespace detail

namespace dist {

/// `Tensor<T, wrapper<DTensor>>` is one tensor that lies on the ranks of a mesh: see docs/dtensor.md.
struct DTensor {
  static constexpr std::string_view name = "DTensor";
  /// A replicated bias is cut before it is expanded, so its gradient is summed before it is sent.
  static constexpr bool broadcasts = true;

  template <class T>
  struct Parts {
    DynTensor<T> local;
    detail::Distribution distribution;
    WEFT_FIELDS(Parts, local, distribution);

    Shape shape() const { return distribution.shape; }
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {x, {{}, {}, x.shape()}};
  }

  template <class T>
  static DynTensor<T> to_plain(const Parts<T>& x) {
    return detail::redistributed(name, x.local, x.distribution, {});
  }

  template <class T>
  static Parts<T> align(const Parts<T>& x, const Parts<T>& like) {
    DynTensor<T> local = detail::redistributed(name, x.local, x.distribution, like.distribution);
    if (detail::may_differ_by_rank(x.local, x.distribution)) {
      local = DynTensor<T>(detail::agreed_by_replicas(detail::handle(local), like.distribution));
    }
    return {local, like.distribution};
  }

  template <class T>
  static Parts<T> for_gradient(Parts<T> x) {
    x.distribution.placements = detail::gradient_placements(x.distribution.placements);
    return x;
  }

  template <class T>
  static double across_ranks(const Parts<T>& x, double measure, bool largest) {
    return detail::across_shards(x.distribution, x.local.device(), measure, largest);
  }

  template <class T>
  static std::string describe(const Parts<T>& x) {
    const detail::Distribution& where = x.distribution;
    return where.mesh.defined() ? detail::concat({where.placements, " on mesh ", where.mesh.shape()}) : "on no mesh";
  }

  template <Op O, class... Operands>
  static auto rule(const O& op, const Operands&... operands) {
    detail::ShardedCall call(O::name);
    (detail::Bundle<Operands>::each(operands, detail::AddShard<DTensor>{call}), ...);
    return detail::run_on_shards<DTensor, typename detail::Bundle<Operands>::template In<any_layout>...>(
        op, call, std::index_sequence_for<Operands...>{});
  }
};

}  // namespace dist
}  // namespace weft
