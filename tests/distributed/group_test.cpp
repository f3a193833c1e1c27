#include <cmath>
#include <limits>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::test::group_test {

using dist::Group;
using dist::Reduce;

/// A contiguous tensor on the rank's device whose element k is `value(k)`.
AnyTensor make(DType dtype, const Shape& shape, const std::function<double(Index)>& value) {
  const AnyTensor host(detail::allocate(dtype, shape, LayoutKind::contiguous));
  detail::visit_element(dtype, [&]<class T>(T) {
    T* const elements = static_cast<T*>(host.data());
    for (Index k = 0, count = shape.numel(); k < count; ++k) elements[k] = static_cast<T>(value(k));
  });
  return AnyTensor(detail::placed_on(detail::body(host), detail::modes.device, true));
}

bool holds(const AnyTensor& x, const std::function<double(Index)>& value) {
  const AnyTensor host(detail::rows_on_host(detail::body(x)));
  return detail::visit_element(x.dtype(), [&]<class T>(T) {
    const T* const elements = static_cast<const T*>(host.data());
    for (Index k = 0, count = x.numel(); k < count; ++k) {
      if (elements[k] != static_cast<T>(value(k))) return false;
    }
    return true;
  });
}

/// The same values, lying as channels-last for 1, with gaps for 2, and as they are otherwise.
AnyTensor laid_out(const AnyTensor& x, int how) {
  if (how != 1 && how != 2) return x;
  const auto room = detail::allocate(x.dtype(), x.shape().inserted(x.rank(), 2), LayoutKind::contiguous, x.device());
  AnyTensor result(how == 1 ? detail::allocate(x.dtype(), x.shape(), LayoutKind::channels_last, x.device())
                            : detail::view_of(*room, x.shape(), room->strides.erased(x.rank()), LayoutKind::strided));
  result.copy_(x);
  return result;
}

/// From 0 to 3, so that every type holds the sums and products of four.
double element(int rank, Index k) { return static_cast<double>((k * 7 + k / 5 + rank * (k % 3 + 1)) % 4); }

double reduced(Reduce op, int ranks, Index k) {
  double total = element(0, k);
  for (int rank = 1; rank < ranks; ++rank) {
    const double next = element(rank, k);
    total = op == Reduce::product ? total * next
            : op == Reduce::min   ? std::min(total, next)
            : op == Reduce::max   ? std::max(total, next)
                                  : total + next;
  }
  return op == Reduce::avg ? total / ranks : total;
}

double zero(Index /*k*/) { return 0; }

/// Every collective once, on pieces of shape `piece`.
void check_collectives(const Group& group, DType dtype, const Shape& piece, int layout, Reduce op = Reduce::sum) {
  const int me = group.rank(), ranks = group.size();
  const Index count = piece.numel();
  const Shape whole = piece.empty() ? Shape{ranks} : piece.with(0, piece[0] * ranks);
  const std::string note = detail::concat({dtype, " ", piece, " ", op, " on rank ", me, " of ", ranks});
  const auto own = [&](Index k) { return element(me, k); };
  const auto mine = [&](const Shape& shape) { return laid_out(make(dtype, shape, own), layout); };
  const auto blank = [&](const Shape& shape) { return laid_out(make(dtype, shape, zero), layout); };

  AnyTensor out = mine(piece);
  group.all_reduce(out, op);
  expect(holds(out, [&](Index k) { return reduced(op, ranks, k); }), note);
  const AnyTensor in = mine(whole);
  group.reduce_scatter(out, in, op);
  expect(holds(out, [&](Index k) { return reduced(op, ranks, me * count + k); }), note);
  if (op != Reduce::sum) return;

  group.broadcast(out = mine(piece), ranks / 2);
  expect(holds(out, [&](Index k) { return element(ranks / 2, k); }), note);
  group.all_gather(out = blank(whole), mine(piece));
  expect(holds(out, [&](Index k) { return element(k / count, k % count); }), note);
  group.all_to_all(out, in);
  expect(holds(out, [&](Index k) { return element(k / count, me * count + k % count); }), note);
  expect(holds(in, own), note);
  if (ranks == 1) return;

  const dist::Work sent = group.send_async(mine(piece), (me + 1) % ranks);
  group.receive(out = blank(piece), (me + ranks - 1) % ranks);
  sent.wait();
  expect(holds(out, [&](Index k) { return element((me + ranks - 1) % ranks, k); }), note);
}

