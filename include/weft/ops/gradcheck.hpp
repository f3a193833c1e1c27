#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include "weft/ops/random.hpp"
#include "weft/tensor/grad.hpp"
#include "weft/tensor/jvp.hpp"

// Checks of derivatives against finite differences.
namespace weft {

struct GradcheckOptions {
  /// The step of the central differences.
  double eps = 1e-6;
  /// A derivative may be off by atol + rtol * |numerical|.
  double atol = 1e-5;
  double rtol = 1e-3;
  /// Checks jvp as well.
  bool check_forward_ad = false;
};

namespace detail {

using Doubles = std::vector<DynTensor<double>>;
using DoublesFunction = FunctionRef<Doubles(const Doubles&)>;

/// Compares whole Jacobians, so it suits small inputs. A template only so that it is compiled where it is used.
template <class T = double>
class JacobianCheck {
  using List = std::vector<DynTensor<T>>;

 public:
  JacobianCheck(std::string_view op, DoublesFunction f, const List& inputs, const GradcheckOptions& options)
      : op_(op), f_(f), options_(options) {
    const NoGrad untracked;
    for (const DynTensor<T>& input : inputs) inputs_.push_back(clone(input).requires_grad_());
    if (inputs_.empty()) fail(op, {"no input requires grad, expected at least one of doubles that does."});
  }

  void run() const {
    const GradMode recording(true);
    const std::vector<std::vector<T>> rows = reverse_jacobian();
    std::size_t column = 0;
    for (std::size_t input = 0; input < inputs_.size(); ++input) {
      for (Index element = 0; element < inputs_[input].numel(); ++element, ++column) {
        const std::vector<T> numerical = difference(input, element);
        const std::vector<T> forward = options_.check_forward_ad ? tangent(input, element) : numerical;
        if (numerical.size() != rows.size()) fail(op_, {"the size of the function's output changes with its input."});
        for (std::size_t row = 0; row < rows.size(); ++row) {
          compare("backward", rows[row][column], numerical[row], row, input, element);
          compare("jvp", forward[row], numerical[row], row, input, element);
        }
      }
    }
  }

 private:
  static std::vector<T> joined(const List& tensors) {
    std::vector<T> values;
    for (const DynTensor<T>& tensor : tensors) {
      for (const T value : tensor.to_vector()) values.push_back(value);
    }
    return values;
  }

  /// The element that comes `position`th in row-major order.
  static DynTensor<T> element_of(const DynTensor<T>& tensor, Index position) {
    Index offset = 0;
    for (int axis = tensor.rank() - 1; axis >= 0; position /= tensor.size(axis--)) {
      offset += position % tensor.size(axis) * tensor.stride(axis);
    }
    return DynTensor<T>(view_of(body(tensor), {}, {}, LayoutKind::contiguous, offset));
  }

  static void set(const DynTensor<T>& element, T value) { fill_elements(body(element), &value); }

  std::vector<std::vector<T>> reverse_jacobian() const {
    std::vector<std::vector<T>> rows;
    for (const DynTensor<T>& output : f_(inputs_)) {
      for (Index element = 0; element < output.numel(); ++element) {
        const DynTensor<T> seed = zeros_like(output);
        set(element_of(seed, element), 1);
        rows.push_back(joined(output.requires_grad()
                                  ? grad(output, inputs_, seed, {.retain_graph = true, .materialize_grads = true})
                                  : zero_inputs()));
      }
    }
    return rows;
  }

  List zero_inputs() const {
    List zeros;
    for (const DynTensor<T>& input : inputs_) zeros.push_back(zeros_like(input));
    return zeros;
  }

  std::vector<T> difference(std::size_t input, Index element) const {
    const DynTensor<T> value = element_of(inputs_[input], element);
    const T centre = value.item();
    set(value, centre + options_.eps);
    std::vector<T> slopes = joined(f_(inputs_));
    set(value, centre - options_.eps);
    const std::vector<T> below = joined(f_(inputs_));
    set(value, centre);
    if (below.size() != slopes.size()) return {};
    for (std::size_t k = 0; k < slopes.size(); ++k) slopes[k] = (slopes[k] - below[k]) / (2 * options_.eps);
    return slopes;
  }

