#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "support/catch.hpp"
#include "weft/cpu/norm/batch_norm.hpp"
#include "weft/cpu/norm/group_norm.hpp"
#include "weft/cpu/norm/layer_norm.hpp"
#include "weft/cpu/norm/softmax.hpp"

namespace weft::norm_kernel_test {

using namespace detail::kernels::norms;
using detail::Moments;
using detail::NormSizes;
using detail::RowNorm;
using Values = std::vector<double>;

constexpr double eps = 1e-5;

enum class Kind { group, batch, fixed_batch, layer, rms };

/// All values are in contiguous order. A layer norm has one position, and its channels are its columns.
struct Problem {
  Kind kind;
  NormSizes sizes;
  Index groups = 1;
  Values x{}, grad{}, weight{}, bias{};

  Index channel_of(Index i) const { return i / sizes.positions % sizes.channels; }
  bool spans_batch() const { return kind == Kind::batch || kind == Kind::fixed_batch; }
  Index sets() const { return spans_batch() ? sizes.channels : sizes.samples * groups; }
  Index set_of(Index i) const { return spans_batch() ? channel_of(i) : i / (sizes.numel() / sets()); }
};

/// The output, then the gradients of the input, the weight and the bias.
using Results = std::array<Values, 4>;

/// Normal values that T holds exactly.
template <class T>
Values random_values(Index count, double mean, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal(mean);
  Values values(count);
  for (double& value : values) value = static_cast<detail::Compute<T>>(static_cast<T>(normal(random)));
  return values;
}

template <class T>
Problem random_problem(Kind kind, NormSizes sizes, Index groups, double mean) {
  return {kind,
          sizes,
          groups,
          random_values<T>(sizes.numel(), mean, 1),
          random_values<T>(sizes.numel(), 0, 2),
          random_values<T>(sizes.channels, 1, 3),
          random_values<T>(sizes.channels, 0, 4)};
}

Moments fixed_moments(const Problem& p, Index channel) { return {p.x[0] + 0.01 * static_cast<double>(channel), 2}; }

Results by_plain_loops(const Problem& p) {
  const Index count = p.sizes.numel();
  const auto set_means = [&](auto term) {
    std::vector<long double> sums(p.sets());
    for (Index i = 0; i < count; ++i) sums[p.set_of(i)] += term(i);
    for (auto& sum : sums) sum = sum * p.sets() / count;
    return Values(sums.begin(), sums.end());
  };
  Values mean = set_means([&](Index i) { return p.kind == Kind::rms ? 0 : p.x[i]; });
  Values variance = set_means([&](Index i) { return std::pow(p.x[i] - mean[p.set_of(i)], 2); });
  const bool fixed = p.kind == Kind::fixed_batch;
  for (Index set = 0; fixed && set < p.sets(); ++set) {
    mean[set] = fixed_moments(p, set).mean;
    variance[set] = fixed_moments(p, set).variance;
  }
  const auto deviation = [&](Index i) { return std::sqrt(variance[p.set_of(i)] + eps); };
  const auto standard = [&](Index i) { return (p.x[i] - mean[p.set_of(i)]) / deviation(i); };
  const auto weight = [&](Index i) { return p.weight.empty() ? 1 : p.weight[p.channel_of(i)]; };
  const Values level = set_means([&](Index i) { return fixed || p.kind == Kind::rms ? 0 : p.grad[i] * weight(i); });
  const Values slope = set_means([&](Index i) { return fixed ? 0 : p.grad[i] * weight(i) * standard(i); });

  Results results{Values(count), Values(count), Values(p.sizes.channels), Values(p.sizes.channels)};
  for (Index i = 0; i < count; ++i) {
    const Index set = p.set_of(i), channel = p.channel_of(i);
    const double z = standard(i);
    results[0][i] = z * weight(i) + (p.bias.empty() ? 0 : p.bias[channel]);
    results[1][i] = (p.grad[i] * weight(i) - level[set] - z * slope[set]) / deviation(i);
    results[2][channel] += p.grad[i] * z;
    results[3][channel] += p.grad[i];
  }
  return results;
}

/// Elements of T in one layout, allocated as a tensor's would be.
template <class T>
class Stored {
 public:
  Stored(const Values& values, NormSizes sizes, bool is_channels_last)
      : sizes_(sizes), is_channels_last_(is_channels_last), count_(std::ssize(values)), elements_(count_) {
    for (Index i = 0; i < count_; ++i) elements_[place(i)] = static_cast<T>(values[i]);
  }
  explicit Stored(const Values& values) : Stored(values, {}, false) {}

