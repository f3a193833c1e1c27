// A small model trains, whichever compiler and form of the headers built it.
#include <cstdio>
#include <weft/weft.hpp>

using namespace weft;

template <class P>
struct Net {
  nn::Conv2d<P> conv{1, 8, 3, {.padding = 1}};
  nn::GroupNorm<P> norm{2, 8};
  nn::Linear<P> head{8, 2};
  WEFT_FIELDS(Net, conv, norm, head);

  auto operator()(const auto& x) const { return head(mean(silu(norm(conv(x))), {2, 3})); }
};

int main() try {
  manual_seed(0);
  const auto images = to_layout<channels_last>(randn({4, 1, 6, 5}));
  const auto target = randn({4, 2});
  Net<float> net;
  optim::AdamW optimizer(net, {.lr = 1e-2});
  const float before = mse_loss(net(images), target).item();
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    mse_loss(net(images), target).backward();
    optimizer.step();
  }
  const float after = mse_loss(net(images), target).item();
  std::printf("loss %g, then %g\n", before, after);
  return after < before / 2 ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
