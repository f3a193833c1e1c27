#include <weft/weft.hpp>

int main() try {
  const auto x = weft::tensor<float>({3}).requires_grad_();
  (x * x).backward();
  return x.grad().item() == 6 ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
