#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "weft/data/batch_order.hpp"
#include "weft/gpu/batches.hpp"

namespace weft {
namespace detail {

/// Rows `picks` of a dense tensor, in which each row is one run of memory in either layout.
[[gnu::noinline]] inline Ref<Body> pick_rows(const Body& source, const Array<Index>& picks, bool pinned) {
  check_has_values("TensorLoader", source);
  const Ref<Body> like = allocate(source.dtype, source.shape.with(0, picks.size()), source.layout, Device::meta());
  Ref<Body> batch = allocate_like(*like, device_of(source), pinned && !is_on_gpu(source));
  const Index elements = source.shape.product(1, source.shape.rank()), bytes = elements * size_of(source.dtype);
  if (is_on_gpu(source)) {
    gpu::table<gpu::Batches>().pick_rows(gpu_view(*batch), gpu_view(source), picks.begin());
    return batch;
  }
  std::byte *const to = batch->data(), *const from = source.data();
  parallel_for(bytes == 0 ? 0 : picks.size(), grain_for(elements), [&](Index begin, Index end) {
    for (Index k = begin; k < end; ++k)
      std::memcpy(to + k * bytes, from + picks[k] * bytes, static_cast<std::size_t>(bytes));
  });
  return batch;
}

inline Index count_rows(std::string_view op, std::initializer_list<Shape> shapes) {
  for (const Shape& shape : shapes) {
    if (shape.empty() || shape[0] != (*shapes.begin())[0]) {
      fail(op, {"got a tensor of shape ", shape, ", expected one row for each sample, and as many in every tensor."});
    }
  }
  return (*shapes.begin())[0];
}

template <class X>
using DenseTensorOf = Tensor<typename X::value_type, DenseOf<typename X::layout_type>>;

}  // namespace detail

namespace data {

struct TensorLoaderOptions {
  Index batch_size = 1;
  /// A new order for each epoch.
  bool shuffle = false;
  /// Leaves out an epoch's last batch if it is short.
  bool drop_last = false;
  /// The order depends on this alone. The thread's generator is not used.
  std::uint64_t seed = 0;
  /// Puts batches of CPU tensors in pinned memory, from which a GPU copies them directly.
  bool pin_memory = false;
};

/// Batches of the rows of tensors that are in memory:
///
///     data::TensorLoader loader(std::tuple(images, labels), {.batch_size = 32, .shuffle = true});
///     const auto [x, y] = loader.next();
template <class... Columns>
class TensorLoader : public detail::LoaderPosition<> {
  static_assert(sizeof...(Columns) > 0, "weft: a TensorLoader needs at least one tensor.");

 public:
  using Batch = std::tuple<Columns...>;

  /// The tensors have one row for each sample. Dense ones are shared, not copied. Batches are on their device.
  template <class... X>
  explicit TensorLoader(const std::tuple<X...>& tensors, const TensorLoaderOptions& options = {})
      : LoaderPosition(op, std::apply([](const auto&... x) { return detail::count_rows(op, {x.shape()...}); }, tensors),
                       options),
        columns_(std::apply([](const auto&... x) { return Batch(dense<Columns>(x)...); }, tensors)),
        pinned_(options.pin_memory) {}

  /// The next batch. One epoch runs on into the next.
  Batch next() {
    const detail::Array<Index> picks = order_.samples_of(position_);
    Batch batch = std::apply(
        [&](const Columns&... column) {
          return Batch(Columns(detail::pick_rows(detail::body(column), picks, pinned_))...);
        },
        columns_);
    ++position_;
    return batch;
  }

  /// A range-for runs to the end of the current epoch.
  detail::EpochIterator<TensorLoader> begin() { return detail::EpochIterator<TensorLoader>(*this); }
  detail::EpochEnd end() const { return {}; }

 private:
  static constexpr std::string_view op = "TensorLoader";

  template <class Column>
  static Column dense(const auto& x) {
    return Column(detail::to_dense(x.detach(), detail::kind(x)));
  }

  Batch columns_;
  bool pinned_;
};

template <class... X>
TensorLoader(const std::tuple<X...>&, const TensorLoaderOptions& = {})
    -> TensorLoader<detail::DenseTensorOf<std::remove_cvref_t<X>>...>;

}  // namespace data
}  // namespace weft
