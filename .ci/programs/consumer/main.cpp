// The smallest model that trains, since it is compiled once for each way of getting weft.
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

struct Line {
  Parameter<float> slope{zeros({1})};
  WEFT_FIELDS(Line, slope);
};

int main() try {
  const auto x = tensor<float>({1, 2, 3}), y = tensor<float>({2, 4, 6});
  const Line line;
  const auto loss = [&] { return sum(square(line.slope * x - y)); };
  optim::SGD optimizer(line, {.lr = 0.02});
  const float before = loss().item();
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  const float after = loss().item();
  std::printf("loss %g, then %g\n", before, after);
  return after < before / 1000 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