  T* data() const { return count_ == 0 ? nullptr : elements_.data(); }
  Values values() const {
    Values result(count_);
    for (Index i = 0; i < count_; ++i) result[i] = static_cast<detail::Compute<T>>(elements_[place(i)]);
    return result;
  }

 private:
  Index place(Index i) const {
    if (!is_channels_last_) return i;
    const Index within = i % (sizes_.channels * sizes_.positions);
    return i - within + within % sizes_.positions * sizes_.channels + within / sizes_.positions;
  }

  NormSizes sizes_;
  bool is_channels_last_;
  Index count_;
  detail::Scratch<T> elements_;
};

Values unwritten(Index count) { return Values(count, std::numeric_limits<double>::quiet_NaN()); }

template <class T>
Results by_kernels(const Problem& p, bool input_last, bool grad_last) {
  const auto& forward =
      input_last ? tile_kernels<T, channels_last, no_gradient> : tile_kernels<T, contiguous, no_gradient>;
  const TileKernels<T> pairs[2][2] = {
      {tile_kernels<T, contiguous, contiguous>, tile_kernels<T, contiguous, channels_last>},
      {tile_kernels<T, channels_last, contiguous>, tile_kernels<T, channels_last, channels_last>}};
  const Stored<T> x(p.x, p.sizes, input_last), grad(p.grad, p.sizes, grad_last);
  const Stored<detail::Compute<T>> weight(p.weight), bias(p.bias);
  const Stored<T> y(unwritten(p.sizes.numel()), p.sizes, input_last),
      dx(unwritten(p.sizes.numel()), p.sizes, input_last);
  const Stored<detail::Compute<T>> dweight(unwritten(p.sizes.channels)), dbias(unwritten(p.sizes.channels));
  std::vector<Moments> moments(p.sets());
  const bool fixed = p.kind == Kind::fixed_batch;
  for (Index set = 0; fixed && set < p.sets(); ++set) moments[set] = fixed_moments(p, set);

  const NormForward<T> there{x.data(), weight.data(), bias.data(), eps, y.data(), moments.data()};
  const NormBackward<T> back{grad.data(),    x.data(),  weight.data(),  eps,
                             moments.data(), dx.data(), dweight.data(), dbias.data()};
  if (p.kind == Kind::group) {
    group_norm_forward(forward, p.sizes, p.groups, there);
    group_norm_backward(pairs[input_last][grad_last], p.sizes, p.groups, back);
  } else if (p.spans_batch()) {
    batch_norm_forward(forward, p.sizes, fixed, there);
    batch_norm_backward(pairs[input_last][grad_last], p.sizes, fixed, back);
  } else {
    const RowNorm norm{p.sizes.samples, p.sizes.channels, p.kind == Kind::layer};
    layer_norm_forward(norm, there);
    layer_norm_backward(norm, back);
  }
  return {y.values(), dx.values(), dweight.values(), dbias.values()};
}

/// The largest difference over the largest expected value. It is infinite if any difference is NaN.
double relative_error(const Values& got, const Values& want) {
  double difference = 0, size = std::numeric_limits<double>::min();
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (std::isnan(got[i] - want[i])) return std::numeric_limits<double>::infinity();
    difference = std::max(difference, std::abs(got[i] - want[i]));
    size = std::max(size, std::abs(want[i]));
  }
  return difference / size;
}

/// For the 16-bit types, this is the one rounding of the result.
template <class T>
constexpr double tolerance = std::same_as<T, double>  ? 1e-10
                             : std::same_as<T, float> ? 1e-5
                             : std::same_as<T, f16>   ? 5e-4
                                                      : 4e-3;

int layout_pairs(const Problem& p) { return p.kind == Kind::layer || p.kind == Kind::rms ? 1 : 4; }

template <class T>
void check_problem(const Problem& p) {
  const Results want = by_plain_loops(p);
  for (int pair = 0; pair < layout_pairs(p); ++pair) {
    const Results got = by_kernels<T>(p, pair / 2 == 1, pair % 2 == 1);
    for (int result = 0; result < 4; ++result) {
      CAPTURE(p.kind, p.sizes.samples, p.sizes.channels, p.sizes.positions, p.groups, pair, result);
      CHECK(relative_error(got[result], want[result]) <= tolerance<T>);
    }
  }
}

