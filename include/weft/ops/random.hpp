#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "weft/core/checks.hpp"
#include "weft/cpu/random.hpp"
#include "weft/gpu/random.hpp"
#include "weft/ops/creation.hpp"

// Random tensors. Numbers are dealt out in row-major order, so a seed gives the same values in every layout.
namespace weft {
namespace detail {

/// Overwrites `x` with what `on_cpu(T*)`, or `on_gpu(table, view)`, writes in row-major order.
template <class T, class OnCpu, class OnGpu>
void fill_in_order(std::string_view op, const TensorBase& x, const OnCpu& on_cpu, const OnGpu& on_gpu) {
  begin_write(op, body(x));
  if (x.device().is_meta()) return;
  const OnDevice beside(x.device());
  const bool in_order = lies_as(body(x), LayoutKind::contiguous);
  const Ref<Body> ordered = in_order ? handle(x) : handle(fresh<T>(x.shape()));
  if (is_on_gpu(*ordered)) {
    on_gpu(gpu::table<gpu::Random>(), gpu_view(*ordered));
  } else {
    on_cpu(reinterpret_cast<T*>(ordered->data()));
  }
  if (!in_order) overwrite(op, body(x), *ordered);
}

}  // namespace detail

/// Overwrites `x` with numbers that are uniform in [low, high).
template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> uniform_(const Tensor<T, Layout>& x, double low = 0, double high = 1,
                           Generator& generator = default_generator()) {
  using Real = detail::Compute<T>;
  if (!(low <= high) || !std::isfinite(static_cast<Real>(high) - static_cast<Real>(low))) {
    detail::fail("uniform_",
                 {"'low' is ", low, " and 'high' is ", high, ", expected a finite range with low <= high."});
  }
  detail::fill_in_order<T>(
      "uniform_", x,
      [&](T* out) {
        detail::kernels::fill_uniform(generator, out, x.numel(), static_cast<Real>(low), static_cast<Real>(high));
      },
      [&](auto& table, const auto& out) { table.uniform(generator, out, low, high); });
  return x;
}

/// Overwrites `x` with normally distributed numbers.
template <Floating T, LayoutPolicy Layout>
Tensor<T, Layout> normal_(const Tensor<T, Layout>& x, double mean = 0, double deviation = 1,
                          Generator& generator = default_generator()) {
  using Real = detail::Compute<T>;
  detail::check_not_negative("normal_", "deviation", deviation);
  detail::fill_in_order<T>(
      "normal_", x,
      [&](T* out) {
        detail::kernels::fill_normal(generator, out, x.numel(), static_cast<Real>(mean), static_cast<Real>(deviation));
      },
      [&](auto& table, const auto& out) { table.normal(generator, out, mean, deviation); });
  return x;
}

/// Overwrites `x` with 1 at probability `p`, and else 0.
template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> bernoulli_(const Tensor<T, Layout>& x, double p = 0.5, Generator& generator = default_generator()) {
  detail::check_probability("bernoulli_", "p", p);
  detail::fill_in_order<T>(
      "bernoulli_", x,
      [&](T* out) {
        if constexpr (std::same_as<T, bool>) {
          detail::kernels::fill_bernoulli(generator, out, x.numel(), p);
        } else {
          const detail::ModeScope scope;  // a compiled graph has been told of this write already
          detail::detach_recorder();
          detail::map_into(from_blob(out, x.shape()), detail::Convert<T, bool>{},
                           bernoulli_(empty<bool>(x.shape()), p, generator));
        }
      },
      [&](auto& table, const auto& out) { table.bernoulli(generator, out, p); });
  return x;
}

/// Uniform in [0, 1).
template <Floating T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> rand(const Shape& shape, Generator& generator = default_generator()) {
  return uniform_(empty<T, Layout>(shape), 0, 1, generator);
}

/// Standard normal.
template <Floating T = float, PackedLayout Layout = contiguous>
Tensor<T, Layout> randn(const Shape& shape, Generator& generator = default_generator()) {
  return normal_(empty<T, Layout>(shape), 0, 1, generator);
}

auto rand_like(const TensorLike auto& x, Generator& generator = default_generator()) {
  return uniform_(empty_like(x), 0, 1, generator);
}
auto randn_like(const TensorLike auto& x, Generator& generator = default_generator()) {
  return normal_(empty_like(x), 0, 1, generator);
}

/// Integers that are uniform in [low, high).
template <Numeric T = i64>
Tensor<T> randint(Index low, Index high, const Shape& shape, Generator& generator = default_generator()) {
  if (low >= high) detail::fail("randint", {"'high' is ", high, ", expected more than 'low', ", low, "."});
  detail::scalar_as<T>("randint", low);
  detail::scalar_as<T>("randint", high - 1);
  Tensor<T> result = empty<T>(shape);
  if (result.device().is_meta()) return result;
  if (result.device().is_cuda()) {
    detail::gpu::table<detail::gpu::Random>().integers(generator, detail::gpu_view(result), low, high);
    return result;
  }
  const detail::portable::IntegerBetween integer{low, high};
  detail::kernels::draw_words<std::uint64_t>(
      generator, result.numel(), [=, out = result.data()](const std::uint64_t* words, Index first, Index size) {
        for (Index k = 0; k < size; ++k) out[first + k] = static_cast<T>(integer(words[k]));
      });
  return result;
}

/// Integers that are uniform in [0, high).
template <Numeric T = i64>
Tensor<T> randint(Index high, const Shape& shape, Generator& generator = default_generator()) {
  return randint<T>(0, high, shape, generator);
}

auto randint_like(const TensorLike auto& x, Index low, Index high, Generator& generator = default_generator()) {
  using T = typename std::remove_cvref_t<decltype(x)>::value_type;
  const OnDevice beside(x.device());
  return empty_like(x).copy_(randint<T>(low, high, x.shape(), generator));
}

/// 0 to count - 1 in a random order.
template <Integer T = i64>
Tensor<T> randperm(Index count, Generator& generator = default_generator()) {
  detail::check_at_least("randperm", "count", count, 0);
  detail::scalar_as<T>("randperm", detail::larger(count - 1, 0));
  Tensor<T> result = empty<T>({count});
  if (result.device().is_meta()) return result;
  if (result.device().is_cuda()) {
    detail::gpu::table<detail::gpu::Random>().permutation(generator, detail::gpu_view(result));
    return result;
  }
  T* const out = result.data();
  detail::kernels::draw_words<std::uint64_t>(
      generator, count, [=](const std::uint64_t* words, Index first, Index size) {
        for (Index k = 0; k < size; ++k)
          out[first + k] = static_cast<T>(detail::portable::below(first + k + 1, words[k]));
      });
  // Fisher and Yates, inside out: each place holds the earlier place to trade with.
  for (Index k = 0; k < count; ++k) {
    const T other = out[k];
    out[k] = out[other];
    out[other] = static_cast<T>(k);
  }
  return result;
}

}  // namespace weft
