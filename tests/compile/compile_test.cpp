#include <pthread.h>

#include <map>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::compiling {
namespace {

using X = Tensor<double>;

bool same(const auto& a, const auto& b, double tolerance = 1e-12) { return near(values(a), values(b), tolerance); }

bool mentions(const CompileReport& report, const std::string& words) {
  return to_string(report).find(words) != std::string::npos;
}

struct Record {
  X logits;
  std::optional<X> hidden;
  std::map<std::string, X> extras;
  std::vector<X> layers;
  std::tuple<X, int> tagged;
  WEFT_FIELDS(Record, logits, hidden, extras, layers, tagged);
};

TEST_CASE("structs and containers pass through compile and allow_in_graph, in one graph") {
  const auto body = [](const Record& in) {
    return Record{
        in.logits * 2, *in.hidden + 1, {{"sum", in.extras.at("a") + in.layers[0]}}, {sin(in.logits)}, {-in.logits, 7}};
  };
  const X x = tensor<double>({1, 2, 3});
  const auto inner = allow_in_graph("inner", body);
  const auto fast = compile([&](const Record& in) { return inner(in); }, {.fullgraph = true});
  const Record got = fast(Record{x, x, {{"a", x}}, {x}, {}});
  CHECK(values(got.logits) == Values{2, 4, 6});
  CHECK(values(*got.hidden) == Values{2, 3, 4});
  CHECK(values(got.extras.at("sum")) == Values{2, 4, 6});
  CHECK(same(got.layers.at(0), sin(x)));
  CHECK(values(std::get<0>(got.tagged)) == Values{-1, -2, -3});
  CHECK(fast.report().graphs == 1);
  CHECK(mentions(fast.report(), "allowed in the graph: inner"));
}

struct Opaque {
  static constexpr std::string_view name = "opaque";
  static constexpr bool differentiable = false;
  static DynTensor<double> forward(const DynTensor<double>& x) { return full<double>({}, x.to_vector()[0]); }
};

TEST_CASE("each break has its reason and the user's line, and is an error under fullgraph") {
  const X x = tensor<double>({1, 2});
  const auto logged = disallow_in_graph("logged", [](const X& t) { return t + 1; });
  constexpr int line = __LINE__ + 2;
  const auto body = [&](const X& t) {
    const double read = sum(t * 2).item();
    return dispatch<X>(Opaque{}, logged(t * read) * 3) + 1;
  };
  const auto fast = compile(body);
  CHECK(fast(x).item() == 22);
  const CompileReport report = fast.report();
  CHECK(report.graphs == 4);
  REQUIRE(report.breaks.size() == 3);
  CHECK(report.breaks[0].reason == "a value was read");
  CHECK(report.breaks[0].where.ends_with("compile_test.cpp:" + std::to_string(line)));
  CHECK(report.breaks[1].reason == "'logged' is not allowed in a graph");
  CHECK(report.breaks[2].reason == "'opaque' cannot be recorded");
  CHECK(fails_naming("a value was read, expected no break", [&] { compile(body, {.fullgraph = true})(x); }));
  CHECK(values(x * 2) == Values{2, 4});
}

TEST_CASE("hundreds of breaks, whose lines are looked up together, each get their own") {
  constexpr int line = __LINE__ + 3;
  const auto fast = compile([](X t) {
    for (int k = 0; k < 200; ++k) {
      const double first = sum(t * 2).item();
      t = t * sum(t / first).item() * 2;
    }
    return t;
  });
  CHECK(values(fast(tensor<double>({1, 3}))) == Values{1, 3});
  const CompileReport report = fast.report();
  REQUIRE(report.breaks.size() == 400);
  for (int k = 0; k < 400; ++k)
    CHECK(report.breaks[k].where.ends_with("compile_test.cpp:" + std::to_string(line + k % 2)));
}

TEST_CASE("dead code is dropped, common subexpressions merge and layout changes cancel") {
  const X x = randn<double>({2, 3, 4, 4}), w = randn<double>({4, 4});
  const auto body = [&](const X& t) {
    const auto unused = exp(t);
    const auto back = to_layout<contiguous>(to_layout<channels_last>(t));
    return std::tuple(matmul(back, w), matmul(t, w));
  };
  const auto fast = compile(body);
  const auto [first, second] = fast(x);
  CHECK(same(first, matmul(x, w)));
  first.zero_();
  CHECK(same(second, matmul(x, w)));
  const std::string text = to_string(fast.report());
  INFO(text);
#if __has_builtin(__builtin_clear_padding)  // without it, the two products' options may differ in their padding
  CHECK(text.find("common subexpression") != std::string::npos);
#endif
  const auto without_options = compile([](const X& t) { return std::tuple(tanh(t), tanh(t)); });
  CHECK(same(std::get<1>(without_options(x)), tanh(x)));
  CHECK(to_string(without_options.report()).find("common subexpression") != std::string::npos);
  CHECK(text.find("cancelled layout change") > text.find("dropped:"));
  CHECK(text.find("exp(") > text.find("dropped:"));
  CHECK(fast.report().graphviz().find("input0 -> ") != std::string::npos);
  CHECK(fails_naming("'graph' is 1", [&] { return fast.report().graphviz(1); }));
}

TEST_CASE("a chain fuses with its broadcasts and its sums, over any axes and layouts, for any thread count") {
  const Shape shape = GENERATE(Shape{3, 5, 37, 70}, Shape{2, 300, 1, 9}, Shape{1, 1, 1, 1}, Shape{2, 0, 3, 1});
  const Axes axes = GENERATE(Axes{}, Axes{0}, Axes{1}, Axes{3}, Axes{2, 3}, Axes{0, 2, 3});
  CAPTURE(shape, axes);
  const X a = randn<double>(shape), scale = randn<double>({shape[1], 1, 1});
  const DynTensor<double> mixed = to_layout<channels_last>(randn<double>(shape)), plain = randn<double>(shape);
  const auto body = [&](const DynTensor<double>& b) {
    const auto kept = where(a > 0, a * scale, b);
    return std::tuple(kept, sum(tanh(kept) + 1, axes));
  };
  const auto fast = compile(body);
  const int threads = get_num_threads();
  for (const DynTensor<double>& b : {mixed, plain}) {
    const auto [kept, total] = fast(b);
    CHECK(same(kept, std::get<0>(body(b))));
    CHECK(same(total, std::get<1>(body(b))));
    set_num_threads(3);
    CHECK(values(std::get<1>(fast(b))) == values(total));
    set_num_threads(threads);
  }
  CHECK(mentions(fast.report(), "fused:") == (shape.numel() != 0));
}

TEST_CASE("backward makes cheap values again, to any order, and as often as it is asked") {
  const X x = randn<double>({64, 64}).requires_grad_();
  const auto body = [](const X& t) { return sum(sin(silu(sin(t) * 2) + 1)); };
  const auto fast = compile(body);
  const std::size_t before = memory_stats().live_bytes;
  const X loss = fast(x);
  // Uncompiled, two tensors are saved. The first is kept, as it would be made from one that the program can write to.
  CHECK(memory_stats().live_bytes - before == (64 * 64 + 1) * sizeof(double));
  const X want = grad(body(x), x, {.create_graph = true});
  CHECK(same(grad(loss, x, {.retain_graph = true}), want));
  CHECK(fast.report().backward_graphs == 1);
  CHECK(mentions(fast.report(), "recomputed"));
  CHECK(same(grad(sum(grad(loss, x, {.create_graph = true})), x), grad(sum(want), x)));
}

TEST_CASE("an intermediate that the program holds keeps its place in the autograd graph") {
  const X x = tensor<double>({1, 2}).requires_grad_();
  const auto [hidden, loss] = compile([](const X& t) {
    const X h = t * t;
    return std::tuple(h, sum(h * 3));
  })(x);
  CHECK(values(grad(loss, hidden)) == Values{3, 3});
}

TEST_CASE("one plan serves every scalar, the cache is bounded, and f(x, x) is told from f(x, y)") {
  const auto fast = compile([](const X& a, const X& b, double scale) { return a * scale - b; });
  const X x = tensor<double>({1, 2}), y = tensor<double>({10, 20});
  for (int k = 0; k < 100'000; ++k) REQUIRE(values(fast(x, y, k)) == Values{k - 10.0, 2 * k - 20.0});
  CHECK(fast.report().plans_built == 1);
  CHECK(values(fast(x, x, 3)) == Values{2, 4});
  for (Index length = 1; length <= 10'000; ++length) {
    REQUIRE(sum(fast(ones<double>({length}), ones<double>({length}), 3)).item() == 2.0 * static_cast<double>(length));
  }
  CHECK(fast.report().plans_cached == 256);
}

TEST_CASE("a very long chain compiles and runs backward on a small stack") {
  static double gradient = 0;
  const auto run = [](void*) -> void* {
    const X x = ones<double>({1}).requires_grad_();
    compile(
        [](X t) {
          for (int k = 0; k < 1'000'000; ++k) t = t + 1;
          return t;
        },
        {.fullgraph = true})(x)
        .backward();
    gradient = x.grad().item();
    return nullptr;
  };
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, std::size_t{512} << 10);
  pthread_t thread{};
  REQUIRE(pthread_create(&thread, &small, run, nullptr) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small);
  CHECK(gradient == 1);
}

TEST_CASE("memory that the caller owns is read when the op is called") {
  const auto fast = compile(
      [] {
        std::vector<double> buffer{1, 2};
        X doubled = from_blob(buffer.data(), {2}) * 2;
        buffer = {7, 7};
        return doubled;
      },
      {.fullgraph = true});
  CHECK(values(fast()) == Values{2, 4});
}

TEST_CASE("a write through data() comes after the ops that were called before it") {
  const X x = tensor<double>({1, 2});
  const X y = compile([&] {
    const X before = x * 2;
    x.data()[0] = 5;
    return before + x;
  })();
  CHECK(values(y) == Values{7, 6});
}

struct Positive {
  static constexpr std::string_view name = "positive";
  static constexpr bool differentiable = false, runs_on_meta = true;

