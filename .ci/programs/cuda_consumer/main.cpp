// Trains on a GPU that it cannot have, and passes if the error holds one of its arguments.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <weft/weft.hpp>

int main(int argc, char** argv) try {
  using namespace weft;
  const nn::Linear<float> model(4, 1);
  optim::AdamW optimizer(model);
  to(model, Device::cuda());
  mean(square(model(to(randn({8, 4}), Device::cuda())))).backward();
  optimizer.step();
  return 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  const auto is_said = [&](const char* words) { return std::strstr(error.what(), words) != nullptr; };
  return !weft::cuda_is_available() && std::any_of(argv + 1, argv + argc, is_said) ? 0 : 1;
}
