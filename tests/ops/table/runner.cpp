#include <algorithm>
#include <cstdlib>
#include <functional>
#include <numeric>

#include "ops/table/evaluate.hpp"
#include "ops/table/pairs.hpp"
#include "ops/table/stored.hpp"
#include "weft/tensor/jvp.hpp"

namespace weft::table {
namespace {

using Differentiable = std::function<Doubles(const Doubles&)>;

bool has_non_finite(const AnyTensor& x) {
  const std::vector<double> values = values_of(x);
  return std::any_of(values.begin(), values.end(), [](double value) { return !std::isfinite(value); });
}

void check_against_pytorch(const Tensors& results, const std::vector<std::string>& stored) {
  REQUIRE(results.size() == stored.size());
  for (std::size_t k = 0; k < results.size(); ++k) {
    INFO("against PyTorch, result " << k << " (outputs, then gradients)");
    const Digest got = digest(results[k].shape(), values_of(results[k]));
    const std::size_t sum_at = stored[k].find(':') + 1;
    CHECK(got.shape == stored[k].substr(0, sum_at));
    const double want = std::strtod(stored[k].c_str() + sum_at, nullptr);  // stod refuses subnormals
    CAPTURE(got.sum, want);
    CHECK(std::abs(got.sum - want) <= 1e-9 * (got.scale + 1));
  }
}

void check_layouts(const Row& row, const Tensors& inputs, const Tensors& want, bool every_mix) {
  std::size_t mixes = 1;
  for (std::size_t k = 0; k < inputs.size(); ++k) mixes *= 3;
  const std::size_t all_channels_last = (mixes - 1) / 2;
  for (const LayoutKind gradient : {LayoutKind::contiguous, LayoutKind::channels_last}) {
    INFO("gradient in " << to_string(gradient));
    check_same("contiguous floats", evaluate(row.on_contiguous, prepared(row, inputs, DType::f32, 0), gradient), want,
               row.tolerance);
    check_same("channels-last floats",
               evaluate(row.on_channels_last, prepared(row, inputs, DType::f32, all_channels_last), gradient), want,
               row.tolerance);
    for (std::size_t mix = 1; mix < mixes; ++mix) {
      if (!every_mix && mix != (gradient == LayoutKind::contiguous ? all_channels_last : mixes - 1)) continue;
      CAPTURE(mix);
      check_same("doubles", evaluate(row.on_doubles, prepared(row, inputs, DType::f64, mix), gradient), want, 1e-10);
      check_same("strided floats", evaluate(row.on_strided, prepared(row, inputs, DType::f32, mix), gradient), want,
                 row.tolerance);
    }
  }
}

void check_each_input_alone(const Row& row, const Tensors& inputs, const Tensors& want, std::size_t output_count) {
  std::size_t gradient = output_count;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (!differentiated(row, k)) continue;
    Tensors alone = inputs;
    alone[k] = tracked(inputs[k]);
    check_same("one input requires grad", {evaluate(row.on_doubles, alone, LayoutKind::contiguous).back()},
               {want[gradient++]}, 1e-10);
  }
}

/// One run on Pairs against a plain run on each half. The halves differ in values and in layout, and share the inputs
/// that are not wrapped.
void check_pairs(const Row& row, Case sizes, const Tensors& inputs) {
  if (row.on_pairs == nullptr) return;
  const std::size_t count = inputs.size();
  Tensors others;
  sizes.seed += 100;
  for (const Input& input : row.inputs) others.push_back(sizes.make(input, others.size()));
  Tensors halves = prepared(row, inputs, DType::f64, 0);
  for (const AnyTensor& x : prepared(row, others, DType::f64, 1)) halves.push_back(x);

  const auto together = [&](const Tensors& all) {
    Tensors pairs, outputs;
    for (std::size_t k = 0; k < count; ++k) pairs.push_back(row.wrapped[k] ? pair_of(all[k], all[count + k]) : all[k]);
    const Tensors results = row.on_pairs(pairs);
    for (const bool second : {false, true}) {
      for (const AnyTensor& result : results) outputs.push_back(half_of(result, second));
    }
    return outputs;
  };
  const auto apart = [&](const Tensors& all) {
    Tensors outputs;
    for (const bool second : {false, true}) {
      Tensors half;
      for (std::size_t k = 0; k < count; ++k) half.push_back(all[second && row.wrapped[k] ? count + k : k]);
      for (const AnyTensor& result : row.on_doubles(half)) outputs.push_back(result);
    }
    return outputs;
  };
  check_same("pairs", evaluate(together, halves, LayoutKind::contiguous),
             evaluate(apart, halves, LayoutKind::contiguous), 1e-10);
}

void check_thread_counts(const Row& row, const Tensors& inputs, const Tensors& want) {
  std::size_t all_channels_last = 0;
  for (std::size_t k = 0; k < inputs.size(); ++k) all_channels_last = 3 * all_channels_last + 1;
  const int usual = get_num_threads();
  for (const LayoutKind layout : {LayoutKind::contiguous, LayoutKind::channels_last}) {
    const Tensors floats = prepared(row, inputs, DType::f32, layout == LayoutKind::contiguous ? 0 : all_channels_last);
    Tensors serial;
    for (const int threads : {1, 2, layout == LayoutKind::contiguous ? 3 : 7}) {
      CAPTURE(threads);
      set_num_threads(threads);
      const Tensors got =
          evaluate(layout == LayoutKind::contiguous ? row.on_contiguous : row.on_channels_last, floats, layout);
      check_same(to_string(layout), got, threads == 1 ? want : serial, threads == 1 ? row.tolerance : 0);
      if (threads == 1) serial = got;
    }
  }
  set_num_threads(usual);
}

double dot(const Doubles& a, const Doubles& b) {
  double total = 0;
  for (std::size_t k = 0; k < a.size(); ++k) {
    const std::vector<double> x = values_of(a[k]), y = values_of(b[k]);
    total = std::inner_product(x.begin(), x.end(), y.begin(), total);
  }
  return total;
}

Doubles pulled_back(const Doubles& outputs, const Doubles& seeds, const Doubles& inputs, bool create_graph) {
  return doubles_among(gradients({outputs.begin(), outputs.end()}, {seeds.begin(), seeds.end()},
                                 {inputs.begin(), inputs.end()}, create_graph));
}

/// Along one random direction: jvp against finite differences, and vjp against jvp. Then the same for the backward of
/// `f`, as a function of the inputs and the incoming gradients.
void check_derivatives(const Differentiable& f, const Doubles& inputs, LayoutKind gradient_layout, int order,
                       int last_order) {
  CAPTURE(order);
  constexpr double step = 1e-6;
  Doubles direction, above, below, seeds;
  for (const DynTensor<double>& input : inputs) {
    direction.push_back(noise(input.shape(), 3000 + direction.size()));
    above.push_back((input.detach() + direction.back() * step).requires_grad_());
    below.push_back((input.detach() - direction.back() * step).requires_grad_());
  }
  const Doubles tangents = jvp(f, inputs, direction).second, higher = f(above), lower = f(below), outputs = f(inputs);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    check_same("jvp against finite differences", {tangents[k]}, {(higher[k] - lower[k]) * (0.5 / step)}, 2e-5);
    seeds.push_back(
        tracked(placed(upstream(outputs[k].shape(), k), DType::f64, gradient_layout)).as<double, any_layout>());
  }
  const double forward = dot(tangents, seeds);
  for (const bool create_graph : {false, true}) {
    const double reverse = dot(pulled_back(f(inputs), seeds, inputs, create_graph), direction);
    CAPTURE(create_graph, forward, reverse);
    CHECK(std::abs(reverse - forward) <= 1e-9 * (1 + std::sqrt(dot(tangents, tangents) * dot(seeds, seeds))));
  }
  if (order == last_order) return;