  static DynTensor<double> forward(const DynTensor<double>& x) {
    if (!x.device().is_meta() && x.item() <= 0) throw Error("not positive");
    return clone(x);
  }
};

TEST_CASE("an op that fails in a graph throws from the call, and again for whoever reads what it did not make") {
  const X counter = zeros<double>({1});
  X escaped;
  const auto fast = compile([&](const X& t) {
    counter += t * 2;
    escaped = dispatch<X>(Positive{}, t + 1) * 2;
    counter += escaped;
  });
  CHECK(error_of([&] { fast(full<double>({1}, -3)); }) == "not positive");
  CHECK(error_of([&] { return escaped.item(); }) == "not positive");
  CHECK(counter.item() == -6);
  fast(ones<double>({1}));
  CHECK(escaped.item() == 4);
  CHECK(counter.item() == 0);
}

TEST_CASE("another thread can read a pending tensor, and threads can share a compiled function") {
  const auto fast = compile([](const X& t) {
    const X doubled = t * 2;
    double seen = 0;
    std::thread([&] { seen = doubled.item(); }).join();
    return doubled + seen;
  });
  std::vector<double> results(4);
  std::vector<std::thread> threads;
  threads.reserve(results.size());
  for (int k = 0; k < 4; ++k) threads.emplace_back([&, k] { results[k] = fast(full<double>({1}, k)).item(); });
  for (std::thread& thread : threads) thread.join();
  CHECK(results == Values{0, 4, 8, 12});
}

TEST_CASE("BatchNorm updates its statistics inside one graph") {
  nn::BatchNorm2d<double> plain(3), norm(3);
  const X x = randn<double>({4, 3, 2, 2});
  const auto fast = compile([&](const X& t) { return relu(norm(norm(t * 2))); }, {.fullgraph = true});
  CHECK(same(fast(x), relu(plain(plain(x * 2)))));
  CHECK(same(norm.running_var, plain.running_var));
  CHECK(norm.num_batches_tracked.item() == 2);
}

TEST_CASE("autocast is that of each op's call, and jvp works through a compiled function") {
  const Tensor<float> a = randn({8, 8});
  const auto body = [](const Tensor<float>& t) {
    const auto exact = matmul(t, t);
    const Autocast<bf16> mixed;
    return matmul(t, t) - exact;
  };
  const auto fast = compile(body);
  CHECK(sum(abs(body(a))).item() > 0);
  CHECK(same(fast(a), body(a), 1e-6));

  const X x = tensor<double>({1, 2});
  const auto [value, tangent] = jvp(compile([](const X& t) { return t * t * t; }), x, ones<double>({2}));
  CHECK(values(value) == Values{1, 8});
  CHECK(values(tangent) == Values{3, 12});
}

}  // namespace
}  // namespace weft::test::compiling
