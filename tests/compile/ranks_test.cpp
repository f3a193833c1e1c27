#include <functional>
#include <map>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::compiled_ranks {
namespace {

using X = Tensor<double>;
using detail::Collective;

/// What `f(world)` gives on each of two ranks. Catch2 takes assertions from one thread only.
template <class F>
auto on_two_ranks(const F& f) {
  std::vector<decltype(f(std::declval<dist::Group&>()))> results(2);
  dist::spawn(2, [&](dist::Group& world) { results[world.rank()] = f(world); });
  return results;
}

struct Seen {
  Values values;
  CompileReport report;
};

TEST_CASE("a collective next to computation gives the right values, with and without a break") {
  const bool in_place = GENERATE(false, true);
  const auto seen = on_two_ranks([&](dist::Group& world) {
    const auto fast = compile([&](const X& t) {
      const X own = t + 2 * world.rank();
      X all = empty<double>({2, 2});
      if (in_place) world.all_gather(all, own);
      if (!in_place) all = dist::all_gather(own, world);
      return cat(split(all, 1, 0), 1);
    });
    const X row = fast(tensor<double>({1, 2}, {1, 2}));
    return Seen{values(row), fast.report()};
  });
  for (const Seen& rank : seen) {
    CHECK(rank.values == Values{1, 2, 3, 4});
    CHECK(rank.report.breaks.size() == (in_place ? 1 : 0));
  }
}

TEST_CASE("a collective whose result one rank ignores is neither dropped nor merged") {
  const auto seen = on_two_ranks([](dist::Group& world) {
    const auto fast = compile([&](const X& t) {
      const X first = dist::all_reduce(t, world);
      const X second = dist::all_reduce(world.rank() == 0 ? t : t * 2, world);
      return world.rank() == 0 ? second : first + second;
    });
    return fast(ones<double>({1})).item();
  });
  CHECK(seen == Values{3, 5});
}

TEST_CASE("every collective says whether a graph may defer it") {
  using Call = std::function<void(const dist::Group&, const X&)>;
  const auto pairwise = [](const dist::Group& world, const X& x) {
    world.rank() == 0 ? world.send(x, 1) : world.receive(x, 0);
  };
  const auto pieces = [](Index count) { return empty<double>({count}); };
  // The group's methods break a graph. A functional form, where there is one, is recorded.
  const std::map<Collective, std::pair<Call, Call>> calls{
      {Collective::all_reduce,
       {[](auto& g, auto& x) { g.all_reduce(x); }, [](auto& g, auto& x) { dist::all_reduce(x, g); }}},
      {Collective::reduce_scatter,
       {[&](auto& g, auto& x) { g.reduce_scatter(pieces(1), x); },
        [](auto& g, auto& x) { dist::reduce_scatter(x, g); }}},
      {Collective::broadcast,
       {[](auto& g, auto& x) { g.broadcast(x); }, [](auto& g, auto& x) { dist::broadcast(x, g); }}},
      {Collective::all_gather,
       {[&](auto& g, auto& x) { g.all_gather(pieces(4), x); }, [](auto& g, auto& x) { dist::all_gather(x, g); }}},
      {Collective::all_to_all,
       {[&](auto& g, auto& x) { g.all_to_all(pieces(2), x); }, [](auto& g, auto& x) { dist::all_to_all(x, g); }}},
      {Collective::send, {pairwise, {}}},
      {Collective::receive, {pairwise, {}}},
      {Collective::barrier, {[](auto& g, auto&) { g.barrier(); }, {}}},
      {Collective::split, {[](auto& g, auto&) { g.split(0, 0); }, {}}}};
  REQUIRE(calls.size() == std::size(detail::collective_names));
  for (const auto& [kind, forms] : calls) {
    for (const Call* call : {&forms.first, &forms.second}) {
      if (!*call) continue;
      INFO(to_string(kind));
      const auto breaks = on_two_ranks([&](dist::Group& world) {
        const auto fast = compile([&](const X& t) { (*call)(world, t * 2); });
        fast(ones<double>({2}));
        return fast.report().breaks.size();
      });
      CHECK(breaks == std::vector<std::size_t>(2, call == &forms.first ? 1 : 0));
    }
  }
}

struct Output {
  X logits;
  WEFT_FIELDS(Output, logits);
};

/// The identity. Its backward tells the test that it has been reached.
struct Probe {
  static constexpr std::string_view name = "probe";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;

  std::function<void()> reached;

  static DynTensor<double> forward(const DynTensor<double>& x) { return clone(x); }
  void backward(InputGrads& result, const DynTensor<double>& grad) const {
    reached();
    result.set(0, grad);
  }
};

struct Layers {
  nn::Linear<double> first{16, 16}, second{16, 16}, third{16, 16};
  WEFT_FIELDS(Layers, first, second, third);

  /// `inner` runs the layers: as they are, or compiled.
  Output operator()(const X& x, const Probe& probe, const auto& inner) const {
    return inner([&] { return Output{third(relu(second(dispatch<X>(probe, relu(first(x))))))}; });
  }
};

TEST_CASE("under DDP the graph is cut at buckets, so that gradients leave while backward goes on") {
  const bool ddp_outermost = GENERATE(false, true), cuts = GENERATE(false, true);
  CAPTURE(ddp_outermost, cuts);
  struct Result {
    Values want, got;
    CompileReport report;
    bool early = false;
  };
  const auto results = on_two_ranks([&](dist::Group& world) {
    dist::DDP ddp(Layers{}, world, {.bucket_cap_bytes = 2048});
    const X batch = randn<double>({4, 16}) + world.rank();
    Result result;
    bool arrived = false;
    ddp.module().third.weight.register_hook([&](const AnyTensor&) { arrived = true; });
    const Probe probe{[&] { result.early = arrived; }};
    const auto plainly = [](const auto& f) { return f(); };
    const auto fast = compile(plainly, {.fullgraph = true, .cut_at_buckets = cuts});
    sum(ddp(batch, probe, plainly).logits).backward();
    result.want = values(ddp.module().first.weight.grad());
    zero_grad(ddp.module());
    arrived = false;
    const Output output = ddp_outermost ? ddp(batch, probe, fast) : fast([&] { return ddp(batch, probe, plainly); });
    sum(output.logits).backward();
    result.got = values(ddp.module().first.weight.grad());
    result.report = fast.report();
    return result;
  });
  for (const Result& rank : results) {
    CHECK(near(rank.got, rank.want, 1e-12));
    CHECK(rank.early == cuts);
    CHECK((rank.report.graphs > 1) == cuts);
    for (const GraphBreak& cut : rank.report.breaks) CHECK(cut.reason == "a DDP bucket ends");
  }
}

}  // namespace
}  // namespace weft::test::compiled_ranks
