#include <cmath>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"

namespace weft::gpu_compile_test {

using namespace test;
using X = Tensor<float>;

TEST_CASE("a compiled function on a GPU is one graph, never waits, and gives the CPU's values and gradients") {
  const auto body = [](const X& table, const Tensor<i64>& ids, const X& steps) {
    const X rows = embedding(ids + 1, table);
    steps += sum(rows.detach() * 2);
    return cross_entropy(sin(silu(rows * 2) + silu(rows * 2)), where(ids == 0, -100, ids));
  };
  const auto fast = compile(body, {.fullgraph = true});
  const X table = randn({5, 4}).requires_grad_(), there = to_gpu(table.detach()).requires_grad_();
  const X steps = ones({1}), steps_there = to_gpu(steps);
  const auto ids = tensor<i64>({0, 3, 1, 3}), ids_there = to_gpu(ids);
  const X want = body(table, ids, steps);
  want.backward();
  X got;
  CHECK(waits_in([&] { (got = fast(there, ids_there, steps_there)).backward(); }) == 0);
  CHECK(difference_from_cpu(got, want, 1e-5) == "none");
  CHECK(difference_from_cpu(there.grad(), table.grad(), 1e-5) == "none");
  CHECK(difference_from_cpu(steps_there, steps, 1e-5) == "none");
}

TEST_CASE("device_data() comes after the ops that were called before it") {
  const X x = to_gpu(ones({3}));
  const auto fast = compile([&] {
    X doubled = x * 2;
    device_data(x);
    return doubled;
  });
  fast();
  REQUIRE(fast.report().breaks.size() == 1);
  CHECK(fast.report().breaks[0].reason.starts_with("'device_data'"));
}

TEST_CASE("a chain waits for the copy that fills its input") {
  const X x = to_gpu(tensor<float>({1, 2, 3}));
  const X arriving = to(x * 2, Device::cpu(), {.non_blocking = true});
  CHECK(values(compile([&] { return -(arriving * 2); })()) == Values{-4, -8, -12});
}

TEST_CASE("backward never recomputes a value from a tensor that a copy from another device has changed") {
  const X x = to_gpu(ones({64})).requires_grad_(), unrelated = sin(x);
  const X loss = compile([&] {
    X result = sum(sin(x * 2));
    x.detach().copy_(zeros({64}));
    return result;
  })();
  loss.backward();
  CHECK(allclose(to(x.grad(), Device::cpu()), full({64}, 2 * std::cos(2.0))));
}

}  // namespace weft::gpu_compile_test
