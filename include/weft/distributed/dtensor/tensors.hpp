#pragma once

#include <concepts>
#include <string_view>

#include "weft/distributed/dtensor/subclass.hpp"

// Making DTensors, moving them, and getting plain tensors back.
namespace weft {
namespace detail {

template <class T>
using Distributed = Tensor<T, wrapper<dist::DTensor>>;

template <class T>
const Distribution& distribution_of(const Distributed<T>& x) {
  return static_cast<const WrappedParts<T, dist::DTensor>&>(*body(x).wrapped).parts.distribution;
}

template <class T>
Distributed<T> wrap_shard(const DynTensor<T>& local, const Distribution& distribution) {
  return wrap<dist::DTensor>(dist::DTensor::Parts<T>{local, distribution});
}

/// This rank's shard of the first rank's `whole`, with memory of its own. Not recorded.
template <class T>
[[gnu::noinline]] Distributed<T> dealt_out(std::string_view op, const DynTensor<T>& whole, const Distribution& to) {
  const DynTensor<T> agreed(ShardTransfer(to.mesh.world(), body(whole)).of_first_rank());
  return wrap_shard(redistributed(op, agreed, {{}, {}, whole.shape()}, to, true), to);
}

/// The shape of the tensor whose shard here has the shape `local`. A collective.
[[gnu::noinline]] inline Shape joined_shape(const dist::DeviceMesh& mesh, const dist::Placements& placements,
                                            Shape local, Device device) {
  for (int dim = 0; dim < mesh.dim(); ++dim) {
    if (!placements[dim].is_shard()) continue;
    exchange_numbers(&local[placements[dim].axis()], DType::i64, 1, device,
                     [&](Body& size) { return ShardTransfer(mesh.group(dim), size).reduce(dist::Reduce::sum); });
  }
  return local;
}

/// `placements`, checked to be a goal for a tensor that lies as `from` does.
[[gnu::noinline]] inline Distribution checked_goal(const Distribution& from, const dist::Placements& placements) {
  constexpr std::string_view op = "redistribute";
  if (!from.mesh.defined()) fail(op, {"'x' is on no mesh, expected one from distribute_tensor or from_local."});
  Distribution to = checked_distribution(op, from.mesh, placements, from.shape);
  for (int dim = 0; dim < placements.size(); ++dim) {
    if (!placements[dim].is_partial() || placements[dim] == from.placements[dim]) continue;
    fail(op, {"'placements' is ", placements, ", expected no new Partial for a tensor that is ", from.placements,
              ".\nUse from_local."});
  }
  return to;
}

/// `x` with nothing left to reduce.
template <class T>
Distributed<T> without_partials(std::string_view op, const Distributed<T>& x) {
  const Distribution& from = distribution_of(x);
  Distribution to = from;
  for (dist::Placement& placement : to.placements) {
    if (placement.is_partial()) placement = dist::Replicate{};
  }
  return to == from ? x : wrap_shard(redistributed(op, unwrap(x).local, from, to), to);
}

}  // namespace detail

namespace dist {

/// A leaf with the values that `whole` has on the mesh's first rank. It requires grad if `whole` does. A collective.
template <Element T, LayoutPolicy Layout>
requires(!WrapperLayout<Layout>) Tensor<T, wrapper<DTensor>> distribute_tensor(const Tensor<T, Layout>& whole,
                                                                               const DeviceMesh& mesh,
                                                                               const Placements& placements) {
  constexpr std::string_view op = "distribute_tensor";
  auto result = detail::dealt_out<T>(op, whole, detail::checked_distribution(op, mesh, placements, whole.shape()));
  if constexpr (Floating<T>) result.requires_grad_(whole.requires_grad());
  return result;
}

/// The DTensor of `shape` whose shard on this rank is `local`. It shares that memory, passes gradients to it, and does
/// not communicate, so replicas are taken to be equal.
template <Element T, LayoutPolicy Layout>
requires(!WrapperLayout<Layout>) Tensor<T, wrapper<DTensor>> from_local(const Tensor<T, Layout>& local,
                                                                        const DeviceMesh& mesh,
                                                                        const Placements& placements,
                                                                        const Shape& shape) {
  const detail::Distribution distribution = detail::checked_distribution("from_local", mesh, placements, shape);
  detail::check_shape("from_local", "local", local.shape(), distribution.local_shape(mesh.dim()),
                      "Shards are cut as by chunk: 5 rows over 4 ranks are 2, 2, 1 and 0.");
  return detail::wrap_shard<T>(local, distribution);
}

/// The same, where the ranks add up their sizes to find the shape.
template <Element T, LayoutPolicy Layout>
requires(!WrapperLayout<Layout>) Tensor<T, wrapper<DTensor>> from_local(const Tensor<T, Layout>& local,
                                                                        const DeviceMesh& mesh,
                                                                        const Placements& placements) {
  const Placements checked = detail::checked_placements("from_local", mesh, placements, local.rank());
  return from_local(local, mesh, checked, detail::joined_shape(mesh, checked, local.shape(), local.device()));
}

/// This rank's shard. It is copied only if it does not lie as Layout says, which `any_layout` never asks.
template <LayoutPolicy Layout = contiguous, Element T>
Tensor<T, Layout> to_local(const Tensor<T, wrapper<DTensor>>& x) {
  detail::body(x);  // unwrap would let an undefined one pass
  return to_layout<Layout>(unwrap(x).local);
}

/// The whole tensor, on every rank. For its gradient, all ranks must go on to do the same with it.
template <Element T>
Tensor<T> full_tensor(const Tensor<T, wrapper<DTensor>>& x) {
  detail::body(x);
  return to_layout<contiguous>(x);
}

/// How `x` lies on its mesh.
template <Element T>
Placements placements(const Tensor<T, wrapper<DTensor>>& x) {
  return detail::distribution_of(x).placements;
}

template <Element T>
DeviceMesh device_mesh(const Tensor<T, wrapper<DTensor>>& x) {
  return detail::distribution_of(x).mesh;
}

/// The same tensor under other placements, of which none may newly be Partial.
template <Element T>
Tensor<T, wrapper<DTensor>> redistribute(const Tensor<T, wrapper<DTensor>>& x, const Placements& placements) {
  const detail::Distribution& from = detail::distribution_of(x);
  const detail::Distribution to = detail::checked_goal(from, placements);
  return to == from ? x
                    : detail::wrap_shard(detail::redistributed("redistribute", unwrap(x).local, from, to, true), to);
}

}  // namespace dist

/// The terms of a sum cannot be cast to or from integers one by one, so a Partial is reduced first.
template <Element U, Element T>
requires(!Floating<U> ||
         !Floating<T>) Tensor<U, wrapper<dist::DTensor>> cast(const Tensor<T, wrapper<dist::DTensor>>& x) {
  if constexpr (std::same_as<U, T>) {
    return x;
  } else {
    return detail::map_values<U>(detail::without_partials("cast", x), [](const auto& local) { return cast<U>(local); });
  }
}

/// Ids that are cut by batch give a result that is, so no rank looks up the whole batch.
template <std::same_as<i64> I, Element T, LayoutPolicy Layout>
Tensor<T, wrapper<dist::DTensor>> embedding(const Tensor<I, wrapper<dist::DTensor>>& ids,
                                            const Tensor<T, Layout>& weight, const EmbeddingOptions& options = {}) {
  const auto whole_ids = detail::without_partials("embedding", ids);
  const DynTensor<I> local = detail::packed(unwrap(whole_ids).local);
  detail::Embedding op = detail::checked_embedding(local, weight.shape(), options);
  detail::check_ids("embedding", "ids", detail::body(local), 0, weight.size(0));
  op.slices.picked = detail::Slices::shape_for(weight.shape(), 0, ids.shape());
  return dispatch<Tensor<T>>(op, weight, whole_ids);
}

}  // namespace weft
