#include "weft/cpu/math.hpp"

#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

#include "support/catch.hpp"
#include "weft/cpu/load_store.hpp"

namespace weft::math_test {

namespace kernels = detail::kernels;
using kernels::Vec;

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T size : {T{0}, Limits::denorm_min(), Limits::min(), Limits::epsilon(), T{0.5}, T{1}, T{1.5}, T{2}, T{2.5},
                       T{3}, T(88.7), T(103.5), T(709.7), T{745}, 1 / Limits::epsilon() - T{0.5},
                       1 / Limits::epsilon() + 1, Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

/// The special values, random bit patterns, dense samples of ordinary ranges, and multiples of pi / 2.
template <class T>
std::vector<T> arguments(unsigned seed) {
  std::mt19937_64 random(seed);
  std::vector<T> values = special_values<T>();
  for (int i = 0; i < 20000; ++i) {
    values.push_back(__builtin_bit_cast(T, static_cast<kernels::SameWidthInt<T>>(random())));
    for (const T range : {T{1}, T{11}, T{110}})
      values.push_back(std::uniform_real_distribution<T>(-range, range)(random));
    values.push_back(static_cast<T>(3 * i * std::acos(0.0)));
  }
  return values;
}

/// The error in units in the last place. It is infinite for a wrong NaN, infinity or sign.
template <class T>
double ulps(T got, double exact) {
  constexpr double wrong = std::numeric_limits<double>::infinity();
  const T want = static_cast<T>(exact);
  if (std::isnan(want) || std::isnan(got)) return std::isnan(want) == std::isnan(got) ? 0 : wrong;
  if (std::signbit(want) != std::signbit(got)) return wrong;
  if (std::isinf(want) || std::isinf(got)) return want == got ? 0 : wrong;
  const double unit = std::ldexp(double{std::numeric_limits<T>::epsilon()}, want == 0 ? -2000 : std::ilogb(want));
  return std::abs(got - exact) / std::fmax(unit, double{std::numeric_limits<T>::denorm_min()});
}

template <class T>
void check_function(const char* name, double allowed, Vec<T> (*f)(Vec<T>, Vec<T>), double (*exact)(double, double)) {
  static const auto inputs = [] {
    std::vector<T> xs = arguments<T>(1), ys = arguments<T>(2);
    for (const T x : special_values<T>()) {
      for (const T y : special_values<T>()) {
        xs.push_back(x);
        ys.push_back(y);
      }
    }
    return std::pair{xs, ys};
  }();
  const auto& [xs, ys] = inputs;
  double worst = 0, worst_x = 0, worst_y = 0;
  const auto count = static_cast<Index>(xs.size());
  for (Index i = 0; i < count; i += Vec<T>::size) {
    const Vec<T> got = f(kernels::load(xs.data() + i, count - i), kernels::load(ys.data() + i, count - i));
    for (int lane = 0; lane < Vec<T>::size && i + lane < count; ++lane) {
      const double error = ulps(got[lane], exact(xs[i + lane], ys[i + lane]));
      if (error <= worst) continue;
      worst = error;
      worst_x = xs[i + lane];
      worst_y = ys[i + lane];
    }
  }
  CAPTURE(name, worst_x, worst_y);
  CHECK(worst <= allowed);
}

// A function's name cannot be passed to a template while it stands for a set of overloads.
#define CHECK_UNARY(f, allowed) \
  check_function<TestType>(     \
      #f, allowed, [](auto x, auto) { return f(x); }, [](double x, double) { return std::f(x); })
#define CHECK_BINARY(f, allowed) \
  check_function<TestType>(      \
      #f, allowed, [](auto x, auto y) { return f(x, y); }, [](double x, double y) { return std::f(x, y); })

TEMPLATE_TEST_CASE("vector rounding, signs and roots are exact", "[math]", float, double) {
  CHECK_UNARY(abs, 0);
  CHECK_UNARY(floor, 0);
  CHECK_UNARY(ceil, 0);
  CHECK_UNARY(trunc, 0);
  CHECK_UNARY(sqrt, 0.5);
  CHECK_BINARY(copysign, 0);
  CHECK_BINARY(fmod, 0);
  check_function<TestType>(
      "round", 0, [](auto x, auto) { return round(x); }, [](double x, double) { return std::nearbyint(x); });
}

TEMPLATE_TEST_CASE("vector functions are within a few units in the last place of the C library's", "[math]", float,
                   double) {
  CHECK_UNARY(exp, 1.5);
  CHECK_UNARY(expm1, 2);
  CHECK_UNARY(log, 1.5);
  CHECK_UNARY(log1p, 2);
  CHECK_UNARY(sin, 2);
  CHECK_UNARY(cos, 2);
  CHECK_UNARY(tanh, 4);
  CHECK_UNARY(erf, 3);
  CHECK_UNARY(erfc, 5);
  CHECK_BINARY(pow, 1);
  CHECK_UNARY(tan, 1);
  CHECK_UNARY(asin, 1);
  CHECK_UNARY(acos, 1);
  CHECK_UNARY(atan, 1);
  CHECK_UNARY(sinh, 1);
  CHECK_UNARY(cosh, 1);
  CHECK_BINARY(atan2, 1);
  check_function<TestType>(
      "sigmoid", 3, [](auto x, auto) { return sigmoid(x); },
      [](double x, double) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); });
}

#undef CHECK_UNARY
#undef CHECK_BINARY

TEST_CASE("the normal distribution function is within 3e-7, and keeps five digits far into its lower tail", "[math]") {
  double worst = 0, worst_share = 0;
  for (const float x : arguments<float>(1)) {
    const double got = normal_cdf(Vec<float>(x))[0], exact = std::erfc(-x / std::sqrt(2.0)) / 2;
    REQUIRE(std::isnan(got) == std::isnan(x));
    worst = std::fmax(worst, std::abs(got - exact));
    if (x > -6) worst_share = std::fmax(worst_share, std::abs(got / exact - 1));
  }
  CHECK(worst <= 3e-7);
  CHECK(worst_share <= 1e-5);
}

TEST_CASE("a vector is rounded to bf16 as each of its lanes would be, subnormal ones too", "[math]") {
  constexpr int width = Vec<float>::size;
  Index wrong = 0;
  for (const std::uint32_t low : {0U, 1U, 0x7FFFU, 0x8000U, 0x8001U, 0xFFFFU}) {
    for (std::uint32_t high = 0; high < 0x10000; high += width) {
      const auto x = kernels::reinterpret<float>((kernels::iota<std::uint32_t>() + high) << 16 | low);
      bf16 rounded[width];
      kernels::store(rounded, x);
      for (int lane = 0; lane < width; ++lane) wrong += rounded[lane].bits != bf16(x[lane]).bits ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("vector functions work on a single lane", "[math]") {
  const Vec<float, 1> x = 0.75F;
  CHECK(ulps(sqrt(x)[0], std::sqrt(0.75)) <= 0.5);
  CHECK(ulps(exp(x)[0], std::exp(0.75)) <= 1.5);
  CHECK(ulps(sin(x)[0], std::sin(0.75)) <= 2);
  CHECK(ulps(pow(x, x)[0], std::pow(0.75, 0.75)) <= 1);
}

TEST_CASE("the absolute value of an integer wraps at the most negative one", "[math]") {
  constexpr std::int32_t lowest = std::numeric_limits<std::int32_t>::min();
  CHECK(abs(Vec<std::int64_t>(-5))[1] == 5);
  CHECK(abs(Vec<std::int32_t>(lowest))[0] == lowest);
  CHECK(abs(Vec<std::uint8_t>(200))[3] == 200);
}

}  // namespace weft::math_test
