#include "distributed/dtensor_checks.hpp"
#include "support/catch.hpp"

namespace dtensor_test {

using namespace weft;
using namespace weft::test;
using dist::CollectiveCounts, dist::DeviceMesh, dist::Partial, dist::Placements, dist::Replicate, dist::Shard;

Tensor<float> counting(const Shape& shape) { return reshape(arange<float>(shape.numel()), shape); }

TEST_CASE("a mesh lays its ranks out in rows", "[dtensor]") {
  on_mesh({2, 3}, [](const DeviceMesh& mesh) {
    const int rank = mesh.world().rank();
    expect(mesh.dim() == 2 && mesh.size(0) == 2 && mesh.size(-1) == 3);
    expect(mesh.coordinate(0) == rank / 3 && mesh.coordinate(1) == rank % 3);
    const Tensor<float> row = full({1}, rank), column = full({1}, rank);
    mesh.group(1).all_reduce(row);
    mesh.group(0).all_reduce(column);
    expect(row.item() == (rank < 3 ? 3 : 12) && column.item() == static_cast<float>(2 * (rank % 3) + 3));
    expect_error({"DeviceMesh", "[2, 2]", "6 ranks"}, [&] { DeviceMesh(mesh.world(), {2, 2}); });
  });
}

TEST_CASE("shards are cut as by chunk, from the first rank's values", "[dtensor]") {
  on_mesh({4}, [](const DeviceMesh& mesh) {
    const Index rank = mesh.coordinate(0);
    const auto shard = [&](Index size, Shard placement) {
      return values(dist::to_local(dist::distribute_tensor(counting({size}) + rank, mesh, {placement})));
    };
    expect(shard(5, {0}) == std::vector<Values>{{0, 1}, {2, 3}, {4}, {}}[rank]);
    expect(shard(9, {-1}) == std::vector<Values>{{0, 1, 2}, {3, 4, 5}, {6, 7, 8}, {}}[rank]);
    expect(shard(10, {0, 2}) == std::vector<Values>{{0, 1, 5, 6}, {2, 3, 7, 8}, {4, 9}, {}}[rank]);
    expect(shard(0, {0}).empty());
  });
  on_mesh({2, 2}, [](const DeviceMesh& mesh) {
    const Spread x = dist::distribute_tensor(counting({5}), mesh, {Shard{0}, Shard{0}});
    expect(values(dist::to_local(x)) == std::vector<Values>{{0, 1}, {2}, {3}, {4}}[mesh.world().rank()]);
  });
}

TEST_CASE("redistribute keeps the value and the gradient between any two placements", "[dtensor]") {
  on_mesh(GENERATE(Shape{1}, Shape{2}, Shape{3}, Shape{4}, Shape{2, 2}), [](const DeviceMesh& mesh) {
    const Tensor<float> whole = counting({5, 6}).requires_grad_(), upstream = 40 - counting({5, 6});
    std::vector<Placements> all = all_placements(mesh, 2);
    all.push_back(mesh.dim() == 1 ? Placements{Shard{1, 3}} : Placements{Shard{1, 3}, Shard{0}});
    for (const Placements& from : all) {
      for (const Placements& to : all) {
        const std::string note = to_string(from) + " to " + to_string(to);
        const Spread x = spread_out(whole, mesh, from);
        bool makes_partial = false;
        for (int dim = 0; dim < mesh.dim(); ++dim) makes_partial |= to[dim].is_partial() && !from[dim].is_partial();
        if (makes_partial) {
          expect_error({"redistribute", "no new Partial"}, [&] { dist::redistribute(x, to); });
          continue;
        }
        const Spread y = dist::redistribute(x, to);
        expect(dist::placements(y) == to, note);
        expect_close(dist::full_tensor(y), whole, note, 0);
        y.backward(spread_out(upstream, mesh, from));
        expect_close(dist::full_tensor(x.grad()), upstream, note, 0);
        for (int dim = 0; dim < mesh.dim(); ++dim) {
          const dist::Placement found = dist::placements(x.grad())[dim];
          expect(from[dim].is_partial() ? found.is_replicate() : found == from[dim], note);
        }
      }
    }
  });
}

TEST_CASE("each change of placement takes the one collective that it needs, and so does its backward", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const auto check = [&](dist::Placement from, dist::Placement to, CollectiveCounts there, CollectiveCounts back) {
      const Spread x = spread_out(counting({5, 4}).requires_grad_(), mesh, {from});
      Tensor<float> local;
      expect(counts_of([&] { local = dist::to_local(dist::redistribute(x, {to})); }) == there, to_string(from));
      expect(counts_of([&] { sum(local).backward(); }) == back, to_string(from));
    };
    const Replicate used_apart{.partial_gradient = true};
    check(Shard{0}, Replicate{}, {.all_gather = 1}, {});
    check(Shard{0}, used_apart, {.all_gather = 1}, {.reduce_scatter = 1});
    check(Replicate{}, Shard{1}, {}, {.all_gather = 1});
    check(Replicate{}, used_apart, {}, {.all_reduce = 1});
    check(Shard{0}, Shard{1}, {.all_to_all = 1}, {.all_to_all = 1});
    check(Partial{}, Replicate{}, {.all_reduce = 1}, {});
    check(Partial{}, Shard{0}, {.reduce_scatter = 1}, {.all_gather = 1});
  });
}

