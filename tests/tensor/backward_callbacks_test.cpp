#include <string>
#include <utility>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/nn/cast.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/reduction.hpp"
#include "weft/tensor/checkpoint.hpp"
#include "weft/tensor/grad.hpp"

namespace weft::backward_callbacks_test {
using namespace test;

/// Has `f(leaf)` called whenever backward has added to the gradient of `tensor`.
template <class F>
detail::Ref<detail::LeafObserver> after_accumulation(const TensorBase& tensor, F f) {
  struct Callback final : detail::LeafObserver {
    explicit Callback(F&& given) : call(std::move(given)) {}
    void accumulated(detail::Leaf& leaf) override { call(leaf); }
    F call;
  };
  detail::Ref<detail::LeafObserver> observer(new Callback(std::move(f)));
  detail::leaf_of(detail::body(tensor))->add_observer(observer);
  return observer;
}

TEST_CASE("a leaf's observer sees the whole gradient, follows a cast, and can be taken off", "[autograd]") {
  Parameter<double> x(tensor<double>({3}));
  Values seen;
  const auto observer = after_accumulation(x, [&](detail::Leaf& leaf) {
    const AnyTensor gradient = leaf.gradient();
    seen.push_back(gradient.dtype() == DType::f64 ? gradient.as<double>().item() : -gradient.as<float>().item());
  });
  const detail::Ref<detail::Node> first_leaf = detail::body(x).edge.node;
  sum(x * x + x).backward();
  grad(sum(x), x);
  sum(checkpoint([&] { return x * x; })).backward();
  const auto narrow = cast<float>(std::tuple(std::move(x)));
  sum(std::get<0>(narrow)).backward();
  static_cast<detail::Leaf&>(*first_leaf).remove_observer(*observer);
  sum(std::get<0>(narrow)).backward();
  CHECK(seen == Values{7, 13, -14});
}

TEST_CASE("callbacks wait for the outermost backward pass, and clean up if it throws", "[autograd]") {
  const auto x = tensor<double>({1}).requires_grad_(), inner = tensor<double>({2}).requires_grad_();
  std::string log, failing;
  const auto note = [&](const char* event) {
    log += event;
    if (failing == event) throw Error("failed");
  };
  after_accumulation(inner, [&](detail::Leaf& leaf) {
    const detail::BackwardPass& pass = detail::BackwardScope::outermost->pass;
    CHECK((pass.reaches(*detail::leaf_of(detail::body(x))) && !pass.reaches(leaf)));
    detail::at_end_of_backward([&] { note("a"); }, [&] { log += "A"; });
    detail::at_end_of_backward([&] { note("b"); }, [&] { log += "B"; });
    detail::at_end_of_backward([] {});
  });
  after_accumulation(x, [&](detail::Leaf& /*leaf*/) { note("x"); });
  const auto run = [&](const char* event) {
    failing = event;
    const auto y = checkpoint([&] { return x * x; });
    y.register_hook([&](const AnyTensor& /*gradient*/) { inner.backward(); });
    log += error_of([&] { y.backward(); }) == "failed" ? "!" : ".";
    return std::exchange(log, {});
  };
  CHECK(run("x") == "xAB!");
  CHECK(run("a") == "xaAB!");
  CHECK(run("b") == "xabB!");
  CHECK(run("") == "xab.");
  CHECK(fails_naming("no backward pass is running", [] { detail::at_end_of_backward([] {}); }));
}

}  // namespace weft::backward_callbacks_test
