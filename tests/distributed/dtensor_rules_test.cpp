#include <random>

#include "distributed/dtensor_checks.hpp"
#include "support/catch.hpp"

namespace dtensor_rules_test {

using namespace weft;
using namespace weft::test;
using dist::CollectiveCounts, dist::DeviceMesh, dist::Partial, dist::Placement, dist::Replicate, dist::Shard;

/// A user's op, which no rule knows.
struct Reverse {
  static constexpr std::string_view name = "reverse";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool contiguous_operands = true;

  Tensor<float> forward(const Tensor<float>& x) const {
    std::vector<float> elements = x.to_vector();
    std::reverse(elements.begin(), elements.end());
    return tensor(elements, x.shape());
  }
  template <class X>
  void backward(InputGrads& result, const X& grad) const {
    result.set(0, dispatch<X>(*this, grad));
  }
};

struct Case {
  template <class F>
  Case(const char* label, std::vector<Shape> sizes, std::vector<std::vector<Placement>> without_collectives, F f)
      : name(label),
        shapes(std::move(sizes)),
        quiet(std::move(without_collectives)),
        plain([f](const Tensor<float>* x) -> DynTensor<float> { return f(x); }),
        spread(f) {}

  std::string name;
  std::vector<Shape> shapes;
  /// Placements of the operands on 2 ranks under which forward runs no collective.
  std::vector<std::vector<Placement>> quiet;
  std::function<DynTensor<float>(const Tensor<float>*)> plain;
  std::function<Spread(const Spread*)> spread;
};

const std::vector<Case>& cases() {
  const Placement r = Replicate{}, p = Partial{}, s0 = Shard{0}, s1 = Shard{1}, s2 = Shard{2};
  static const Tensor<i64> ids = tensor<i64>({{4, 0, 2}, {1, 4, 3}}), classes = tensor<i64>({2, -100, 0, 3, 1});
  static const std::vector<Case> all{
      {"broadcast", {{5, 1, 3}, {2, 1}}, {{s0, r}, {r, s0}, {s2, r}}, [](auto x) { return silu(x[0] * x[1] + 1); }},
      {"linear sums", {{5, 2}, {2}}, {{p, p}, {s1, s0}}, [](auto x) { return (x[0] + x[1]) * 2 - x[1]; }},
      {"where", {{5, 2}, {1, 2}}, {{s0, r}}, [](auto x) { return where(x[0] > x[1], x[0], x[1] * x[1]); }},
      {"expand",
       {{3, 1}},
       {{s0}, {p}},
       [](auto x) {
         return expand(x[0], {2, 3, 4});
       }},
      {"sum", {{5, 1, 3}}, {{s0}, {s1}, {s2}, {p}}, [](auto x) { return sum(x[0], {0}); }},
      {"mean",
       {{2, 5, 3}},
       {{s0}, {s1}},
       [](auto x) {
         return mean(x[0], {1, 2}, true);
       }},
      {"amax", {{5, 3}}, {{s0}}, [](auto x) { return amax(x[0], {1}); }},
      {"reshape",
       {{4, 3, 8}},
       {{s0}, {s2}, {p}},
       [](auto x) {
         return reshape(x[0], {12, 1, 4, 2});
       }},
      {"reshape of one",
       {{1, 6}},
       {{s0}, {s1}},
       [](auto x) {
         return reshape(x[0], {1, 6, 1});
       }},
      {"rearrange",
       {{5, 3, 8}},
       {{s0}, {s2}},
       [](auto x) { return rearrange<"b n (h d) -> (h n) b d">(x[0], axis<"h">(4)); }},
      {"transpose", {{1, 5, 2}}, {{s1}, {s2}}, [](auto x) { return transpose(unsqueeze(squeeze(x[0]), 0), 0, 2); }},
      {"index",
       {{5, 3, 4}},
       {{s0}, {p}},
       [](auto x) {
         return index(x[0], Slice{}, 1, Slice{1, 4, 2});
       }},
      {"chunk",
       {{5, 6}},
       {{s0}, {Shard{1, 2}}},
       [](auto x) {
         const auto [a, b] = chunk<2>(x[0], 1);
         return a * b;
       }},
      {"unbind", {{2, 5}}, {{s1}}, [](auto x) { return unbind(x[0])[1]; }},
      {"cat",
       {{5, 2}, {5, 3}},
       {{s0, s0}, {s0, r}, {p, p}},
       [](auto x) {
         return cat({x[0], x[1]}, 1);
       }},
      {"stack",
       {{5, 2}, {5, 2}},
       {{s1, s1}},
       [](auto x) {
         return stack({x[0], x[1]}, 1);
       }},
      {"pad",
       {{5, 3}},
       {{s0}},
       [](auto x) {
         return pad(x[0], {1, 2}, {.value = 3});
       }},
      {"index_select", {{2, 5, 3}}, {{s0}, {s2}}, [](auto x) { return index_select(x[0], 1, ids[0]); }},
      {"matmul", {{2, 5, 4}, {1, 4, 3}}, {{s0, r}, {s2, s1}, {r, s2}}, [](auto x) { return matmul(x[0], x[1]); }},
      {"linear",
       {{2, 5, 4}, {1, 4}, {1}},
       {{s0, r, r}, {r, s0, s0}, {s2, s1, r}, {r, s1, r}},
       [](auto x) { return linear(x[0], x[1], x[2]); }},
      {"wide linear",
       {{5, 2}, {4, 2}, {4}},
       {{s1, s1, r}, {r, Shard{0, 2}, Shard{0, 2}}},
       [](auto x) { return linear(x[0], x[1], x[2]); }},
      {"conv",
       {{2, 3, 4, 3}, {5, 3, 3, 3}, {5}},
       {{s0, r, r}, {r, s0, s0}, {s1, s1, r}},
       [](auto x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); }},
      {"grouped conv",
       {{2, 4, 3, 3}, {4, 2, 2, 2}},
       {{s0, r}},
       [](auto x) { return conv2d(x[0], x[1], {.groups = 2}); }},
      {"transposed conv",
       {{2, 3, 2, 2}, {3, 5, 2, 2}, {5}},
       {{s0, r, r}, {r, s1, s0}, {s1, s0, r}},
       [](auto x) { return conv_transpose2d(x[0], x[1], x[2]); }},
      {"group_norm without a weight", {{2, 4, 3, 3}}, {{s0}, {s1}}, [](auto x) { return group_norm(x[0], 2); }},
      {"group_norm",
       {{5, 12, 3}, {12}, {12}},
       {{s0, r, r}, {s1, s0, s0}},
       [](auto x) { return group_norm(x[0], 6, x[1], x[2]); }},
      {"layer_norm",
       {{2, 5, 6}, {6}, {6}},
       {{s0, r, r}, {s1, r, r}},
       [](auto x) { return layer_norm(x[0], {6}, x[1], x[2]); }},
      {"softmax", {{2, 5, 3}}, {{s0}, {s2}}, [](auto x) { return softmax(x[0], 1); }},
      {"attention",
       {{2, 5, 3, 4}, {2, 5, 6, 4}, {2, 1, 1, 6}},
       {{s0, s0, s0}, {s1, s1, r}},
       [](auto x) { return scaled_dot_product_attention(x[0], x[1], x[1] * 2, x[2], {.is_causal = true}); }},
      {"embedding", {{5, 2}}, {{s0}, {s1}}, [](auto x) { return embedding(ids, x[0]); }},
      {"cross_entropy",
       {{5, 4}},
       {{s0}},
       [](auto x) { return cross_entropy(x[0], classes, {.reduction = Reduction::none}); }},
      {"wide cross_entropy", {{5, 256}}, {}, [](auto x) { return cross_entropy(x[0], classes); }},
      {"mse_loss", {{5, 2}, {5, 2}}, {}, [](auto x) { return mse_loss(x[0], x[1]); }},
      {"interpolate", {{2, 5, 2, 3}}, {{s0}, {s1}}, [](auto x) { return interpolate(x[0], {.scale_factor = 2}); }},
      {"max_pool", {{2, 5, 4, 4}}, {{s0}, {s1}}, [](auto x) { return max_pool2d(x[0], 2); }},
      {"a user's op", {{5, 2}}, {{r}}, [](auto x) { return dispatch<Tensor<float>>(Reverse{}, x[0]); }},
  };
  return all;
}

