#include <unistd.h>

#include <filesystem>
#include <sstream>
#include <type_traits>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::tensor_test {
using namespace test;

/// The program must exit cleanly with a tensor still alive.
const Tensor<float> outlives_main = ones({1000});

/// A layout that weft knows nothing of.
struct column_major {
  static constexpr std::string_view name = "column_major";
  static constexpr Strides strides(const Shape& shape) {
    Strides result = shape;
    for (int axis = 0; axis < shape.rank(); ++axis) result[axis] = shape.product(0, axis);
    return result;
  }
};

static_assert(channels_last::strides({2, 3, 4, 5}) == Strides{60, 1, 15, 3});
static_assert(std::is_convertible_v<Tensor<float, channels_last>, Tensor<float, strided>>);
static_assert(!std::is_convertible_v<Tensor<float, channels_last>, Tensor<float>>);
static_assert(!std::is_constructible_v<Tensor<float>, Tensor<float, strided>>);
static_assert(!std::is_constructible_v<Tensor<float>, Tensor<double>>);
static_assert(!std::is_assignable_v<Tensor<float>, Tensor<float>>, "assigning to a temporary view would do nothing");

TEMPLATE_TEST_CASE("every element type can be made, laid out, viewed and converted", "[tensor]", f32, f64, bf16, f16,
                   i64, i32, u8, bool) {
  const auto x = tensor<TestType>({1, 0, 0, 1, 1, 1, 0, 0, 1, 0, 1, 1}, {2, 2, 3});
  const Tensor<TestType, channels_last> moved = to_layout<channels_last>(x);
  CHECK(moved.strides() == Strides{6, 1, 2});
  CHECK(moved.data()[1] == x.data()[3]);
  CHECK(values(moved) == values(x));
  CHECK(values(transpose(moved[1], 0, 1)) == Values{0, 0, 0, 1, 1, 1});
  CHECK(values(cast<TestType>(cast<float>(moved))) == values(x));
  CHECK(static_cast<double>(sum(moved).item()) == 7);
}

TEST_CASE("a copy of a tensor is another handle, and a clone is not", "[tensor]") {
  const auto x = zeros({2});
  const Tensor<float> copies[] = {x, clone(x)};
  x.fill_(3);
  CHECK(values(copies[0]) == Values{3, 3});
  CHECK(values(copies[1]) == Values{0, 0});
}

TEST_CASE("from_blob shares the caller's memory", "[tensor]") {
  float memory[] = {1, 2, 3, 4, 5, 6};
  const Tensor<float, strided> columns = from_blob(memory, {2, 3}, {1, 2});
  memory[0] = 9;
  CHECK(values(columns) == Values{9, 3, 5, 2, 4, 6});
  columns[1] *= 10;
  CHECK(memory[5] == 60);
  CHECK(fails_naming("'strides' is [1]", [&] { return from_blob(memory, {2, 3}, {1}); }));
  CHECK(fails_naming("'strides' is [-1]", [&] { return from_blob(memory, {2}, {-1}); }));
  CHECK(fails_naming("null", [] { return from_blob(static_cast<float*>(nullptr), {2}); }));
}

TEST_CASE("a user's layout holds values and gradients", "[tensor]") {
  const auto x = to_layout<column_major>(tensor<float>({1, 2, 3, 4, 5, 6}, {2, 3})).requires_grad_();
  CHECK(x.data()[1] == 4);
  for (int pass = 0; pass < 2; ++pass) sum(x * x).backward();
  const Tensor<float, column_major> gradient = x.grad();
  CHECK(gradient.data()[1] == 16);
  CHECK(values(gradient) == Values{4, 8, 12, 16, 20, 24});
  CHECK(grad(sum(x * x), x).strides() == Strides{1, 2});
}

TEST_CASE("AnyTensor gives back only the type and layout that it holds", "[tensor]") {
  const AnyTensor any = ones<float, channels_last>({1, 2, 3});
  CHECK(any.as<float, channels_last>().data() == any.data());
  CHECK(error_of([&] { return any.as<double>(); }) == "weft::as: the tensor holds float, expected double.");
  CHECK(fails_naming("expected contiguous", [&] { return any.as<float>(); }));
  CHECK(AnyTensor(ones<float, channels_last>({2, 3})).as<float>().layout() == LayoutKind::contiguous);
}

TEST_CASE("tensors print as aligned rows", "[tensor]") {
  CHECK(to_string(tensor<float>({1, -2.5, 30, 4}, {2, 2})) ==
        "tensor([[ 1.0000, -2.5000],\n        [30.0000,  4.0000]], float [2, 2])");
  CHECK(to_string(arange(2000)) == "tensor([   0,    1,    2, ..., 1997, 1998, 1999], int64_t [2000])");
  CHECK(to_string(ones({}).requires_grad_() * 2) == "tensor(2., float [], from scale_shift)");
  CHECK(to_string(zeros<bool, channels_last>({0, 1, 2})) == "tensor([], bool [0, 1, 2], channels_last)");
  std::ostringstream out;
  out << tensor<float>({1e-6F, NAN}) << Shape{2};
  CHECK(out.str() == "tensor([1.0000e-06,        nan], float [2])[2]");
}

