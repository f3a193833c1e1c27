// Compiled twice, for different instruction sets, with GRADIENT as the function's name.
#include <vector>
#include <weft/weft.hpp>

std::vector<float> GRADIENT() {
  using namespace weft;
  manual_seed(0);
  const auto x = randn({2, 20, 9, 7}).requires_grad_();
  const auto maps = conv2d(to_layout<channels_last>(x), randn({24, 20, 3, 3}), {.padding = 1});
  sum(matmul(silu(group_norm(maps, 4)), randn({7, 33}))).backward();
  return x.grad().to_vector();
}
