#include <memory>
#include <optional>
#include <thread>

#include "distributed/ddp_support.hpp"
#include "support/subclasses.hpp"

namespace weft::ddp_test {

TEST_CASE("DDP starts every rank from rank 0's parameters and buffers, under the module's own names", "[ddp]") {
  on_ranks(3, [](dist::Group& world) {
    Toy toy;
    toy.a.detach().fill_(10 + world.rank());
    toy.b.detach().fill_(20 + world.rank());
    toy.b.requires_grad_(false);
    toy.counter.fill_(30 + world.rank());
    const ToyDDP ddp(std::move(toy), world);
    expect(weights(ddp) == Values{10, 20, 3} && ddp.module().counter.item() == 30);
    Toy plain;
    load_state_dict(plain, state_dict(ddp));
    expect(plain.a.item() == 10 && named_parameters(std::tie(plain, ddp))[3].name == "1.a");
  });
}

TEST_CASE("DDP refuses modules that differ, on every rank, and leaves them with the caller", "[ddp]") {
  on_ranks(3, [](dist::Group& world) {
    const bool odd = world.rank() == 1;
    Toy toy;
    const auto wrap = [&](const dist::DDPOptions& options) { ToyDDP(std::move(toy), world, options); };
    expect_error({"rank 1 has find_unused_parameters 1"}, [&] { wrap({.find_unused_parameters = odd}); });
    expect_error({"'bucket_cap_bytes' is 0"}, [&] { wrap({.bucket_cap_bytes = 0}); });
    toy.c.requires_grad_(!odd);
    expect_error({"rank 1 has frozen 'c'"}, [&] { wrap({}); });
    toy.b = Parameter<float>(ones({odd ? 2 : 1}));
    expect_error({"rank 1 has parameter 'b' (float, [2], contiguous), expected parameter 'b' (float, [1], "},
                 [&] { wrap({}); });
    freeze(toy);
    expect_error({"no parameter that requires grad"}, [&] { wrap({}); });
    unfreeze(toy);
    expect(toy.a.item() == 1);
    to_empty(toy, Device::meta());
    expect_error({"'a' is on the meta device"}, [&] { wrap({}); });
  });
}

TEST_CASE("buckets take the order in which rank 0's gradients arrive, and leave while backward goes on", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 4});
    const Toy& toy = ddp.module();
    std::string log;
    ddp.set_communication_hook([&](dist::Group& group, const dist::GradientBucket& bucket) {
      log += std::to_string(bucket.index);
      return group.all_reduce_async(bucket.values, dist::Reduce::avg);
    });
    const auto chain = [&](const Toy& m) {
      const auto middle = number(world.rank() + 1) * (world.rank() == 0 ? m.c : m.a) * m.b;
      middle.register_hook([&](const AnyTensor& /*gradient*/) { log += "."; });
      return middle * (world.rank() == 0 ? m.a : m.c);
    };
    expect(ddp.bucket_count() == 3 && ddp.bucket_of(toy.c) == 0 && ddp.bucket_of(toy.counter) == -1);
    for (int step = 0; step < 2; ++step) {
      log.clear();
      zero_grad(ddp);
      ddp(chain).backward();
      expect(gradients(ddp) == Values{9, 4.5, 3} && ddp.bucket_of(toy.a) == 0 && ddp.bucket_of(toy.c) == 2);
    }
    expect(log == (world.rank() == 0 ? "0.12" : ".012"));
  });
}

struct Bag {
  std::vector<Parameter<float>> floats;
  Parameter<double> wide{ones<double>({1})};
  WEFT_FIELDS(Bag, floats, wide);
};

TEST_CASE("a bucket has one element type and closes at 25 MiB, or at 1 MiB if it is the first", "[ddp]") {
  on_ranks(1, [](dist::Group& world) {
    const auto buckets = [&](const dist::DDPOptions& options) {
      Bag bag;
      for (const Index quarters : {1, 4, 96, 3, 3}) bag.floats.emplace_back(zeros({quarters << 16}));
      const dist::DDP ddp(std::move(bag), world, options);
      expect(ddp.bucket_cap_bytes() == 25 << 20);
      std::vector<Index> result;
      for (const AnyParameter& parameter : parameters(ddp)) result.push_back(ddp.bucket_of(parameter));
      return result;
    };
    expect(buckets({}) == std::vector<Index>{3, 2, 2, 1, 1, 0});
    expect(buckets({.bucket_cap_bytes = 25 << 20}) == std::vector<Index>{2, 2, 1, 1, 1, 0});
  });
}

