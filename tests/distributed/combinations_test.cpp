#include "distributed/dtensor_checks.hpp"
#include "support/catch.hpp"

// DDP and DTensor together, and with the rest of a training loop.
namespace weft::test::combinations_test {

using dist::DeviceMesh, dist::Replicate, dist::Shard;

template <class P>
struct Mlp {
  nn::Linear<P> up{4, 5}, down{5, 1};
  WEFT_FIELDS(Mlp, up, down);

  auto operator()(const auto& x) const { return down(relu(up(x))); }
};

using SpreadMlp = Mlp<Params<float, wrapper<dist::DTensor>>>;

SpreadMlp spread_copy(const Mlp<float>& plain, const DeviceMesh& mesh) {
  return dist::distribute_module(clone(plain), mesh, {dist::column_parallel("up"), dist::row_parallel("down")});
}

template <class X>
X mean_square(const X& y) {
  return mean(y * y);
}

void expect_same_weights(const SpreadMlp& spread, const Mlp<float>& plain) {
  expect_close(dist::full_tensor(spread.up.weight), plain.up.weight, "the columns");
  expect_close(dist::full_tensor(spread.down.weight), plain.down.weight, "the rows");
  expect_close(dist::to_local(spread.down.bias), plain.down.bias, "a replica");
}

TEST_CASE("DDP along one dimension of a mesh trains a module that is cut along the other", "[ddp][dtensor]") {
  on_mesh({2, 2}, [](const DeviceMesh& mesh) {
    manual_seed(1);
    const Mlp<float> plain;
    const dist::DDP both(spread_copy(plain, DeviceMesh(mesh.group(1))), mesh.group(0));
    optim::AdamW one(plain, {.lr = 0.1}), many(both, {.lr = 0.1});
    for (int step = 0; step < 5; ++step) {
      const Tensor<float> x = randn({6, 4}), share = clone(narrow(x, 0, 3 * mesh.coordinate(0), 3));
      zero_grad(std::tie(plain, both));
      mean_square(plain(x)).backward();
      mean_square(both(share)).backward();
      expect(near({clip_grad_norm_(both, 0.1)}, {clip_grad_norm_(plain, 0.1)}, 1e-5));
      one.step();
      many.step();
    }
    expect_same_weights(both.module(), plain);
  });
}

TEST_CASE("a distributed module trains under checkpoint and compile", "[dtensor]") {
  const bool compiled = GENERATE(false, true);
  on_mesh({4}, [&](const DeviceMesh& mesh) {
    manual_seed(2);
    const Mlp<float> plain;
    const SpreadMlp spread = spread_copy(plain, mesh);
    const auto loss = [&](const Tensor<float>& x) { return mean_square(spread(x)); };
    const auto fast = compile(loss);
    optim::SGD optimizer(std::tie(plain, spread), {.lr = 0.1});
    for (int step = 0; step < 3; ++step) {
      const Tensor<float> x = randn({3, 4});
      optimizer.zero_grad();
      mean_square(plain(x)).backward();
      (compiled ? fast(x) : checkpoint(loss, x)).backward();
      optimizer.step();
    }
    expect_same_weights(spread, plain);
  });
}

TEST_CASE("a gradient that overflows on one rank has GradScaler skip the step on all", "[ddp][dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const bool overflows = mesh.coordinate(0) == 1;
    const auto skips = [](const auto& model) {
      optim::SGD optimizer(model, {.lr = 1});
      optim::GradScaler scaler;
      return !scaler.step(optimizer, model);
    };
    const dist::DDP ddp(Mlp<float>{}, mesh.world());
    mean_square(ddp(full({1, 4}, overflows ? INFINITY : 1))).backward();
    expect(skips(ddp));

    const SpreadMlp spread = spread_copy({}, mesh);
    mean_square(spread(ones({1, 4}))).backward();
    expect(!skips(spread));
    if (overflows) dist::to_local<any_layout>(spread.up.bias.grad()).fill_(INFINITY);
    expect(skips(spread));
  });
}

TEST_CASE("replicas stay equal through reset_parameters, and a copy of a rank's own weights", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const Mlp<float> own;
    const SpreadMlp spread = dist::distribute_module(clone(own), mesh);
    const auto expect_equal = [&](const Spread& x, const std::string& note) {
      const Tensor<float> local = dist::to_local(x.detach());
      expect_close(local, dist::broadcast(local, mesh.world()), note, 0);
    };
    reset_parameters(spread);
    expect_equal(spread.up.weight, "a weight");
    expect_equal(spread.down.bias, "a bias of one element");
    const NoGrad unrecorded;
    expect_equal(spread.up.weight.copy_(own.up.weight), "a copy");
    load_state_dict(spread, state_dict(own));
    expect_equal(spread.down.weight, "a load");
  });
}

}  // namespace weft::test::combinations_test
