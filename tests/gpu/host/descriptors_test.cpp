#include <optional>
#include <vector>

#include "libraries/bounded_cache.hpp"
#include "libraries/conv_algorithm.hpp"
#include "libraries/gemm_descriptor.hpp"
#include "libraries/host_scalar.hpp"
#include "support/catch.hpp"

// The values that cuBLAS and cuDNN are given, against ones worked out by hand from their manuals.
namespace weft::descriptors_test {

using namespace detail;
using namespace detail::gpu;

/// Row-major (2, 5) times (5, 3).
constexpr ProductShape by_rows{.rows = {2, 5, 0, 3}, .columns = {3, 0, 1, 1}, .depth = {5, 1, 3, 0}};

GemmDescriptor described(const ProductShape& shape, DType factors = DType::f32, CudaMath math = {}) {
  return describe_gemm(matrices_of(shape), factors, factors == DType::f64 ? factors : DType::f32, math);
}

TEST_CASE("a row-major product is given to cuBLAS as the product of the transposes", "[gpu]") {
  CHECK(described(by_rows) == GemmDescriptor{.m = 3,
                                             .n = 2,
                                             .k = 5,
                                             .count = 1,
                                             .a = {false, 3, 0},
                                             .b = {false, 5, 0},
                                             .c = {false, 3, 0},
                                             .swapped = true,
                                             .factors = DType::f32,
                                             .result = DType::f32,
                                             .compute = GemmCompute::f32});
  ProductShape linear = by_rows;
  linear.columns.b = 5;
  linear.depth.b = 1;
  CHECK(described(linear).a == BlasMatrix{true, 5, 0});

  const GemmDescriptor by_columns = described({.rows = {2, 1, 0, 1}, .columns = {3, 0, 5, 2}, .depth = {5, 2, 1, 0}});
  CHECK_FALSE(by_columns.swapped);
  CHECK(Shape{by_columns.m, by_columns.n, by_columns.a.leading, by_columns.b.leading, by_columns.c.leading} ==
        Shape{2, 3, 2, 5, 2});
}

TEST_CASE("a leading dimension covers a line, whatever the stride of an axis of size 1", "[gpu]") {
  CHECK(as_blas({7, 1, 1, 0}) == BlasMatrix{false, 7, 0});
  CHECK(as_blas({1, 7, 0, 3}) == BlasMatrix{false, 3, 0});
  CHECK(as_blas({7, 1, 3, 0}) == BlasMatrix{true, 3, 0});
  CHECK(as_blas({1, 1, 0, 0}) == BlasMatrix{false, 1, 0});
  CHECK(as_blas({2, 3, Index{1} << 33, 1}) == BlasMatrix{true, Index{1} << 33, 0});
}

TEST_CASE("matrices with gaps, repeats or overlaps are packed for cuBLAS", "[gpu]") {
  for (const Matrices& x : {Matrices{4, 3, 6, 2}, Matrices{4, 3, 0, 1}, Matrices{4, 3, 2, 1}, Matrices{4, 1, 0, 1},
                            Matrices{4, 3, 3, 1, {2, 5}, {0, 12}}}) {
    CHECK_FALSE(as_blas(x));
    CHECK(as_blas(x.packed()));
  }
  CHECK(as_blas(Matrices{4, 3, 6, 2, {2, 5}, {0, 0}}.packed()) == BlasMatrix{true, 3, 0});
}

TEST_CASE("batch axes join into one stride, which is 0 for an operand that repeats", "[gpu]") {
  ProductShape shape = by_rows;
  shape.batch = {{4, 1, 7}, {10, 99, 40}, {0, 99, 0}, {6, 99, 24}};
  const GemmDescriptor d = described(shape);
  CHECK(Shape{d.count, d.a.stride, d.b.stride, d.c.stride} == Shape{28, 0, 10, 6});
}

TEST_CASE("cuBLAS sums in float or double, and uses TF32 only when told to", "[gpu]") {
  CHECK(described(by_rows, DType::f32).compute == GemmCompute::f32);
  CHECK(described(by_rows, DType::f32, {.tf32_matmul = true}).compute == GemmCompute::tf32);
  CHECK(described(by_rows, DType::f16, {.tf32_matmul = true}).compute == GemmCompute::f32);
  CHECK(described(by_rows, DType::f64, {.tf32_matmul = true}).compute == GemmCompute::f64);
  CHECK(*static_cast<const float*>(HostScalar(0.5, DType::bf16).address()) == 0.5F);
  CHECK(*static_cast<const double*>(HostScalar(0.1, DType::f64).address()) == 0.1);
}

static_assert(format_of<contiguous> == TensorFormat::nchw && format_of<channels_last> == TensorFormat::nhwc);

/// (2, 6, 9, 8) to (2, 4, 5, 6) in two groups.
constexpr ConvSizes grouped{{2, 6, 4, 2, {{}, {9, 5, 3, 2, 1, 1}, {8, 6, 2, 1, 0, 2}}}, 2};

TEST_CASE("cuDNN gets sizes as N, C, H, W in both layouts, and the layout as strides and a filter format", "[gpu]") {
  CHECK(describe_convolution<channels_last>(ConvPass::input_gradient, grouped, DType::bf16, {}) ==
        ConvDescriptor{.pass = ConvPass::input_gradient,
                       .input = {DType::bf16, 4, {2, 6, 9, 8}, {432, 1, 48, 6}},
                       .output = {DType::bf16, 4, {2, 4, 5, 6}, {120, 1, 24, 4}},
                       .weight = {DType::bf16, TensorFormat::nhwc, 4, {4, 3, 3, 2}},
                       .padding = {1, 0},
                       .stride = {2, 1},
                       .dilation = {1, 2},
                       .groups = 2,
                       .compute = DType::f32,
                       .math = ConvMath::tensor_cores});
  const ConvDescriptor planar = describe_convolution<contiguous>(ConvPass::forward, grouped, DType::f64, {});
  CHECK(planar.input == TensorDescriptor{DType::f64, 4, {2, 6, 9, 8}, {432, 72, 8, 1}});
  CHECK(planar.weight == FilterDescriptor{DType::f64, TensorFormat::nchw, 4, {4, 3, 3, 2}});
  CHECK(planar.compute == DType::f64);
}

TEST_CASE("a line is given to cuDNN as an image of one row, and TF32 is on until it is turned off", "[gpu]") {
  constexpr ConvSizes line{{2, 3, 4, 1, {{}, {}, {7, 3, 3, 2, 0, 1}}}, 1};
  const ConvDescriptor d = describe_convolution<channels_last>(ConvPass::forward, line, DType::f32, {});
  CHECK(d.input == TensorDescriptor{DType::f32, 4, {2, 3, 1, 7}, {21, 1, 21, 3}});
  CHECK(d.stride == SpatialInts{1, 2});
  CHECK(d.math == ConvMath::standard);
  CHECK(describe_convolution<contiguous>(ConvPass::forward, line, DType::f32, {.tf32_convolution = false}).math ==
        ConvMath::fma);
}

TEST_CASE("sizes grow until they obey cuDNN's formula, and a batch is cut to fit an int", "[gpu]") {
  const ConvShape even = with_even_padding({1, 1, 1, 1, {{9, 5, 3, 2, 1, 1}, {1, 1, 4, 1, 1, 1}, {9, 2, 2, 2, 0, 4}}});
  const auto& [regular, same, transposed] = even.axes;
  CHECK(Shape{regular.input, regular.output, same.input, same.output, transposed.input, transposed.output} ==
        Shape{9, 5, 2, 1, 9, 3});
  constexpr ConvShape huge{12, 64, 256, 1, {{}, {1024, 1024}, {1024, 1024}}};
  CHECK(images_per_call(huge, INT32_MAX) == 6);
  CHECK(images_per_call(huge, 1 << 27) == 0);
}

TEST_CASE("the first algorithm is chosen whose status, maths, determinism and memory will do", "[gpu]") {
  using enum ConvMath;
  const std::vector<ConvSuggestion> list = {{{0, standard, 0}, false, true},     {{1, converting, 0}, true, false},
                                            {{2, tensor_cores, 0}, true, false}, {{3, standard, 0}, true, true},
                                            {{4, standard, 0}, true, true},      {{5, standard, 0}, true, true}};
  const auto workspace = [](const ConvAlgorithm& one) -> std::optional<std::size_t> {
    if (one.number == 3) return {};
    return one.number == 4 ? generous_workspace + 1 : 10 * one.number;
  };
  CHECK(choose_algorithm(list, tensor_cores, false, workspace) == ConvAlgorithm{1, converting, 10});
  CHECK(choose_algorithm(list, standard, false, workspace) == ConvAlgorithm{2, tensor_cores, 20});
  CHECK(choose_algorithm(list, standard, true, workspace) == ConvAlgorithm{5, standard, 50});
  CHECK(choose_algorithm(list, fma, false, workspace) == ConvAlgorithm{5, fma, 50});
  CHECK(choose_algorithm({list[3], list[4]}, fma, false, workspace) == ConvAlgorithm{4, fma, generous_workspace + 1});
  CHECK_FALSE(choose_algorithm({list[0], list[2]}, fma, false, workspace));
}

TEST_CASE("a full cache forgets what has gone unused for longest", "[gpu]") {
  BoundedCache<int, int> cache(2);
  std::vector<int> made;
  for (const int key : {1, 2, 1, 3, 1, 2})
    CHECK(cache.find_or_make(key, [&] { return made.emplace_back(key); }) == key);
  CHECK(made == std::vector{1, 2, 3, 2});
}

TEST_CASE("cuDNN gets the pools whose windows it can express", "[gpu]") {
  const auto describe = [](Index images, Index channels, const WindowAxis& width, Index limit = INT32_MAX) {
    return describe_pool(PoolMode::mean_with_padding, {images, channels, {{}, {4, 2}, width}}, 2, DType::f16, limit);
  };
  constexpr WindowAxis regular{7, 4, 3, 2, 1};
  CHECK(describe(6, 1, regular) == PoolDescriptor{.mode = PoolMode::mean_with_padding,
                                                  .input = {DType::f16, 4, {2, 3, 4, 7}, {84, 28, 7, 1}},
                                                  .output = {DType::f16, 4, {2, 3, 2, 4}, {24, 8, 4, 1}},
                                                  .window = {2, 3},
                                                  .padding = {0, 1},
                                                  .stride = {2, 2}});
  CHECK(describe(2, 3, regular).value().input == TensorDescriptor{DType::f16, 4, {2, 3, 4, 7}, {84, 1, 21, 3}});
  CHECK_FALSE(describe(6, 1, regular, 100));
  CHECK_FALSE(describe(6, 1, {7, 3}));
  CHECK(describe(2, 1, {128, 1}, 9999));
  CHECK_FALSE(describe(2, 1, {129, 1}, 9999));
  CHECK_FALSE(describe(6, 1, {7, 4, 2, 2}));
  CHECK_FALSE(describe(6, 1, {7, 3, 2, 2, 0, 2}));
}

}  // namespace weft::descriptors_test
