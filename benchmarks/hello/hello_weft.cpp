#include <cmath>
#include <cstdio>
#include <weft/weft.hpp>

int main() {  // NOLINT(bugprone-exception-escape): line for line as hello_libtorch.cpp
  float inputs[120], upstream[120];
  for (int k = 0; k < 120; ++k) {
    inputs[k] = std::sin(static_cast<float>(k));
    upstream[k] = std::cos(static_cast<float>(k * k));
  }
  const auto x = weft::from_blob(inputs, {2, 4, 3, 5}).requires_grad_();
  const weft::nn::GroupNorm<float> norm(2, 4);
  norm(x).backward(weft::from_blob(upstream, {2, 4, 3, 5}));
  for (int k = 0; k < 120; ++k) std::printf("%g\n", x.grad().data()[k]);
}
