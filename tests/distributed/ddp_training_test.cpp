#include <algorithm>
#include <vector>

#include "distributed/ddp_support.hpp"

namespace weft::ddp_test {

using ImageWeights = Params<float, channels_last>;

template <class Norm>
struct Classifier {
  nn::Conv2d<ImageWeights> conv{2, 3, 3, {.bias = false}};
  Norm norm;
  nn::Linear<float> hidden{3, 3}, head{3, 3};
  WEFT_FIELDS(Classifier, conv, norm, hidden, head);

  Tensor<float> operator()(const Tensor<float>& images) const {
    return head(relu(hidden(mean(relu(norm(conv(images))), {2, 3}))));
  }
};

/// 20 steps on the batches of `sampler`.
void fit(const auto& model, dist::ShardingSampler& sampler) {
  manual_seed(1);
  const auto images = randn({48, 2, 5, 4}), targets = randn({48, 3});
  optim::AdamW optimizer(model, {.lr = 0.01});
  for (int step = 0; step < 20; ++step) {
    const auto picks = sampler.next();
    optimizer.zero_grad();
    mse_loss(model(index_select(images, 0, picks)), index_select(targets, 0, picks)).backward();
    clip_grad_norm_(model, 0.2);
    optimizer.step();
  }
}

TEST_CASE("with 2, 3 and 4 ranks DDP follows one process on the joined batch for 20 steps", "[ddp]") {
  StateDict start, expected;
  on_ranks(1, [&](dist::Group& alone) {
    manual_seed(0);
    Classifier<nn::BatchNorm2d<float>> model{.norm{3}};
    tie_weights(model.head.weight, model.hidden.weight);
    start = clone(state_dict(model));
    dist::ShardingSampler sampler(48, alone, {.batch_size = 12, .shuffle = true});
    fit(model, sampler);
    expected = state_dict(model);
  });
  CHECK(!near(values(start.at("conv.weight").as<float, strided>()),
              values(expected.at("conv.weight").as<float, strided>()), 0.05));

  on_ranks(GENERATE(2, 3, 4), [&](dist::Group& world) {
    Classifier<dist::SyncBatchNorm<float>> model{.norm{3, world}};
    tie_weights(model.head.weight, model.hidden.weight);
    if (world.rank() == 0) load_state_dict(model, start);
    dist::DDP ddp(std::move(model), world, {.bucket_cap_bytes = 40});
    dist::ShardingSampler sampler(48, world, {.batch_size = 12 / world.size(), .shuffle = true});
    fit(ddp, sampler);
    for (const auto& [name, got] : state_dict(ddp)) {
      expect(same_on_all(world, got));
      if (got.dtype() == DType::f32)
        expect(near(values(got.as<float, strided>()), values(expected.at(name).as<float, strided>()), 1e-5));
    }
    const auto& conv = ddp.module().conv.weight;
    expect(conv.grad().strides() == conv.strides() && ddp.module().norm.num_batches_tracked.item() == 20);
    eval(ddp);
    expect(!ddp.module().norm.training);
  });
}

TEST_CASE("SyncBatchNorm equals BatchNorm on the joined batch, with uneven and empty shares", "[ddp]") {
  const double level = GENERATE(0, 10000);
  manual_seed(2);
  const auto whole = (randn({5, 3, 2, 4}) + level).requires_grad_();
  const auto upstream = randn(whole.shape());
  nn::BatchNorm2d<float> plain(3, {.momentum = std::nullopt});
  plain.weight.detach().copy_(randn({3}));
  plain.bias.detach().copy_(randn({3}));
  const auto start = clone(plain);
  const auto expected = plain(whole);
  expected.backward(upstream);

  on_ranks(3, [&](dist::Group& world) {
    const Slice rows = std::vector<Slice>{{0, 0}, {0, 1}, {1, 5}}[world.rank()];
    dist::SyncBatchNorm<float> norm(clone(start), world);
    const auto x = to_layout<channels_last>(whole.detach()[rows]).requires_grad_();
    const Tensor<float, channels_last> y = norm(x);
    y.backward(upstream[rows]);
    expect(near(values(y), values(expected.detach()[rows]), 1e-5));
    expect(near(values(x.grad()), values(whole.grad()[rows]), 1e-5));
    expect(near(values(dist::all_reduce(norm.weight.grad(), world)), values(plain.weight.grad()), 1e-5));
    expect(near(values(dist::all_reduce(norm.bias.grad(), world)), values(plain.bias.grad()), 1e-5));

    zero_grad(norm);
    sum(norm(zeros({0, 3}).requires_grad_())).backward();
    expect(values(norm.weight.grad()) == Values(3, 0) && norm.num_batches_tracked.item() == 1);
    expect_error({"one value for each channel"}, [&] { norm(zeros({world.rank() == 1 ? 1 : 0, 3})); });
    expect_error({"'weight' has shape [3], expected [4]"}, [&] { norm(zeros({2, 4})); });
    expect(near(values(norm.running_mean), values(plain.running_mean)));
    expect(near(values(norm.running_var), values(plain.running_var), 1e-5));

    if (world.rank() != 2) return;
    eval(norm);
    const auto alone = batch_norm(x, norm.running_mean, norm.running_var, plain.weight, plain.bias);
    expect(values(norm(x)) == values(alone));
  });
}

/// Sample k is k plus a random fraction.
struct Noisy {
  static Index size() { return 7; }
  Tensor<float> operator[](Index k) const { return rand({}) * 0.5 + k; }
};

TEST_CASE("the ranks' batches are shares of those of one loader, in each epoch and after a resume", "[ddp]") {
  data::TensorLoader joined(std::tuple(arange(7)), {.batch_size = 6, .shuffle = true, .seed = 5});
  std::vector<Values> batches(4);
  for (Values& batch : batches) batch = values(std::get<0>(joined.next()));
  REQUIRE(batches[0] != batches[2]);

  on_ranks(3, [&](dist::Group& world) {
    dist::ShardingSampler padded(7, world, {.batch_size = 2, .shuffle = true, .seed = 5});
    dist::ShardingSampler exact(7, world, {.batch_size = 2, .shuffle = true, .seed = 5, .pad = false});
    dist::ShardingLoader loader(Noisy{}, world, {.batch_size = 2, .shuffle = true, .seed = 5});
    for (const Values& batch : batches) {
      const bool is_short = batch.size() == 1;
      const Values share = is_short ? batch : Values{batch[2 * world.rank()], batch[2 * world.rank() + 1]};
      expect(values(padded.next()) == share);
      expect(values(exact.next()) == (is_short && world.rank() < 2 ? Values{} : share));
      const auto samples = loader.next();
      expect(values(cast<i64>(samples)) == share && !same_on_all(world, samples));
    }
    dist::ShardingSampler resumed(7, world, {.batch_size = 2, .shuffle = true});
    resumed.load_state_dict(padded.state_dict());
    Index steps = 0;
    for (const auto& picks : resumed) steps += values(picks) == values(padded.next()) ? 1 : 0;
    expect(steps == 2 && dist::ShardingSampler(7, world, {.batch_size = 2, .drop_last = true}).size() == 1);
    expect_error({"seed 1"}, [&] { dist::ShardingSampler(7, world, {.seed = world.rank() == 1 ? 1U : 0U}); });
  });
}

}  // namespace weft::ddp_test
