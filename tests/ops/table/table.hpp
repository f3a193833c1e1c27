#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/subclasses.hpp"
#include "weft/tensor/op.hpp"

// One table drives the tests of all ops. A row gives an op in PyTorch and in weft, and says what its inputs look like:
//
//   row("sub", "a - b", [](auto a, auto b) { return a - b; }, real("N C L"), real("C 1"))
//
// In Python the inputs are a, b, c..., `torch` and `F` are imported, and each letter of the shapes is a variable. In a
// shape, a term is a number, a letter, or such as 2C+1. An upper-case letter may be 0, and a lower-case one may not.
// A row gives a tensor, or a tuple, vector, array or pair of them.
//
// Each row runs on scalars, at sizes of 0, 1, around the vector width and large. It is checked against PyTorch's values
// and gradients, against finite differences to third order, jvp against vjp, in every mix of layouts, in float, with
// each input alone requiring grad, for equal bits on any number of threads, and with its floating inputs and masks as
// wrappers. tests/gpu/table/ runs the same rows on the meta device and on a GPU, against the CPU,
// tests/compile/table/ runs them compiled, and `tools/compare ops` times them.
//
// After adding a row, store PyTorch's values with tools/op_values.py.
namespace weft::table {

enum class Values : std::uint8_t {
  real,
  /// Real, but never differentiated.
  constant,
  /// Whole numbers, which tie and land on kinks. Finite differences are left out.
  whole,
  /// Zeros, infinities and NaN among the others. Only values are checked.
  special,
  index,
  mask,
};

struct Input {
  std::string_view shape;
  Values values;
  double low = 0, high = 0;
  /// For indices: the term that they stay below.
  std::string_view bound{};
};

/// An input, with its element type in the type: void stands for the floating type under test.
template <class T, bool wrapped = !std::same_as<T, i64>>
struct InputOf : Input {};

/// Never made a wrapper. Only for an input whose values decide the size of the result.
template <class T>
InputOf<T, false> plain(const InputOf<T>& input) {
  return {input};
}

inline InputOf<void> real(std::string_view shape, double low = -2, double high = 2) {
  return {{shape, Values::real, low, high}};
}
inline InputOf<void> positive(std::string_view shape) { return real(shape, 0.25, 3); }
inline InputOf<void> constant(std::string_view shape, double low = -2, double high = 2) {
  return {{shape, Values::constant, low, high}};
}
inline InputOf<void> whole(std::string_view shape, double low = -3, double high = 3) {
  return {{shape, Values::whole, low, high}};
}
inline InputOf<void> special(std::string_view shape) { return {{shape, Values::special, -30, 30}}; }
/// From `low` up to the term `bound`, which is left out.
inline InputOf<i64> indices(std::string_view shape, std::string_view bound, double low = 0) {
  return {{shape, Values::index, low, 0, bound}};
}
inline InputOf<bool> mask(std::string_view shape, double share_true = 0.5) {
  return {{shape, Values::mask, 0, share_true}};
}

using Tensors = std::vector<AnyTensor>;
using Function = Tensors (*)(const Tensors&);

struct Row {
  std::string_view name, torch;
  std::vector<Input> inputs;
  /// On doubles with run-time layouts, and on floats with each static one.
  Function on_doubles = nullptr, on_contiguous, on_channels_last, on_strided = nullptr;
  /// On doubles, with a Pair for each input that is `wrapped`. Null if none is.
  Function on_pairs = nullptr;
  std::vector<bool> wrapped;
  /// How far floats may be from doubles, relative to the largest value.
  double tolerance = 2e-5;
  /// Whether the large case runs.
  bool scales = true;
  /// Whether the shapes of the inputs settle those of the results, so that the row runs on the meta device.
  bool needs_no_values = true;

  Row within(double float_tolerance) const {
    Row result = *this;
    result.tolerance = float_tolerance;
    return result;
  }
  /// For a row whose values overflow, or whose output explodes, at large sizes.
  Row small_only() const {
    Row result = *this;
    result.scales = false;
    return result;
  }
  Row sized_by_values() const {
    Row result = *this;
    result.needs_no_values = false;
    return result;
  }
};

template <class X>
void append(Tensors& list, const X& outputs) {
  if constexpr (TensorLike<X>) {
    list.emplace_back(outputs);
  } else if constexpr (requires { outputs.begin(); }) {
    for (const auto& output : outputs) list.emplace_back(output);
  } else {
    std::apply([&](const auto&... output) { (list.emplace_back(output), ...); }, outputs);
  }
}

template <class F, class... X>
Tensors call(const Tensors& inputs) {
  Tensors outputs;
  [&]<std::size_t... k>(std::index_sequence<k...>) {
    append(outputs, F{}(inputs[k].as<typename X::value_type, typename X::layout_type>()...));
  }
  (std::index_sequence_for<X...>{});
  return outputs;
}

template <class T, class Real, class Layout>
using Argument = Tensor<std::conditional_t<std::is_void_v<T>, Real, T>, Layout>;

template <class F, class... T, bool... wrapped>
Row row(std::string_view name, std::string_view torch, F /*op*/, const InputOf<T, wrapped>&... inputs) {
  Row result{.name = name,
             .torch = torch,
             .inputs = {inputs...},
             .on_contiguous = call<F, Argument<T, float, contiguous>...>,
             .on_channels_last = call<F, Argument<T, float, channels_last>...>,
             .wrapped = {wrapped...}};
#ifndef WEFT_TABLE_DENSE_FLOATS_ONLY  // the benchmark times nothing else, and the rest is most of the compile time
  result.on_doubles = call<F, Argument<T, double, any_layout>...>;
  result.on_strided = call<F, Argument<T, float, strided>...>;
  if ((wrapped || ...)) {
    result.on_pairs = call<F, Argument<T, double, std::conditional_t<wrapped, wrapper<test::Pair>, any_layout>>...>;
  }
#endif
  return result;
}

/// Runs every check on every row: those of runner.cpp, or of another runner that is linked instead.
void check_table(std::string_view family, const std::vector<Row>& rows);

}  // namespace weft::table
