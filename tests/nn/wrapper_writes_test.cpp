#include <string_view>
#include <tuple>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "support/subclasses.hpp"

// Writes to wrappers whose value also depends on attributes, or on inner tensors of another type.
namespace weft::wrapper_writes_test {
using namespace test;

/// Whole quarters of the largest element, which is an attribute.
struct Quarters {
  static constexpr std::string_view name = "Quarters";
  static constexpr bool plain_results = true;

  template <class T>
  struct Parts {
    Tensor<i32> steps;
    double unit = 1;
    WEFT_FIELDS(Parts, steps, unit);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    const double unit = max(x).item() / 4;
    return {to_layout<contiguous>(cast<i32>(round(x / unit))), unit};
  }
  template <class T>
  static Tensor<T> to_plain(const Parts<T>& parts) {
    return cast<T>(parts.steps) * parts.unit;
  }

  static auto rule(const Op auto& op, const auto&... operands) { return on_plain_values<Quarters>(op, operands...); }
};

/// Values, and a factor that ops carry along.
struct Scaled {
  static constexpr std::string_view name = "Scaled";

  template <class T>
  struct Parts {
    DynTensor<T> unscaled;
    Tensor<float> factor;
    WEFT_FIELDS(Parts, unscaled, factor);
  };

  template <class T>
  static Parts<T> from_plain(const DynTensor<T>& x) {
    return {x, ones({})};
  }
  template <class T>
  static DynTensor<T> to_plain(const Parts<T>& parts) {
    return parts.unscaled * cast<T>(parts.factor);
  }

  static auto rule(const Op auto& op, const auto&... operands) { return on_each_part<Scaled>(op, operands...); }
};

TEST_CASE("a write, a step and a load bring a stored value's attributes along") {
  const Parameter<Params<float, wrapper<Quarters>>> weight(tensor({1.0F, 2.0F}));
  const auto alias = weight.detach();
  alias.copy_(tensor({8.0F, 16.0F}));
  CHECK(values(weight) == Values{8, 16});
  weight.set_grad(tensor({4.0F, 8.0F}));
  optim::SGD(weight, {.lr = 1}).step();
  CHECK(values(alias) == Values{4, 8});

  const auto module = std::tie(weight);
  load_state_dict(module, StateDict{{"0", tensor({3.0F, 4.0F})}});
  CHECK(values(weight) == Values{3, 4});
  load_state_dict(module, std::tuple(to_layout<wrapper<Quarters>>(tensor<double>({1, 2}))));
  CHECK(values(weight) == Values{1, 2});
  to(module, Device::meta());
  load_state_dict(module, std::tuple(to_layout<wrapper<Quarters>>(tensor({16.0F, 32.0F}))));
  CHECK(values(weight) == Values{16, 32});
}

TEST_CASE("a write to a result or a gradient leaves the tensor that it came from alone") {
  const auto x = wrap<Scaled>(Scaled::Parts<float>{ones({2}), full({}, 3)}).requires_grad_();
  const auto y = x.detach() * 2, alias = y.detach();
  y.fill_(5);
  sum(x).backward();
  x.grad().zero_();
  CHECK((values(x) == Values{3, 3} && values(alias) == Values{5, 5}));

  const auto z = x.detach() * 1;
  z[0] *= 2;
  CHECK(fails_naming("'factor' of a view", [&] { z[0].fill_(5); }));
  CHECK(values(z) == Values{6, 3});
}

TEST_CASE("a step that cannot store one parameter changes none") {
  const Parameter<float> first(ones({2}));
  const Parameter<Params<float, wrapper<Float8<e4m3>>>> second(ones({2}));
  optim::SGD optimizer(std::tie(first, second), {.lr = 0.25});
  first.set_grad(ones({2}));
  second.set_grad(ones({2}));
  optimizer.step();
  swap_tensors(second, to_float8<e4m3>(ones({2})).requires_grad_());
  second.set_grad(ones({2}));
  CHECK(fails_naming("only one of the wrappers has", [&] { optimizer.step(); }));
  CHECK(values(first) == Values{0.75, 0.75});
}

TEST_CASE("gradients with other inner tensors are not added up") {
  const auto x = to_layout<wrapper<Pair>>(ones({2})).requires_grad_();
  x.register_hook([](const auto& /*gradient*/) { return wrap<Pair>(Pair::Parts<float>{ones({2}), {}}); });
  x.set_grad(x.detach());
  CHECK(fails_naming("only one of the wrappers has 'b'", [&] { sum(x).backward(); }));
}

}  // namespace weft::wrapper_writes_test
