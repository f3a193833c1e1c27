#include <thread>

#include "gpu/layer_checks.hpp"
#include "support/catch.hpp"
#include "weft/ops/attention.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/linear.hpp"

namespace weft::gpu_products_test {

using namespace layer_checks;
using test::values;
using test::Values;
using X = DynTensor<float>;
using In = const Inputs<float>&;

constexpr Device gpu = Device::cuda();
constexpr double float_error = 1e-5;

template <class T>
DynTensor<T> dense_layer(const Inputs<T>& x) {
  return linear(x[0], x[1], x[2]);
}
template <class T>
DynTensor<T> conv_layer(const Inputs<T>& x) {
  return conv2d(x[0], x[1], x[2], {.padding = same_padding});
}
template <class T>
DynTensor<T> attention_layer(const Inputs<T>& x) {
  return scaled_dot_product_attention(x[0], x[1], x[2], x[3], {.dropout_p = 0.25, .is_causal = true});
}

template <class T>
void check_layers(double tolerance) {
  CHECK(agrees<T>(dense_layer<T>, {{3, 37, 21}, {19, 21}, {19}}, tolerance));
  CHECK(agrees<T>(conv_layer<T>, {{3, 5, 6, 7}, {9, 5, 3, 2}, {9}}, tolerance));
  CHECK(agrees<T>(attention_layer<T>, {{2, 70, 5}, {2, 300, 5}, {2, 300, 3}, {70, 300}}, tolerance));
}

TEST_CASE("layers on a GPU agree with the CPU, and attention drops the same weights", "[gpu]") {
  const MathScope exact;
  check_layers<float>(float_error);
  check_layers<bf16>(0x1p-6);
}

TEST_CASE("layers under Autocast on a GPU agree with the CPU to the narrow type's precision", "[gpu]") {
  {
    const Autocast<bf16> mixed;
    check_layers<float>(0x1p-6);
  }
  const Autocast<f16> mixed;
  check_layers<float>(0x1p-9);
}

TEST_CASE("Autocast on a GPU rounds the factors, but not a bias or a matrix product's sums", "[gpu]") {
  const OnDevice there(gpu);
  {
    const Autocast<bf16> mixed;
    CHECK(values(linear(full({1, 3}, 257.F), ones({1, 3}), full({1}, 257.F))) == Values{3 * 256 + 257});
    CHECK(dot(ones({259}), ones({259})).item() == 259);
    CHECK(conv1d(full({1, 2, 1}, 257.F), ones({1, 2, 1}), full({1}, 257.F)).item() == 2 * 256 + 257);
  }
  CHECK(dot(full({2}, 2049.F), ones({2})).item() == 4098);
  const Autocast<f16> mixed;
  CHECK(dot(full({2}, 257.F), ones({2})).item() == 514);
  CHECK(dot(full({2}, 2049.F), ones({2})).item() == 4096);
  CHECK(dot(full({2}, 60000.F), ones({2})).item() == 120000);
}

TEST_CASE("a GPU multiplies operands and results that cuBLAS cannot address", "[gpu]") {
  const Function<float> gaps = [](In x) -> X { return matmul(slice(x[0], 1, 0, 9, 2), slice(x[1], 1, 1, 8, 3)); };
  const Function<float> repeats = [](In x) -> X { return matmul(expand(x[0], {4, 6, 5}), expand(x[1], {4, 5, 3})); };
  const Function<float> batch_last = [](In x) -> X { return einsum("aibj,bjak->ikba", x[0], x[1]); };
  CHECK(agrees(gaps, {{4, 9}, {5, 8}}, float_error));
  CHECK(agrees(repeats, {{1, 5}, {4, 5, 1}}, float_error));
  CHECK(agrees(batch_last, {{2, 3, 4, 5}, {4, 5, 2, 6}}, float_error));
}

TEST_CASE("a sum of nothing on a GPU gives the bias, and gradients of zero", "[gpu]") {
  CHECK(agrees<float>(dense_layer<float>, {{3, 0}, {4, 0}, {4}}, float_error));
  CHECK(agrees<float>(dense_layer<float>, {{0, 2}, {4, 2}, {4}}, float_error));
  CHECK(agrees<float>(conv_layer<float>, {{2, 0, 3, 3}, {4, 0, 3, 3}, {4}}, float_error));
  CHECK(agrees<float>(conv_layer<float>, {{0, 2, 3, 3}, {4, 2, 3, 3}, {4}}, float_error));
  CHECK(agrees<float>(attention_layer<float>, {{2, 3, 5}, {2, 0, 5}, {2, 0, 3}, {3, 0}}, float_error));
}

TEST_CASE("integer products on a GPU wrap around", "[gpu]") {
  const OnDevice there(gpu);
  const auto rows = tensor<i32>({1 << 30, -3, 5, 7, 1, 0}, {2, 3}), columns = tensor<i32>({4, 2, 1, -1, 2, 3}, {3, 2});
  CHECK(values(matmul(rows, columns)) == Values{7, -2147483648.0 + 18, 29, 13});
  CHECK(dot(full<u8>({3}, 200), full<u8>({3}, 2)).item() == 1200 % 256);
  CHECK(dot(full<i64>({0}, 1), full<i64>({0}, 1)).item() == 0);
}

TEST_CASE("a GPU convolves views that start anywhere, with any algorithm that the settings allow", "[gpu]") {
  const Function<float> offset = [](In x) -> X { return conv1d(slice(x[0], 0, 1, 3), x[1], {.groups = 3}); };
  {
    const MathScope repeatable({.tf32_convolution = false, .deterministic_convolution = true});
    CHECK(agrees(offset, {{3, 3, 7}, {6, 1, 2}}, float_error));
  }
  const MathScope fast({.tf32_matmul = true});
  check_layers<float>(0x1p-9);
}

TEST_CASE("second derivatives of attention on a GPU drop the weights that the forward pass did", "[gpu]") {
  const Function<float> slope = [](In x) -> X {
    const X y = scaled_dot_product_attention(x[0], x[1], x[1], {.dropout_p = 0.5, .is_causal = true});
    return grad(sum(y * y), x[0], {.create_graph = true});
  };
  CHECK(agrees(slope, {{2, 67, 3}, {2, 9, 3}}, 1e-4));
}

TEST_CASE("each thread can use cuBLAS and cuDNN", "[gpu]") {
  float got[2] = {};
  const auto work = [&](int thread) {
    const OnDevice there(gpu);
    got[thread] = dot(ones({5}), ones({5})).item() + conv1d(ones({1, 2, 3}), ones({1, 2, 3})).item();
  };
  std::thread other(work, 1);
  work(0);
  other.join();
  CHECK(Values{got[0], got[1]} == Values{11, 11});
}

}  // namespace weft::gpu_products_test