/// The result, its gradients, and the gradients of those.
template <class X, class F>
std::vector<Tensor<float>> derivatives(const F& f, const std::vector<X>& inputs) {
  const auto y = f(inputs.data());
  const Tensor<float> weights = reshape(linspace<float>(0.5, 1.5, y.numel()), y.shape());
  std::vector<Tensor<float>> found{to_layout<contiguous>(y.detach())};
  const auto loss = sum(y * y * weights);
  for (const X& slope : grad(loss, inputs, {.retain_graph = true})) found.push_back(to_layout<contiguous>(slope));
  auto penalty = loss;
  for (const X& slope : grad(loss, inputs, {.create_graph = true})) penalty = penalty + sum(slope * slope);
  for (const X& slope : grad(penalty, inputs)) found.push_back(to_layout<contiguous>(slope));
  return found;
}

/// Under the given placements, or else under ones drawn at random.
void compare(const Case& test, const DeviceMesh& mesh, int trial, const std::vector<Placement>& given = {}) {
  Generator numbers(trial);
  std::mt19937 choices(trial);
  std::vector<Tensor<float>> wholes;
  std::vector<Spread> inputs;
  std::string note = test.name;
  for (const Shape& shape : test.shapes) {
    const std::vector<dist::Placements> all = all_placements(mesh, shape.rank());
    const dist::Placements placements =
        given.empty() ? all[choices() % all.size()] : dist::Placements{given[wholes.size()]};
    wholes.push_back(randn(shape, numbers).requires_grad_());
    inputs.push_back(spread_out(wholes.back(), mesh, placements));
    note += " " + to_string(placements);
  }
  if (!given.empty()) expect(counts_of([&] { test.spread(inputs.data()); }) == CollectiveCounts{}, note);
  const std::vector<Tensor<float>> got = derivatives(test.spread, inputs), want = derivatives(test.plain, wholes);
  for (std::size_t k = 0; k < want.size(); ++k)
    expect_close(got[k], want[k], note + ", tensor " + std::to_string(k), 1e-4);
}

