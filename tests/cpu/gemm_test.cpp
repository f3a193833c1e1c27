#include "weft/cpu/gemm.hpp"

#include <vector>

#include "support/catch.hpp"
#include "support/kernel_data.hpp"
#include "weft/cpu/bf16_kernels.hpp"

namespace weft::gemm_test {

using namespace detail::kernels;
using detail::Compute;
using test::KernelData;

enum class Order { by_rows, by_columns, gapped };
enum class Addend { none, per_column, per_row, itself };

struct Case {
  Index count, rows, columns, depth;
  Order a, b, result;
  Addend addend;
};

template <class T>
struct Matrices {
  Matrices(KernelData& data, Index count, Index rows, Index columns, Order order)
      : row_stride(order == Order::by_rows      ? columns
                   : order == Order::by_columns ? 1
                                                : 2 * columns + 3),
        column_stride(order == Order::by_rows      ? 1
                      : order == Order::by_columns ? rows
                                                   : 2),
        stride(order == Order::gapped ? rows * row_stride : rows * columns),
        values(data.values<T>(count * stride)) {}

  double at(Index item, Index row, Index column) const {
    return values[item * stride + row * row_stride + column * column_stride];
  }

  Index row_stride, column_stride, stride;
  std::vector<T> values;
};

/// Checks one product against a plain loop, and returns it.
template <class T>
std::vector<T> checked_product(const Case& c, bool rounded) {
  CAPTURE(c.count, c.rows, c.columns, c.depth, c.a, c.b, c.result, c.addend, rounded);
  KernelData data(5);
  const Matrices<T> a(data, c.count, c.rows, c.depth, c.a), b(data, c.count, c.depth, c.columns, c.b);
  const Matrices<T> before(data, c.count, c.rows, c.columns, c.result);
  const auto bias = data.values<T>(c.rows + c.columns);
  Matrices<T> result = before;

  Gemm<Compute<T>> product{c.rows,
                           c.columns,
                           c.depth,
                           {test::data_of(result.values), result.row_stride, result.column_stride},
                           {test::data_of(a.values), a.row_stride, a.column_stride},
                           {test::data_of(b.values), b.row_stride, b.column_stride}};
  if (rounded) {
    product.a = product.a.rounded(autocast_kernels<bf16>());
    product.b = product.b.rounded(autocast_kernels<bf16>());
  }
  if (c.addend == Addend::per_column) product.addend = {bias.data(), 0, 1};
  if (c.addend == Addend::per_row) product.addend = {bias.data(), 1, 0};
  if (c.addend == Addend::itself)
    product.addend = {test::data_of(result.values), result.row_stride, result.column_stride};
  gemm(product, {{c.count}, {a.stride}, {b.stride}, {result.stride}});

  std::vector<double> expected(before.values.begin(), before.values.end());
  for (Index item = 0; item < c.count; ++item) {
    for (Index row = 0; row < c.rows; ++row) {
      for (Index column = 0; column < c.columns; ++column) {
        double& sum = expected[item * result.stride + row * result.row_stride + column * result.column_stride];
        if (c.addend == Addend::none) sum = 0;
        if (c.addend == Addend::per_column) sum = bias[column];
        if (c.addend == Addend::per_row) sum = bias[row];
        for (Index k = 0; k < c.depth; ++k) {
          sum += test::as_factor(a.at(item, row, k), rounded) * test::as_factor(b.at(item, k, column), rounded);
        }
      }
    }
  }
  CHECK(test::count_wrong_sums(result.values, expected, c.depth) == 0);
  return result.values;
}

TEMPLATE_TEST_CASE("gemm matches a plain loop at awkward sizes, in every order", "[gemm]", f32, f64, bf16, f16) {
  KernelData data(1);
  const bool rounded = GENERATE(false, true);
  if (rounded && !std::same_as<TestType, f32> && !std::same_as<TestType, bf16>) return;
  const auto order = [&] { return data.pick({Order::by_rows, Order::by_columns, Order::gapped}); };
  for (int trial = 0; trial < 400; ++trial) {
    const Addend addend = data.pick({Addend::none, Addend::per_column, Addend::per_row, Addend::itself});
    checked_product<TestType>(
        {addend == Addend::itself ? 1 : data.pick({1, 3}), data.pick({0, 1, 2, 3, 5, 7, 8, 13, 17, 50}),
         data.pick({0, 1, 2, 4, 15, 16, 17, 32, 48, 65, 100}), data.pick({0, 1, 3, 16, 33, 70}), order(), order(),
         order(), addend},
        rounded);
  }
}

TEMPLATE_TEST_CASE("gemm gives the same bits on any number of threads, across its blocks", "[gemm]", f32, bf16) {
  using enum Order;
  const bool rounded = GENERATE(false, true);
  for (const Case& c : {Case{1, 150, 300, 20, by_rows, by_columns, by_rows, Addend::per_column},
                        Case{1, 140, 70, 400, by_columns, by_rows, by_rows, Addend::itself},
                        Case{1, 67, 37, 901, by_rows, by_columns, by_rows, Addend::none},
                        Case{1, 1600, 17, 9, by_rows, by_rows, by_columns, Addend::per_row},
                        Case{2, 9, 20, 5000, by_columns, by_rows, by_rows, Addend::per_column},
                        Case{1, 3, 700, 40, by_rows, by_rows, by_rows, Addend::per_column},
                        Case{1, 300, 90, 1100, by_rows, by_columns, by_rows, Addend::none},
                        Case{1, 1, 1, 5003, by_rows, by_columns, by_rows, Addend::itself},
                        Case{1, 1, 700, 300, by_rows, by_columns, by_rows, Addend::per_column},
                        Case{1, 1, 1, 500000, by_rows, by_rows, by_rows, Addend::none},
                        Case{200, 5, 6, 7, by_rows, by_rows, by_rows, Addend::none}}) {
    CHECK(test::same_bits_on_any_threads([&] { return checked_product<TestType>(c, rounded); }));
  }
}

TEST_CASE("gemm repeats an operand along a batch axis of stride 0", "[gemm]") {
  const float a[] = {1, 2}, b[] = {3, 5, 7};
  std::vector<float> result(6);
  gemm<float>({1, 1, 1, {result.data(), 1, 1}, {a, 1, 1}, {b, 1, 1}}, {{2, 3}, {1, 0}, {0, 1}, {3, 1}});
  CHECK(result == std::vector<float>{3, 5, 7, 6, 10, 14});
}

TEST_CASE("gemm_serial takes 16-bit operands to float sums", "[gemm]") {
  const bf16 a[] = {bf16(256), bf16(1)};
  const f16 b[] = {f16(1), f16(1)};
  float result = 0;
  GemmWorkspace<float> workspace;
  gemm_serial<float>({1, 1, 2, {&result, 1, 1}, {a, 2, 1}, {b, 1, 1}}, workspace);
  CHECK(result == 257);
}

}  // namespace weft::gemm_test
