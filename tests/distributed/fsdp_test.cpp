#include <limits>
#include <vector>

#include "distributed/fsdp_support.hpp"

namespace weft::fsdp_test {

inline Index live_bytes() { return static_cast<Index>(memory_stats().live_bytes); }

TEST_CASE("with 2, 3 and 4 ranks FSDP follows one process on the joined batch for 20 steps", "[fsdp]") {
  const Net<float> plain = net_from(0);
  const StateDict start = clone(state_dict(plain));
  optim::AdamW plain_optimizer(plain, {.lr = 0.01});
  const Values norms = fit(plain, plain_optimizer, 0, 20);
  CHECK(norms[0] > 2);
  CHECK(!same_state(state_dict(plain), start, 0.05));

  const int ranks = GENERATE(2, 3, 4), variant = GENERATE(0, 1, 2, 3);
  CAPTURE(ranks, variant);
  const dist::FSDPOptions variants[] = {
      {},
      {.min_unit_elements = 1, .prefetch = 0, .max_resident_units = 1},
      {.min_unit_elements = 40, .prefetch = 2, .cpu_offload = true},
      {.unit_types = dist::unit_types<Block<float>>(), .max_resident_units = 2},
  };
  on_ranks(ranks, [&](dist::Group& world) {
    ShardedNet model = sharded_net(world, variants[variant]);
    model.module().recomputes = variant == 3;
    optim::AdamW optimizer(model, {.lr = 0.01});
    expect(near(fit(model, optimizer, 0, 20, world.rank(), ranks), norms, 1e-4));
    expect(same_state(dist::full_state_dict(model), state_dict(plain), 1e-4));
    expect(same_state(dist::full_state_dict(model, optimizer), plain_optimizer.state_dict(), 1e-4));
    expect(!model.module().blocks[1].norm.weight.has_grad());
  });
}

TEST_CASE("a compiled forward of an FSDP module gives the gradients of the joined batch", "[fsdp]") {
  const Net<float> plain = net_from(0);
  loss_of(plain, 0, 0, 1).backward();
  on_ranks(2, [&](dist::Group& world) {
    const ShardedNet model = sharded_net(world, {.min_unit_elements = 1, .max_resident_units = 2});
    const auto compiled = compile([&](const Tensor<i64>& ids) { return model(ids); });
    for (int step = 0; step < 2; ++step) {
      zero_grad(model);
      loss_of(compiled, 0, world.rank(), 2).backward();
      expect(near(values(model.module().table.weight.grad()), values(plain.table.weight.grad()), 1e-4));
      expect(near(values(model.module().blocks[2].down.grad()), values(plain.blocks[2].down.grad()), 1e-4));
    }
  });
}

TEST_CASE("FSDP makes units by size and by type, inner modules first", "[fsdp]") {
  on_ranks(2, [](dist::Group& world) {
    expect(sharded_net(world, {}).unit_count() == 1);
    // The table has 55 elements, and a block has 42 in `up` and 45 beside it.
    expect(sharded_net(world, {.min_unit_elements = 42}).unit_count() == 1 + 3 * 2 + 1);
    expect(sharded_net(world, {.min_unit_elements = 43}).unit_count() == 1 + 3 + 1);
    const ShardedNet model = sharded_net(world, {.unit_types = dist::unit_types<Block<float>>()});
    const Net<Cut>& net = model.module();
    expect(model.unit_of(net.blocks[1].down) == 1 && model.unit_of(net.blocks[1].up.bias) == 1);
    expect(model.unit_of(net.table.weight) == 3 && net.head.weight.is_same(net.table.weight));
    expect(net.table.weight.shape() == Shape{11, 5} && unwrap(net.table.weight).shard.numel() == 28 - world.rank());
  });
}

TEST_CASE("FSDP holds a bounded number of units, in graphs too, and prefetches from the second step", "[fsdp]") {
  on_ranks(1, [](dist::Group& alone) {
    constexpr Index unit = 128 * 129 * sizeof(float);
    const ShardedLayers model = sharded_layers(alone, 12, 128, {.max_resident_units = 2});
    const Index before = live_bytes();
    for (const int step : {0, 1}) {
      const auto loss = model.call([&](const Layers<Cut>& layers) {
        Tensor<float> x = layers[11](ones({1, 128}));
        alone.barrier();
        expect((live_bytes() - before) / unit == 1 + step);
        for (int k = 0; k < 11; ++k) x = matmul(x, transpose(layers[k].weight, 0, 1)) + layers[k].bias;
        return sum(x);
      });
      expect((live_bytes() - before) / unit == 2);
      reset_peak_memory();
      loss.backward();
      // With one rank the shards of the gradients are whole, so it takes 12 units to hold those.
      expect(static_cast<Index>(memory_stats().peak_bytes) - before < (12 + 7) * unit);
      zero_grad(model);
      expect(live_bytes() - before < unit / 10);
    }
  });
}

TEST_CASE("FSDP ranks that touch equal units in different orders, or skip one, get an error", "[fsdp]") {
  const std::vector<int> other = GENERATE(std::vector{1, 0, 2}, std::vector{0, 2}, std::vector{0, 1});
  const int agreed_steps = GENERATE(0, 1);
  const Layers<float> plain = layers_of(3, 4);
  const std::vector<int> usual{0, 1, 2};
  ((sum(through(plain, usual, ones({1, 4}))) + sum(through(plain, other, ones({1, 4})))) / 2).backward();
  const auto step = [&](dist::Group& world) {
    const ShardedLayers model = sharded_layers(world, 3, 4);
    for (int k = 0; k < agreed_steps; ++k) sum(through(model, usual, ones({1, 4}))).backward();
    zero_grad(model);
    sum(through(model, world.rank() == 0 ? usual : other, ones({1, 4}))).backward();
    // Prefetch may have gathered the same units on both ranks. Then the result has to be right.
    expect(agreed_steps == 1);
    for (const int k : usual) expect(near(values(model.module()[k].weight.grad()), values(plain[k].weight.grad())));
  };
  const std::string message = error_of([&] { on_ranks(2, step); });
  CAPTURE(message);
  CHECK((message.find("FSDP unit") != std::string::npos || (agreed_steps == 1 && message == "no error")));
}

TEST_CASE("under FSDP a rank that does not use a parameter adds zeros, and one that none uses has no gradient",
          "[fsdp]") {
  on_ranks(2, [](dist::Group& world) {
    const ShardedLayers model = dist::fully_shard(layers_of(2, 3), dist::DeviceMesh(world));
    const Layers<Cut>& layers = model.module();
    sum(through(model, {0}, ones({1, 3}))).backward();
    expect(values(layers[0].bias.grad()) == Values(3, 1) && !layers[1].bias.has_grad());
    zero_grad(model);
    sum(through(model, {world.rank()}, ones({1, 3}))).backward();
    expect(values(layers[0].bias.grad()) == Values(3, 0.5) && values(layers[1].bias.grad()) == Values(3, 0.5));
  });
}

TEST_CASE("under FSDP a write to a view of an output, or of a gathered weight, is refused by name", "[fsdp]") {
  on_ranks(2, [](dist::Group& world) {
    const ShardedLayers model = sharded_layers(world, 2, 3);
    const auto view = model.call([](const Layers<Cut>& layers) { return transpose(layers[0](ones({2, 3})), 0, 1); });
    expect_error({"in place", "view"}, [&] { view.add_(1); });
    sum(view + 1).backward();
    expect(values(model.module()[0].weight.grad()) == Values(9, 2));

    const NoGrad inference;
    const auto write = [](const Layers<Cut>& layers) { transpose(layers[0].weight, 0, 1).zero_(); };
    expect_error({"the write would be lost"}, [&] { model.call(write); });
    expect_error({"the write would be lost"}, [&] { write(model.module()); });
  });
}

TEST_CASE("a sharded parameter takes hooks, writes, grad() and a retained graph", "[fsdp]") {
  const Layers<float> plain = layers_of(2, 3);
  const auto input = ones({1, 3}).requires_grad_();
  sum(square(grad(sum(square(through(plain, {0, 1}, input))), input, {.create_graph = true}))).backward();

  on_ranks(2, [&](dist::Group& world) {
    const ShardedLayers model = sharded_layers(world, 2, 3, {.prefetch = 0, .max_resident_units = 1});
    const auto& last = model.module()[1];
    const auto x = ones({1, 3}).requires_grad_();
    sum(square(grad(sum(square(through(model, {0, 1}, x))), x, {.create_graph = true}))).backward();
    expect(near(values(last.weight.grad()), values(plain[1].weight.grad())));
    zero_grad(model);

    Values seen;
    last.bias.register_hook([&](const TensorOf<Cut>& gradient) { seen = values(unwrap(gradient).shard); });
    const auto loss = sum(through(model, {0, 1}, x)) * (world.rank() + 1);
    expect(values(grad(loss, last.bias, {.retain_graph = true})) == Values(3, 1.5) && !last.bias.has_grad());
    seen = {};
    loss.backward({.retain_graph = true});
    loss.backward({.retain_graph = true});
    expect(values(last.bias.grad()) == Values(3, 3) && seen == Values(2 - world.rank(), 1.5));
    expect_error({"'1.", "create_graph"}, [&] { loss.backward({.create_graph = true}); });

    {
      const NoGrad unrecorded;
      last.weight.mul_(2);
    }
    expect(values(last.weight) == values(plain[1].weight * 2));
    expect_error({"'1.weight' was changed"}, [&] { loss.backward(); });
    const float infinite = std::numeric_limits<float>::infinity();
    unwrap(last.bias.grad()).shard.fill_(world.rank() == 1 ? infinite : 0);
    expect(clip_grad_norm_(model, 1, {.norm_type = infinite}) == infinite);
  });
}

TEST_CASE("a clone and a cast of an FSDP module go on working, each with its own shards", "[fsdp]") {
  on_ranks(2, [](dist::Group& world) {
    ShardedLayers model = sharded_layers(world, 2, 3, {.prefetch = 0, .max_resident_units = 1});
    const Layers<float> plain = layers_of(2, 3);
    const ShardedLayers teacher = clone(model);
    nn::init::zeros_(teacher.module()[1].weight);
    const auto loss = sum(through(model, {0, 1}, ones({1, 3})));
    expect(values(through(teacher, {0, 1}, ones({1, 3}))) == values(plain[1].bias));
    loss.backward();
    sum(through(plain, {0, 1}, ones({1, 3}))).backward();
    optim::update_average(teacher, model, 0.5);
    expect(near(values(teacher.module()[1].weight), values(plain[1].weight / 2)));

    // A cast of one parameter is gathered on its own, and again in backward.
    const auto x = ones<double>({3}).requires_grad_();
    sum(x * cast<double>(teacher.module()[0].bias)).backward();
    expect(values(x.grad()) == values(plain[0].bias) && values(teacher.module()[0].bias.grad()) == Values(3, 1));

    const auto wide = cast<double>(std::move(model));
    wide.call([](const auto& layers) { return sum(layers[1](layers[0](ones<double>({1, 3})))); }).backward();
    expect(near(values(wide.module()[0].weight.grad()), values(plain[0].weight.grad() * 2)));
  });
}

TEST_CASE("FSDP's mixed precision rounds what travels, and keeps the shards exact", "[fsdp]") {
  const bool reduce_in_float = GENERATE(false, true);
  const auto rounded = [](const Tensor<float>& x) { return cast<float>(cast<bf16>(x)); };
  on_ranks(2, [&](dist::Group& world) {
    const Layers<float> plain = layers_of(1, 3);
    const ShardedLayers model = sharded_layers(
        world, 1, 3, {.mixed_precision = dist::mixed_precision<bf16>(), .reduce_in_float = reduce_in_float});
    const auto y = model.call([](const Layers<Cut>& layers) {
      expect(is_autocast_enabled());
      return layers[0].bias * 1;
    });
    expect(!is_autocast_enabled() && values(y) == values(rounded(plain[0].bias)));
    const auto slope = full({3}, 0.3);
    y.backward(slope);
    expect(values(model.module()[0].bias.grad()) == values(reduce_in_float ? slope : rounded(slope)));
    expect(same_state(dist::full_state_dict(model), state_dict(plain)));
    expect(values(model.module()[0].weight) == values(plain[0].weight));
  });
}

TEST_CASE("a module on the meta device is sharded and initialised as one process would, without being whole",
          "[fsdp]") {
  const auto unmade = [] {
    const OnDevice meta(Device::meta());
    return net_from(0);
  };
  const Net<float> plain = unmade();
  to_empty(plain);
  manual_seed(3);
  reset_parameters(plain);
  on_ranks(3, [&](dist::Group& world) {
    Net<float> net = unmade();
    manual_seed(3 + world.rank());
    const ShardedNet model = dist::fully_shard(std::move(net), dist::DeviceMesh(world), {.min_unit_elements = 40});
    expect(same_state(dist::full_state_dict(model), state_dict(plain)));
    loss_of(model, 0, world.rank(), 3).backward();
  });

  const Index before = live_bytes();
  reset_peak_memory();
  on_ranks(4, [](dist::Group& world) {
    Layers<float> layers;
    for (const OnDevice meta(Device::meta()); layers.size() < 64;) layers.emplace_back(32, 32);
    const ShardedLayers model = dist::fully_shard(std::move(layers), dist::DeviceMesh(world));
  });
  CHECK(static_cast<Index>(memory_stats().peak_bytes) - before < 4 * (64 * 32 * 33 * Index{sizeof(float)}) / 3);
}

template <class P>
struct PartlyPlain {
  nn::Linear<P> follows{2, 2};
  nn::Linear<float> stays{2, 2};
  WEFT_FIELDS(PartlyPlain, follows, stays);
};

TEST_CASE("fully_shard names what is wrong, and leaves the module as it was", "[fsdp]") {
  on_ranks(2, [](dist::Group& world) {
    Layers<float> layers = layers_of(2, 3);
    const auto refuses = [&](std::string_view words, const dist::FSDPOptions& options, const Shape& mesh = {2}) {
      expect_error({words}, [&] { (void)dist::fully_shard(std::move(layers), {world, mesh}, options); });
    };
    refuses("'prefetch' is -1", {.prefetch = -1});
    refuses("'min_unit_elements' is -1", {.min_unit_elements = -1});
    refuses("'max_resident_units' is 1", {.max_resident_units = 1});
    refuses("matches nothing", {.unit_types = dist::unit_types<Block<float>>()});
    refuses("one dimension", {}, {1, 2});
    to(layers[1], Device::meta());
    refuses("'1.weight' is on meta", {});
    expect(values(layers[0].weight) == values(layers_of(1, 3)[0].weight));
    expect_error({"'stays.weight' stays plain"},
                 [&] { (void)dist::fully_shard(PartlyPlain<float>{}, dist::DeviceMesh(world)); });

    ShardedLayers model = sharded_layers(world, 2, 3);
    tie_weights(model.module()[1].bias, model.module()[0].bias);
    expect_error({"'1.bias' has been added, replaced or tied"}, [&] { through(model, {0}, ones({1, 3})); });
  });
  CHECK(fails_naming("FSDP parameter 0.weight",
                     [] { on_ranks(2, [](dist::Group& world) { sharded_layers(world, 1, 3 + world.rank()); }); }));
}

}  // namespace weft::fsdp_test
