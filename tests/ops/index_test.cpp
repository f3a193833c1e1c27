#include "weft/ops/index.hpp"

#include <limits>
#include <vector>

#include "support/catch.hpp"
#include "weft/ops/creation.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/gather.hpp"

namespace weft::index_test {

TEST_CASE("an id out of range is an error, wherever it lies among the others") {
  const auto x = zeros({3});
  for (const i64 bad : {i64{3}, i64{-4}, std::numeric_limits<i64>::min(), std::numeric_limits<i64>::max()}) {
    for (const Index place : {0, 9, 18}) {
      const auto ids = zeros<i64>({19});
      ids.data()[place] = bad;
      CHECK_THROWS_AS(embedding(ids, zeros({3, 2})), Error);
      CHECK_THROWS_AS(one_hot(ids, 3), Error);
      CHECK_THROWS_AS(index_select(x, 0, ids), Error);
      CHECK_THROWS_AS(index_add(x, 0, ids, zeros({19})), Error);
      CHECK_THROWS_AS(gather(x, 0, ids), Error);
      CHECK_THROWS_AS(scatter(x, 0, ids, 1), Error);
      CHECK_THROWS_AS(scatter_add(x, 0, ids, zeros({19})), Error);
      CHECK_THROWS_AS(x[ids], Error);
    }
  }
  CHECK_THROWS_WITH(embedding(tensor<i64>({0, -1}), zeros({3, 2})),
                    "weft::embedding: 'ids' holds -1, expected values from 0 up to but not including 3.");
}

TEST_CASE("index ops refuse shapes and options that do not fit") {
  const auto x = zeros({3, 2});
  const auto list = zeros<i64>({2}), grid = zeros<i64>({2, 2});
  CHECK_THROWS_AS(embedding(list, zeros({3})), Error);
  CHECK_THROWS_AS(embedding(list, x, {.padding_idx = 3}), Error);
  CHECK_THROWS_AS(one_hot(zeros<i64>({0})), Error);
  CHECK_THROWS_AS(index_select(x, 0, grid), Error);
  CHECK_THROWS_AS(index_select(x, 2, list), Error);
  CHECK_THROWS_AS(index_add(x, 0, list, x), Error);
  CHECK_THROWS_AS(index_add(list, 0, list, list, {.alpha = 0.5}), Error);
  CHECK_THROWS_AS(gather(x, 0, list), Error);
  CHECK_THROWS_AS(gather(x, 0, zeros<i64>({1, 3})), Error);
  CHECK_THROWS_AS(scatter(x, 0, grid, zeros({1, 2})), Error);
  CHECK_THROWS_AS(x[zeros<bool>({2})], Error);
  CHECK_THROWS_AS(x[zeros<bool>({3, 2, 1})], Error);
  CHECK_THROWS_AS(zeros({})[list], Error);
  CHECK_THROWS_AS(masked_select(x, zeros<bool>({3})), Error);
}

TEST_CASE("repeated ids are summed in float for bf16") {
  const auto weight = zeros<bf16>({1, 1}).requires_grad_();
  embedding(zeros<i64>({1024}), weight).backward(ones<bf16>({1024, 1}));
  CHECK(static_cast<float>(weight.grad().item()) == 1024);
  CHECK(static_cast<float>(scatter_add(zeros<bf16>({1}), 0, zeros<i64>({1024}), ones<bf16>({1024})).item()) == 1024);
}

TEST_CASE("scatter passes a larger source the gradient of the part that it used") {
  const auto source = tensor<float>({1, 2, 3}).requires_grad_();
  scatter(zeros({2}), 0, tensor<i64>({1, 0}), source).backward(tensor<float>({5, 7}));
  CHECK(source.grad().to_vector() == std::vector<float>{7, 5, 0});
}

}  // namespace weft::index_test