  std::vector<T> tangent(std::size_t input, Index element) const {
    const List direction = zero_inputs();
    set(element_of(direction[input], element), 1);
    return joined(jvp(f_, inputs_, direction).second);
  }

  void compare(std::string_view mode, T got, T numerical, std::size_t row, std::size_t input, Index element) const {
    if (std::abs(got - numerical) <= options_.atol + options_.rtol * std::abs(numerical)) return;
    fail(op_, {mode, " gives ", got, " for output element ", row, " with respect to element ", element,
               " of differentiable input ", input, ", expected ", numerical, " from finite differences."});
  }

  std::string_view op_;
  DoublesFunction f_;
  GradcheckOptions options_;
  List inputs_;
};

/// The floating tensors of a bundle, or just those that require grad.
template <class X>
Doubles doubles_in(const X& bundle, bool tracked_only) {
  Doubles found;
  Bundle<X>::each(bundle, [&]<class T, class L>(const Tensor<T, L>& tensor) {
    static_assert(
        !Floating<T> || std::same_as<T, double>,
        "weft::gradcheck: finite differences need doubles. Make the inputs with randn<double> or cast<double>.");
    static_assert(!WrapperLayout<L>, "weft::gradcheck: expected plain tensors. Call wrap and unwrap inside 'f'.");
    if constexpr (std::same_as<T, double> && !WrapperLayout<L>) {
      if (tensor.defined() && (tensor.requires_grad() || !tracked_only)) found.push_back(tensor);
    }
  });
  return found;
}

/// `f` as a function of those of `inputs` that require grad.
template <class F, class Inputs>
auto on_doubles(const F& f, const Inputs& inputs) {
  return [&](const Doubles& tracked) {
    const Array<AnyTensor> list = flatten_bundle(inputs);
    Index k = 0;
    auto next = tracked.begin();
    Bundle<Inputs>::each(inputs, [&]<class T, class L>(const Tensor<T, L>& input) {
      if constexpr (std::same_as<T, double>) {
        if (input.defined() && input.requires_grad()) list[k] = to_layout_of(input, *next++);
      }
      ++k;
    });
    return doubles_in(call_on(f, read_bundle<Inputs>(list.begin(), list.size())), false);
  };
}

}  // namespace detail

/// Throws unless the derivatives of `f`, with respect to those of `inputs` that require grad, match finite differences.
/// `inputs` is a tensor of doubles, a std::vector of them, or a std::tuple that is spread over the arguments of `f`.
template <class F, class Inputs>
bool gradcheck(const F& f, const Inputs& inputs, const GradcheckOptions& options = {}) {
  const auto function = detail::on_doubles(f, inputs);
  detail::JacobianCheck<>("gradcheck", function, detail::doubles_in(inputs, true), options).run();
  return true;
}

/// The same for second derivatives: gradcheck of the backward of `f`, for fixed random gradients of its outputs.
template <class F, class Inputs>
bool gradgradcheck(const F& f, const Inputs& inputs, const GradcheckOptions& options = {}) {
  const GradMode recording(true);
  const auto function = detail::on_doubles(f, inputs);
  detail::Doubles arguments = detail::doubles_in(inputs, true);
  const auto input_count = static_cast<Index>(arguments.size());
  Generator generator;
  for (const auto& output : function(arguments)) {
    if (output.requires_grad()) arguments.push_back(randn_like(output, generator));
  }
  const auto backward = [&](const auto& all) {
    const detail::Doubles tracked(all.begin(), all.begin() + input_count), seeds(all.begin() + input_count, all.end());
    detail::Doubles outputs = function(tracked);
    std::erase_if(outputs, [](const auto& output) { return !output.requires_grad(); });
    return grad(outputs, tracked, seeds, {.create_graph = true, .materialize_grads = true});
  };
  detail::JacobianCheck<>("gradgradcheck", backward, arguments, options).run();
  return true;
}

}  // namespace weft
