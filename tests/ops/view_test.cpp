#include <type_traits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::view_test {
using namespace test;

template <class X, class Layout>
concept In = std::same_as<typename X::layout_type, Layout>;

// Only named in decltype.
extern const Tensor<float> rows;
extern const Tensor<float, channels_last> pixels;
extern const Tensor<float, strided> view;

static_assert(In<decltype(rows + pixels), channels_last> && In<decltype(rows * view), contiguous>);
static_assert(In<decltype(cat(std::tie(rows, pixels), 1)), channels_last> && In<decltype(sum(pixels, 1)), contiguous>);
static_assert(In<decltype(permute<0, 2, 3, 1>(pixels)), contiguous> &&
              In<decltype(permute<0, 3, 1, 2>(rows)), channels_last>);
static_assert(In<decltype(permute<1, 0, 2>(rows)), strided> && In<decltype(rows[0]), contiguous>);
static_assert(In<decltype(rearrange<"b c h w -> b (h w) c">(pixels)), contiguous>);
static_assert(In<decltype(rearrange<"b c h w -> b (h w) c">(rows)), channels_last>);
static_assert(In<decltype(rearrange<"b c h w -> c b (h w)">(rows)), strided>);
static_assert(In<decltype(rearrange<"b c h w -> (b w) c h">(rows)), contiguous>);

TEST_CASE("rearrange copies only when no view can express the result", "[views]") {
  const auto x = randn<double, channels_last>({2, 3, 4, 5});
  const auto copies = layout_copies();
  CHECK(rearrange<"b c h w -> b (h w) c">(x).data() == x.data());
  CHECK(rearrange<"b c h w -> c (b h w)">(x).data() == x.data());
  CHECK(rearrange<"b c (p q) w -> b q c p w">(x, axis<"p">(2)).data() == x.data());
  CHECK(rearrange<"b c h w -> (h w) c b">(slice(x, 1, 1)).data() == x.data() + 1);
  CHECK(layout_copies() == copies);
  CHECK(rearrange<"b c h w -> b (c h w)">(x).data() != x.data());
  CHECK(layout_copies() == copies + 1);
}

TEST_CASE("relabelling ops hand a gradient on without a copy", "[views]") {
  const auto x = zeros<double, channels_last>({2, 3, 4, 5}).requires_grad_();
  const auto upstream = randn<double>({2, 20, 3});
  const auto copies = layout_copies();
  CHECK(grad(rearrange<"b c h w -> b (h w) c">(x), x, upstream).data() == upstream.data());
  CHECK(layout_copies() == copies);
}

TEST_CASE("pieces can be bound by name, and write through to their source", "[views]") {
  const auto x = arange<double>(6);
  const auto [a, b, c] = chunk<3>(x);
  b.zero_();
  CHECK(values(x) == Values{0, 1, 0, 0, 4, 5});
  const auto [top, bottom] = unbind<2>(reshape(x, {2, 3}));
  CHECK(values(bottom) == Values{0, 4, 5});
  CHECK(fails_naming("the axis gives 3 pieces, expected 4", [&] { return chunk<4>(x); }));
}

TEST_CASE("cat takes parts of different layouts in braces, and the pieces of a split", "[views]") {
  const auto x = reshape(arange<float>(4), {1, 2, 2});
  CHECK(values(cat({x, slice(x, 1, 1)}, 1)) == Values{0, 1, 2, 3, 2, 3});
  CHECK(cat({x, to_layout<channels_last>(x)}).layout() == LayoutKind::channels_last);
  CHECK(values(stack({x, transpose(x, 1, 2)})) == Values{0, 1, 2, 3, 0, 2, 1, 3});
  CHECK(values(cat(chunk<2>(x, 1), 1)) == values(x));
}

TEST_CASE("shape ops name what does not fit", "[views]") {
  const auto x = zeros<double>({2, 3});
  CHECK(fails_naming("weft::reshape: 'shape' is [4, -1]", [&] { return reshape(x, {4, -1}); }));
  CHECK(fails_naming("weft::reshape", [&] { return reshape(x, {-1, -1}); }));
  CHECK(fails_naming("weft::reshape", [] { return reshape(zeros<double>({0}), {0, -1}); }));
  CHECK(fails_naming("weft::permute: 'axes' is [0, 0]", [&] { return permute(x, {0, 0}); }));
  CHECK(fails_naming("expected each of the 2 axes", [&] { return permute<0, 2, 1>(x); }));
  CHECK(fails_naming("expected 3 axes for", [&] { return rearrange<"a b c -> c b a">(x); }));
  CHECK(fails_naming("a multiple of 2", [&] { return rearrange<"a (b c) -> a b c">(x, axis<"b">(2)); }));
  CHECK(fails_naming("weft::expand", [&] { return expand(x, {4, 3}); }));
  CHECK(fails_naming("'index' is 2", [&] { return x[2]; }));
  CHECK(fails_naming("'step' is -1", [&] { return slice(x, 0, 1, 0, -1); }));
  CHECK(fails_naming("weft::narrow", [&] { return narrow(x, 1, 2, 2); }));
  CHECK(fails_naming("part 1 has shape [3, 2]", [&] { return cat({x, zeros<double>({3, 2})}); }));
  CHECK(fails_naming("got no tensors", [] { return stack(std::vector<Tensor<double>>()); }));
  CHECK(fails_naming("add up to 3", [&] { return split(x, {1, 1}, 1); }));
  CHECK(fails_naming("each axis once", [&] { return sum(x, {1, -1}); }));
  CHECK(fails_naming("at least one element", [] { return max(zeros<double>({0})); }));
  CHECK(fails_naming("'count' is 4", [&] { return topk(x, 4); }));
  CHECK(fails_naming("expected at most 2", [&] { return pad(x, {3, 0}, {PadMode::reflect}); }));
  CHECK(fails_naming("cut no more", [&] { return pad(x, {-2, -2}); }));
  CHECK(fails_naming("holds a 0", [] { return remainder(arange(3), arange(3)); }));
}

}  // namespace weft::view_test
