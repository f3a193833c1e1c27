#include <limits>
#include <string_view>
#include <weft/weft.hpp>

#include "support/catch.hpp"
#include "support/on_both_devices.hpp"

namespace weft::test::gpu_pointwise {

constexpr double infinity = std::numeric_limits<double>::infinity(), nan = std::numeric_limits<double>::quiet_NaN();

template <class T>
Tensor<T> special_values() {
  return cast<T>(tensor<double>({0.0, -0.0, 1, -1, 0.5, -2.5, 3, 1e-3, 20, -30, infinity, -infinity, nan}));
}

/// Each of the special values against each other.
template <class T>
std::string difference_on_special_pairs(const auto& f) {
  const Tensor<T> x = special_values<T>();
  return difference_on_gpu(sizeof(T) == 4 ? 2e-6 : 1e-14, f, reshape(x, {x.numel(), 1}), x);
}

TEMPLATE_TEST_CASE("a GPU gives the CPU's NaNs, infinities and signed zeros", "[gpu][pointwise]", float, double) {
  using X = Tensor<TestType>;
  using Unary = X (*)(const X&);
  const Unary unary[] = {[](const X& x) { return -x; },       [](const X& x) { return relu(x); },
                         [](const X& x) { return sqrt(x); },  [](const X& x) { return log1p(x); },
                         [](const X& x) { return expm1(x); }, [](const X& x) { return sigmoid(x); },
                         [](const X& x) { return tanh(x); },  [](const X& x) { return round(x); },
                         [](const X& x) { return ceil(x); },  [](const X& x) { return pow(x, -3); }};
  for (const Unary& f : unary) {
    CAPTURE(&f - unary);
    CHECK(difference_on_gpu(2e-6, f, special_values<TestType>()) == "none");
  }
  CHECK(difference_on_special_pairs<TestType>([](const X& a, const X& b) { return a / b; }) == "none");
  CHECK(difference_on_special_pairs<TestType>([](const X& a, const X& b) { return maximum(a, b); }) == "none");
  CHECK(difference_on_special_pairs<TestType>([](const X& a, const X& b) { return remainder(a, b); }) == "none");
  CHECK(difference_on_special_pairs<TestType>([](const X& a, const X& b) { return a <= b; }) == "none");
}

TEMPLATE_TEST_CASE("integers wrap and divide on a GPU as on the CPU", "[gpu][pointwise]", i64, i32, u8) {
  using X = Tensor<TestType>;
  using Limits = std::numeric_limits<TestType>;
  const X b = tensor<TestType>({1, 2, 7, 100, static_cast<TestType>(-1), static_cast<TestType>(-3), Limits::max()});
  const X a = tensor<TestType>({0, 5, 99, static_cast<TestType>(-7), Limits::min(), Limits::max()}, {6, 1});
  CHECK(difference_on_gpu(
            0, [](const X& x, const X& y) { return floor_divide(x, y); }, a, b) == "none");
  CHECK(difference_on_gpu(
            0, [](const X& x, const X& y) { return remainder(x, y); }, a, b) == "none");
  CHECK(difference_on_gpu(
            0, [](const X& x, const X& y) { return where(x < y, ~x, abs(x * y)); }, a, b) == "none");
}

TEST_CASE("an integer division by zero on a GPU throws from the next synchronisation", "[gpu][pointwise]") {
  const auto a = to_gpu(tensor<i64>({4, 5})), b = to_gpu(tensor<i64>({2, 0}));
  CHECK(waits_in([&] { floor_divide(a, b); }) == 0);
  CHECK(fails_naming("floor_divide: 'b' holds a 0", [] { synchronize(Device::cuda()); }));
  CHECK(fails_naming("floor_divide: 'b' holds a 0", [&] { floor_divide(a, 0); }));
}

template <class... To>
void check_casts(const auto& x) {
  const std::string differences[] = {difference_from_cpu(cast<To>(to_gpu(x)), cast<To>(x))...};
  for (const std::string& difference : differences) CHECK(difference == "none");
}

TEST_CASE("casts on a GPU round as on the CPU", "[gpu][pointwise]") {
  const auto reals = tensor<double>({-0.0, 0.99, 1.00390625, 1.01171875, 2.5, 127.9, 6e-8, 1e-40, 255});
  check_casts<float, bf16, f16, i64, u8, bool>(reals);
  check_casts<double, bf16, f16, i32, bool>(cast<float>(reals));
  check_casts<float, f16, bool>(special_values<bf16>());
  check_casts<double>(special_values<f16>());
  // Rounded to double first, the last would round down to float.
  check_casts<float, double, i32, u8, bool>(tensor<i64>({0, -1, 256, (1LL << 32) + 5, (1LL << 60) + (1LL << 36) + 1}));
  check_casts<i64, f16>(tensor<i32>({-5, 70000}));
  check_casts<bf16, i64>(tensor<bool>({true, false, true}));
}

TEMPLATE_TEST_CASE("pointwise ops on a GPU take any length, alignment and stride", "[gpu][pointwise]", float, bf16,
                   double, u8) {
  const auto source = cast<TestType>(randint<i32>(100, {4200}));
  for (const Index length : {0, 1, 7, 8, 9, 33, 2051}) {
    for (const Index start : {0, 1, 4}) {
      for (const Index step : {1, 2}) {
        CAPTURE(length, start, step);
        const auto add_in_place = [&](const Tensor<TestType>& x) {
          Tensor<TestType> target = clone(x);
          const auto part = slice(target, 0, start, start + length * step, step);
          part += slice(x, 0, 16, 16 + length);
          return target;
        };
        CHECK(difference_on_gpu(0, add_in_place, source) == "none");
      }
    }
  }
}

TEST_CASE("pointwise ops on a GPU mix layouts and broadcast", "[gpu][pointwise]") {
  const auto f = [](const auto& x, const auto& last, const auto& bias) { return (x + last) * bias; };
  for (const Shape& shape : {Shape{2, 3, 5, 7}, Shape{2, 19, 3, 11}, Shape{1, 16, 1, 8}}) {
    CAPTURE(to_string(shape));
    CHECK(difference_on_gpu(0, f, randn(shape), randn<float, channels_last>(shape), randn({shape[1], 1, 1})) == "none");
  }
}

TEMPLATE_TEST_CASE("a GPU changes layout at any size", "[gpu][copy]", u8, bf16, float, double) {
  for (const Shape& shape : {Shape{2, 3, 5, 7}, Shape{3, 16, 4, 4}, Shape{2, 70, 9, 15}, Shape{0, 20, 5, 5}}) {
    CAPTURE(to_string(shape));
    const auto x = cast<TestType>(randint<i32>(256, shape));
    const auto last = to_layout<channels_last>(to_gpu(x));
    CHECK(difference_from_cpu(last, to_layout<channels_last>(x)) == "none");
    CHECK(difference_from_cpu(to_layout<contiguous>(last), x) == "none");
    const auto fill_part = [](const Tensor<TestType>& t) {
      Tensor<TestType> copy = clone(t);
      slice(copy, 3, 1, 4).fill_(7);
      return copy;
    };
    CHECK(difference_on_gpu(0, fill_part, x) == "none");
  }
}

/// Keeps `count` values in use at once.
struct Hoard {
  static constexpr std::string_view name = "hoard";
  int count;

