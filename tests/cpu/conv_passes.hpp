#pragma once

#include <vector>

#include "support/catch.hpp"
#include "support/kernel_data.hpp"
#include "weft/cpu/bf16_kernels.hpp"
#include "weft/cpu/conv.hpp"
#include "weft/cpu/conv_weight_gradient.hpp"

namespace weft::test::conv_passes {

using namespace detail::kernels;
using detail::Compute;
using detail::ConvAxis;
using detail::ConvShape;

/// Turns Winograd's method off while it lives.
struct PlainSums {
  PlainSums() { set_cpu_math({.winograd = false}); }
  PlainSums(const PlainSums&) = delete;
  PlainSums& operator=(const PlainSums&) = delete;
  ~PlainSums() { set_cpu_math({}); }
};

inline ConvAxis axis_of(Index input, Index kernel, Index stride = 1, Index padding = 0, Index dilation = 1) {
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
inline Index pixel_under(const ConvShape& shape, Index output, Index tap) {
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
      return ConvInput<Compute<T>>(test::data_of(values), at.layout)
          .rounded(rounded_ ? autocast_kernels<bf16>() : nullptr);
    };
    const auto x = factor(x_, x_at_), w = factor(w_, w_at_), dy = factor(dy_, y_at_);
    conv_forward<Compute<T>>(shape_, x, w, test::data_of(bias_), {test::data_of(y_), y_at_.layout});
    conv_input_gradient<Compute<T>>(shape_, dy, w, {}, {test::data_of(dx_), x_at_.layout});
    conv_weight_gradient<Compute<T>>(shape_, x, dy, {test::data_of(dw_), w_at_.layout}, test::data_of(db_));
    std::vector<T> all;
    for (const auto* result : {&y_, &dx_, &dw_, &db_}) all.insert(all.end(), result->begin(), result->end());
    return all;
  }

  /// `allowance` is a further error that is allowed, relative to the largest value of each result.
  void check_against_plain_loops(double allowance = 0) const {
    std::vector<double> y(y_.size()), dx(dx_.size()), dw(dw_.size()), db(db_.size());
    const Index outputs = shape_.out_channels / shape_.groups, pixels = shape_.batch * y_at_.positions;
    for (Index at = 0; at < pixels * shape_.out_channels; ++at) {
      const Index out = at / pixels, image = at % pixels / y_at_.positions, pixel = at % y_at_.positions;
      const Index y_index = y_at_(image, out, pixel);
      const double grad = as_factor(dy_[y_index], rounded_);
      y[y_index] = bias_[out];
      db[out] += grad;
      for (Index tap = 0; tap < shape_.taps(); ++tap) {
        const Index source = pixel_under(shape_, pixel, tap);
        for (Index in = 0; source >= 0 && in < w_at_.channels; ++in) {
          const Index x_index = x_at_(image, out / outputs * w_at_.channels + in, source);
          const Index w_index = w_at_(out, in, tap);
          const double x = as_factor(x_[x_index], rounded_), w = as_factor(w_[w_index], rounded_);
          y[y_index] += x * w;
          dx[x_index] += grad * w;
          dw[w_index] += grad * x;
        }
      }
    }
    CHECK(count_wrong_sums(y_, y, w_at_.channels * shape_.taps(), allowance) == 0);
    CHECK(count_wrong_sums(dx_, dx, outputs * shape_.taps(), allowance) == 0);
    CHECK(count_wrong_sums(dw_, dw, pixels, allowance) == 0);
    CHECK(count_wrong_sums(db_, db, pixels) == 0);
  }

 private:
  ConvShape shape_;
  bool rounded_;
  Indexer x_at_, w_at_, y_at_;
  std::vector<T> x_, w_, bias_, dy_, y_, dx_, dw_, db_;
};

}  // namespace weft::test::conv_passes
