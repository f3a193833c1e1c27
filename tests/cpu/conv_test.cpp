#include "weft/cpu/conv.hpp"

#include <vector>

#include "support/catch.hpp"
#include "support/kernel_data.hpp"
#include "weft/cpu/bf16_kernels.hpp"
#include "weft/cpu/conv_weight_gradient.hpp"

namespace weft::conv_kernel_test {

using namespace detail::kernels;
using detail::Compute;
using detail::ConvAxis;
using detail::ConvShape;
using test::KernelData;

ConvAxis axis_of(Index input, Index kernel, Index stride = 1, Index padding = 0, Index dilation = 1) {
  return {input, (input + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1, kernel, stride, padding, dilation};
}

/// An (items, channels, positions) tensor in either layout.
struct Indexer {
  LayoutKind layout;
  Index channels, positions;

  Index operator()(Index item, Index channel, Index position) const {
    const bool last = layout == LayoutKind::channels_last;
    return item * channels * positions + (last ? position * channels + channel : channel * positions + position);
  }
};

/// The input pixel that a tap of an output pixel reads, or -1 in the padding.
Index pixel_under(const ConvShape& shape, Index output, Index tap) {
  Index pixel = 0, step = 1;
  for (int at = 2; at >= 0; --at) {
    const ConvAxis& axis = shape.axes[at];
    const Index position = output % axis.output * axis.stride - axis.padding + tap % axis.kernel * axis.dilation;
    if (position < 0 || position >= axis.input) return -1;
    pixel += position * step;
    step *= axis.input;
    output /= axis.output;
    tap /= axis.kernel;
  }
  return pixel;
}

/// The three passes on one shape. Bits 0, 1 and 2 of `layouts` make the input, weight and output channels-last.
template <class T>
class Passes {
 public:
  Passes(const ConvShape& shape, int layouts, bool rounded)
      : shape_(shape),
        rounded_(rounded),
        x_at_{LayoutKind(layouts & 1), shape.in_channels, shape.input_pixels()},
        w_at_{LayoutKind(layouts >> 1 & 1), shape.in_channels / shape.groups, shape.taps()},
        y_at_{LayoutKind(layouts >> 2 & 1), shape.out_channels, shape.output_pixels()} {
    KernelData data(3);
    x_ = dx_ = data.values<T>(shape.batch * x_at_.channels * x_at_.positions);
    w_ = dw_ = data.values<T>(shape.out_channels * w_at_.channels * w_at_.positions);
    dy_ = y_ = data.values<T>(shape.batch * y_at_.channels * y_at_.positions);
    bias_ = db_ = data.values<T>(shape.out_channels);
  }

  /// Returns all four results, end to end.
  std::vector<T> run() {
    const auto factor = [&](const std::vector<T>& values, const Indexer& at) {
      return ConvInput<Compute<T>>(values.data(), at.layout).rounded(rounded_ ? &autocast_kernels<bf16> : nullptr);
    };
    const auto x = factor(x_, x_at_), w = factor(w_, w_at_), dy = factor(dy_, y_at_);
    conv_forward<Compute<T>>(shape_, x, w, bias_.data(), {y_.data(), y_at_.layout});
    conv_input_gradient<Compute<T>>(shape_, dy, w, {}, {dx_.data(), x_at_.layout});
    conv_weight_gradient<Compute<T>>(shape_, x, dy, {dw_.data(), w_at_.layout}, db_.data());
    std::vector<T> all;
    for (const auto* result : {&y_, &dx_, &dw_, &db_}) all.insert(all.end(), result->begin(), result->end());
    return all;
  }

  void check_against_plain_loops() const {
    std::vector<double> y(y_.size()), dx(dx_.size()), dw(dw_.size()), db(db_.size());
    const Index outputs = shape_.out_channels / shape_.groups, pixels = shape_.batch * y_at_.positions;
    for (Index at = 0; at < pixels * shape_.out_channels; ++at) {
      const Index out = at / pixels, image = at % pixels / y_at_.positions, pixel = at % y_at_.positions;
      const Index y_index = y_at_(image, out, pixel);
      const double grad = test::as_factor(dy_[y_index], rounded_);
      y[y_index] = bias_[out];
      db[out] += grad;
      for (Index tap = 0; tap < shape_.taps(); ++tap) {
        const Index source = pixel_under(shape_, pixel, tap);
        for (Index in = 0; source >= 0 && in < w_at_.channels; ++in) {
          const Index x_index = x_at_(image, out / outputs * w_at_.channels + in, source);
          const Index w_index = w_at_(out, in, tap);
          const double x = test::as_factor(x_[x_index], rounded_), w = test::as_factor(w_[w_index], rounded_);
          y[y_index] += x * w;
          dx[x_index] += grad * w;
          dw[w_index] += grad * x;
        }
      }
    }
    CHECK(test::count_wrong_sums(y_, y, w_at_.channels * shape_.taps()) == 0);
    CHECK(test::count_wrong_sums(dx_, dx, outputs * shape_.taps()) == 0);
    CHECK(test::count_wrong_sums(dw_, dw, pixels) == 0);
    CHECK(test::count_wrong_sums(db_, db, pixels) == 0);
  }

 private:
  ConvShape shape_;
  bool rounded_;
  Indexer x_at_, w_at_, y_at_;
  std::vector<T> x_, w_, bias_, dy_, y_, dx_, dw_, db_;
};

ConvShape random_shape(KernelData& data) {
  const Index groups = data.pick({1, 1, 1, 2, 3});
  ConvShape shape{data.pick({0, 1, 1, 2, 2, 3}),
                  groups * data.pick({0, 1, 2, 3, 5, 16, 19, 33}),
                  groups * data.pick({1, 2, 4, 7, 16, 20, 48, 70}),
                  groups,
                  {}};
  if (data.pick({0, 0, 0, 0, 1}) == 1) shape.in_channels = shape.out_channels = shape.groups = data.pick({3, 16, 70});
  const int rank = data.pick({1, 2, 2, 3});
  for (int at = 3 - rank; at < 3; ++at) {
    const Index kernel = data.pick({1, 2, 3, rank == 3 ? 2 : 4}), dilation = data.pick({1, 1, 2, 3});
    const Index padding = data.pick({0, 1, 1, rank == 3 ? 0 : 4});
    const Index least = detail::larger(dilation * (kernel - 1) + 1 - 2 * padding, 1);
    shape.axes[at] =
        axis_of(least + data.pick({0, 1, 2, 24 / rank / rank}), kernel, data.pick({1, 1, 2, 3}), padding, dilation);
  }
  return shape;
}

TEMPLATE_TEST_CASE("the convolution passes match plain loops at awkward sizes, in every mix of layouts", "[conv]", f32,
                   f64, bf16, f16) {
  KernelData data(static_cast<int>(dtype_of<TestType>));
  const bool rounded = GENERATE(false, true);
  if (rounded && !std::same_as<TestType, f32> && !std::same_as<TestType, bf16>) return;
  for (int trial = 0; trial < 240; ++trial) {
    CAPTURE(trial, rounded);
    Passes<TestType> passes(random_shape(data), trial % 8, rounded);
    passes.run();
    passes.check_against_plain_loops();
  }
}

TEST_CASE("the convolution passes give the same bits on any number of threads, across their blocks", "[conv]") {
  const ConvAxis same = axis_of(13, 3, 1, 1), halving = axis_of(30, 4, 2, 1);
  const ConvShape shapes[] = {{5, 17, 20, 1, {{}, same, same}},
                              {1, 150, 70, 1, {{}, axis_of(4, 3, 1, 1), axis_of(5, 3, 1, 1)}},
                              {3, 151, 33, 1, {{}, axis_of(5, 5, 1, 2), axis_of(4, 5, 1, 2)}},
                              {3, 4, 6, 1, {{}, axis_of(70, 3), axis_of(80, 3)}},
                              {4, 3, 18, 1, {{}, halving, halving}},
                              {6, 40, 2, 1, {{}, same, same}},
                              {6, 80, 80, 80, {{}, same, same}},
                              {2, 36, 6, 3, {{}, {}, axis_of(3000, 3, 2, 5, 4)}},
                              {1, 6, 8, 2, {axis_of(9, 2, 2), same, halving}},
                              {1, 1, 1, 1, {{}, axis_of(2, 1, 1, 3), axis_of(40000, 2, 3)}}};
  const bool rounded = GENERATE(false, true);
  for (const ConvShape& shape : shapes) {
    for (const int layouts : {0, 7}) {
      CAPTURE(&shape - shapes, layouts, rounded);
      Passes<f32> passes(shape, layouts, rounded);
      CHECK(test::same_bits_on_any_threads([&] { return passes.run(); }));
      passes.check_against_plain_loops();
    }
  }
}

}  // namespace weft::conv_kernel_test
