#include <array>
#include <cstdlib>
#include <map>
#include <memory>
#include <new>
#include <optional>
#include <tuple>
#include <vector>
#include <weft/weft.hpp>

#include "nn/snapshot.hpp"
#include "support/catch.hpp"
#include "support/subclasses.hpp"

namespace weft::conversion_test {
/// How many more allocations this thread is allowed, if that is not negative.
thread_local long allocations_left = -1;

void* allocate(std::size_t bytes) {
  void* const block = allocations_left >= 0 && allocations_left-- == 0 ? nullptr : std::malloc(bytes + 1);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
}  // namespace weft::conversion_test

[[gnu::noinline]] void* operator new(std::size_t bytes) { return weft::conversion_test::allocate(bytes); }
[[gnu::noinline]] void* operator new[](std::size_t bytes) { return weft::conversion_test::allocate(bytes); }
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return std::malloc(bytes + 1);
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete[](void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete[](void* block, std::size_t /*bytes*/) noexcept { std::free(block); }

namespace weft::conversion_test {

using namespace test;
using Paired = Params<float, wrapper<Pair>>;

int constructions = 0;

template <class P>
struct Net {
  Parameter<P> weight{tensor<ElementOf<P>>({1, 2, 3, 4}, {1, 2, 2})}, tied, frozen{ones<ElementOf<P>>({2}), false},
      absent;
  Buffer<P> mean{full<ElementOf<P>>({2}, 5)}, shared;
  Buffer<i64> steps{full<i64>({}, 7)};
  WEFT_MODULE(Net, weight, tied, frozen, absent, mean, shared, steps);

  Net() {
    ++constructions;
    tie_weights(tied, weight);
    tie_weights(shared, mean);
  }
  /// The gradient of the weight is twice the weight.
  auto loss() const { return sum(weight * tied * frozen); }
};

TEST_CASE("swap_tensors exchanges whole tensors, for every handle") {
  const auto a = zeros({2}).requires_grad_(), b = ones({3});
  const AnyTensor also_a = a;
  sum(a).backward();
  const auto alias = a.detach();
  swap_tensors(a, b);
  swap_tensors(a, a);
  CHECK((any_values(also_a) == Values{1, 1, 1} && !also_a.requires_grad() && values(b.grad()) == Values{1, 1}));
  CHECK(values(alias) == Values{0, 0});

  const auto p = to_layout<wrapper<Pair>>(ones({1})), q = to_layout<wrapper<Pair>>(zeros({2}));
  const AnyTensor also_p = p;
  swap_tensors(p, q);
  CHECK((any_values(also_p) == Values{0, 0} && any_values(q) == Values{1}));
}

TEST_CASE("swap_tensors refuses to leave a view, a graph or a typed handle wrong") {
  const auto a = zeros({2, 2}).requires_grad_(), b = ones({2, 2});
  {
    const auto row = b[0];
    CHECK(fails_naming("'b' is held by a live view", [&] { swap_tensors(a, b); }));
  }
  {
    const auto pending = a + 1;
    CHECK(fails_naming("'a' is held by a graph", [&] { swap_tensors(a, b); }));
  }
  const Tensor<float, strided> dense = b, turned = transpose(ones({2, 2}), 0, 1);
  CHECK(fails_naming("expected one layout", [&] { swap_tensors(dense, turned); }));
  CHECK((a.requires_grad() && values(b) == Values{1, 1, 1, 1}));
}

TEMPLATE_TEST_CASE("a cast keeps ties, gradients, frozen parameters and integers", "", float, Paired) {
  Net<TestType> net;
  net.loss().backward();
  const Snapshot before = snapshot(net);
  const auto listed = parameters(net);
  constructions = 0;
  const auto half = cast<bf16>(std::move(net));
  CHECK((constructions == 0 && difference(snapshot(half), before) == "none"));
  CHECK((half.tied.is_same(half.weight) && half.shared.is_same(half.mean) && !half.absent.defined()));
  CHECK((half.weight.requires_grad() && !half.frozen.requires_grad()));
  for (const auto& [name, tensor] : state_dict(half))
    CHECK(tensor.dtype() == (name == "steps" ? DType::i64 : DType::bf16));
  for (const auto& [name, tensor] : state_dict(std::tuple(half.weight.grad()))) CHECK(tensor.dtype() == DType::bf16);
  CHECK(parameters(listed)[0].is_same(half.weight));
  CHECK(parameters(net).empty());  // NOLINT(bugprone-use-after-move)
}

TEMPLATE_TEST_CASE("hooks, an average and an optimizer go on after a cast", "", float, Paired) {
  Net<TestType> net;
  const auto average = clone(net);
  const Net<Params<double, LayoutOf<TestType>>> reference;
  optim::Adam optimizer(net, {.lr = 0.25}), other(reference, {.lr = 0.25});
  DType seen = DType::u8;
  Values typed;
  net.weight.register_hook([&](const AnyTensor& gradient) { seen = gradient.dtype(); });
  net.weight.register_hook([&](const TensorOf<TestType>& gradient) { typed = any_values(gradient); });
  HookHandle doubling = net.weight.register_hook([](const auto& gradient) { return gradient * 2; });
  const auto step = [](const auto& model, optim::Adam& adam, double factor) {
    adam.zero_grad();
    (model.loss() * factor).backward();
    adam.step();
  };
  step(net, optimizer, 1);
  step(reference, other, 2);

  const auto wide = cast<double>(std::move(net));
  step(wide, optimizer, 1);
  step(reference, other, 2);
  CHECK((seen == DType::f64 && near(typed, {1.5, 3.5, 5.5, 7.5})));
  CHECK(difference(snapshot(wide), snapshot(reference), 1e-6) == "none");
  doubling.remove();
  step(wide, optimizer, 1);
  step(reference, other, 1);
  CHECK(difference(snapshot(wide), snapshot(reference), 1e-6) == "none");
  optim::update_average(average, wide, 0);
  CHECK(near(any_values(average.weight), any_values(wide.weight)));
}

TEST_CASE("a typed hook goes on through changes of layout, into a wrapper and out") {
  Net<float> net;
  net.weight.register_hook([](const Tensor<float>& gradient) { return gradient + 1; });
  const auto check = [](const auto& model) {
    zero_grad(model);
    model.loss().backward();
    CHECK(any_values(model.weight.grad()) == Values{3, 5, 7, 9});
  };
  auto last = to_layout<channels_last>(std::move(net));
  check(last);
  CHECK((last.weight.strides() == Strides{4, 1, 2} && last.weight.grad().strides() == Strides{4, 1, 2}));
  auto paired = to_layout<wrapper<Pair>>(std::move(last));
  check(paired);
  transform_parameters(paired, [](const auto& x) { return x; });
  check(paired);
  const Net<float> plain = to_layout<contiguous>(std::move(paired));
  check(plain);
}

TEST_CASE("a wrapper with plain results converts, with its plain gradient") {
  Net<float> net;
  optim::SGD optimizer(net, {.lr = 0.25});
  net.loss().backward();
  const auto stored = cast<double>(to_layout<wrapper<FixedPoint>>(std::move(net)));
  transform_parameters(stored, [](const auto& x) { return x * 2; });
  const Tensor<double> gradient = stored.tied.grad();
  CHECK((unwrap(stored.weight).steps.to_vector()[0] == 2 * 4096 && values(gradient) == Values{4, 8, 12, 16}));
  optimizer.step();
  CHECK(values(stored.tied) == Values{1, 2, 3, 4});
}

TEMPLATE_TEST_CASE("an unreleased graph or a live view blocks every conversion, by name", "", float, Paired) {
  Net<TestType> net;
  net.loss().backward();
  const auto refused = [&](const char* words) {
    const Snapshot before = snapshot(net);
    CHECK(fails_naming(words, [&] { return cast<double>(std::move(net)); }));
    CHECK(fails_naming(words, [&] { return to_layout<channels_last>(std::move(net)); }));
    CHECK(fails_naming(words, [&] { transform_parameters(net, [](const auto& x) { return x.zero_(); }); }));
    CHECK(fails_naming(words, [&] { to(net, Device::meta()); }));
    CHECK(fails_naming(words, [&] { to_empty(net); }));
    CHECK(difference(snapshot(net), before) == "none");
  };
  const auto loss = net.loss();
  refused("'weight' is held by a graph");
  loss.backward({.retain_graph = true});
  refused("'weight' is held by a graph");
  loss.backward();
  {
    const auto only_saved = net.frozen * ones({2}).requires_grad_();
    refused("'frozen' is held by a graph");
  }
  {
    const NoGrad unrecorded;
    const auto row = net.weight[0];
    refused("'weight' is held by a live view");
  }
  {
    const auto element = net.mean[0];
    refused("'mean' is held by a live view");
  }
  const auto saves_nothing = sum(net.weight);
  refused("'weight' is held by a graph");
  saves_nothing.backward();

  const StateDict aliases = state_dict(net);
  const auto wide = cast<double>(std::move(net));
  CHECK(fails_naming("before a conversion", [&] { saves_nothing.backward(); }));
  CHECK(any_values(wide.weight.grad()) == Values{7, 13, 19, 25});
}

struct Stop {
  static constexpr std::string_view name = "stop";
  static constexpr Saves saves = Saves::nothing;
  static DynTensor<float> forward(const DynTensor<float>& x) { return x; }
  static void backward(InputGrads& /*result*/, const DynTensor<float>& /*grad*/) {}
};

TEST_CASE("backward releases even the part of a graph that no gradient reached") {
  Net<float> net;
  const auto loss = dispatch<DynTensor<float>>(Stop{}, net.loss());
  loss.backward();
  const auto wide = cast<double>(std::move(net));
  CHECK(!wide.weight.has_grad());
}

TEST_CASE("a tie to another module blocks a cast, unless both are cast") {
  std::tuple<Net<float>, Net<float>> both;
  tie_weights(std::get<1>(both).frozen, std::get<0>(both).frozen);
  CHECK(fails_naming("'frozen' is held by a tie", [&] { return cast<double>(std::move(std::get<0>(both))); }));
  const auto [a, b] = cast<double>(std::move(both));
  CHECK(a.frozen.is_same(b.frozen));
}

TEMPLATE_TEST_CASE("whichever allocation fails, the model is as it was and still trains", "", float, Paired) {
  const Net<TestType> untouched;
  untouched.loss().backward();
  const Snapshot before = snapshot(untouched);
  StateDict state = state_dict(Net<double>());
  state["frozen"] = zeros({2});
  for (int conversion = 0; conversion < 5; ++conversion) {
    long allowed = 0;
    for (;; ++allowed) {
      Net<TestType> net;
      net.loss().backward();
      int calls = 0;
      net.weight.register_hook([&](const TensorOf<TestType>& /*gradient*/) { ++calls; });
      optim::SGD optimizer(net, {.lr = 0.25});
      const std::size_t live = memory_stats().live_bytes;
      allocations_left = allowed;
      try {
        // NOLINTBEGIN(bugprone-use-after-move): a refused module is still whole
        if (conversion == 0) static_cast<void>(cast<double>(std::move(net)));
        if (conversion == 1) static_cast<void>(to_layout<channels_last>(std::move(net)));
        if (conversion == 2) transform_parameters(net, [](const auto& x) { return x * 2; });
        if (conversion == 3) to(net, Device::meta());
        if (conversion == 4) load_state_dict(net, state);
        allocations_left = -1;
        break;
      } catch (const std::bad_alloc&) {
        REQUIRE((memory_stats().live_bytes == live && difference(snapshot(net), before) == "none"));
      }
      net.loss().backward();
      optimizer.step();
      REQUIRE((calls == 1 && any_values(net.tied) == Values{0, 0, 0, 0}));
      // NOLINTEND(bugprone-use-after-move)
    }
    CHECK(allowed > 10);
  }
}

TEST_CASE("a cast for which there is no memory changes nothing") {
  std::tuple<Net<float>, Tensor<float, strided>> huge{Net<float>(), expand(ones({1}), {Index{1} << 48})};
  CHECK(fails_naming("out of memory", [&] { return cast<double>(std::move(huge)); }));
  CHECK(difference(snapshot(std::get<0>(huge)), snapshot(Net<float>())) == "none");
}

TEMPLATE_TEST_CASE("transform_parameters works in place, once for a tie, and for every handle", "", float, Paired) {
  for (const bool swap : {false, true}) {
    const Net<TestType> net;
    net.loss().backward();
    const auto weight = TensorOf<TestType>(net.weight), gradient = weight.grad(), alias = weight.detach();
    transform_parameters(net, [](const auto& x) { return x + 1; }, {.swap = swap});
    CHECK((any_values(weight) == Values{2, 3, 4, 5} && any_values(gradient) == Values{3, 5, 7, 9}));
    CHECK((any_values(alias) == Values{1, 2, 3, 4} && gradient.is_same(net.tied.grad())));
    CHECK((any_values(net.shared) == Values{6, 6} && net.steps.item() == 7 && !net.frozen.requires_grad()));

    transform_parameters(net, [](const auto& x) { return x - 1; },
                         {.gradients = false, .buffers = false, .swap = swap});
    net.loss().backward();
    CHECK((any_values(weight.grad()) == Values{5, 9, 13, 17} && any_values(net.mean) == Values{6, 6}));
    CHECK(fails_naming("'weight' has shape []",
                       [&] { transform_parameters(net, [](const auto& x) { return sum(x); }); }));
  }
}

struct Fixed {
  Parameter<float> gain{ones({1})};
  WEFT_FIELDS(Fixed, gain);
};

template <class P, int copies>
struct Holder {
  std::array<Net<P>, copies> array;
  std::vector<Net<P>> list;
  std::map<std::string, Parameter<P>> named;
  std::optional<Net<P>> present, missing;
  std::unique_ptr<Net<P>> boxed;
  Fixed fixed;
  TensorOf<P> table;
  ElementOf<P> number;
  std::vector<ElementOf<P>> numbers;
  std::string label;
  WEFT_FIELDS(Holder, array, list, named, present, missing, boxed, fixed, table, number, numbers, label);
};

TEST_CASE("a cast goes through containers, lambdas and modules that are no templates") {
  Holder<float, 2> holder{{},     std::vector<Net<float>>(2),
                          {},     Net<float>(),
                          {},     std::make_unique<Net<float>>(),
                          {},     ones({2}),
                          1.5,    {2, 3},
                          "label"};
  holder.named["gain"] = Parameter<float>(ones({1}));
  const Snapshot before = snapshot(holder);
  const Holder<bf16, 2> half = cast<bf16>(std::move(holder));
  CHECK((difference(snapshot(half), before) == "none" && half.fixed.gain.dtype() == DType::f32));
  CHECK((float{half.number} == 1.5F && float{half.numbers.at(1)} == 3 && half.label == "label"));

  nn::Sequential chain{nn::PReLU<float>(), [factor = 3](const auto& x) { return x * factor; }};
  const auto wide_chain = cast<double>(std::move(chain));
  CHECK(wide_chain(full<double>({1}, -4)).item() == -3);
  std::map<int, std::vector<std::optional<std::unique_ptr<Net<float>>>>> nested;
  nested[3].emplace_back(std::make_unique<Net<float>>());
  const auto wide_nested = cast<double>(std::move(nested));
  CHECK(state_dict(wide_nested).at("3.0.weight").dtype() == DType::f64);

  std::tuple<Fixed, Parameter<float>> mixed;
  tie_weights(std::get<1>(mixed), std::get<0>(mixed).gain);
  CHECK(fails_naming("'0.gain' is tied to a member that would get another type",
                     [&] { return cast<double>(std::move(mixed)); }));
}

}  // namespace weft::conversion_test
