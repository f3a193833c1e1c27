#pragma once

#include <functional>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::ddp_test {
using namespace test;

inline Tensor<float> number(double value) { return full({1}, value); }

/// Three weights, 1, 2 and 3, and a buffer, with which each call does as it likes.
template <class P>
struct Weights {
  Parameter<P> a{full<P>({1}, 1)}, b{full<P>({1}, 2)}, c{full<P>({1}, 3)};
  Buffer<i64> counter{zeros<i64>({})};
  WEFT_FIELDS(Weights, a, b, c, counter);

  Tensor<P> operator()(const std::function<Tensor<P>(const Weights&)>& formula) const { return formula(*this); }
};

using Toy = Weights<float>;
using ToyDDP = dist::DDP<Toy>;

/// The loss x * (a + b + c), so that each gradient is x.
inline Tensor<float> use_all(const ToyDDP& ddp, double x) {
  return ddp([&](const Toy& m) { return (m.a + m.b + m.c) * x; });
}

/// Those of a, b and c, with -1 for none.
inline Values gradients(const ToyDDP& ddp) {
  Values result;
  for (const AnyParameter& weight : parameters(ddp))
    result.push_back(weight.has_grad() ? weight.grad().as<float>().item() : -1);
  return result;
}

inline Values weights(const ToyDDP& ddp) {
  return {ddp.module().a.item(), ddp.module().b.item(), ddp.module().c.item()};
}

/// Whether every rank has the bits of rank 0.
inline bool same_on_all(dist::Group& world, const TensorBase& x) {
  const AnyTensor first(detail::duplicate(detail::body(x)));
  world.broadcast(first);
  const auto same = full<i64>({}, detail::same_bits(detail::body(first), detail::body(x)) ? 1 : 0);
  world.all_reduce(same, dist::Reduce::min);
  return same.item() == 1;
}

}  // namespace weft::ddp_test
