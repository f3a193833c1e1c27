// Two builds of link_part.cpp in one program give the same gradient.
#include <cmath>
#include <cstdio>
#include <vector>

std::vector<float> native_gradient();
std::vector<float> baseline_gradient();

int main() {
  const auto native = native_gradient(), baseline = baseline_gradient();
  double error = 0, size = 0;
  for (std::size_t at = 0; at < native.size(); ++at) {
    error += std::abs(native[at] - baseline[at]);
    size += std::abs(baseline[at]);
  }
  std::printf("the gradients differ by %.1e of their size\n", error / size);
  return error < 1e-5 * size ? 0 : 1;
}