TEST_CASE("no_sync keeps gradients local until the next backward outside it", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const ToyDDP ddp(Toy{}, world);
    const double x = world.rank() + 1;
    Tensor<float> later;
    {
      const auto local = ddp.no_sync();
      use_all(ddp, x).backward();
      later = use_all(ddp, x);
    }
    later.backward();
    expect(gradients(ddp) == Values(3, 2 * x));
    use_all(ddp, x).backward();
    const auto earlier = ddp.module().a.grad();
    use_all(ddp, x).backward();
    expect(gradients(ddp) == Values(3, 6));
    zero_grad(ddp);
    const double kept = earlier.item();
    (use_all(ddp, x) + checkpoint([&] { return use_all(ddp, x) * ddp.module().a; })).backward();
    expect(gradients(ddp) == Values{12, 3, 3} && earlier.item() == kept);
  });
}

TEST_CASE("a parameter that is used only in an unsynced pass, or on one rank, is averaged", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 4, .find_unused_parameters = true});
    const double x = world.rank() + 1;
    {
      const auto local = ddp.no_sync();
      ddp([&](const Toy& m) { return m.a * x; }).backward();
    }
    ddp([&](const Toy& m) { return m.b * x; }).backward();
    expect(gradients(ddp) == Values{1.5, 1.5, -1});
    ddp([&](const Toy& m) { return (world.rank() == 0 ? m.b : m.c) * x; }).backward();
    expect(gradients(ddp) == Values{1.5, 2, 1});

    zero_grad(ddp);
    const auto input = number(x).requires_grad_();
    const auto loss = ddp([&](const Toy& m) { return world.rank() == 0 ? input * 2 : input * m.a; });
    if (world.rank() == 0) grad(loss, input, {.retain_graph = true});
    loss.backward();
    expect(gradients(ddp) == Values{1, -1, -1});
  });
}

TEST_CASE("without the search for unused parameters, one that is unused on any rank is an error on all", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const ToyDDP ddp(Toy{}, world);
    expect_error({"no gradient reached 'b' on rank 1"}, [&] {
      ddp([&](const Toy& m) { return world.rank() == 0 ? m.a + m.b + m.c : m.a + m.c; }).backward();
    });
    expect_error({"no gradient reached 'b'"}, [&] { ddp([](const Toy& m) { return m.a + m.c; }).backward(); });
    zero_grad(ddp);
    use_all(ddp, world.rank()).backward();
    expect(gradients(ddp) == Values(3, 0.5));
  });
}

TEST_CASE("DDP follows parameters that are frozen, thawed, tied or replaced after it was made", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    Toy toy;
    toy.c = Parameter<float>(number(3), false);
    ToyDDP ddp(std::move(toy), world);
    const auto step = [&] {
      zero_grad(ddp);
      use_all(ddp, world.rank() + 1).backward();
      return gradients(ddp);
    };
    expect(step() == Values{1.5, 1.5, -1});
    unfreeze(ddp);
    freeze(ddp.module().a);
    expect(step() == Values{-1, 1.5, 1.5} && ddp.bucket_of(ddp.module().a) == -1);
    tie_weights(ddp.module().a, ddp.module().c);
    expect(step() == Values{3, 1.5});
    ddp.module().b = Parameter<float>(number(7 + world.rank()));
    expect(step() == Values{3, 1.5} && weights(ddp) == Values{3, 7, 3});
  });
}

TEST_CASE("ranks whose buckets or weights have come to differ get an error from backward", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const ToyDDP checked(Toy{}, world), unchecked(Toy{}, world, {.check_replicas = false});
    for (const ToyDDP* ddp : {&checked, &unchecked}) ddp->module().a.detach().fill_(world.rank());
    use_all(unchecked, 1).backward();
    expect_error({"'a' differs between the ranks"}, [&] { use_all(checked, 1).backward(); });
    freeze(world.rank() == 0 ? unchecked.module().a : unchecked.module().b);
    expect_error({"DDP gradients from"}, [&] { use_all(unchecked, 1).backward(); });
  });
}