struct Case {
  NormSizes sizes;
  Index groups;
};
// Around the vector width, and past the limits of a tile and of a block of samples.
constexpr Case awkward_cases[] = {{{2, 4, 15}, 2},     {{3, 16, 16}, 4},   {{2, 33, 17}, 3},   {{70, 12, 1}, 2},
                                  {{37, 6, 3}, 1},     {{5, 1, 33}, 1},    {{2, 128, 49}, 32}, {{1, 6, 4500}, 2},
                                  {{2, 1050, 7}, 210}, {{2, 20, 700}, 20}, {{2, 98, 300}, 7}};

TEMPLATE_TEST_CASE("norm kernels match plain loops for every layout pair at awkward sizes", "[norm]", float, double,
                   bf16, f16) {
  for (const auto& [sizes, groups] : awkward_cases) {
    for (const Kind kind : {Kind::group, Kind::batch, Kind::fixed_batch})
      check_problem<TestType>(random_problem<TestType>(kind, sizes, groups, 3));
  }
  for (const NormSizes sizes : {NormSizes{5, 7, 1}, {40, 16, 1}, {3, 33, 1}, {2, 2500, 1}}) {
    for (const Kind kind : {Kind::layer, Kind::rms})
      check_problem<TestType>(random_problem<TestType>(kind, sizes, 1, 3));
  }
}

std::vector<Problem> one_of_each_kind(double mean) {
  return {random_problem<float>(Kind::group, {3, 24, 1100}, 6, mean),
          random_problem<float>(Kind::batch, {9, 20, 500}, 1, mean),
          random_problem<float>(Kind::layer, {300, 200, 1}, 1, mean),
          random_problem<float>(Kind::layer, {2, 40000, 1}, 1, mean)};
}

TEST_CASE("norm kernels keep five digits when the mean is 10^4 times the spread or more", "[norm]") {
  for (const double mean : {1e4, -1e6}) {
    for (const Problem& problem : one_of_each_kind(mean)) check_problem<float>(problem);
  }
}

TEST_CASE("norm kernels keep five digits when the elements that they guess the mean from are outliers", "[norm]") {
  Problem group = random_problem<float>(Kind::group, {1, 1, 80000}, 1, 1e4);
  for (const Index probed : {10000, 30000, 50000, 70000}) group.x[probed] = 13000;
  check_problem<float>(group);
  Problem layer = random_problem<float>(Kind::layer, {1, 80000, 1}, 1, 1e4);
  layer.x[0] = 13000;
  check_problem<float>(layer);
}

TEST_CASE("norm kernels work without a weight or a bias", "[norm]") {
  for (const Kind kind : {Kind::group, Kind::batch, Kind::layer}) {
    Problem problem = random_problem<float>(kind, {5, 18, kind == Kind::layer ? 1 : 9}, 1, 0);
    problem.bias.clear();
    check_problem<float>(problem);
    problem.weight.clear();
    check_problem<float>(problem);
  }
}

TEST_CASE("group_norm kernels are right on tensors so large that they write past the cache", "[norm]") {
  check_problem<float>(random_problem<float>(Kind::group, {1, 48, 60000}, 4, 1e4));
  // Here a gradient in the other layout waits in a buffer, and not in the output.
  check_problem<bf16>(random_problem<bf16>(Kind::group, {3, 32, 44800}, 4, 1));
}

TEST_CASE("norm kernels give the parameters' gradients alone, for layouts that differ", "[norm]") {
  for (const Kind kind : {Kind::group, Kind::batch}) {
    const Problem p = random_problem<float>(kind, {3, 36, 50}, 4, 3);
    const Stored<float> x(p.x, p.sizes, false), grad(p.grad, p.sizes, true), y(p.x), dweight(p.bias), dbias(p.bias);
    std::vector<Moments> moments(p.sets());
    const NormForward<float> there{x.data(), nullptr, nullptr, eps, y.data(), moments.data()};
    const NormBackward<float> back{grad.data(),    x.data(), nullptr,        eps,
                                   moments.data(), nullptr,  dweight.data(), dbias.data()};
    if (kind == Kind::group) {
      group_norm_forward(tile_kernels<float, contiguous, no_gradient>, p.sizes, p.groups, there);
      group_norm_backward(tile_kernels<float, contiguous, channels_last>, p.sizes, p.groups, back);
    } else {
      batch_norm_forward(tile_kernels<float, contiguous, no_gradient>, p.sizes, false, there);
      batch_norm_backward(tile_kernels<float, contiguous, channels_last>, p.sizes, false, back);
    }
    const Results want = by_plain_loops(p);
    CHECK(relative_error(dweight.values(), want[2]) <= tolerance<float>);
    CHECK(relative_error(dbias.values(), want[3]) <= tolerance<float>);
  }
}