  template <class V>
  V forward(const V& x) const {
    V powers[24] = {x};
    for (int k = 1; k < count; ++k) powers[k] = powers[k - 1] * x;
    V total = 0;
    for (int k = count - 1; k >= 0; --k) total += powers[k];
    return total;
  }
};

struct Iterate {
  static constexpr std::string_view name = "iterate";
  int count;

  auto forward(auto x) const {
    for (int k = 0; k < count; ++k) x = tanh(x);
    return x;
  }
};

struct ReadsLanes {
  static constexpr std::string_view name = "reads_lanes";
  static constexpr bool runs_on_gpu = false;

  static auto forward(const auto& x) { return any_lane(x < 0) ? abs(x) : x; }
};

struct TakesVectors {
  static constexpr std::string_view name = "takes_vectors";

  template <class T, int N>
  static auto forward(detail::kernels::Vec<T, N> x) {
    return -x;
  }
};

TEST_CASE("a user's rule runs on a GPU, or says by name why it cannot", "[gpu][pointwise]") {
  const auto x = rand({37}), there = to_gpu(x);
  for (const int count : {1, 5, 6, 7, 8, 17}) {
    CAPTURE(count);
    CHECK(difference_from_cpu(elementwise(Hoard{count}, there), elementwise(Hoard{count}, x), 1e-6) == "none");
  }
  CHECK(difference_from_cpu(elementwise(Iterate{0}, there), x) == "none");
  CHECK(difference_from_cpu(elementwise(Iterate{128}, there), elementwise(Iterate{128}, x), 1e-5) == "none");
  CHECK(fails_naming("hoard: its formula has more than 16 values", [&] { elementwise(Hoard{18}, there); }));
  CHECK(fails_naming("iterate: its formula has more than 128 steps", [&] { elementwise(Iterate{129}, there); }));
  CHECK(fails_naming("iterate: its formula has more than 128 steps", [&] { elementwise(Iterate{999}, there); }));
  CHECK(values(elementwise(ReadsLanes{}, elementwise(TakesVectors{}, x))) == values(x));
  CHECK(fails_naming("reads_lanes: its formula cannot run on cuda:0", [&] { elementwise(ReadsLanes{}, there); }));
  CHECK(fails_naming("takes_vectors: its formula cannot run on cuda:0", [&] { elementwise(TakesVectors{}, there); }));
}

TEST_CASE("numbers join tensors on a GPU without a wait, and other devices' tensors do not", "[gpu][pointwise]") {
  const auto x = randn({5}), there = to_gpu(x);
  const auto f = [](const Tensor<float>& t) { return where(t > 0, 2 / t, clamp(t, -0.5, 0.5)); };
  CHECK(waits_in([&] { f(there); }) == 0);
  CHECK(difference_on_gpu(0, f, x) == "none");
  CHECK(fails_naming("add_: got tensors on cuda:0 and on cpu", [&] { there += x; }));
  CHECK(fails_naming("mul: got tensors on cpu and on cuda:0", [&] { x *= there; }));
}

}  // namespace weft::test::gpu_pointwise