TEST_CASE("collectives give a plain loop's values for every element type and reduction", "[group]") {
  for (const int ranks : {1, 2, 3, 4}) {
    CHECK_NOTHROW(on_ranks(ranks, [&](const Group& world) {
      expect(world.size() == ranks);
      for (int type = 0; type <= static_cast<int>(DType::boolean); ++type) {
        for (const Reduce op : {Reduce::sum, Reduce::avg, Reduce::product, Reduce::min, Reduce::max}) {
          if (op != Reduce::avg || is_floating(DType(type))) check_collectives(world, DType(type), {7, 11}, 0, op);
        }
      }
    }));
  }
}

TEST_CASE("ranks whose tensors lie differently agree on the values", "[group]") {
  CHECK_NOTHROW(on_ranks(3, [](const Group& world) {
    check_collectives(world, DType::f32, {2, 3, 4, 5}, world.rank());
    check_collectives(world, DType::bf16, {2, 3, 5}, 2 - world.rank());
  }));
}

TEST_CASE("collectives take scalars, empty tensors, fewer elements than ranks and many steps' worth", "[group]") {
  CHECK_NOTHROW(on_ranks(3, [](const Group& world) {
    for (const Shape& shape : {Shape{}, Shape{0, 3}, Shape{2}, Shape{200'003}}) {
      check_collectives(world, DType::f64, shape, 0);
    }
  }));
}

TEST_CASE("what is longer than a message can be is split", "[group]") {
  CHECK_NOTHROW(on_ranks(3, [](const Group& world) {
    detail::GroupAccess::line(world).transport().largest_message = 100;
    check_collectives(world, DType::i32, {131}, 0);
  }));
}

TEST_CASE("16-bit sums are rounded once, integers wrap around and extrema keep NaN", "[group]") {
  CHECK_NOTHROW(on_ranks(3, [](const Group& world) {
    const auto combined = [&](DType dtype, const Values& by_rank, Reduce op) {
      AnyTensor x = make(dtype, {5}, [&](Index) { return by_rank[world.rank()]; });
      world.all_reduce(x, op);
      return x;
    };
    // 257 is no bf16, and 120000 is no f16.
    expect(holds(combined(DType::bf16, {256, 1, 1}, Reduce::sum), [](Index) { return 258; }));
    expect(holds(combined(DType::f16, {60000, 60000, 60000}, Reduce::avg), [](Index) { return 60000; }));
    expect(holds(combined(DType::i32, {INT32_MAX, 1, 0}, Reduce::sum), [](Index) { return INT32_MIN; }));
    for (const Reduce op : {Reduce::min, Reduce::max}) {
      expect(std::isnan(combined(DType::f32, {1, NAN, 2}, op).as<float>().to_vector()[0]));
    }
  }));
}

TEST_CASE("a sum has the same bits on every rank", "[group]") {
  CHECK_NOTHROW(on_ranks(4, [](const Group& world) {
    const AnyTensor x = make(DType::f32, {1001}, [&](Index k) { return std::tan(k * 4 + world.rank()); });
    world.all_reduce(x);
    const AnyTensor first(detail::dense_copy(detail::body(x), LayoutKind::contiguous));
    world.broadcast(first);
    expect(x.as<float>().to_vector() == first.as<float>().to_vector());
  }));
}

TEST_CASE("the input may be part of the output, or the output of the input", "[group]") {
  CHECK_NOTHROW(on_ranks(3, [](const Group& world) {
    const int me = world.rank();
    const auto mine = [&] { return make(DType::f32, {3, 5}, [&](Index k) { return element(me, k); }).as<float>(); };
    for (const int shift : {0, 1}) {
      const Tensor<float> gathered = mine(), scattered = mine();
      world.all_gather(gathered, gathered[(me + shift) % 3]);
      expect(holds(gathered, [&](Index k) { return element(k / 5, (k + shift * 5) % 15); }));
      world.reduce_scatter(scattered[(me + shift) % 3], scattered);
      expect(holds(scattered[(me + shift) % 3], [&](Index k) { return reduced(Reduce::sum, 3, me * 5 + k); }));
    }
    const Tensor<float> x = mine();
    world.all_to_all(x, x);
    expect(holds(x, [&](Index k) { return element(k / 5, me * 5 + k % 5); }));
  }));
}

TEST_CASE("asynchronous collectives run in the order of their calls", "[group]") {
  CHECK(dist::Work().done());
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const AnyTensor x = make(DType::f32, {3}, [&](Index) { return world.rank() + 1; });
    const AnyTensor both = make(DType::f32, {6}, zero), swapped = make(DType::f32, {6}, zero);
    const dist::Work works[] = {world.all_reduce_async(x),      world.all_gather_async(both, x),
                                world.broadcast_async(both, 1), world.all_to_all_async(swapped, both),
                                world.barrier_async(),          world.reduce_scatter_async(x, swapped)};
    world.all_reduce(x);
    for (const dist::Work& work : works) work.wait();
    expect(works[0].done() && holds(x, [](Index) { return 12; }));
    static_cast<void>(world.all_reduce_async(x));
    expect(holds(x, [](Index) { return 24; }), "a Work that is dropped waits");
  }));
}

