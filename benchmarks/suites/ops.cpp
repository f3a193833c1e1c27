#include <sstream>

#include "../harness.hpp"
#include "../without_catch/support/catch.hpp"
#include "ops/table/stored.hpp"

// Times one family of the op table, which the variant names. The results hold a listing of the cases, and under
// "<row>/<size>/<layout>/" the times of "forward" and "backward" and a sample of each output and gradient.
namespace weft::table {
namespace {

// As in ops.py.
constexpr Index sample_size = 2000;
constexpr double milliseconds_a_timing = 2;
constexpr int fewest_repeats = 3, most_repeats = 50;

benchmarks::Trial* trial = nullptr;
std::ostringstream listing;

void time_as(const std::string& name, const auto& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  const std::chrono::duration<double, std::milli> once = std::chrono::steady_clock::now() - start;
  trial->repeats =
      static_cast<int>(std::clamp<double>(milliseconds_a_timing / once.count(), fewest_repeats, most_repeats));
  trial->time(action, name);
}

/// The shape, and then evenly spaced elements.
Tensor<double> sample_of(const AnyTensor& x) {
  std::vector<double> values(x.shape().begin(), x.shape().end());
  const AnyTensor rows(detail::rows_on_host(detail::body(x)));
  detail::visit_element(x.dtype(), [&]<class T>(T) {
    const auto* const elements = static_cast<const T*>(rows.data());
    for (Index k = 0; k < x.numel(); k += (x.numel() / sample_size) | 1)
      values.push_back(static_cast<double>(elements[k]));
  });
  return clone(from_blob(values.data(), {values.size()}));
}

/// The suite's noise, repeated to fill a tensor like `output`.
AnyTensor upstream_for(const AnyTensor& output) {
  const Tensor<float> noise = trial->inputs.at("noise").as<float>();
  const Tensor<float> tiled = clone(expand(noise, {output.numel() / noise.numel() + 1, noise.numel()}));
  const AnyTensor rows = from_blob(tiled.data(), output.shape());
  return AnyTensor(detail::dense_copy(detail::body(rows), output.layout()));
}

Tensors inputs_of(const Row& row, const Case& sizes) {
  Tensors inputs;
  for (const Input& input : row.inputs) {
    const AnyTensor made = sizes.make(input, inputs.size());
    inputs.push_back(made.dtype() == DType::f64 ? AnyTensor(cast<float>(made.as<double>())) : made);
  }
  return inputs;
}

/// The leaves among `inputs`, which now require grad.
Tensors track(const Row& row, Tensors& inputs) {
  Tensors leaves;
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    const Values values = row.inputs[k].values;
    if (values == Values::special) return {};
    if (values != Values::real && values != Values::whole) continue;
    inputs[k] = inputs[k].as<float, strided>().requires_grad_();
    leaves.push_back(inputs[k]);
  }
  return leaves;
}

detail::Array<AnyTensor> as_array(const Tensors& tensors) {
  detail::Array<AnyTensor> array(static_cast<Index>(tensors.size()));
  std::copy(tensors.begin(), tensors.end(), array.begin());
  return array;
}

void time_case(const std::string& name, const Row& row, Tensors inputs, LayoutKind layout) {
  const Function function = layout == LayoutKind::contiguous ? row.on_contiguous : row.on_channels_last;
  for (AnyTensor& input : inputs) input = AnyTensor(detail::dense_copy(detail::body(input), layout));
  time_as(name + "forward", [&] { function(inputs); });

  const Tensors leaves = track(row, inputs);
  Tensors results = function(inputs), roots, seeds;
  for (const AnyTensor& output : results) {
    if (!output.requires_grad()) continue;
    roots.push_back(output);
    seeds.push_back(upstream_for(output));
  }
  if (!roots.empty()) {
    time_as(name + "backward", [&] {
      for (const AnyTensor& leaf : leaves) leaf.zero_grad();
      detail::run_graph("backward", as_array(roots), as_array(seeds), {}, {.retain_graph = true});
    });
    for (const AnyTensor& leaf : leaves)
      results.push_back(leaf.has_grad() ? leaf.grad() : AnyTensor(zeros(leaf.shape())));
  }
  for (std::size_t k = 0; k < results.size(); ++k) trial->results[name + std::to_string(k)] = sample_of(results[k]);
}

void time_sizes(const Row& row, const Case& sizes) {
  export_case(listing, row, sizes);
  const Tensors inputs = inputs_of(row, sizes);
  const std::string name = detail::concat({row.name, "/", sizes.name, "/"});
  time_case(name + "contiguous/", row, inputs, LayoutKind::contiguous);
  if (std::any_of(inputs.begin(), inputs.end(), [](const AnyTensor& x) { return x.rank() > 2; })) {
    time_case(name + "channels_last/", row, inputs, LayoutKind::channels_last);
  }
}

/// Inputs of up to a megabyte, or less where the outputs are many times as large.
Case timed_large_case(const Row& row, const Case& small) {
  for (Index elements = 1 << 18;; elements /= 4) {
    Case large = large_case(row, small, elements, 32 * elements);
    Index written = 0;
    for (const AnyTensor& output : row.on_contiguous(inputs_of(row, large))) written += output.numel();
    if (written <= 1 << 22) return large;
  }
}

void time_family(benchmarks::Trial& given) {
  trial = &given;
  for (const auto family : benchmarks::families) family();
  std::string text = listing.str();
  trial->results["listing"] = clone(from_blob(reinterpret_cast<std::uint8_t*>(text.data()), {text.size()}));
}

}  // namespace

void check_table(std::string_view family, const std::vector<Row>& rows) {
  if (family != trial->variant) return;
  for (const Row& row : rows) {
    const Case small = fixed_cases(row).front();
    time_sizes(row, small);
    if (row.scales && !small.sizes.empty()) time_sizes(row, timed_large_case(row, small));
  }
}

}  // namespace weft::table

int main(int argc, char** argv) { return benchmarks::run(argc, argv, weft::table::time_family); }
