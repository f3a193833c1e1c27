#include <cmath>
#include <functional>
#include <string>
#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::compiled_effects {
namespace {

using X = Tensor<double>;
using Ids = Tensor<i64>;
using Layer = nn::Linear<double>;

TEST_CASE("a value that a chain sums can be read by its later members too") {
  const X x = randn<double>({5, 7});
  const auto body = [&] {
    const X h = sin(x), total = sum(h);
    return std::tuple(total, X(cos(exp(cos(h))) + 1));
  };
  const auto [total, later] = compile(body)();
  CHECK(near(values(total), values(std::get<0>(body())), 1e-12));
  CHECK(near(values(later), values(std::get<1>(body())), 1e-12));
}

TEST_CASE("ops read a module's tensors before an optimizer, clipping or loading changes them") {
  const Layer other(2, 2);
  const std::function<void(Layer&)> changes[] = {
      [](Layer& layer) { optim::SGD(layer, {.lr = 0.5}).step(); },
      [](Layer& layer) { clip_grad_norm_(layer, 0.1); },
      [](Layer& layer) { clip_grad_value_(layer, 0.1); },
      [&](Layer& layer) { load_state_dict(layer, state_dict(other)); },
      [&](Layer& layer) { optim::update_average(layer, other, 0.5); },
      [](Layer& layer) { nn::init::orthogonal_(layer.weight.detach()); },
  };
  for (const auto& change : changes) {
    CAPTURE(&change - changes);
    Layer layer(2, 2);
    sum(layer(ones<double>({3, 2}))).backward();
    const auto read = [&] { return X(layer.weight.detach() + layer.weight.grad()); };
    const Values want = values(read());
    const X earlier = compile([&] {
      X result = read();
      change(layer);
      return result;
    })();
    CHECK(values(earlier) == want);
    CHECK(values(read()) != want);
  }
}

TEST_CASE("backward never recomputes a value from a tensor that has changed since") {
  const X x = ones<double>({64}).requires_grad_(), unrelated = sin(x);
  const X loss = compile([&] { return sum(sin(x * 2)); })();
  x.detach().zero_();
  loss.backward();
  CHECK(near(values(x.grad()), Values(64, 2 * std::cos(2.0))));
}

TEST_CASE("ids that the graph computes are checked in it, and bad ones reach no kernel") {
  const X table = randn<double>({3, 3}).requires_grad_();
  const std::function<X(const Ids&)> lookups[] = {
      [&](const Ids& ids) { return embedding(ids, table); },
      [&](const Ids& ids) { return index_select(table, 1, ids); },
      [&](const Ids& ids) { return index_add(table, 1, ids, table); },
      [&](const Ids& ids) { return X(table[ids]); },
      [&](const Ids& ids) {
        return gather(table, 1, reshape(ids, {3, 1}));
      },
      [&](const Ids& ids) {
        return scatter_add(table, 1, reshape(ids, {3, 1}), table);
      },
      [&](const Ids& ids) { return cross_entropy(table, ids); },
  };
  const Ids good = tensor<i64>({1, -1, 0}), bad = tensor<i64>({0, Index{1} << 40, 0});
  for (const auto& lookup : lookups) {
    CAPTURE(&lookup - lookups);
    X escaped;
    const auto body = [&](const Ids& ids) { return escaped = sum(lookup(ids + 1)); };
    const auto fast = compile(body, {.fullgraph = true});
    CHECK(near(values(grad(fast(good), table)), values(grad(body(good), table)), 1e-12));
    const std::string refusal = error_of([&] { body(bad); });
    CHECK(refusal != "no error");
    CHECK(error_of([&] { fast(bad); }) == refusal);
    CHECK(error_of([&] { escaped.backward(); }) == refusal);
  }
}

TEST_CASE("an integer divisor breaks the graph only if the graph computes it") {
  const Ids x = tensor<i64>({4, -7, 9}), divisors = tensor<i64>({2, 3, 4});
  const auto ready =
      compile([&](i64 by) { return remainder(x + 1, by) + floor_divide(x + 1, divisors); }, {.fullgraph = true});
  CHECK(values(ready(4)) == Values{3, 0, 4});
  CHECK(fails_naming("'b' holds a 0", [&] { ready(0); }));
  CHECK(fails_naming("'b' holds a 0", compile([&] { return remainder(x, divisors - 3); })));
}

TEST_CASE("a checkpoint inside a compiled function can compute a loss's targets") {
  const X logits = randn<double>({4, 3}).requires_grad_();
  const Ids targets = tensor<i64>({0, 1, 1, 0});
  const auto body = [&] { return checkpoint([&](const X& x) { return cross_entropy(x * 2, targets + 1); }, logits); };
  CHECK(near(values(grad(compile(body)(), logits)), values(grad(body(), logits)), 1e-12));
}

TEST_CASE("a write to a temporary copy is refused in a graph too") {
  const X x = zeros<double>({3});
  CHECK(fails_naming("the write would be lost", compile([&] { x[tensor<i64>({0, 2})] += 1; })));
  compile([&] { slice(x, 0, 1) += x[tensor<i64>({0, 2})] + 1; })();
  CHECK(values(x) == Values{0, 1, 1});
}

TEST_CASE("a loop that writes over its input keeps nothing of earlier turns") {
  const auto fast = compile([](X& x) { x = x * 0.5 + 1; });
  X x = zeros<double>({4});
  for (int turn = 0; turn < 3; ++turn) fast(x);
  CHECK(values(x) == Values(4, 1.75));
  CHECK(!detail::body(x).storage->backing()->backing());
}

}  // namespace
}  // namespace weft::test::compiled_effects
