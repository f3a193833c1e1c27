#pragma once

#include <cstdint>

#include "kernels/draws.cuh"
#include "kernels/multinomial.cuh"
#include "kernels/shuffle.cuh"
#include "weft/gpu/copies.hpp"
#include "weft/gpu/ordering.hpp"
#include "weft/gpu/random.hpp"

namespace weft::detail::gpu {
namespace draws {

struct DeviceRandom final : Random {
  void uniform(Generator& generator, const View& out, double low, double high) override {
    (out.dtype == DType::f64 ? uniform_in<double> : uniform_in<float>)(generator, out, low, high);
  }

  void normal(Generator& generator, const View& out, double mean, double deviation) override {
    (out.dtype == DType::f64 ? normal_in<double> : normal_in<float>)(generator, out, mean, deviation);
  }

  void bernoulli(Generator& generator, const View& out, double probability) override {
    draw<std::uint32_t>(generator, out, OneByOne<Anywhere<portable::Chance>>{{portable::Chance(probability)}});
  }

  void integers(Generator& generator, const View& out, Index low, Index high) override {
    draw<std::uint64_t>(generator, out, OneByOne<Anywhere<portable::IntegerBetween>>{{{low, high}}});
  }

  void permutation(Generator& generator, const View& out) override {
    const Index count = out.shape.numel();
    if (count == 0) return;
    const Workspace<Index> trade(out.device, count);
    const Workspace<Trades::Link> first(out.device, count), next(out.device, count);
    draw<std::uint64_t>(generator, like(out, trade.address(), DType::i64), OneByOne<PlaceToTradeWith>{});
    table<Copies>().fill(like(out, first.address(), DType::i64), &Trades::end);
    const Trades trades{trade.data(), first.data(), next.data()};
    for_each_index(out.device, count, ListTrade{trades});
    for_each_index(out.device, count, FollowTrades{trades, count, NumberSink(out)});
  }

  void multinomial(const View& weights, const View& uniform, const View& out, bool replacement) override {
    if (out.shape.numel() == 0) return;
    const Device device = out.device;
    const Index count = out.shape.back(), row_count = out.shape.numel() / count;
    const WeightRows rows{
        OrderedElements(weights), weights.shape.back(), replacement ? 1 : count,
        Faults(device, "multinomial", "row {value} of 'weights' is not as expected: finite numbers of 0 or more."),
        Faults(device, "multinomial", "row {value} of 'weights' has too few above 0, expected at least {limit}.")};
    const Workspace<double> room(device, weights.shape.numel());
    if (replacement) {
      return launch(device, row_count,
                    DrawWithReplacement{rows, pointer<double>(uniform), room.data(), pointer<i64>(out), count});
    }
    launch(device, row_count, ArrivalTimes{rows, pointer<double>(uniform), room.data()});
    table<Ordering>().rank_rows(like(weights, room.address(), DType::f64), out, false);
  }

 private:
  static View like(View view, void* address, DType dtype) {
    view.data = address;
    view.dtype = dtype;
    return view;
  }

  template <class Real>
  static void uniform_in(Generator& generator, const View& out, double low, double high) {
    const Uniform<Real> each{static_cast<Real>(low), static_cast<Real>(high), NumberSink(out)};
    draw<portable::WordFor<Real>>(generator, out, OneByOne<Uniform<Real>>{each});
  }

  template <class Real>
  static void normal_in(Generator& generator, const View& out, double mean, double deviation) {
    draw<portable::WordFor<Real>>(generator, out, Normal<Real>{static_cast<Real>(mean), static_cast<Real>(deviation)});
  }
};

}  // namespace draws

inline const Install<Random, draws::DeviceRandom> install_random;

}  // namespace weft::detail::gpu
