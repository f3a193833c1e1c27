#pragma once

#include <cmath>
#include <string_view>
#include <vector>

#include "support/checks.hpp"
#include "weft/io/safetensors.hpp"
#include "weft/nn/module.hpp"
#include "weft/nn/state_dict.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/trigonometric.hpp"

namespace weft::test {

/// One case of tools/make_sequence_values.py. Making it loads PyTorch's state dict into the layer, strictly.
class SequenceCase {
 public:
  SequenceCase(std::string_view name, const auto& layer)
      : stored_(sub_dict(load_safetensors(WEFT_TEST_DATA "/sequence_layers.safetensors"), name)),
        parameters_(parameters(layer)) {
    load_state_dict(layer, sub_dict(stored_, "state"));
    for (const auto& entry : sub_dict(stored_, "input")) {
      const AnyTensor& input = entry.second;
      if (input.dtype() == dtype_of<bool>) {
        masks.push_back(input.as<bool, contiguous>());
      } else {
        in.push_back(input.as<double, contiguous>().requires_grad_());
      }
    }
  }

  /// Whether the outputs' shapes and values, and all gradients, are PyTorch's.
  bool matches(const std::vector<Tensor<double>>& outputs) const {
    Values got;
    const auto append = [&](const auto& numbers) { got.insert(got.end(), numbers.begin(), numbers.end()); };
    Tensor<double> loss = zeros<double>({});
    for (const Tensor<double>& output : outputs) {
      append(output.shape());
      append(values(output));
      loss = loss + sum(sin(output));
    }
    loss.backward();
    for (const Tensor<double>& input : in) append(values(input.grad()));
    for (const AnyParameter& parameter : parameters_) append(values(parameter.as<double, contiguous>().grad()));
    return near(got, values(stored_.at("results").as<double, contiguous>()), 1e-10);
  }

  std::vector<Tensor<double>> in;
  std::vector<Tensor<bool>> masks;

 private:
  StateDict stored_;
  std::vector<AnyParameter> parameters_;
};

/// Whether the elements reach close to `bound` in size, and not beyond.
inline bool fills_bound(const Tensor<double>& x, double bound) {
  double largest = 0;
  for (const double value : values(x)) largest = std::fmax(largest, std::abs(value));
  return largest <= bound && largest > 0.9 * bound;
}

}  // namespace weft::test
