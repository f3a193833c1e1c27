#include <limits>
#include <string>
#include <vector>

#include "gpu/against_cpu.hpp"
#include "support/catch.hpp"
#include "weft/gpu/devices.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/index_put.hpp"
#include "weft/ops/patches.hpp"
#include "weft/ops/reorder.hpp"
#include "weft/ops/triangle.hpp"

namespace weft::gpu_indexing_test {

using test::error_of;
using test::to_gpu;
using test::values;

/// Whole numbers from `low` up to `high`, whose sums are exact in any order.
template <class T = i64>
Tensor<T> drawn(Index low, Index high, const Shape& shape) {
  return cast<T>(randint(low, high, shape));
}

void check_same(const auto& f, const auto&... operands) {
  const auto got = f(to_gpu(operands)...), want = f(operands...);
  REQUIRE(got.device() == Device::cuda());
  CHECK(got.shape() == want.shape());
  CHECK(values(got) == values(want));
}

std::string fault_of(const auto& action) {
  action();
  return error_of([] { synchronize(Device::cuda()); });
}

TEMPLATE_TEST_CASE("elements of each size are picked and put on a GPU as on the CPU", "[gpu]", u8, bf16, float, i64) {
  manual_seed(1);
  for (const Index width : {0, 1, 6, 8}) {
    const auto x = drawn<TestType>(0, 100, {3, 5, width}), source = drawn<TestType>(0, 100, {3, 41, width});
    const auto ids = drawn(0, 5, {3, 41, width});
    check_same([](const auto& a, const auto& at) { return gather(a, 1, at); }, x, ids);
    check_same([](const auto& a, const auto& at, const auto& b) { return scatter(a, 1, at, b); }, x, ids, source);
    check_same([](const auto& a, const auto& at) { return index_select(a, 1, at); }, x, drawn(0, 5, {9}));
    check_same([](const auto& at) { return one_hot<TestType>(at, 7); }, ids);
  }
}

TEST_CASE("slices are picked from a table that starts at an odd address") {
  const auto rows = [](const auto& a, const auto& at) { return embedding(at, reshape(slice(a, 0, 1), {5, 8})); };
  check_same(rows, drawn<u8>(0, 256, {41}), drawn(0, 5, {2, 6}));
}

TEMPLATE_TEST_CASE("runs of repeated ids of any length are summed on a GPU, and rounded once", "[gpu]", f16, i32) {
  manual_seed(2);
  for (const Index count : {0, 1, 127, 128, 129, 256, 1500}) {
    for (const Index choices : {1, 3, 50}) {
      const auto x = drawn<TestType>(0, 9, {2, choices, 3}), source = drawn<TestType>(0, 9, {2, count, 3});
      check_same([](const auto& a, const auto& at, const auto& b) { return index_add(a, 1, at, b); }, x,
                 drawn(0, choices, {count}), source);
      check_same([](const auto& a, const auto& at, const auto& b) { return scatter_add(a, 1, at, b); }, x,
                 drawn(0, choices, source.shape()), source);
    }
  }
}

TEST_CASE("index_put writes through ids and masks on a GPU, also in place") {
  const auto x = drawn<float>(0, 9, {4, 3}), row = drawn<float>(0, 9, {3});
  const auto add = [](const auto& a, const auto& at, const auto& b) { return index_put_(clone(a), at, b, true); };
  check_same(add, x, tensor<i64>({-1, 0, 3}), row);
  check_same([](const auto& a, const auto& mask) { return index_put(a, mask, -1); }, x, drawn<bool>(0, 2, {4, 3}));
}

TEST_CASE("an embedding in bf16 gets its gradient on a GPU without a wait, and none for the padding row") {
  const auto weight = to_gpu(zeros<bf16>({3, 2})).requires_grad_();
  const auto ids = to_gpu(repeat(tensor<i64>({2, 0}), {1024}));
  const auto upstream = to_gpu(ones<bf16>({2048, 2}));
  const auto waits = detail::gpu::wait_count;
  embedding(ids, weight, {.padding_idx = 0}).backward(upstream);
  CHECK(detail::gpu::wait_count == waits);
  CHECK(values(weight.grad()) == test::Values{0, 0, 0, 0, 1024, 1024});
}

TEST_CASE("an id out of range on a GPU touches nothing, and the next synchronisation throws") {
  const auto x = to_gpu(ones({3})), source = to_gpu(ones({3}));
  for (const i64 bad : {i64{3}, i64{-4}, std::numeric_limits<i64>::min(), std::numeric_limits<i64>::max()}) {
    const auto ids = to_gpu(tensor<i64>({0, bad, 2}));
    const auto check_fault = [&](const char* start, const test::Values& want, const auto& op) {
      Tensor<float> result;
      CHECK(fault_of([&] { result = op(); }).starts_with(detail::concat({"weft::", start, " holds ", bad, ", "})));
      CHECK(values(result) == want);
    };
    check_fault("embedding: 'ids'", {1, 0, 1}, [&] { return embedding(ids, reshape(x, {3, 1})); });
    check_fault("one_hot: 'ids'", {1, 0, 0, 0, 0, 0, 0, 0, 1}, [&] { return one_hot<float>(ids, 3); });
    check_fault("index_select: 'index'", {1, 0, 1}, [&] { return index_select(x, 0, ids); });
    check_fault("index_add: 'index'", {2, 1, 2}, [&] { return index_add(x, 0, ids, source); });
    check_fault("gather: 'index'", {1, 0, 1}, [&] { return gather(x, 0, ids); });
    check_fault("scatter: 'index'", {5, 1, 5}, [&] { return scatter(x, 0, ids, 5); });
    check_fault("scatter_add: 'index'", {2, 1, 2}, [&] { return scatter_add(x, 0, ids, source); });
    check_fault("index: 'ids'", {1, 0, 1}, [&] { return x[ids]; });
  }
  const auto ids = tensor<i64>({0, -1});
  const auto weight = zeros({3, 2});
  CHECK(
      fault_of([&] { embedding(to_gpu(ids), to_gpu(weight)); }).starts_with(error_of([&] { embedding(ids, weight); })));
}

TEST_CASE("results whose size depends on values are found on a GPU") {
  manual_seed(3);
  for (const Index size : {0, 1, 5000}) {
    const auto counts = drawn(0, 3, {size});
    const auto x = drawn<float>(0, 100, {size});
    check_same([](const auto& mask) { return nonzero(mask); }, drawn<bool>(0, 2, {3, size, 2}));
    check_same([](const auto& a, const auto& n) { return repeat_interleave(a, n, 0); }, x, counts);
    check_same([](const auto& a, const auto& n) { return repeat_interleave(a, n, 0); }, x, tensor<i64>({2}));
  }
  check_same([](const auto& at) { return one_hot(at); }, drawn(0, 9, {700}));
  const auto ids = to_gpu(tensor<i64>({1}));
  const auto waits = gpu_waits();
  one_hot(ids);
  CHECK(gpu_waits() == waits + 1);
  const auto x = to_gpu(ones({2}));
  CHECK(test::fails_naming("'counts' holds -5", [&] { repeat_interleave(x, to_gpu(tensor<i64>({1, -5})), 0); }));
}

TEST_CASE("ops that make positions of their own make them on the GPU, without a wait") {
  const auto x = to_gpu(drawn<float>(0, 100, {1, 2, 5, 4}));
  const auto ids = to_gpu(tensor<i64>({-1, 0}));
  const auto waits = detail::gpu::wait_count;
  CHECK(pad(x, {1, 2, 2, 1}, {PadMode::reflect}).device() == x.device());
  CHECK(unfold(x, 2, {.padding = 1}).device() == x.device());
  CHECK(tril(x).device() == x.device());
  CHECK(index_put(x, ids, 2, true).device() == x.device());
  CHECK(detail::gpu::wait_count == waits);
}

TEST_CASE("an indexing op's result is where its operands are, whichever device is current") {
  const auto x = tensor<float>({0, 2, 3});
  const auto ids = tensor<i64>({1, 0, 2});
  const OnDevice elsewhere(Device::cuda());
  for (const Device device :
       {nonzero(x).device(), one_hot(ids).device(), repeat_interleave(x, ids, 0).device(),
        index_put(x, ids, 1).device(), pad(x, {1, 1}, {PadMode::circular}).device(), diag(x).device()}) {
    CHECK(device == Device::cpu());
  }
  CHECK(test::fails_naming("expected one device", [&] { gather(to_gpu(x), 0, ids); }));
}

}  // namespace weft::gpu_indexing_test
