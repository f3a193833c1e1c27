#pragma once

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "ops/table/cases.hpp"
#include "support/catch.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/slice.hpp"
#include "weft/tensor/grad.hpp"
#include "weft/tensor/to_device.hpp"

// Running a row on tensors of any type and layout, and comparing what comes out.
namespace weft::table {

inline std::vector<double> values_of(const AnyTensor& x) {
  return detail::visit_element(x.dtype(), [&]<class T>(T) {
    const std::vector<T> values = x.detach().as<T, strided>().to_vector();
    return std::vector<double>(values.begin(), values.end());
  });
}

/// A copy of a CPU tensor in `layout`, with floating elements as `real`. A strided one has gaps, an offset and its axes
/// reversed.
inline AnyTensor placed(const AnyTensor& x, DType real, LayoutKind layout, Device device = {}) {
  const auto moved = [&](const AnyTensor& dense) {
    return device == Device::cpu() ? dense : AnyTensor(detail::placed_on(detail::body(dense), device, true));
  };
  AnyTensor source = x.detach();
  if (source.dtype() == DType::f64 && real == DType::f32) source = cast<float>(source.as<double, strided>());
  if (layout != LayoutKind::strided) return moved(AnyTensor(detail::dense_copy(detail::body(source), layout)));
  Strides strides = x.shape();
  Index step = 2;
  for (int axis = 0; axis < x.rank(); step *= x.size(axis++) + 1) strides[axis] = step;
  const auto view_in = [&](const AnyTensor& memory) {
    return AnyTensor(detail::view_of(detail::body(memory), x.shape(), strides, LayoutKind::strided, 1));
  };
  const AnyTensor memory(detail::allocate_zeros(source.dtype(), {step + 1}, LayoutKind::contiguous));
  view_in(memory).copy_(source);
  return view_in(moved(memory)).detach();
}

inline AnyTensor tracked(const AnyTensor& x) {
  if (x.dtype() == DType::f32) return x.detach().as<float, strided>().requires_grad_();
  return x.detach().as<double, strided>().requires_grad_();
}

inline bool has(const Row& row, Values values) {
  return std::any_of(row.inputs.begin(), row.inputs.end(), [&](const Input& input) { return input.values == values; });
}

inline bool differentiated(const Row& row, std::size_t input) {
  const Values values = row.inputs[input].values;
  return (values == Values::real || values == Values::whole) && !has(row, Values::special);
}

/// `mix` picks each input's layout by a digit in base 3.
inline Tensors prepared(const Row& row, const Tensors& inputs, DType real, std::size_t mix, Device device = {}) {
  Tensors result;
  for (std::size_t k = 0; k < inputs.size(); ++k, mix /= 3) {
    const AnyTensor copy = placed(inputs[k], real, static_cast<LayoutKind>(mix % 3), device);
    result.push_back(differentiated(row, k) ? tracked(copy) : copy);
  }
  return result;
}

using Doubles = std::vector<DynTensor<double>>;

inline Doubles doubles_among(const Tensors& tensors) {
  Doubles result;
  for (const AnyTensor& x : tensors) {
    if (x.dtype() == DType::f64) result.push_back(x.as<double, any_layout>());
  }
  return result;
}

/// Doubles in [-1, 1) that floats hold exactly.
inline Tensor<double> noise(const Shape& shape, std::uint64_t seed) {
  Tensor<double> result = empty<double>(shape);
  for (Index k = 0, count = result.numel(); k < count; ++k) result.data()[k] = 2 * unit(seed, k) - 1;
  return result;
}

/// The gradient that output `position` receives.
inline Tensor<double> upstream(const Shape& shape, std::size_t position) { return noise(shape, 2000 + position); }

/// The gradients of those `inputs` that require grad, with zeros for any that is unused.
inline Tensors gradients(const Tensors& outputs, const Tensors& seeds, const Tensors& inputs, bool create_graph) {
  const auto listed = [](const Tensors& tensors, const Tensors& filter) {
    Index count = 0;
    for (const AnyTensor& x : filter) count += x.requires_grad() ? 1 : 0;
    detail::Array<AnyTensor> list(std::exchange(count, 0));
    for (std::size_t k = 0; k < filter.size(); ++k) {
      if (filter[k].requires_grad()) list[count++] = tensors[k];
    }
    return list;
  };
  const detail::Array<AnyTensor> found =
      detail::gradients_of(listed(outputs, outputs), listed(inputs, inputs), listed(seeds, outputs),
                           {.create_graph = create_graph, .materialize_grads = true});
  return {found.begin(), found.end()};
}

/// The outputs, and then the gradients of the inputs that require grad.
inline Tensors evaluate(const std::function<Tensors(const Tensors&)>& function, const Tensors& inputs,
                        LayoutKind gradient_layout) {
  Tensors results = function(inputs), seeds;
  for (const AnyTensor& output : results) {
    seeds.push_back(placed(upstream(output.shape(), seeds.size()), output.dtype(), gradient_layout, output.device()));
  }
  for (const AnyTensor& gradient : gradients(results, seeds, inputs, false)) results.push_back(gradient);
  return results;
}

/// Empty if `got` is within `tolerance` of `want`, relative to the largest value or to `floor`. Else says where not.
inline std::string difference(const AnyTensor& got, const AnyTensor& want, double tolerance, double floor = 1) {
  if (got.shape() != want.shape()) return detail::concat({"shape ", got.shape(), " instead of ", want.shape()});
  const std::vector<double> a = values_of(got);
  std::vector<double> b = values_of(want);
  double largest = floor;
  for (double& value : b) {
    if (got.dtype() == DType::f32) value = static_cast<float>(value);  // it may overflow
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (a[k] == b[k] || (std::isnan(a[k]) && std::isnan(b[k])) || std::abs(a[k] - b[k]) <= tolerance * largest)
      continue;
    return detail::concat({"element ", k, " is ", a[k], " instead of ", b[k], ", off by ", a[k] - b[k]});
  }
  return {};
}

inline void check_same(std::string_view what, const Tensors& got, const Tensors& want, double tolerance) {
  REQUIRE(got.size() == want.size());
  for (std::size_t k = 0; k < got.size(); ++k) {
    INFO(what << ", result " << k);
    CHECK(difference(got[k], want[k], tolerance) == "");  // NOLINT(readability-container-size-empty): shows the text
  }
}

/// An environment variable, or "".
inline std::string setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace weft::table