  Doubles all = inputs;
  all.insert(all.end(), seeds.begin(), seeds.end());
  const Differentiable backward = [&](const Doubles& arguments) {
    const auto middle = arguments.begin() + static_cast<Index>(inputs.size());
    const Doubles primals(arguments.begin(), middle);
    return pulled_back(f(primals), {middle, arguments.end()}, primals, true);
  };
  check_derivatives(backward, all, gradient_layout, order + 1, last_order);
}

void check_derivatives(const Row& row, const Tensors& inputs, bool thorough) {
  if (has(row, Values::whole) || has(row, Values::special) || !has(row, Values::real)) return;
  for (int pair = 0; pair < (thorough ? 4 : 1); ++pair) {
    const auto input_layout = static_cast<LayoutKind>(pair / 2), gradient_layout = static_cast<LayoutKind>(pair % 2);
    INFO("derivatives, " << to_string(input_layout) << " inputs, " << to_string(gradient_layout) << " gradients");
    Doubles primals;
    for (std::size_t k = 0; k < inputs.size(); ++k) {
      if (differentiated(row, k))
        primals.push_back(tracked(placed(inputs[k], DType::f64, input_layout)).as<double, any_layout>());
    }
    const Differentiable f = [&](const Doubles& arguments) {
      Tensors all = inputs;
      for (std::size_t k = 0, next = 0; k < all.size(); ++k) {
        if (differentiated(row, k)) all[k] = arguments[next++];
      }
      return doubles_among(row.on_doubles(all));
    };
    check_derivatives(f, primals, gradient_layout, 1, thorough && pair == 0 ? 3 : 2);
  }
}