TEST_CASE("ops on DTensors give the plain values and two orders of derivatives, under any placements", "[dtensor]") {
  const Shape shape = GENERATE(Shape{3}, Shape{2, 2});
  for (const Case& test : cases()) {
    CHECK_NOTHROW(dist::spawn(static_cast<int>(shape.numel()), [&](dist::Group& world) {
      const DeviceMesh mesh(world, shape);
      for (int trial = 0; trial < 16; ++trial) compare(test, mesh, trial);
    }));
  }
}

TEST_CASE("ops whose operands are cut to suit them do not communicate", "[dtensor]") {
  for (const Case& test : cases()) {
    CHECK_NOTHROW(dist::spawn(2, [&](dist::Group& world) {
      for (const std::vector<Placement>& placements : test.quiet) compare(test, DeviceMesh(world), 0, placements);
    }));
  }
}

TEST_CASE("embedding takes ids that are cut by batch", "[dtensor]") {
  CHECK_NOTHROW(dist::spawn(3, [](dist::Group& world) {
    const DeviceMesh mesh(world);
    const Spread table = spread_out(tensor<float>({{1, 2}, {3, 4}, {5, 6}}).requires_grad_(), mesh, {Replicate{}});
    const auto ids = dist::distribute_tensor(tensor<i64>({2, 0, 2, 2}), mesh, {Shard{0}});
    const Spread rows = embedding(ids, table);
    expect(dist::placements(rows)[0] == Shard{0} && values(rows) == Values{5, 6, 1, 2, 5, 6, 5, 6});
    expect(counts_of([&] { sum(rows).backward(); }) == CollectiveCounts{.all_reduce = 2});
    expect(values(table.grad()) == Values{1, 1, 0, 0, 3, 3});
  }));
}

TEST_CASE("an embedding of one feature, cut by rows, reads nothing outside its shard", "[dtensor]") {
  CHECK_NOTHROW(dist::spawn(2, [](dist::Group& world) {
    const float first = world.rank() == 0 ? 1 : 3;
    const auto guarded = tensor<float>({100, first, first + 1}, {3, 1});
    const Spread table = dist::from_local(narrow(guarded, 0, 1, 2), DeviceMesh(world), {Shard{0}});
    expect(values(embedding(tensor<i64>({3, 0, 2}), table)) == Values{4, 1, 3});
  }));
}

TEST_CASE("dropout keeps replicas equal and shards apart, whatever the ranks' seeds", "[dtensor]") {
  const bool seeded_alike = GENERATE(false, true);
  CHECK_NOTHROW(dist::spawn(4, [&](dist::Group& world) {
    const DeviceMesh mesh(world, {2, 2});
    manual_seed(seeded_alike ? 0 : world.rank());
    const Spread x = spread_out(ones({2, 3, 8, 4}), mesh, {Shard{0}, Replicate{}});
    const auto drop = [](const auto& y) {
      return dropout(y) + scaled_dot_product_attention(y, y, y, {.dropout_p = 0.5});
    };
    const Tensor<float> whole = dist::full_tensor(drop(x));
    expect_close(whole, dist::broadcast(whole, world), "replicas", 0);
    expect(values(whole[0]) != values(whole[1]));
    manual_seed(0);
    if (seeded_alike) expect_close(whole, drop(ones(x.shape())), "one process");
  }));
}

}  // namespace dtensor_rules_test
