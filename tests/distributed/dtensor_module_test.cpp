#include "distributed/dtensor_checks.hpp"
#include "support/catch.hpp"
#include "unet/model.hpp"

namespace dtensor_module_test {

using namespace weft;
using namespace weft::test;
using dist::CollectiveCounts, dist::DeviceMesh, dist::Placements, dist::Replicate, dist::Shard;

template <class P>
struct Tied {
  nn::Embedding<P> table{3, 2};
  nn::Linear<P> head{2, 3};
  nn::Linear<float> fixed{2, 2};
  WEFT_FIELDS(Tied, table, head, fixed);
};

Tied<float> make_tied() {
  Tied<float> model;
  tie_weights(model.head.weight, model.table.weight);
  return model;
}

/// Compares the parameters, or their gradients, in order.
void expect_alike(const std::vector<AnyParameter>& spread, const std::vector<AnyParameter>& plain, bool gradients,
                  double tolerance) {
  expect(spread.size() == plain.size());
  for (std::size_t k = 0; k < plain.size(); ++k) {
    const Spread x = spread[k].as<float, wrapper<dist::DTensor>>();
    const Tensor<float> y = plain[k].as<float>();
    if (gradients) expect(dist::placements(x.grad()) == dist::placements(x));
    expect_close(dist::full_tensor(gradients ? x.grad() : x), gradients ? y.grad() : y,
                 "parameter " + std::to_string(k), tolerance);
  }
}

/// Twelve heads, so that 2, 3 and 4 ranks can share them. The 9 hidden features are uneven, and leave rank 3 none.
nn::TransformerEncoderLayer<float> make_layer() {
  return {24, 12, {.dim_feedforward = 9, .dropout = 0, .activation = nn::Activation::gelu, .batch_first = true}};
}

dist::Plan layer_plan() {
  return {dist::head_parallel("self_attn"), dist::column_parallel("linear1"), dist::row_parallel("linear2")};
}

TEST_CASE("tensor parallelism follows training in one process for 20 steps", "[dtensor]") {
  on_mesh(GENERATE(Shape{2}, Shape{3}, Shape{4}, Shape{2, 2}), [](const DeviceMesh& mesh) {
    manual_seed(1);
    const auto plain = make_layer();
    const auto spread = dist::distribute_module(clone(plain), mesh, layer_plan());
    optim::SGD one(plain, {.lr = 0.1, .momentum = 0.9}), many(spread, {.lr = 0.1, .momentum = 0.9});
    // A mesh of two dimensions also cuts the batch.
    const Placements batch = mesh.dim() == 1 ? Placements{Replicate{}} : Placements{Shard{0}, Replicate{}};
    const Tensor<float> start = clone(plain.linear1.weight.detach());
    for (int step = 0; step < 20; ++step) {
      const Tensor<float> x = randn({3, 5, 24}), target = sin(x * 2);
      const Tensor<float> expected = mse_loss(plain(x), target);
      const Spread loss = mse_loss(spread(dist::distribute_tensor(x, mesh, batch)), target);
      expect_close(dist::full_tensor(loss), expected, "the loss");
      expected.backward();
      loss.backward();
      const double norm = clip_grad_norm_(plain, 0.1);
      expect(norm > 0.1 && near({clip_grad_norm_(spread, 0.1)}, {norm}, 1e-5));
      for (optim::SGD* optimizer : {&one, &many}) {
        optimizer->step();
        optimizer->zero_grad();
      }
    }
    expect(!near(values(start), values(plain.linear1.weight), 1e-3));
    expect_alike(parameters(spread), parameters(plain), false, 1e-5);
  });
}

TEST_CASE("a parallel transformer layer gathers nothing", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const auto layer = dist::distribute_module(make_layer(), mesh, layer_plan());
    expect(dist::to_local(layer.self_attn.in_proj_weight).shape() == Shape{24, 24});
    const Spread x = spread_out(randn({2, 5, 24}), mesh, {Replicate{}});
    Spread y;
    expect(counts_of([&] { y = layer(x); }) == CollectiveCounts{.all_reduce = 2});
    expect(counts_of([&] { sum(y * y).backward(); }) == CollectiveCounts{.all_reduce = 1});
  });
}