TEST_CASE("a backward that throws on one rank throws on all, and the next step is sound", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 4});
    const auto loss = ddp([&](const Toy& m) {
      const auto middle = m.a * m.b;
      if (world.rank() == 1) middle.register_hook([](const AnyTensor& /*gradient*/) { throw Error("a bad batch"); });
      return middle * m.c;
    });
    expect_error({world.rank() == 1 ? "a bad batch" : "backward threw on rank 1"}, [&] { loss.backward(); });
    expect_error({"create_graph"},
                 [&] { ddp([](const Toy& m) { return m.a * m.b * m.c; }).backward({.create_graph = true}); });
    zero_grad(ddp);
    use_all(ddp, world.rank()).backward();
    expect(gradients(ddp) == Values(3, 0.5));
  });
}

TEST_CASE("buffers come from rank 0 before a forward, unless that is switched off or the last one was local", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    for (const bool broadcasts : {true, false}) {
      const ToyDDP ddp(Toy{}, world, {.broadcast_buffers = broadcasts});
      const auto is_overwritten = [&] {
        ddp.module().counter.fill_(world.rank());
        const auto version = detail::body(ddp.module().counter).storage->version();
        use_all(ddp, 1);
        expect(detail::body(ddp.module().counter).storage->version() == version);
        return same_on_all(world, ddp.module().counter);
      };
      expect(is_overwritten() == broadcasts && is_overwritten() == broadcasts);
      const NoGrad inference;
      expect(is_overwritten() == broadcasts && !is_overwritten());
    }
  });
}

TEST_CASE("with join, ranks with uneven numbers of batches end with equal weights and optimizers", "[ddp]") {
  on_ranks(3, [](dist::Group& world) {
    for (const bool by_all : {true, false}) {
      const ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 4});
      optim::SGD optimizer(ddp, {.lr = 1, .momentum = 0.5});
      const auto step = [&] {
        optimizer.zero_grad();
        use_all(ddp, 6).backward();
        optimizer.step();
        ddp.module().counter.fill_(world.rank());
      };
      const auto loop = [&] {
        for (int batch = 0; batch < world.rank(); ++batch) step();
      };
      ddp.join({.divide_by_initial_world_size = by_all}, loop, optimizer);
      // The gradients are 4 and 2, or 6 and 6, and then 6.
      expect(weights(ddp)[0] == (by_all ? 1 - 4 - 4 : 1 - 6 - 9) && ddp.module().counter.item() == 2);
      step();
      expect(weights(ddp)[0] == (by_all ? -7 - 8 : -14 - 10.5));
      expect_error({"rank 0 has run out"}, [&] { ddp.join({.throw_on_early_termination = true}, loop); });
    }
  });
}

TEST_CASE("without join, a rank with a batch more than the others gets an error", "[ddp]") {
  CHECK(fails_naming("rank 0", [] {
    dist::spawn(2, [](dist::Group& world) {
      const ToyDDP ddp(Toy{}, world, {.broadcast_buffers = false});
      for (int batch = 0; batch < 2 + world.rank(); ++batch) use_all(ddp, 1).backward();
    });
  }));
}

TEST_CASE("a communication hook replaces the average, and the one for bf16 rounds it", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    ToyDDP ddp(Toy{}, world);
    ddp.set_communication_hook(dist::CompressTo<bf16>{});
    use_all(ddp, world.rank() + 1.001).backward();
    expect(gradients(ddp) == Values(3, 1.5));
    zero_grad(ddp);
    ddp.set_communication_hook([](dist::Group& group, const dist::GradientBucket& bucket) {
      group.all_reduce(bucket.values, dist::Reduce::max);
    });
    use_all(ddp, world.rank() + 1).backward();
    expect(gradients(ddp) == Values(3, 2));
  });
}