TEST_CASE("from_local finds the shape of uneven shards, and passes gradients to them", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const Index rank = mesh.coordinate(0);
    const Tensor<float> local = full({rank == 2 ? 1 : 2, 2}, rank + 1).requires_grad_();
    const Spread x = dist::from_local(local, mesh, {Shard{0}});
    expect(x.shape() == Shape{5, 2} && values(x) == Values{1, 1, 1, 1, 2, 2, 2, 2, 3, 3});
    sum(x * x).backward();
    expect_close(local.grad(), local * 2, "a shard");

    const Tensor<float> term = full({2}, rank + 1).requires_grad_();
    const Spread total = dist::from_local(term, mesh, {Partial{}});
    sum(total * total).backward();
    expect(values(term.grad()) == Values{12, 12});

    const auto combined = [&](dist::Reduce op) { return dist::from_local(term.detach(), mesh, {Partial{op}}); };
    expect(values(combined(dist::Reduce::avg)) == Values{2, 2} &&
           values(combined(dist::Reduce::max) * -1) == Values{-3, -3});
    expect_error({"Partial(max)", "differentiated"},
                 [&] { dist::from_local(term, mesh, {Partial{dist::Reduce::max}}); });
    // Cast one by one, the terms would give 0 + 1 + 1.
    expect(cast<i64>(total.detach() * 0.5).to_vector() == std::vector<i64>{3, 3});
  });
}

TEST_CASE("a replica that both sharded and replicated ops use gets each gradient once", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const Spread w = dist::distribute_tensor(tensor<float>({1, 2}).requires_grad_(), mesh, {Replicate{}});
    const Spread x = dist::distribute_tensor(counting({4, 2}), mesh, {Shard{0}});
    const Spread loss = sum(x * w) + sum(w * w);
    expect(counts_of([&] { loss.backward(); }) == CollectiveCounts{.all_reduce = 1});
    expect(dist::placements(w.grad()) == Placements{Replicate{}} && values(dist::to_local(w.grad())) == Values{14, 20});
    if (mesh.coordinate(0) == 1) expect(loss.item() == 49);
  });
}

TEST_CASE("forward mode goes through Partial results", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const Tensor<float> a = counting({3, 5}), direction = 2 - a;
    const auto f = [](const Spread& x) { return sum(x * x, {1}) * sum(x, {1}); };
    const auto [value, slope] = jvp(f, spread_out(a, mesh, {Shard{1}}), spread_out(direction, mesh, {Shard{0}}));
    const Tensor<float> by_hand = 2 * sum(a * direction, {1}) * sum(a, {1}) + sum(a * a, {1}) * sum(direction, {1});
    expect_close(dist::full_tensor(slope), by_hand, "the tangent");
  });
}

