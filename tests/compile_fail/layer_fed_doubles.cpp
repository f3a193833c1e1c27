// expect: the tensors hold different element types
#include <weft/weft.hpp>
using namespace weft;

struct Net {
  nn::Conv2d<> conv{1, 8, 3};
  nn::GroupNorm<> norm{2, 8};
  nn::Linear<> head{8, 2};

  auto operator()(const auto& x) const { return head(norm(conv(x))); }
};

auto mistake(const Net& net, const Tensor<double>& images) { return net(images); }