TEST_CASE("a cast carries the buckets, gradients and optimizer along, and a clone has its own", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    ToyDDP ddp(Toy{}, world, {.bucket_cap_bytes = 4});
    optim::SGD optimizer(ddp, {.lr = 1});
    ddp([](const Toy& m) { return m.c * m.b * m.a; }).backward();
    {
      const ToyDDP copy = clone(ddp);
      use_all(copy, world.rank()).backward();
      expect(gradients(copy) == Values(3, 0.5) && gradients(ddp) == Values{6, 3, 2});
    }
    const dist::DDP<Weights<bf16>> half = cast<bf16>(std::move(ddp));
    const auto& narrow = half.module();
    half([&](const Weights<bf16>& m) { return (m.a + m.b + m.c) * (world.rank() + 1); }).backward();
    expect(half.bucket_count() == 2 && half.bucket_of(narrow.a) == 0 && narrow.a.grad().item() == bf16(7.5F));
    optimizer.step();
    expect(narrow.a.item() == bf16(-6.5F));

    to(half, Device::meta());
    to_empty(half);
    half([&](const Weights<bf16>& m) { return (m.a + m.b + m.c) * 0; });
    expect(half.bucket_count() == 2);
  });
}

struct Paired {
  Parameter<Params<float, wrapper<Pair>>> weight{ones({2})}, unused{ones({1})};
  WEFT_FIELDS(Paired, weight, unused);

  auto operator()(double x) const { return weight * x; }
};

TEST_CASE("each inner tensor of a wrapper parameter is broadcast, and its gradient averaged", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    Paired paired;
    unwrap(paired.weight.detach()).b.fill_(5 + world.rank());
    const dist::DDP ddp(std::move(paired), world, {.find_unused_parameters = true});
    const auto output = unwrap(ddp(world.rank() + 1));
    sum(output.a + output.b * 2).backward();
    const auto gradient = unwrap(ddp.module().weight.grad());
    expect(values(gradient.a) == Values(2, 1.5) && values(gradient.b) == Values(2, 3));
    expect(values(unwrap(ddp.module().weight).b) == Values(2, 5) && !ddp.module().unused.has_grad());
  });
}

struct Encoded {
  Tensor<float> logits;
  std::optional<Tensor<float>> hidden;
  std::string note;
  WEFT_FIELDS(Encoded, logits, hidden, note);
};

struct Outer {
  ToyDDP inner;
  Parameter<float> gain{number(2)};
  WEFT_FIELDS(Outer, inner, gain);

  Encoded operator()(std::unique_ptr<double> x, const dist::AnyDDP*& seen) {
    expect_error({"thrown inside"},
                 [&] { inner([](const Toy& /*m*/) -> Tensor<float> { throw Error("thrown inside"); }); });
    const auto hidden = inner([&](const Toy& m) {
      expect(dist::active_ddp() == &inner && dist::active_ddp()->bucket_cap_bytes() == 8);
      std::thread([&] { seen = dist::active_ddp(); }).join();
      expect(seen == nullptr);
      return (m.a + m.b + m.c) * *x;
    });
    seen = dist::active_ddp();
    return {hidden * gain, hidden, "text"};
  }
  void operator()() const {}
};

TEST_CASE("active_ddp is per thread, nests and survives exceptions, around a forward of any signature", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    dist::DDP ddp(Outer{ToyDDP(Toy{}, world, {.bucket_cap_bytes = 8})}, world, {.find_unused_parameters = true});
    const dist::AnyDDP* seen = nullptr;
    const Encoded output = ddp(std::make_unique<double>(world.rank() + 1), seen);
    std::as_const(ddp)();
    expect(seen == &ddp && dist::active_ddp() == nullptr && output.note == "text");
    output.logits.backward();
    expect(gradients(ddp.module().inner) == Values(3, 3) && ddp.module().gain.grad().item() == 9);
  });
}

TEST_CASE("a module that outlives its DDP has local gradients again", "[ddp]") {
  on_ranks(2, [](dist::Group& world) {
    const Toy toy = std::move(ToyDDP(Toy{}, world).module());
    (toy.a * world.rank()).backward();
    expect(toy.a.grad().item() == static_cast<float>(world.rank()));
  });
}

}  // namespace weft::ddp_test
