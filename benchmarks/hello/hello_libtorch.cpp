#include <torch/torch.h>

#include <cmath>
#include <cstdio>

int main() {
  float inputs[120], upstream[120];
  for (int k = 0; k < 120; ++k) {
    inputs[k] = std::sin(static_cast<float>(k));
    upstream[k] = std::cos(static_cast<float>(k * k));
  }
  const auto x = torch::from_blob(inputs, {2, 4, 3, 5}).requires_grad_();
  torch::nn::GroupNorm norm(2, 4);
  norm(x).backward(torch::from_blob(upstream, {2, 4, 3, 5}));
  for (int k = 0; k < 120; ++k) std::printf("%g\n", x.grad().data_ptr<float>()[k]);
}