void check_case(const Row& row, const Case& sizes, const std::vector<std::string>& stored) {
  Tensors inputs;
  for (const Input& input : row.inputs) inputs.push_back(sizes.make(input, inputs.size()));
  const bool refused = stored == std::vector<std::string>{"error"};
  if (sizes.name == "small") REQUIRE(!refused);
  Tensors want;
  try {
    want = evaluate(row.on_doubles, prepared(row, inputs, DType::f64, 0), LayoutKind::contiguous);
  } catch (const Error&) {
    if (!refused) throw;
  }
  if (refused) return;  // weft may allow more than PyTorch, such as empty tensors, but must not crash

  check_against_pytorch(want, stored);
  if (sizes.name == "large") return check_thread_counts(row, inputs, want);
  check_layouts(row, inputs, want, sizes.name == "small");
  check_each_input_alone(row, inputs, want, row.on_doubles(inputs).size());
  if (sizes.name == "small") check_pairs(row, sizes, inputs);
  // Among many elements, one would be within a step of a kink.
  if (sizes.name.starts_with("random")) return;
  // Nor has a NaN or an infinity, such as the mean of nothing, any slope to measure.
  if (sizes.name != "small" && std::any_of(want.begin(), want.end(), has_non_finite)) return;
  check_derivatives(row, inputs, sizes.name == "small");
}

}  // namespace

// PyTorch's values are in tests/data/op_table/<family>.txt. tools/op_values.py sets these variables: to have the cases
// listed, and to run random ones against live values.
void check_table(std::string_view family, const std::vector<Row>& rows) {
  const std::string exported = setting("WEFT_TABLE_EXPORT"), live = setting("WEFT_TABLE_VALUES"),
                    seed = setting("WEFT_TABLE_SEED");
  const std::string file = detail::concat({"/", family, ".txt"});
  const auto stored = read_stored((live.empty() ? WEFT_TEST_DATA "/op_table" : live) + file);
  std::ofstream listing;
  if (!exported.empty()) listing.open(exported + file);
  for (const Row& row : rows) {
    for (const Case& sizes : seed.empty()
                                 ? fixed_cases(row)
                                 : random_cases(row, std::stoul(seed), std::stoi(setting("WEFT_TABLE_CASES")))) {
      if (!exported.empty()) {
        export_case(listing, row, sizes);
        continue;
      }
      std::string key = detail::concat({row.name, "/", sizes.name}), shapes;
      for (const Input& input : row.inputs) shapes += to_string(sizes.shape(input));
      INFO(key << " on " << shapes);
      if (!stored.contains(key)) FAIL("PyTorch's values are missing: run tools/op_values.py");
      try {
        check_case(row, sizes, stored.at(key));
      } catch (const Error& error) {
        FAIL_CHECK(error.what());
      }
    }
  }
}

}  // namespace weft::table
