#include <array>
#include <string>
#include <vector>

#include "moco/augment.hpp"
#include "moco/model.hpp"
#include "moco/neighbours.hpp"
#include "support/catch.hpp"
#include "support/checks.hpp"

// The stored values come from tools/make_moco_values.py.
namespace examples::moco::model_test {

using weft::test::near;
using weft::test::values;

constexpr Index steps = 3;
constexpr double tolerance = 1e-3;

/// What one rank has after its steps. Catch's assertions are for the main thread alone.
struct Trained {
  std::vector<double> losses;
  StateDict state, gradients;
  std::vector<std::string> breaks;
};

Trained train_tiny_model(const StateDict& stored, const dist::Group& world, bool compiles) {
  const MoCoConfig config{.backbone = {.channels = 2, .width = 3, .depths = {1, 1, 0, 0}},
                          .features = 5,
                          .queue_size = 20,
                          .momentum = 0.7};
  const dist::DDP model(MoCo<float>(config, world), world, {.bucket_cap_bytes = 1000});
  load_state_dict(model, sub_dict(stored, "first"));
  optim::SGD optimizer(model, {.lr = 0.05});
  const auto plain = [&](const Tensor<float>& queries, const Tensor<float>& keys) {
    return contrastive_loss(model(queries, keys));
  };
  const auto compiled = compile(plain);

  Trained found;
  const auto images = stored.at("images").as<float>();
  const Index share = images.size(1) / world.size();
  for (Index step = 0; step < steps; ++step) {
    const auto views = narrow(roll(images, {step}, {1}), 1, share * world.rank(), share);
    const auto queries = to_layout<contiguous>(views[0]), keys = to_layout<contiguous>(views[1]);
    manual_seed(step + 100 * world.rank());  // only rank 0's order may count
    optimizer.zero_grad();
    const auto loss = compiles ? compiled(queries, keys) : plain(queries, keys);
    loss.backward();
    optimizer.step();
    found.losses.push_back(loss.item());
  }
  found.state = state_dict(model);
  for (const auto& [name, weight] : named_parameters(model.module().encoder_q)) found.gradients[name] = weight.grad();
  const auto report = compiled.report();
  for (const auto& cut : report.breaks) found.breaks.push_back(cut.reason);
  return found;
}

void check_same(const StateDict& got, const StateDict& expected) {
  const auto numbers = [](const AnyTensor& x) {
    return x.dtype() == DType::i64 ? values(x.as<i64, strided>()) : values(x.as<float, strided>());
  };
  REQUIRE(got.size() == expected.size());
  for (const auto& entry : expected) {
    INFO(entry.first);
    CHECK(near(numbers(got.at(entry.first)), numbers(entry.second), tolerance));
  }
}

TEST_CASE("MoCo's losses, gradients, queue and key encoder are PyTorch's, with BatchNorm shuffled across ranks",
          "[moco]") {
  const StateDict stored = load_safetensors(WEFT_TEST_DATA "/moco.safetensors");
  const int ranks = GENERATE(1, 2);
  const bool compiles = GENERATE(false, true);
  CAPTURE(ranks, compiles);
  std::array<Trained, 2> found;
  dist::spawn(ranks, [&](dist::Group& world) { found.at(world.rank()) = train_tiny_model(stored, world, compiles); });

  const StateDict expected = sub_dict(stored, std::to_string(ranks));
  check_same(found[0].state, sub_dict(expected, "state"));
  for (int rank = 0; rank < ranks; ++rank) {
    const Trained& own = found.at(rank);
    CHECK(near(own.losses, values(select(expected.at("losses").as<float>(), 1, rank)), tolerance));
    check_same(own.gradients, sub_dict(expected, "gradient"));
    CHECK(values(own.state.at("queue").as<float>()) == values(found[0].state.at("queue").as<float>()));
    CHECK(own.breaks.empty() == !compiles);
    for (const std::string& reason : own.breaks) CHECK(reason == "a DDP bucket ends");
  }
}

TEST_CASE("the default ResNet has the size and the names of ResNet-18", "[moco]") {
  const OnDevice nowhere(Device::meta());
  const ResNet<float> model;
  CHECK(count_parameters(model) == 11'689'512);
  const StateDict state = state_dict(model);
  CHECK(state.size() == 122);
  CHECK(state.at("layer3.0.downsample.0.weight").shape() == Shape{256, 128, 1, 1});
  CHECK(state.at("layer4.1.bn2.running_var").shape() == Shape{512});
  CHECK(model(empty({2, 3, 224, 224})).shape() == Shape{2, 1000});
}

TEST_CASE("views are the PyTorch recipe's, and neutral dice leave an image as it is or mirror it", "[moco]") {
  const StateDict stored = load_safetensors(WEFT_TEST_DATA "/moco.safetensors");
  const auto grey = stored.at("grey").as<float>();
  CHECK(near(values(augment(grey, stored.at("dice").as<float>())), values(stored.at("views").as<float>()), 1e-5));

  const auto view = [&](float mirror) {
    return values(augment(grey, tensor({1.F, 0.5F, mirror, 0.F, 0.3F, 0.8F, 0.5F, 0.5F}, {1, dice_per_view})));
  };
  CHECK(near(view(0.9F), values(grey), 1e-5));
  CHECK(near(view(0.1F), values(flip(grey, {3})), 1e-5));
}

TEST_CASE("one near neighbour outvotes two far ones, but not two that are almost as near", "[moco]") {
  const auto at_angles = [](const std::vector<float>& angles) {
    return stack({cos(tensor(angles)), sin(tensor(angles))}, 1);
  };
  const Labelled known{at_angles({0, 1, 1}), tensor<i64>({2, 0, 0})};
  CHECK(neighbour_accuracy(known, {at_angles({0.1F, 0.49F, 0.9F, 0.9F}), tensor<i64>({2, 0, 0, 1})}, 3) == 0.75);
}

}  // namespace examples::moco::model_test
