#include <unistd.h>

#include <filesystem>
#include <string>

#include "distributed/fsdp_support.hpp"

namespace weft::fsdp_test {

struct Folder {
  Folder() = default;
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path); }

  Index file_count() const { return std::distance(std::filesystem::directory_iterator(path), {}); }

  std::filesystem::path path = std::filesystem::temp_directory_path() / ("weft-fsdp-" + std::to_string(getpid()));
};

TEST_CASE("full and sharded FSDP checkpoints resume training under another number of ranks, or none", "[fsdp]") {
  const Net<float> plain = net_from(0);
  optim::AdamW plain_optimizer(plain, {.lr = 0.01});
  fit(plain, plain_optimizer, 0, 6);

  const Folder folder;
  StateDict weights, learnt;
  on_ranks(3, [&](dist::Group& world) {
    const ShardedNet model = sharded_net(world);
    optim::AdamW optimizer(model, {.lr = 0.01});
    dist::save_sharded(folder.path, model, optimizer);
    fit(model, optimizer, 0, 3, world.rank(), 3);
    dist::save_sharded(folder.path, model, optimizer);
    const StateDict own = dist::full_state_dict(model, {.rank0_only = true});
    const StateDict moments = dist::full_state_dict(model, optimizer, {.rank0_only = true});
    expect(own.empty() == (world.rank() != 0) && moments.empty() == own.empty());
    if (world.rank() != 0) return;
    weights = own;
    learnt = moments;
  });
  CHECK(folder.file_count() == 3 + 1);

  const int ranks = GENERATE(1, 2, 4);
  on_ranks(ranks, [&](dist::Group& world) {
    for (const bool sharded : {false, true}) {
      const ShardedNet model = dist::fully_shard(net_from(9), dist::DeviceMesh(world), {.min_unit_elements = 1});
      optim::AdamW optimizer(model, {.lr = 0.01});
      if (sharded) {
        dist::load_sharded(folder.path, model, optimizer);
      } else {
        load_state_dict(model, weights);
        dist::load_full_state_dict(model, optimizer, learnt);
      }
      expect(same_state(dist::full_state_dict(model), weights));
      expect(same_state(dist::full_state_dict(model, optimizer), learnt));
      fit(model, optimizer, 3, 6, world.rank(), ranks);
      expect(same_state(dist::full_state_dict(model), state_dict(plain), 1e-4));
    }
  });

  const StateDict whole = dist::load_sharded(folder.path);
  const Net<float> alone = net_from(9);
  optim::AdamW optimizer(alone, {.lr = 0.01});
  load_state_dict(alone, sub_dict(whole, "model"));
  optimizer.load_state_dict(sub_dict(whole, "optimizer"));
  fit(alone, optimizer, 3, 6);
  CHECK(same_state(state_dict(alone), state_dict(plain), 1e-4));
}

TEST_CASE("a sharded save or load that fails on one rank fails on all, and changes nothing", "[fsdp]") {
  const Folder folder;
  on_ranks(2, [&](dist::Group& world) {
    const auto on_first = [&](const auto& action) {
      if (world.rank() == 0) action();
      world.barrier();
    };
    const ShardedLayers model = sharded_layers(world, 2, 3);
    optim::SGD optimizer(model, {.lr = 0.1, .momentum = 0.9});
    const StateDict saved = dist::full_state_dict(model);
    expect_error({"index.safetensors"}, [&] { dist::load_sharded(folder.path, model); });
    dist::save_sharded(folder.path, model);
    expect_error({"a model alone"}, [&] { dist::load_sharded(folder.path, model, optimizer); });
    expect_error({"shape [3], expected [4]"}, [&] { dist::load_sharded(folder.path, sharded_layers(world, 2, 4)); });
    expect_error({"Missing: '2.bias'"}, [&] { dist::load_sharded(folder.path, sharded_layers(world, 3, 3)); });

    sum(through(model, {0, 1}, ones({1, 3}))).backward();
    optimizer.step();
    on_first([&] { std::filesystem::create_directory(folder.path / "shard-2-1.safetensors"); });
    expect_error({"rank 1 failed"}, [&] { dist::save_sharded(folder.path, model, optimizer); });
    dist::load_sharded(folder.path, model);
    expect(same_state(dist::full_state_dict(model), saved));

    optimizer.step();
    const StateDict stepped = dist::full_state_dict(model);
    on_first([&] { std::filesystem::resize_file(folder.path / "shard-1-1.safetensors", 20); });
    expect_error({"rank 1 failed", "truncated"}, [&] { dist::load_sharded(folder.path, model); });
    expect(same_state(dist::full_state_dict(model), stepped));
  });

  StateDict index = load_safetensors(folder.path / "index.safetensors");
  CHECK(index.at("fsdp.version").as<i64>().item() == 1);
  index["fsdp.version"] = full<i64>({}, 2);
  save_safetensors(folder.path / "index.safetensors", index);
  CHECK(fails_naming("'fsdp.version' is 2, expected 1", [&] { dist::load_sharded(folder.path); }));
}

}  // namespace weft::fsdp_test
