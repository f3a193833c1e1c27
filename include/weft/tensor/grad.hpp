#pragma once

#include <initializer_list>
#include <optional>
#include <vector>

#include "weft/tensor/op.hpp"

namespace weft {

struct GradOptions {
  /// Keeps saved tensors, so that the graph can be run again. Unless set, as `create_graph`.
  std::optional<bool> retain_graph{};
  /// Records the backward pass, so that the gradients can be differentiated in turn.
  bool create_graph = false;
  /// An input that the outputs do not depend on gets an undefined tensor, rather than an error.
  bool allow_unused = false;
  /// Such an input gets zeros.
  bool materialize_grads = false;
};

namespace detail {

/// `seeds` is empty, or has one for each output.
[[gnu::noinline]] inline Array<AnyTensor> gradients_of(const Array<AnyTensor>& outputs, const Array<AnyTensor>& inputs,
                                                       Array<AnyTensor> seeds, const GradOptions& options) {
  if (inputs.size() == 0) return {};
  if (seeds.size() == 0) seeds = Array<AnyTensor>(outputs.size());
  if (seeds.size() != outputs.size()) {
    fail("grad", {"got ", seeds.size(), " 'grad_outputs', expected one for each of the ", outputs.size(), " outputs."});
  }
  const Array<Edge> targets(inputs.size());
  for (Index k = 0; k < inputs.size(); ++k) {
    if (!inputs[k].requires_grad()) {
      fail("grad", {"input ", k, " does not require grad.\nCall requires_grad_() on it before the forward pass."});
    }
    targets[k] = body(inputs[k]).edge;
  }
  Array<AnyTensor> results = run_graph("grad", outputs, seeds, targets, {options.retain_graph, options.create_graph},
                                       options.allow_unused || options.materialize_grads);
  const GradMode recording(options.create_graph);
  for (Index k = 0; k < inputs.size(); ++k) {
    const Body& input = body(inputs[k]);
    if (!results[k].defined() && options.materialize_grads) results[k] = slot_of(targets[k]).zeros();
    if (results[k].defined()) {
      results[k] =
          slot_of(targets[k]).ops->to_layout(results[k], gradient_layout(input), gradient_strides(input), false);
    } else if (!options.allow_unused) {
      fail_unused(k);
    }
  }
  return results;
}

}  // namespace detail

/// The gradients of `outputs` with respect to `inputs`, given the outputs' own in `grad_outputs`. Each of the three is
/// a tensor, a std::vector of tensors or a std::tuple of them (see std::tie), and the result has the form and layouts
/// of `inputs`. No leaf's grad() changes.
template <class Outputs, class Inputs, class Seeds>
requires(!std::same_as<Seeds, GradOptions>) typename detail::Bundle<Inputs>::Gradient
    grad(const Outputs& outputs, const Inputs& inputs, const Seeds& grad_outputs, const GradOptions& options = {}) {
  const detail::Array<AnyTensor> results = detail::gradients_of(
      detail::flatten_bundle(outputs), detail::flatten_bundle(inputs), detail::flatten_bundle(grad_outputs), options);
  return detail::read_bundle<typename detail::Bundle<Inputs>::Gradient>(results.begin(), results.size());
}

/// The same for outputs of one element each.
template <class Outputs, class Inputs>
typename detail::Bundle<Inputs>::Gradient grad(const Outputs& outputs, const Inputs& inputs,
                                               const GradOptions& options = {}) {
  return grad(outputs, inputs, std::tuple(), options);
}

/// `grad(loss, {a, b})` gives a std::vector.
template <class Outputs, Element T, LayoutPolicy Layout>
auto grad(const Outputs& outputs, std::initializer_list<Tensor<T, Layout>> inputs, const GradOptions& options = {}) {
  return grad(outputs, std::vector(inputs), options);
}

}  // namespace weft
