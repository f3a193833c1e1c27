#include <functional>
#include <random>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::fusing {
namespace {

using X = DynTensor<float>;
using List = std::vector<X>;
using Body = std::function<X(const List&)>;

bool mentions(const CompileReport& report, const std::string& words) {
  return to_string(report).find(words) != std::string::npos;
}

/// Errors are relative to the largest value.
bool same(const X& got, const X& want, double tolerance = 2e-5) {
  if (!got.defined() || !want.defined()) return got.defined() == want.defined();
  const Values a = values(got), b = values(want);
  double largest = 1;
  for (const double value : b) largest = std::max(largest, std::abs(value));
  for (std::size_t k = 0; k < a.size() && k < b.size(); ++k) {
    if (!(std::abs(a[k] - b[k]) <= tolerance * largest)) return false;
  }
  return got.shape() == want.shape();
}

X laid_out(const X& x, bool last) {
  return detail::to_dense(x, last ? LayoutKind::channels_last : LayoutKind::contiguous);
}

X leaf(const Shape& shape, bool last = false, float mean = 0) {
  return laid_out(X(randn(shape)) + mean, last).requires_grad_();
}

/// The result, and then the gradient that each input is left with.
List outcome(const Body& body, const List& inputs, bool grad_is_last) {
  List found{body(inputs)};
  manual_seed(1);
  if (found[0].requires_grad()) found[0].backward(laid_out(randn(found[0].shape()), grad_is_last));
  for (const X& input : inputs) {
    found.push_back(input.defined() && input.has_grad() ? X(clone(input.grad())) : X());
    if (input.defined() && input.requires_grad()) input.zero_grad();
  }
  return found;
}

/// Holds `body` compiled to `body` as it is.
CompileReport check_compiled(const Body& body, const List& inputs, bool grad_is_last = false, double tolerance = 2e-5) {
  const auto fast = compile(body);
  const List want = outcome(body, inputs, grad_is_last), got = outcome(fast, inputs, grad_is_last);
  CHECK(got[0].layout() == want[0].layout());
  for (std::size_t k = 0; k < want.size(); ++k) {
    CAPTURE(k);
    CHECK(same(got[k], want[k], tolerance));
  }
  return fast.report();
}

List curvature(const Body& body, const List& inputs) {
  const X y = body(inputs);
  X total = zeros({});
  for (const X& slope : grad(sum(y * y), inputs, {.create_graph = true})) total = total + sum(slope * slope);
  return grad(total, inputs);
}

// Group norm. The inputs are x, weight, bias, scale and shift.

X normed(const List& in) { return group_norm(in[0], 2, in[1], in[2]); }
X block(const List& in) { return silu(normed(in) * in[3] + in[4]); }

List block_inputs(bool last = false, float mean = 0) {
  return {leaf({3, 22, 5, 7}, last, mean), leaf({22}), leaf({22}), leaf({3, 22, 1, 1}), leaf({3, 22, 1, 1})};
}

TEST_CASE("group norm, scale, shift and silu are one kernel each way, in all four layout pairs") {
  for (const int pair : {0, 1, 2, 3}) {
    CAPTURE(pair);
    const List inputs = block_inputs(pair / 2 == 1);
    const CompileReport report = check_compiled(block, inputs, pair % 2 == 1);
    CHECK(mentions(report, "with scale, shift and silu"));
    CHECK(mentions(report, "= fused_group_norm_backward("));
    CHECK(report.backward_graphs == 1);

    const X y = compile(Body(block))(inputs), seed = laid_out(randn(y.shape()), pair % 2 == 1);
    const auto copies = layout_copies();
    y.backward(seed);
    CHECK(layout_copies() == copies);
  }
}

TEST_CASE("a fused group norm keeps its digits when the mean is large") {
  for (const bool last : {false, true}) check_compiled(block, block_inputs(last, 1e4), !last);
}

TEST_CASE("a fused group norm takes bf16, and is differentiable twice there too") {
  for (const int pair : {0, 1, 2, 3}) {
    const List inputs = block_inputs(pair / 2 == 1);
    const Body narrow = [](const List& in) -> X {
      return cast<float>(silu(group_norm(cast<bf16>(in[0]), 2, in[1], in[2]) * cast<bf16>(in[3]) + cast<bf16>(in[4])));
    };
    CHECK(mentions(check_compiled(narrow, inputs, pair % 2 == 1, 3e-2), "with scale, shift and silu"));
    const auto slopes = [&](const Body& body) { return grad(sum(body(inputs)), inputs, {.create_graph = true}); };
    const List want = slopes(narrow), got = slopes(compile(narrow));
    for (std::size_t k = 0; k < want.size(); ++k) CHECK(same(got[k], want[k], 3e-2));
    CHECK(got[0].requires_grad());
  }
}

TEST_CASE("random group norm blocks give what they give uncompiled") {
  std::mt19937 random(7);
  const auto below = [&](Index count) { return static_cast<Index>(random() % count); };
  for (int round = 0; round < 200; ++round) {
    CAPTURE(round);
    manual_seed(round);
    const Index samples = 1 + below(3), groups = 1 + below(4), channels = groups * (1 + below(9));
    Shape shape{samples, channels, 2 + below(round % 20 == 0 ? 700 : 9)};
    for (Index more = below(3); more > 0; --more) shape.push_back(1 + below(4));
    const auto modulator = [&] {
      const Shape own = Shape::filled(shape.rank(), 1).with(0, below(2) ? samples : 1).with(1, below(4) ? channels : 1);
      return below(4) == 0 ? X() : leaf(own[0] == 1 && below(2) ? own.erased(0) : own, below(4) == 0);
    };
    const List inputs{leaf(shape, below(2)), below(3) ? leaf({channels}) : X(), below(3) ? leaf({channels}) : X(),
                      modulator(), modulator()};
    for (const X& input : inputs) {
      if (input.defined() && below(4) == 0) input.requires_grad_(false);
    }
    const bool activates = below(3) != 0, swapped = below(2) != 0;
    const Body body = [&](const List& in) {
      X y = group_norm(in[0], groups, in[1], in[2]);
      if (in[3].defined()) y = swapped ? in[3] * y : y * in[3];
      if (in[4].defined()) y = swapped ? in[4] + y : y + in[4];
      return activates ? X(silu(y)) : y;
    };
    const CompileReport report = check_compiled(body, inputs, below(2), 2e-4);
    if (inputs[0].requires_grad()) {
      CHECK(mentions(report, "fused_group_norm") == (activates || inputs[3].defined() || inputs[4].defined()));
    }
  }
}

TEST_CASE("a fused group norm has second derivatives") {
  const List inputs = block_inputs(true);
  const List want = curvature(block, inputs), got = curvature(compile(Body(block)), inputs);
  for (std::size_t k = 0; k < want.size(); ++k) CHECK(same(got[k], want[k], 1e-4));
}

TEST_CASE("fusion leaves alone what is held, hooked, detached or read twice") {
  const List inputs = block_inputs();
  for (int stage = 0; stage < 5; ++stage) {
    for (int use = 0; use < 6; ++use) {
      CAPTURE(stage, use);
      X held;
      int calls = 0;
      const auto visit = [&](int here, const X& x) -> X {
        if (here != stage) return x;
        if (use == 0) held = x;
        if (use == 1) x.register_hook([&](const X& g) -> X { return ++calls, g * 3; });
        if (use == 2) return x.detach();
        if (use == 3) held = x * 2;
        if (use == 4) held = x.detach();
        return use == 5 ? X(transpose(transpose(x, 2, 3), 2, 3)) : x;
      };
      const Body body = [&](const List& in) -> X {
        const X y = visit(1, visit(0, normed(in)) * visit(4, expand(in[3], in[0].shape())));
        return visit(3, silu(visit(2, y + in[4])));
      };
      check_compiled(body, inputs);
      CHECK(calls == (use == 1 ? 2 : 0));
      if (!held.defined()) continue;
      const auto seen = [&](const Body& run) {
        const X y = run(inputs);
        return use == 0 ? X(grad(sum(y), held)) : held;
      };
      CHECK(same(seen(compile(body)), seen(body)));
    }
  }
}

TEST_CASE("a group norm is not fused with a factor that varies by position, or across NoGrad") {
  List inputs = block_inputs();
  const Body across = [](const List& in) -> X {
    X y = normed(in);
    {
      const NoGrad constant;
      y = y * in[3];
    }
    return silu(y + in[4]);
  };
  CHECK(!mentions(check_compiled(across, inputs), "and silu"));
  inputs[3] = leaf({22, 5, 1});
  CHECK(!mentions(check_compiled(block, inputs), "fused_group_norm"));
}

struct StraightThrough {
  static constexpr std::string_view name = "silu";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool pointwise = true;
  static X forward(const X& x) { return silu(x); }
  static void backward(InputGrads& result, const X& grad) { result.set(0, grad); }
};

TEST_CASE("an op that only looks like silu keeps its own backward") {
  check_compiled([](const List& in) { return dispatch<X>(StraightThrough{}, normed(in)); }, block_inputs());
}

TEST_CASE("after a fused group norm, the same writes are allowed and refused as without") {
  const auto change = [](const X& x) {
    const NoGrad constant;
    x += 1;
  };
  for (std::size_t changed = 0; changed < 5; ++changed) {
    const List inputs = block_inputs();
    const X want = grad(sum(block(inputs)), inputs[0]), y = sum(compile(Body(block))(inputs));
    change(inputs[changed]);
    if (changed == 4) CHECK(same(grad(y, inputs[0]), want));
    if (changed != 4) CHECK(fails_naming("changed in place", [&] { y.backward(); }));
  }
}

TEST_CASE("a fused group norm can be run backward twice if it is retained, and next to a checkpoint") {
  const List inputs = block_inputs();
  const X y = sum(compile(Body(block))(inputs));
  const X first = grad(y, inputs[3], {.retain_graph = true});
  CHECK(same(grad(y, inputs[3]), first));
  CHECK(fails_naming("freed by an earlier backward", [&] { y.backward(); }));
  const auto reads = [](const X& x) -> X { return x * x * sum(x.detach() * 0 + 1e-3).item(); };
  check_compiled(
      [&](const List& in) {
        const X before = block(in);
        return checkpoint(reads, before);
      },
      inputs);
  check_compiled(
      [](const List& in) {
        return checkpoint([&](const X& x) { return block({x, in[1], in[2], in[3], in[4]}); }, in[0]);
      },
      inputs);
}

// Upsampling before a convolution. The inputs are x, weight and bias.

TEST_CASE("a convolution of repeated pixels is done on the pixels as they were") {
  std::mt19937 random(7);
  const auto below = [&](Index count) { return static_cast<Index>(random() % count); };
  int fused = 0;
  for (int round = 0; round < 150; ++round) {
    CAPTURE(round);
    manual_seed(round);
    const Index in = 1 + below(9), out = 1 + below(20), height = 1 + below(4), width = 1 + below(4);
    const List inputs{leaf({1 + below(2), in, 4 + below(3), 4 + below(3)}, below(2)),
                      leaf({out, in, height, width}, below(2)), below(3) ? leaf({out}) : X()};
    if (below(5) == 0) inputs[below(2)].requires_grad_(false);
    const InterpolateOptions resize{.scale_factor = {1 + below(3), below(8) ? 2 : 2.25},
                                    .mode = below(8) ? static_cast<Interpolation>(below(2)) : Interpolation::bilinear};
    ConvOptions<2> options{.padding = {below(height), below(width + 1)}};
    if (below(4) == 0) options.padding = same_padding;
    if (below(8) == 0) options = {.stride = 1 + below(2), .padding = 2, .dilation = {1 + below(2), 1}};
    const Body body = [&](const List& x) -> X {
      return silu(conv2d(interpolate(x[0] * 2, resize), x[1], x[2], options));
    };
    fused += mentions(check_compiled(body, inputs, below(2), 1e-4), "upsampled_conv") ? 1 : 0;
  }
  CHECK(fused > 40);
}

TEST_CASE("an upsampled convolution has second derivatives, any rank, and does not come to depend on what may change") {
  const Body volume = [](const List& in) -> X {
    return conv3d(interpolate(in[0] * 2, {.scale_factor = 2}), in[1], in[2], {.padding = 1});
  };
  const List inputs{leaf({2, 3, 2, 3, 4}), leaf({5, 3, 3, 3, 3}), leaf({5})};
  CHECK(mentions(check_compiled(volume, inputs), "upsampled_conv"));
  const List want = curvature(volume, inputs), got = curvature(compile(volume), inputs);
  for (std::size_t k = 0; k < want.size(); ++k) CHECK(same(got[k], want[k], 1e-4));

  const X x = leaf({2, 3, 5}), weight = leaf({4, 3, 3});
  const Body line = [&](const List& in) -> X { return conv1d(interpolate(in[0], {.scale_factor = 3}), weight); };
  const X expected = grad(sum(line({x})), weight), y = sum(compile(line)(List{x}));
  {
    const NoGrad inference;
    CHECK(mentions(check_compiled(line, {x}), "upsampled_conv"));
    x += 1;
  }
  CHECK(same(grad(y, weight), expected));
}

// Epilogues.

class Threads {
 public:
  explicit Threads(int count) : previous_(get_num_threads()) { set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { detail::ThreadPool::instance().set_threads(previous_); }

 private:
  int previous_;
};

/// Follows `product` with chains whose other operands are broadcast along every set of axes, in both layouts.
void check_epilogues(const Body& product, List inputs, const std::string& name) {
  const NoGrad inference;
  const Shape shape = product(inputs).shape();
  inputs.resize(inputs.size() + 2);
  for (int kept = 0; kept < 1 << shape.rank(); ++kept) {
    Shape own = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) own[axis] = (kept >> axis & 1) != 0 ? shape[axis] : 1;
    inputs[inputs.size() - 2] = laid_out(randn(own), kept % 3 == 0);
    inputs.back() = laid_out(randn(shape), kept % 2 == 0);
    const Body body = [&](const List& in) -> X { return silu(product(in) + in[in.size() - 2]) + in.back(); };
    const Threads threads(1 + kept % 3);
    CAPTURE(name, shape, own);
    const auto fast = compile(body);
    CHECK(same_bits(detail::body(fast(inputs)), detail::body(body(inputs))));
    const std::string text = to_string(fast.report());
    CHECK(text.find("= " + name, text.find("fused:")) != std::string::npos);
  }
}

TEST_CASE("bias, activation and residual are folded into a matrix product of any shape") {
  const Body product = [](const List& in) -> X { return matmul(in[0], in[1]); };
  // Among them: one element, dot tiles, a turned plan, several blocks of depth, and depth split among threads.
  const Shape sizes[] = {{1, 1, 1},     {1, 9, 70},   {70, 40, 1},  {131, 17, 3}, {3, 17, 131},
                         {53, 800, 37}, {9, 4200, 5}, {2, 3, 5000}, {110, 5, 300}};
  for (const Shape& size : sizes) {
    const X a = randn({size[0], size[1]}), b = randn({size[1], size[2]});
    check_epilogues(product, {a, b}, "matmul");
    check_epilogues(product, {transpose(X(randn({size[1], size[0]})), 0, 1), b}, "matmul");
  }
  check_epilogues(product, {randn({3, 2, 19, 8}), randn({2, 8, 21})}, "matmul");
  check_epilogues([](const List& in) -> X { return linear(in[0], in[1], in[2]); },
                  {randn({3, 50, 7}), randn({33, 7}), randn({33})}, "linear");
}

TEST_CASE("bias, activation and residual are folded into a convolution, in both layouts") {
  for (const bool last : {false, true}) {
    for (const Index groups : {1, 2, 6}) {
      const List inputs{laid_out(randn({2, 6, 7, 9}), last), randn({6, 6 / groups, 3, 3}), randn({6})};
      check_epilogues(
          [&](const List& in) -> X { return conv2d(in[0], in[1], in[2], {.padding = 1, .groups = groups}); }, inputs,
          "conv");
    }
    check_epilogues([](const List& in) -> X { return conv2d(in[0], in[1], X()); },
                    {laid_out(randn({2, 16, 19, 17}), last), randn({70, 16, 3, 3})}, "conv");
    check_epilogues([](const List& in) -> X { return conv_transpose2d(in[0], in[1], X(), {.stride = 2}); },
                    {laid_out(randn({2, 3, 4, 5}), last), randn({3, 5, 3, 2})}, "conv_transpose");
  }
}

TEST_CASE("a chain too large for the cache gives the same bits as its ops") {
  const List inputs{randn({3, 701, 1001}), randn({701, 1})};
  const Body body = [](const List& in) -> X { return (in[0] + in[1]) * in[0]; };
  CHECK(same_bits(detail::body(compile(body)(inputs)), detail::body(body(inputs))));
}

TEST_CASE("an epilogue keeps the product if backward needs it, and takes 16-bit types") {
  const Body layer = [](const List& in) -> X { return silu(conv2d(in[0], in[1], in[2], {.padding = 1})) + in[0]; };
  const Body narrow = [](const List& in) -> X {
    return cast<float>(silu(matmul(cast<bf16>(in[0]), cast<bf16>(in[1]))));
  };
  for (const bool last : {false, true}) {
    const List inputs{leaf({2, 5, 6, 7}, last), leaf({5, 5, 3, 3}), leaf({5})};
    const CompileReport report = check_compiled(layer, inputs, !last);
    CHECK(mentions(report, "conv_weight_and_bias_gradient"));
    CHECK(report.backward_graphs == 1);
    const Autocast<bf16> mixed;
    check_compiled(layer, inputs, last);
  }
  check_compiled(narrow, {leaf({61, 9}), leaf({9, 35})}, false, 0);
}

}  // namespace
}  // namespace weft::test::fusing
