#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <vector>

#include "weft/core/element.hpp"
#include "weft/cpu/thread_pool.hpp"

namespace weft::test {

/// Seeded inputs for tests of kernels, which have no tensors.
class KernelData {
 public:
  explicit KernelData(std::uint64_t seed) : state_(seed) {}

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[next() % choices.size()];
  }

  /// Uniform in [-1, 1).
  template <class T>
  std::vector<T> values(Index count) {
    std::vector<T> result(count);
    for (T& value : result) value = static_cast<T>(next() / 2147483648.0 - 1);
    return result;
  }

 private:
  std::uint32_t next() {
    state_ = state_ * 6364136223846793005U + 1442695040888963407U;
    return static_cast<std::uint32_t>(state_ >> 32);
  }

  std::uint64_t state_;
};

/// Like a tensor's data, this is not null even if there are no elements.
template <class Vector>
auto* data_of(Vector& values) {
  static typename Vector::value_type none;
  return values.empty() ? &none : values.data();
}

/// An operand's value as a kernel takes it.
template <class T>
double as_factor(T value, bool rounded) {
  return rounded ? static_cast<double>(bf16(value)) : static_cast<double>(value);
}

/// How many sums of `terms` products are further off than summing in Compute<T> and rounding once to T explains.
/// `allowance` is a further error, relative to the largest sum.
template <class T>
Index count_wrong_sums(const std::vector<T>& got, const std::vector<double>& expected, Index terms,
                       double allowance = 0) {
  double largest = 0;
  for (const double sum : expected) largest = std::fmax(largest, std::abs(sum));
  const double summing = (std::is_same_v<T, f64> ? 1e-13 : 2e-6) * std::sqrt(static_cast<double>(terms + 1));
  const double rounding = std::is_same_v<T, bf16> ? 1.0 / 256 : std::is_same_v<T, f16> ? 1.0 / 2048 : 0;
  Index wrong = 0;
  for (std::size_t at = 0; at < expected.size(); ++at) {
    const bool close =
        std::abs(got[at] - expected[at]) <= summing + allowance * largest + rounding * std::abs(expected[at]);
    if (!close) ++wrong;
  }
  return wrong;
}

/// Whether `compute`, which returns a vector, gives the same bytes on 1, 2, 3, 7 and 64 threads.
template <class F>
bool same_bits_on_any_threads(const F& compute) {
  const int before = get_num_threads();
  set_num_threads(1);
  const auto serial = compute();
  bool same = true;
  for (const int threads : {2, 3, 7, 64}) {
    set_num_threads(threads);
    same = std::memcmp(compute().data(), serial.data(), serial.size() * sizeof serial[0]) == 0 && same;
  }
  set_num_threads(before);
  return same;
}

}  // namespace weft::test
