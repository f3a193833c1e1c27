#include <stdexcept>
#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::custom_op_test {
using namespace test;

using Doubles = Tensor<double>;

/// a * b and scale * a, by a raw kernel.
struct Forward {
  static constexpr std::string_view name = "pair";
  static constexpr bool contiguous_operands = true;
  double scale = 1;

  std::tuple<Doubles, Doubles> forward(const Doubles& a, const Doubles& b) const {
    const Doubles product = empty_like(a), scaled = empty_like(a);
    for (Index k = 0; k < a.numel(); ++k) {
      product.data()[k] = a.data()[k] * b.data()[k];
      scaled.data()[k] = scale * a.data()[k];
    }
    return {product, scaled};
  }
};

struct Composed : Forward {
  void backward(InputGrads& result, const std::tuple<Doubles, Doubles>& grads, const Doubles& a,
                const Doubles& b) const {
    const auto& [product, scaled] = grads;
    result.set(0, product * b + scaled * scale);
    if (result.needs(1)) result.set(1, product * a);
  }
};

struct Raw : Forward {
  void backward(InputGrads& result, const std::tuple<Doubles, Doubles>& grads, const Doubles& a,
                const Doubles& b) const {
    const auto& [product, scaled] = grads;
    const Doubles da = empty_like(a), db = empty_like(b);
    for (Index k = 0; k < a.numel(); ++k) {
      da.data()[k] = product.data()[k] * b.data()[k] + scaled.data()[k] * scale;
      db.data()[k] = product.data()[k] * a.data()[k];
    }
    result.set(0, da);
    result.set(1, db);
  }
};

struct RawWithJvp : Raw {
  auto jvp(const Doubles& da, const Doubles& db, const Doubles& a, const Doubles& b) const {
    return std::tuple(da * b + a * db, da * scale);
  }
};

struct Wrong : Forward {
  static void backward(InputGrads& result, const std::tuple<Doubles, Doubles>& grads, const Doubles&,
                       const Doubles& b) {
    result.set(0, std::get<0>(grads) * b.detach() + std::get<1>(grads));
  }
};

struct Throws : Forward {
  static void backward(InputGrads&, const auto&...) { throw std::range_error("out of luck"); }
};

struct Misshapen : Forward {
  static void backward(InputGrads& result, const auto&...) { result.set(0, ones<double>({1})); }
};

template <class O>
auto calling(double scale = 1) {
  return [op = [&] {
    O made;
    made.scale = scale;
    return made;
  }()](const auto& a, const auto& b) { return dispatch<std::tuple<Doubles, Doubles>>(op, a, b); };
}

auto operands() {
  manual_seed(3);
  return std::tuple(randn<double, channels_last>({2, 3, 2}).requires_grad_(),
                    randn<double>({2, 3, 2}).requires_grad_());
}

TEST_CASE("an op whose backward is made of ops has every derivative", "[custom op]") {
  CHECK(gradcheck(calling<Composed>(3), operands(), {.check_forward_ad = true}));
  CHECK(gradgradcheck(calling<Composed>(3), operands(), {.check_forward_ad = true}));
}

TEST_CASE("a derivative that an op lacks is an error that names it", "[custom op]") {
  CHECK(fails_naming("weft::pair: the op has no derivative", [] { return gradcheck(calling<Forward>(), operands()); }));
  CHECK(gradcheck(calling<Raw>(3), operands()));
  const std::string lacking = "weft::pair: its backward reads raw memory, so it has no higher derivative and no jvp";
  CHECK(fails_naming(lacking, [] { return gradgradcheck(calling<Raw>(), operands()); }));
  CHECK(fails_naming(lacking, [] { return jvp(calling<Raw>(), operands(), operands()); }));
  CHECK(gradcheck(calling<RawWithJvp>(3), operands(), {.check_forward_ad = true}));
}

TEST_CASE("gradcheck and gradgradcheck find wrong derivatives", "[custom op]") {
  const auto only_first = [](const auto& a) { return calling<Wrong>()(a, a * 0 + 2); };
  CHECK(gradcheck(only_first, std::get<0>(operands())));
  CHECK(fails_naming("weft::gradcheck: backward gives 0", [] { return gradcheck(calling<Wrong>(), operands()); }));
  CHECK(fails_naming("weft::gradgradcheck: backward gives 0",
                     [] { return gradgradcheck(calling<Wrong>(), operands()); }));
}

TEST_CASE("a backward that throws or gives the wrong shape is reported", "[custom op]") {
  const auto run = [](const auto& f) { sum(std::get<0>(std::apply(f, operands()))).backward(); };
  CHECK(fails_naming("weft::pair: 'gradient' has shape [1], expected [2, 3, 2]", [&] { run(calling<Misshapen>()); }));
  CHECK_THROWS_AS(run(calling<Throws>()), std::range_error);
  const DetectAnomaly anomalies;
  CHECK(fails_naming("weft::pair: its backward threw: out of luck\nIts forward was called at",
                     [&] { run(calling<Throws>()); }));
}

struct ReverseGradient {
  static constexpr std::string_view name = "reverse_gradient";
  static constexpr Saves saves = Saves::nothing;

  static DynTensor<double> forward(const DynTensor<double>& x) { return x; }
  static void backward(InputGrads& result, const DynTensor<double>& grad) { result.set(0, -grad); }
};

TEST_CASE("an op that returns its operand leaves that operand's history alone", "[custom op]") {
  const auto x = ones<double>({1}).requires_grad_();
  const Doubles reversed = dispatch<Doubles>(ReverseGradient{}, x);
  CHECK(x.is_leaf());
  CHECK(grad(reversed * 3 + x, x).item() == -2);
}

}  // namespace weft::custom_op_test