TEST_CASE("a U-Net that is cut by batch gives the plain output and gradients", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    manual_seed(2);
    const examples::unet::UNet<float> plain{.dim = 8};
    const auto spread = dist::distribute_module(clone(plain), mesh);
    const Tensor<float> images = randn({4, 1, 8, 8});
    const Tensor<i64> levels = tensor<i64>({5, 900, 40, 300}), labels = tensor<i64>({1, 7, 3, 1});
    const Spread x = dist::distribute_tensor(images, mesh, {Shard{0}});
    Spread y;
    expect(counts_of([&] { y = spread(x, levels, labels); }) == CollectiveCounts{});
    const Tensor<float> expected = plain(images, levels, labels);
    expect(dist::placements(y) == Placements{Shard{0}});
    expect_close(dist::full_tensor(y), expected, "the output", 1e-4);
    mse_loss(y, x).backward();
    mse_loss(expected, images).backward();
    expect_alike(parameters(spread), parameters(plain), true, 1e-4);
  });
}

TEST_CASE("distribute_module keeps ties and optimizers, and takes the first rank's values", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    Tied<float> model = make_tied();
    const Tensor<float> table = dist::broadcast(model.table.weight.detach(), mesh.world());
    const Tensor<float> fixed = dist::broadcast(model.fixed.weight.detach(), mesh.world());
    optim::SGD optimizer(model, {.lr = 1});
    const auto spread = dist::distribute_module(std::move(model), mesh, {dist::column_parallel("head")});
    expect(spread.head.weight.is_same(spread.table.weight) && parameters(spread).size() == 4);
    expect(dist::placements(spread.table.weight) == Placements{Shard{0}});
    expect_close(spread.fixed.weight, fixed, "a member that stays plain", 0);
    (sum(spread.head.weight) + sum(spread.table.weight)).backward();
    optimizer.step();
    expect_close(dist::full_tensor(spread.head.weight), table - 2, "the tied weight");
  });
}

TEST_CASE("a plan that cannot be followed leaves the module as it was", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    Tied<float> model = make_tied();
    const auto refuses = [&](const dist::Plan& plan, std::string_view words) {
      expect_error({"distribute_module", words}, [&] { (void)dist::distribute_module(std::move(model), mesh, plan); });
    };
    refuses({dist::row_parallel("haed")}, "'haed' matches nothing");
    refuses({dist::column_parallel("head"), dist::shard_tensor("table.weight", Shard{1})}, "tied");
    refuses({dist::shard_tensor("*.bias", Shard{1})}, "'head.bias'");
    refuses({dist::row_parallel("head", {.mesh_dim = 1})}, "'head.weight'");
    refuses({dist::row_parallel("fixed")}, "stays plain");
    expect(model.head.weight.shape() == Shape{3, 2});
  });
}

TEST_CASE("a state dict holds the shards, and a whole one loads into them", "[dtensor]") {
  on_mesh({4}, [](const DeviceMesh& mesh) {
    manual_seed(3);
    const nn::Linear<float> plain(2, 5);
    const auto make = [&](const dist::Sharding& item) {
      return dist::distribute_module(nn::Linear<float>(2, 5), mesh, {item});
    };
    const auto first = make(dist::column_parallel("")), second = make(dist::column_parallel(""));
    const auto other = make(dist::row_parallel(""));
    load_state_dict(first, state_dict(plain));
    expect(state_dict(first).at("weight.local").shape() == Shape{Shape{2, 2, 1, 0}[mesh.coordinate(0)], 2});
    load_state_dict(second, state_dict(first));
    load_state_dict(other, second);
    expect_alike(parameters(second), parameters(plain), false, 0);
    expect_alike(parameters(other), parameters(plain), false, 0);
  });
}

