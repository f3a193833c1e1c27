#pragma once

#include <string>
#include <vector>

#include "common/picture.hpp"

namespace examples {

struct PlotLabels {
  std::string title, x, y;
};

/// A curve through the points (x[k], y[k]).
struct Series {
  std::string name;
  std::vector<double> x, y;
  Colour colour{31, 119, 180};
};

enum class Scale { linear, logarithmic };

/// Later series are drawn over earlier ones. A point that the axes cannot show, such as NaN, leaves a gap.
Picture line_plot(const PlotLabels& labels, const std::vector<Series>& series, Scale y_scale = Scale::linear);

struct Interval {
  double low, high;
};

/// `values` is a row-major grid with `columns` columns, which covers `x` and `y` and starts at their low ends.
Picture heat_map(const PlotLabels& labels, const std::vector<double>& values, int columns, Interval x, Interval y);

}  // namespace examples
