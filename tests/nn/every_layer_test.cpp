#include <type_traits>
#include <utility>
#include <weft/weft.hpp>

#include "nn/snapshot.hpp"
#include "nn/zoo.hpp"
#include "support/catch.hpp"
#include "support/subclasses.hpp"

namespace weft::every_layer_test {

using namespace test;

constexpr double rate = 0.125;

/// The step must be the one that a plain loop makes of the gradients, which must be those of a model that was never
/// converted.
template <class P>
void check_trains(const Zoo<P>& zoo, optim::SGD& optimizer) {
  const Zoo<double> reference;
  StateDict state;
  for (const auto& [name, tensor] : named_parameters(zoo)) state[name] = tensor;
  load_state_dict(reference, state, {.strict = false});
  manual_seed(2);
  reference.loss().backward();

  optimizer.zero_grad();
  manual_seed(2);
  zoo.loss().backward();
  Snapshot want = snapshot(zoo);
  // Sums that cancel leave single bf16 gradients far off, so those are judged as one vector.
  constexpr bool coarse = std::is_same_v<P, bf16>;
  double error = 0, size = 0;
  for (const auto& [name, parameter] : named_parameters(reference)) {
    INFO(name);
    const Values &gradient = want.at(name + ".grad"), exact = any_values(parameter.grad());
    REQUIRE((coarse || near(gradient, exact, 2e-3)));
    for (std::size_t k = 0; k < gradient.size(); ++k) {
      want[name][k] -= rate * gradient[k];
      error += (gradient[k] - exact[k]) * (gradient[k] - exact[k]);
      size += exact[k] * exact[k];
    }
  }
  CHECK(error < 0.1 * 0.1 * size);
  optimizer.step();
  CHECK(difference(snapshot(zoo), want, coarse ? 0x1p-8 : 1e-6) == "none");
}

/// `convert` multiplies each floating value by `factor`, to within `tolerance`.
template <class P, class Convert>
void check_conversion(const char* name, const Convert& convert, double factor = 1, double tolerance = 0) {
  for (const bool with_gradients : {false, true}) {
    INFO(name << (with_gradients ? ", with gradients" : ""));
    manual_seed(1);
    Zoo<P> zoo;
    optim::SGD optimizer(zoo, {.lr = rate});
    if (with_gradients) zoo.loss().backward();
    Snapshot want = snapshot(zoo);
    for (auto& [key, elements] : want) {
      for (double& element : elements) element *= key.ends_with("num_batches_tracked") ? 1 : factor;
    }
    const auto converted = convert(std::move(zoo));
    CHECK(difference(snapshot(converted), want, tolerance) == "none");
    check_trains(converted, optimizer);
  }
}

template <class Layout, class Other>
void check_every_conversion() {
  using P = std::conditional_t<WrapperLayout<Layout>, Params<float, Layout>, float>;
  const auto halve = [](const auto& x) { return x * 0.5; };
  // Each type that the zoo is trained in costs seconds to compile, so wrappers only pass through bf16.
  check_conversion<P>(
      "to bf16 and back", [](Zoo<P>&& zoo) { return cast<float>(cast<bf16>(std::move(zoo))); }, 1, 0x1p-8);
  if constexpr (!WrapperLayout<Layout>) {
    check_conversion<P>(
        "to bf16", [](Zoo<P>&& zoo) { return cast<bf16>(std::move(zoo)); }, 1, 0x1p-8);
    check_conversion<P>("to double", [](Zoo<P>&& zoo) { return cast<double>(std::move(zoo)); });
  }
  check_conversion<P>("channels_last", [](Zoo<P>&& zoo) { return to_layout<channels_last>(std::move(zoo)); });
  check_conversion<P>("there and back",
                      [](Zoo<P>&& zoo) { return to_layout<Layout>(to_layout<channels_last>(std::move(zoo))); });
  check_conversion<P>("wrapping or unwrapping", [](Zoo<P>&& zoo) { return to_layout<Other>(std::move(zoo)); });
  for (const bool swap : {false, true}) {
    const auto transform = [&](Zoo<P>&& zoo) {
      transform_parameters(zoo, halve, {.swap = swap});
      return std::move(zoo);
    };
    check_conversion<P>("transform_parameters", transform, 0.5);
  }
  check_conversion<P>("through the meta device", [](Zoo<P>&& zoo) {
    const StateDict state = state_dict(zoo);
    StateDict gradients;
    for (const auto& [name, parameter] : named_parameters(zoo)) {
      if (parameter.has_grad()) gradients[name] = parameter.grad().detach();
    }
    to(zoo, Device::meta());
    for (const AnyParameter& parameter : parameters(zoo)) {
      REQUIRE((parameter.device().is_meta() && (gradients.empty() || parameter.grad().device().is_meta())));
    }
    load_state_dict(zoo, state);
    for (const auto& [name, parameter] : named_parameters(zoo)) {
      if (!gradients.empty()) detail::set_gradient(parameter, gradients.at(name));
    }
    return std::move(zoo);
  });

  const auto on_meta = [] {
    const OnDevice scope(Device::meta());
    return Zoo<P>();
  };
  const Generator generator = default_generator();
  const Zoo<P> zoo = on_meta();
  CHECK(default_generator() == generator);
  optim::SGD optimizer(zoo, {.lr = rate});
  to_empty(zoo);
  for (const auto& [name, tensor] : state_dict(zoo)) {
    if (tensor.dtype() == DType::f32) tensor.template as<float, strided>().fill_(1e9);
  }
  reset_parameters(zoo);
  for (const auto& [name, elements] : snapshot(zoo)) {
    INFO(name);
    CHECK((!elements.empty() && near(elements, Values(elements.size(), 0), 5)));
  }
  check_trains(zoo, optimizer);
}

TEST_CASE("every stock layer goes through every conversion, and then trains") {
  check_every_conversion<contiguous, wrapper<Pair>>();
  check_every_conversion<wrapper<Pair>, contiguous>();
}

}  // namespace weft::every_layer_test