TEST_CASE("a cast reaches the shards of a parameter and of its gradient, and what follows it carries on", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    auto layer = dist::distribute_module(nn::Linear<float>(2, 2), mesh, {dist::column_parallel("")});
    const auto average = clone(layer);
    const AnyParameter before = layer.weight;
    int calls = 0;
    layer.weight.register_hook([&](const Spread& gradient) {
      calls += values(gradient) == Values{1, 2, 1, 2} ? 1 : 0;
    });
    const Tensor<float> x = tensor<float>({1, 2}, {1, 2});
    sum(layer(x)).backward();
    {
      const Tensor<float> exact = dist::full_tensor(layer(x / 3).detach());
      const Autocast<bf16> mixed;
      const Tensor<float> rounded = dist::full_tensor(layer(x / 3).detach());
      expect(values(rounded) != values(exact) && near(values(rounded), values(exact), 0.02));
    }

    const auto half = cast<bf16>(std::move(layer));
    const Tensor<bf16> shard = dist::to_local(half.weight), slope = dist::to_local(half.weight.grad());
    expect(shard.shape() == Shape{1, 2} && values(slope) == Values{1, 2});
    expect(identity_of(before).get() == identity_of(half.weight).get());
    sum(cast<float>(half.weight) * x).backward();
    expect(calls == 2 && values(half.weight.grad()) == Values{2, 4, 2, 4});
    optim::update_average(average, half, 0);
    expect(values(average.weight) == values(half.weight));
  });
}

TEST_CASE("a gradient that is not finite on one rank has a norm that is not on any", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const auto layer =
        dist::distribute_module(nn::Linear<float>(1, 2, {.bias = false}), mesh, {dist::column_parallel("")});
    const auto norm_of = [&](float second) {
      layer.weight.set_grad(spread_out(tensor<float>({3, second}, {2, 1}), mesh, {Replicate{}}));
      return clip_grad_norm_(layer, 100, {.norm_type = INFINITY});
    };
    expect(norm_of(-4) == 4 && std::isnan(norm_of(NAN)));
  });
}

TEST_CASE("a module on the meta device is cut there, and a load gives it only its shards", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    manual_seed(4);
    const nn::Linear<float> plain(2, 5);
    const auto layer = [&] {
      const OnDevice nowhere(Device::meta());
      return dist::distribute_module(nn::Linear<float>(2, 5), mesh, {dist::column_parallel("")});
    }();
    expect(layer.weight.device().is_meta());
    load_state_dict(layer, state_dict(plain));
    expect(dist::to_local(layer.weight).shape() == Shape{3 - mesh.coordinate(0), 2});
    expect_alike(parameters(layer), parameters(plain), false, 0);
  });
}

TEST_CASE("batch norm trains on the statistics of the whole batch, and then needs no collective", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    manual_seed(5);
    nn::BatchNorm1d<float> plain(3);
    auto spread = dist::distribute_module(clone(plain), mesh);
    const Tensor<float> whole = randn({4, 3});
    const Spread x = spread_out(whole, mesh, {Shard{0}});
    expect_close(dist::full_tensor(spread(x)), plain(whole), "in training");
    expect_close(spread.running_var, plain.running_var, "the running variance");
    plain.training = spread.training = false;
    Spread y;
    expect(counts_of([&] { y = spread(x); }) == CollectiveCounts{});
    expect_close(dist::full_tensor(y), plain(whole), "in evaluation");
  });
}

TEST_CASE("an optimizer refuses a parameter that is Partial, whose every term would take the whole step", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    nn::Linear<Params<float, wrapper<dist::DTensor>>> layer(2, 1, {.bias = false});
    layer.weight = decltype(layer.weight)(spread_out(ones({1, 2}), mesh, {dist::Partial{}}));
    sum(layer.weight).backward();
    expect_error({"Partial(sum)"}, [&] { optim::SGD(layer, {.lr = 1}).step(); });
    expect(values(layer.weight) == Values{1, 1});
  });
}

TEST_CASE("LBFGS refuses parameters of which it would see only a part", "[dtensor]") {
  on_mesh({1}, [](const DeviceMesh& mesh) {
    const auto layer = dist::distribute_module(nn::Linear<float>(2, 2), mesh);
    expect_error({"LBFGS", "DTensor"}, [&] { optim::LBFGS(layer).step([] { return 0.0; }); });
  });
}

}  // namespace dtensor_module_test
