#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::test::collectives_test {

using dist::Group;
using dist::Reduce;
using X = Tensor<double>;

constexpr int ranks = 3;

/// A functional collective, and the same written with ordinary ops on all the ranks' operands.
struct Form {
  const char* name;
  X (*collective)(const X&, const Group&);
  X (*reference)(const std::vector<X>&, int rank);
};

X total(const std::vector<X>& xs) { return xs[0] + xs[1] + xs[2]; }
X piece(const X& x, Index axis, int rank) {
  return clone(narrow(x, axis, rank * x.size(axis) / ranks, x.size(axis) / ranks));
}

const Form forms[] = {
    {"all_reduce", [](const X& x, const Group& g) { return dist::all_reduce(x, g); },
     [](const std::vector<X>& xs, int) { return total(xs); }},
    {"all_reduce avg", [](const X& x, const Group& g) { return dist::all_reduce(x, g, Reduce::avg); },
     [](const std::vector<X>& xs, int) { return total(xs) / ranks; }},
    {"broadcast", [](const X& x, const Group& g) { return dist::broadcast(x, g, 1); },
     [](const std::vector<X>& xs, int) { return xs[1] + total(xs) * 0; }},
    {"all_gather", [](const X& x, const Group& g) { return dist::all_gather(x, g); },
     [](const std::vector<X>& xs, int) { return cat(xs, 0); }},
    {"all_gather -1", [](const X& x, const Group& g) { return dist::all_gather(x, g, -1); },
     [](const std::vector<X>& xs, int) { return cat(xs, 2); }},
    {"reduce_scatter", [](const X& x, const Group& g) { return dist::reduce_scatter(x, g); },
     [](const std::vector<X>& xs, int rank) { return piece(total(xs), 0, rank); }},
    {"reduce_scatter 2 avg", [](const X& x, const Group& g) { return dist::reduce_scatter(x, g, 2, Reduce::avg); },
     [](const std::vector<X>& xs, int rank) { return piece(total(xs), 2, rank) / ranks; }},
    {"all_to_all 2 1", [](const X& x, const Group& g) { return dist::all_to_all(x, g, 2, 1); },
     [](const std::vector<X>& xs, int rank) {
       return cat(std::vector{piece(xs[0], 2, rank), piece(xs[1], 2, rank), piece(xs[2], 2, rank)}, 1);
     }},
};

/// The same numbers on whichever rank asks.
X numbers(const Shape& shape, int seed) {
  std::vector<double> elements(shape.numel());
  for (Index k = 0; k < shape.numel(); ++k) elements[k] = std::sin(k * 1.7 + seed);
  return tensor<double>(elements, shape);
}

X loss_of(const X& y, int rank) { return sum(y * y * y * numbers(y.shape(), 10 + rank)); }

TEST_CASE("functional collectives have the values, gradients and second derivatives of ordinary ops", "[group]") {
  CHECK_NOTHROW(on_ranks(ranks, [](const Group& world) {
    const int me = world.rank();
    for (const Form& form : forms) {
      std::vector<X> xs(ranks);
      for (int rank = 0; rank < ranks; ++rank) xs[rank] = numbers({3, 2, 6}, rank).requires_grad_();
      const X x = numbers({3, 2, 6}, me).requires_grad_();
      const X y = form.collective(x, world);
      expect(y.shape() == form.reference(xs, me).shape() && near(values(y), values(form.reference(xs, me))), form.name);
      expect(values(x) == values(xs[me]), form.name);

      std::vector<X> losses(ranks), squares(ranks);
      for (int rank = 0; rank < ranks; ++rank) losses[rank] = loss_of(form.reference(xs, rank), rank);
      const X slope = grad(loss_of(y, me), x, {.create_graph = true});
      for (int rank = 0; rank < ranks; ++rank) {
        const X expected = grad(total(losses), xs[rank], {.create_graph = true});
        expect(rank != me || near(values(slope), values(expected)), form.name);
        squares[rank] = sum(expected * expected);
      }
      expect(near(values(grad(sum(slope * slope), x)), values(grad(total(squares), xs[me]))), form.name);
    }
  }));
}

TEST_CASE("on meta tensors a collective gives the shape and does not communicate", "[group]") {
  CHECK_NOTHROW(on_ranks(ranks, [](const Group& world) {
    const X x = numbers({3, 2, 6}, 0);
    for (const Form& form : forms) {
      const X y = form.collective(x, world);
      if (world.rank() != 1) continue;
      const X outline = form.collective(to(x, Device::meta()), world);
      expect(outline.device().is_meta() && outline.shape() == y.shape() && outline.strides() == y.strides(), form.name);
    }
  }));
}

TEST_CASE("functional collectives refuse uneven pieces, missing axes and the gradient of an extremum", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const X x = numbers({3}, world.rank()).requires_grad_();
    expect_error({"weft::reduce_scatter: 'x' has shape [3], expected a multiple of the 2 ranks along axis 0."},
                 [&] { dist::reduce_scatter(x, world); });
    expect_error({"weft::all_gather: 'axis' is 1"}, [&] { dist::all_gather(x, world, 1); });
    const X largest = dist::all_reduce(x, world, Reduce::max);
    expect_error({"weft::all_reduce: 'op' is max, which has no gradient"}, [&] { sum(largest).backward(); });
  }));
}

}  // namespace weft::test::collectives_test