TEST_CASE("bad shapes, axes and handles are errors", "[tensor]") {
  const auto x = zeros({2, 3});
  CHECK(fails_naming("weft::add: got shapes [2, 3] and [4]", [&] { return x + zeros({4}); }));
  CHECK(fails_naming("weft::zeros: 'shape' is [2, -1]", [] { return zeros({2, -1}); }));
  CHECK(fails_naming("overflow", [] { return zeros<u8>({Index{1} << 32, Index{1} << 32}); }));
  CHECK(fails_naming("more than 12 axes", [] { return zeros(std::vector<int>(13, 1)); }));
  CHECK(fails_naming("'axis' is 2, expected one from -2 to 1", [&] { return x.size(2); }));
  CHECK(fails_naming("expected 3 axes", [&] { return x.sizes<3>(); }));
  CHECK(fails_naming("expected one element", [&] { return x.item(); }));
  CHECK(fails_naming("got 2 'values', expected 3", [] { return tensor<float>({1, 2}, {3}); }));
  CHECK(fails_naming("undefined", [&] { return x * Tensor<float>(); }));
  CHECK(fails_naming("got the number 300", [] { return zeros<u8>({1}) + 300; }));
}

TEST_CASE("a shape counts from either end, and outlives a temporary tensor", "[tensor]") {
  const auto x = zeros({2, 3});
  CHECK(x.shape()[-1] == 3);
  CHECK(error_of([&] { return x.shape()[2]; }) == "weft::Shape: 'axis' is 2, expected one of the 2 axes of [2, 3].");
  CHECK(fails_naming("'axis' is -3", [&] { return x.shape()[-3]; }));
  static_assert(std::same_as<decltype((x + 1).shape()), Shape> && std::same_as<decltype((x + 1).strides()), Strides>);
}

TEST_CASE("nested braces keep their axes, and numbers must fit", "[tensor]") {
  CHECK(tensor<float>({{1, 2, 3}}).shape() == Shape{1, 3});
  CHECK(values(tensor<i64>({{1, 2}, {3, 4}})[1]) == Values{3, 4});
  CHECK(tensor(2.5).rank() == 0);
  CHECK(fails_naming("a row of 3 values, expected 2", [] { return tensor<float>({{1, 2}, {3, 4, 5}}); }));
  CHECK(fails_naming("weft::fill_: got the number 300", [] { return zeros<u8>({1}).fill_(300); }));
  CHECK(fails_naming("expected one that fits", [] { return zeros<i64>({1}).fill_(NAN); }));
  CHECK(fails_naming("weft::linspace: got the number 300", [] { return linspace<u8>(0, 300, 3); }));
}

TEST_CASE("a write through ids or a mask is never silently lost", "[in-place]") {
  const auto x = zeros({3, 2});
  const auto ids = tensor<i64>({2, -1, 0});
  CHECK(fails_naming("Use index_put_", [&] { return x[ids] += 5; }));
  CHECK(fails_naming("Use index_put_", [&] { return x[x == 0] *= 5; }));
  CHECK(values(index_put_(x, ids, tensor<float>({1, 2}), true)) == Values{1, 2, 0, 0, 2, 4});
  CHECK(values(index_put_(x, x == 2, 7)) == Values{1, 7, 0, 0, 7, 4});
  CHECK(values(scatter_(x, 1, tensor<i64>({0}, {1, 1}), 9)) == Values{9, 7, 0, 0, 7, 4});
}

TEST_CASE("in-place ops broadcast, and read their source before they overwrite it", "[in-place]") {
  const auto x = tensor<float>({1, 2, 3, 4}, {2, 2});
  x += transpose(x, 0, 1);
  CHECK(values(x) == Values{2, 5, 5, 8});
  x.sub_(x[0]).mul_(2).div_(tensor<float>({1, 2}));
  CHECK(values(x) == Values{0, 0, 6, 3});
  const auto row = arange<float>(100);
  slice(row, 0, 1).copy_(slice(row, 0, 0, -1));
  CHECK(row[99].item() == 98);
  CHECK(fails_naming("broadcasts to [2]", [&] { return x[0] += x; }));
  CHECK(fails_naming("share memory", [&] { return expand(x[0], {3, 2}).zero_(); }));
}

TEST_CASE("in-place ops on what autograd follows are refused, through any view", "[in-place]") {
  const auto leaf = ones({2, 3}).requires_grad_();
  const auto rows = unbind(clone(leaf));
  const std::string refusal = error_of([&] { return rows[0] *= 2; });
  CHECK(refusal.starts_with("weft::mul_: cannot write in place to a tensor that requires grad"));
  CHECK(error_of([&] { return slice(rows[0], 0, 1) *= 2; }) == refusal);
  CHECK(fails_naming("would lose its derivative", [&] { return zeros({2, 3}).add_(leaf); }));

  Tensor<float, strided> quiet_view;
  {
    const NoGrad quiet;
    quiet_view = slice(leaf[0], 0, 1);
    quiet_view *= 2;
  }
  CHECK(error_of([&] { return quiet_view *= 2; }) == refusal);
  CHECK(values(leaf) == Values{1, 2, 2, 1, 1, 1});
}

TEST_CASE("more than 2^31 elements can be filled, indexed, summed and saved", "[load]") {
  constexpr Index count = (Index{1} << 31) + 17;
  const auto path = std::filesystem::temp_directory_path() / detail::concat({"weft-large-", getpid(), ".safetensors"});
  {
    const auto x = ones<u8>({count});
    x[count - 1].fill_(7);
    CHECK(sum(x).item() == count + 6);
    save_safetensors(path, {{"x", x}});
  }
  const auto loaded = load_safetensors(path).at("x").as<u8>();
  std::filesystem::remove(path);
  CHECK(values(slice(loaded, 0, count - 2)) == Values{1, 7});
}

TEST_CASE("2^25 ones add up exactly on any number of threads", "[load]") {
  const int usual = get_num_threads();
  const auto x = ones({1 << 25});
  for (const int threads : {1, 2, 3, 7}) {
    set_num_threads(threads);
    CHECK(sum(x).item() == 0x1p25F);
    CHECK(values(sum(reshape(x, {-1, 2}), 0)) == Values{0x1p24, 0x1p24});
  }
  set_num_threads(usual);
}

}  // namespace weft::tensor_test
