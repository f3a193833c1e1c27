#include "common/plot.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "common/messages.hpp"

namespace examples {
namespace {

constexpr Colour paper{255, 255, 255}, ink{40, 40, 40}, faint{228, 228, 228};
constexpr int plot_width = 960, plot_height = 600;
constexpr Interval no_values{INFINITY, -INFINITY};

/// Maps values to pixels.
class Axis {
 public:
  Axis(Interval values, Interval pixels, Scale scale = Scale::linear)
      : scale_(scale), span_{warp(values.low), warp(values.high)}, pixels_(pixels) {
    if (!(values.low <= values.high)) span_ = {0, 1};
    if (span_.low == span_.high) {
      const double margin = std::max(std::abs(span_.low), 1.0) / 2;
      span_ = {span_.low - margin, span_.high + margin};
    }
  }

  Interval pixels() const { return pixels_; }
  double fraction(double value) const { return (warp(value) - span_.low) / (span_.high - span_.low); }
  double pixel(double value) const { return std::lerp(pixels_.low, pixels_.high, fraction(value)); }

  /// A handful of round values.
  std::vector<double> ticks() const {
    if (scale_ == Scale::linear) return round_values(span_);
    const double decades = span_.high - span_.low;
    if (decades < 1) return round_values({std::pow(10, span_.low), std::pow(10, span_.high)});
    std::vector<double> result;
    const int stride = static_cast<int>(decades / 10) + 1;
    for (int power = static_cast<int>(std::floor(span_.low)); power <= span_.high; power += stride) {
      for (const double digit : {1, 2, 5}) {
        const double value = digit * std::pow(10, power);
        if ((digit == 1 || decades < 3) && fraction(value) >= 0 && fraction(value) <= 1) result.push_back(value);
      }
    }
    return result;
  }

 private:
  double warp(double value) const { return scale_ == Scale::logarithmic ? std::log10(value) : value; }

  static std::vector<double> round_values(Interval range) {
    const double least = (range.high - range.low) / 8, unit = std::pow(10, std::floor(std::log10(least)));
    const double step = unit * (least <= unit ? 1 : least <= 2 * unit ? 2 : least <= 5 * unit ? 5 : 10);
    std::vector<double> result;
    for (int k = 0; k <= 8; ++k) {
      const double value = (std::ceil(range.low / step) + k) * step;
      if (value <= range.high + step * 1e-6) result.push_back(value);
    }
    return result;
  }

  Scale scale_;
  Interval span_, pixels_;
};

/// `range` widened to hold those of `values` that `scale` can show.
Interval covering(Interval range, const std::vector<double>& values, Scale scale = Scale::linear) {
  for (const double value : values) {
    if (!std::isfinite(value) || (scale == Scale::logarithmic && value <= 0)) continue;
    range = {std::min(range.low, value), std::max(range.high, value)};
  }
  return range;
}

std::string tick_label(double value) {
  char digits[32];
  std::snprintf(digits, sizeof digits, "%g", value);
  return digits;
}

/// The title, and both axes with their ticks and names, on a grid.
Picture frame(const PlotLabels& labels, const Axis& x, const Axis& y) {
  const auto [left, right] = x.pixels();
  const auto [bottom, top] = y.pixels();
  Picture picture(plot_width, plot_height, paper);
  for (const double tick : x.ticks()) {
    picture.fill({x.pixel(tick) - 0.5, top}, {x.pixel(tick) + 0.5, bottom + 8}, faint);
    picture.write({x.pixel(tick), bottom + 22}, tick_label(tick), 0.5, ink);
  }
  for (const double tick : y.ticks()) {
    picture.fill({left - 8, y.pixel(tick) - 0.5}, {right, y.pixel(tick) + 0.5}, faint);
    picture.write({left - 12, y.pixel(tick)}, tick_label(tick), 1, ink);
  }
  picture.fill({left - 2, top}, {left, bottom + 2}, ink);
  picture.fill({left, bottom}, {right, bottom + 2}, ink);
  picture.write({(left + right) / 2, 26}, labels.title, 0.5, ink);
  picture.write({(left + right) / 2, plot_height - 24}, labels.x, 0.5, ink);
  picture.write({22, (top + bottom) / 2}, labels.y, 0.5, ink, true);
  return picture;
}

/// From dark violet at 0 through teal to yellow at 1.
Colour heat(double fraction) {
  if (!std::isfinite(fraction)) return paper;
  constexpr std::array<Colour, 5> stops{{{60, 10, 85}, {55, 85, 140}, {35, 145, 140}, {100, 200, 95}, {250, 230, 40}}};
  const double position = std::clamp(fraction, 0.0, 1.0) * (stops.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), stops.size() - 2);
  const auto blend = [&](std::uint8_t Colour::*channel) {
    return static_cast<std::uint8_t>(std::lerp(stops[below].*channel, stops[below + 1].*channel, position - below));
  };
  return {blend(&Colour::red), blend(&Colour::green), blend(&Colour::blue)};
}

}  // namespace

Picture line_plot(const PlotLabels& labels, const std::vector<Series>& series, Scale y_scale) {
  Interval xs = no_values, ys = no_values;
  for (const Series& curve : series) {
    if (curve.x.size() != curve.y.size()) fail("the series '", curve.name, "' needs one y for each x.");
    xs = covering(xs, curve.x);
    ys = covering(ys, curve.y, y_scale);
  }
  const Axis x(xs, {130, plot_width - 40}), y(ys, {plot_height - 80, 56}, y_scale);
  Picture picture = frame(labels, x, y);

  Point key{x.pixels().high - 40, y.pixels().high + 20};
  for (const Series& curve : series) {
    for (std::size_t k = 0; k < curve.x.size(); ++k) {
      const std::size_t before = k == 0 ? 0 : k - 1;
      const Point from{x.pixel(curve.x[before]), y.pixel(curve.y[before])},
          to{x.pixel(curve.x[k]), y.pixel(curve.y[k])};
      if (std::isfinite(from.x + from.y + to.x + to.y)) picture.line(from, to, 2, curve.colour);
    }
    if (curve.name.empty()) continue;
    picture.line(key, {key.x + 28, key.y}, 4, curve.colour);
    picture.write({key.x - 10, key.y}, curve.name, 1, ink);
    key.y += 1.5 * Picture::text_height;
  }
  return picture;
}

Picture heat_map(const PlotLabels& labels, const std::vector<double>& values, int columns, Interval x, Interval y) {
  if (columns <= 0 || values.size() % columns != 0) fail(values.size(), " values do not fill rows of ", columns, ".");
  constexpr double left = 130, right = plot_width - 180, top = 56, bottom = plot_height - 80;
  const Axis shade(covering(no_values, values), {bottom, top});
  Picture picture = frame(labels, Axis(x, {left, right}), Axis(y, {bottom, top}));

  const int rows = static_cast<int>(values.size()) / columns;
  const auto corner = [&](double column, double row) {
    return Point{std::lerp(left, right, column / columns), std::lerp(bottom, top, row / rows)};
  };
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      const Colour colour = heat(shade.fraction(values[row * columns + column]));
      picture.fill(corner(column, row + 1), corner(column + 1, row), colour);
    }
  }

  for (int k = 0; k < bottom - top; ++k) {
    picture.fill({right + 24, bottom - k - 1}, {right + 48, bottom - k}, heat(k / (bottom - top)));
  }
  for (const double tick : shade.ticks()) picture.write({right + 58, shade.pixel(tick)}, tick_label(tick), 0, ink);
  return picture;
}

}  // namespace examples