TEST_CASE("a write keeps the placements of its target, and its replicas equal", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const Tensor<float> whole = counting({4, 4});
    for (const Placements& to : all_placements(mesh, 2)) {
      for (const Placements& from : all_placements(mesh, 2)) {
        const Spread target = spread_out(whole * 5, mesh, to), source = spread_out(whole, mesh, from);
        expect_close(dist::full_tensor(target.copy_(source)), whole, "copy_");
        expect_close(dist::full_tensor(target.add_(source).add_(1)), whole * 2 + 1, "add_");
        expect_close(dist::full_tensor(target.copy_(whole)), whole, "a plain source");
        expect(counts_of([&] { target.fill_(3); }) == CollectiveCounts{} && values(target) == Values(16, 3));
        expect(dist::placements(target) == to);
      }
    }
    const Tensor<float> drawn = dist::to_local(uniform_(spread_out(whole, mesh, {Replicate{}})));
    expect_close(drawn, dist::broadcast(drawn, mesh.world()), "a random draw", 0);

    const Spread rows = spread_out(whole, mesh, {Shard{0}});
    select(rows, 1, 0).zero_();
    expect(sum(rows).item() == 120 - 24);
    expect_error({"fill_", "would be lost"}, [&] { rows[0].zero_(); });
  });
}

TEST_CASE("every rank gives the same answer to equal", "[dtensor]") {
  on_mesh({3}, [](const DeviceMesh& mesh) {
    const Spread x = spread_out(tensor<float>({1, 2}), mesh, {Shard{0}});
    expect(equal(x, tensor<float>({1, 2})) && !equal(x, tensor<float>({1, 3})));
  });
}

TEST_CASE("a DTensor prints its shard and its placements without communication", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const Spread x = spread_out(counting({3}), mesh, {Shard{0}});
    if (mesh.coordinate(0) == 0) return;
    const std::string text = to_string(x);
    expect(text == "DTensor(\n  local: tensor([2.], float [1]),\n  float [3], {Shard(0)} on mesh [2])", text);
  });
}

TEST_CASE("ranks that disagree about a DTensor get an error, though their shards are equal in size", "[dtensor]") {
  on_mesh({2}, [](const DeviceMesh& mesh) {
    const Spread x = dist::distribute_tensor(counting({4, 4}), mesh, {Shard{mesh.coordinate(0)}});
    expect_error({"DTensor [4, 4] from Shard(0)", "DTensor [4, 4] from Shard(1)"}, [&] { dist::full_tensor(x); });
  });
}

TEST_CASE("placements that cannot be are refused", "[dtensor]") {
  on_mesh({2, 1}, [](const DeviceMesh& mesh) {
    const Tensor<float> x = counting({4, 3});
    const auto refuses = [&](const Placements& placements, std::string_view words) {
      expect_error({"distribute_tensor", words}, [&] { dist::distribute_tensor(x, mesh, placements); });
    };
    refuses({Shard{0}}, "one for each dimension");
    refuses({Shard{2}, Replicate{}}, "2 axes");
    refuses({Shard{0, 0}, Replicate{}}, "1 block or more");
    refuses({Shard{1, 2}, Replicate{}}, "blocks that divide");
    refuses({Shard{0, 2}, Shard{0}}, "cut only once");
    refuses({Partial{}, Partial{dist::Reduce::max}}, "one op");
    expect_error({"from_local", "[4, 3]", "expected [2, 3]"}, [&] {
      dist::from_local(x, mesh, {Shard{0}, Replicate{}}, {4, 3});
    });
    expect_error({"default-constructed"}, [&] { dist::distribute_tensor(x, DeviceMesh(), {}); });

    const Spread here = spread_out(x, mesh, {Shard{0}, Replicate{}});
    const Spread there = spread_out(x, DeviceMesh(mesh.world()), {Shard{0}});
    expect_error({"add", "different meshes"}, [&] { here + there; });
    expect_error({"different meshes"}, [&] { here.copy_(there); });
    expect_error({"add", "[4, 3]", "[2]"}, [&] { here + ones({2}); });
  });
}

}  // namespace dtensor_test