TEST_CASE("norm kernels give the same bits on 1, 2, 3 and 7 threads", "[norm]") {
  std::vector<Problem> problems = one_of_each_kind(1);
  problems.push_back(random_problem<float>(Kind::group, {1, 40, 7000}, 2, 1));
  problems.push_back(random_problem<float>(Kind::group, {200, 64, 5}, 8, 1));
  const int original = get_num_threads();
  for (const Problem& problem : problems) {
    for (int pair = 0; pair < layout_pairs(problem); ++pair) {
      Results first;
      for (const int threads : {1, 2, 3, 7}) {
        set_num_threads(threads);
        const Results results = by_kernels<float>(problem, pair / 2 == 1, pair % 2 == 1);
        if (threads == 1) first = results;
        CAPTURE(problem.kind, pair, threads);
        CHECK((results == first));
      }
    }
  }
  set_num_threads(original);
}

TEST_CASE("a NaN spoils its own group and no other", "[norm]") {
  Problem problem = random_problem<float>(Kind::group, {2, 6, 19}, 3, 0);
  problem.x[40] = std::numeric_limits<double>::quiet_NaN();
  for (int pair = 0; pair < 4; ++pair) {
    const Results got = by_kernels<float>(problem, pair / 2 == 1, pair % 2 == 1);
    for (Index i = 0; i < problem.sizes.numel(); ++i) {
      CHECK(std::isnan(got[0][i]) == (problem.set_of(i) == 1));
      CHECK(std::isnan(got[1][i]) == (problem.set_of(i) == 1));
    }
  }
}

template <bool logarithmic, class T>
void check_softmax(SoftmaxSizes sizes) {
  const Index count = sizes.outer * sizes.length * sizes.inner;
  const Values x = random_values<T>(count, 200, 1), grad = random_values<T>(count, 0, 2);
  const Stored<T> input(x), upstream(grad), output(unwritten(count)), grad_input(unwritten(count));
  softmax_forward<logarithmic>(sizes, input.data(), output.data());
  softmax_backward<logarithmic>(sizes, upstream.data(), output.data(), grad_input.data());

  const Values y = output.values();
  const auto line = [&](Index i) { return i / (sizes.length * sizes.inner) * sizes.inner + i % sizes.inner; };
  Values totals(sizes.outer * sizes.inner), grad_totals = totals, want(count), want_grad(count);
  for (Index i = 0; i < count; ++i) {
    totals[line(i)] += std::exp(x[i]);
    grad_totals[line(i)] += logarithmic ? grad[i] : grad[i] * y[i];
  }
  for (Index i = 0; i < count; ++i) {
    const double share = std::exp(x[i]) / totals[line(i)], total = grad_totals[line(i)];
    want[i] = logarithmic ? std::log(share) : share;
    want_grad[i] = logarithmic ? grad[i] - std::exp(y[i]) * total : y[i] * (grad[i] - total);
  }
  CAPTURE(logarithmic, sizes.outer, sizes.length, sizes.inner);
  CHECK(relative_error(y, want) <= tolerance<T>);
  CHECK(relative_error(grad_input.values(), want_grad) <= tolerance<T>);
}

TEMPLATE_TEST_CASE("softmax kernels match plain loops along any axis, on values whose exponentials overflow",
                   "[softmax]", float, bf16) {
  for (const SoftmaxSizes sizes :
       {SoftmaxSizes{3, 1, 1}, {4, 15, 1}, {300, 32, 1}, {2, 5000, 1}, {2, 5, 3}, {3, 300, 37}, {2, 7, 530}}) {
    check_softmax<false, TestType>(sizes);
    check_softmax<true, TestType>(sizes);
  }
}

}  // namespace weft::norm_kernel_test