TEST_CASE("a call returns before the others arrive, and a waiting receive holds up nothing else", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const int other = 1 - world.rank();
    const AnyTensor first = make(DType::i64, {}, zero), second = make(DType::i64, {}, zero);
    const dist::Work receives[] = {world.receive_async(first, other), world.receive_async(second, other)};
    expect(!receives[0].done());
    world.barrier();
    for (const int value : {10, 20}) world.send(make(DType::i64, {}, [&](Index) { return value + other; }), other);
    for (const dist::Work& work : receives) work.wait();
    expect(first.as<i64>().item() == 10 + world.rank() && second.as<i64>().item() == 20 + world.rank());
  }));
}

TEST_CASE("split orders by key, nests, and gives groups that work side by side", "[group]") {
  CHECK_NOTHROW(on_ranks(4, [](const Group& world) {
    const int me = world.rank();
    const Group row = world.split(me / 2, 0), column = world.split(me % 2, -me), most = world.split(me / 3, 0);
    expect(row.size() == 2 && row.rank() == me % 2 && column.rank() == 1 - me / 2 && most.size() == (me < 3 ? 3 : 1));
    expect(row != world && row.labelled("rows") == row && row.split(me, 0).size() == 1);
    const auto own = [&](Index) { return me; };
    const AnyTensor a = make(DType::i32, {1}, own), b = make(DType::i32, {1}, own);
    const dist::Work along = row.all_reduce_async(a), down = column.broadcast_async(b);
    check_collectives(most.split(0, 0), DType::f32, {5}, 0);
    along.wait();
    down.wait();
    expect(a.as<i32>().item() == (me < 2 ? 1 : 5) && b.as<i32>().item() == 2 + me % 2);
  }));
}

TEST_CASE("a rank has a seed of its own, which is the same on every back end", "[group]") {
  std::uint64_t on_threads[3] = {};
  manual_seed(5);
  dist::spawn(3, [&](const Group& world) { on_threads[world.rank()] = default_generator().seed(); });
  CHECK(on_threads[0] != on_threads[1]);
  manual_seed(5);
  CHECK_NOTHROW(
      on_ranks(3, [&](const Group& world) { expect(default_generator() == Generator(on_threads[world.rank()])); }));
}

TEST_CASE("bad arguments are refused before anything is sent, and the group goes on", "[group]") {
  CHECK_NOTHROW(on_ranks(2, [](const Group& world) {
    const AnyTensor x = make(DType::f32, {3}, zero), ints = make(DType::i32, {6}, zero);
    const AnyTensor trained = make(DType::f32, {6}, zero).as<float>().requires_grad_();
    expect_error({"weft::broadcast: 'root' is 2, expected a rank from 0 to 1."}, [&] { world.broadcast(x, 2); });
    expect_error({"weft::send: 'to' is -1"}, [&] { world.send(x, -1); });
    expect_error({"weft::receive", "expected another rank"}, [&] { world.receive(x, world.rank()); });
    expect_error({"weft::all_gather: 'out' has shape [3], expected [6]."}, [&] { world.all_gather(x, x); });
    expect_error({"weft::reduce_scatter: 'in' has shape [3], expected [6]."}, [&] { world.reduce_scatter(x, x); });
    expect_error({"weft::all_to_all", "multiple of the 2 ranks"}, [&] { world.all_to_all(x, x); });
    expect_error({"'out' holds int32_t, expected float"}, [&] { world.all_gather(ints, x); });
    expect_error({"'op' is avg", "int32_t"}, [&] { world.all_reduce(ints, Reduce::avg); });
    expect_error({"weft::all_reduce", "requires grad"}, [&] { world.all_reduce(trained); });
    expect_error({"weft::reduce_scatter", "detach()"}, [&] { world.reduce_scatter(x, trained); });
    expect_error({"undefined"}, [&] { world.all_reduce(AnyTensor()); });
    expect_error({"empty group"}, [] { Group().barrier(); });
    check_collectives(world, DType::f32, {3}, 0);
  }));
}

}  // namespace weft::test::group_test
