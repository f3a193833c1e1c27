#pragma once

#include <utility>

#include "weft/core/function_ref.hpp"
#include "weft/tensor/tensor.hpp"

namespace weft::detail {

/// The objective at a distance `step` along a line.
struct LinePoint {
  double step, loss, slope;
  Tensor<double> gradient;
};

/// Where the cubic through two points, with their slopes, is least within [least, most]. Failing that, the middle.
inline double cubic_minimum(const LinePoint& p, const LinePoint& q, double least, double most) {
  const LinePoint &left = p.step <= q.step ? p : q, &right = p.step <= q.step ? q : p;
  const double width = right.step - left.step;
  const double bend = left.slope + right.slope - 3 * (right.loss - left.loss) / width;
  const double root = __builtin_sqrt(bend * bend - left.slope * right.slope);
  const double best = right.step - width * ((right.slope + root - bend) / (right.slope - left.slope + 2 * root));
  return __builtin_isnan(best) ? (least + most) / 2 : __builtin_fmin(__builtin_fmax(best, least), most);
}

/// Finds a step that meets the strong Wolfe conditions (Nocedal and Wright, "Numerical Optimization", section 3.5),
/// with PyTorch's safeguards. A loss that is NaN counts as too high, so the search backs away from it.
class WolfeSearch {
 public:
  /// `budget` limits the evaluations after the first, and a bracket narrower than `resolution` ends the search.
  WolfeSearch(FunctionRef<LinePoint(double)> evaluate, LinePoint start, Index budget, double resolution)
      : evaluate_(evaluate), start_(std::move(start)), budget_(budget), resolution_(resolution) {}

  /// Lengthens the step until a minimum is enclosed.
  LinePoint run(double first_step) {
    LinePoint previous = start_, point = evaluate_(first_step);
    for (; trials_ < budget_; ++trials_) {
      if (!falls_enough(point) || (trials_ > 1 && point.loss >= previous.loss)) return narrow(previous, point);
      if (is_flat(point)) return point;
      if (point.slope >= 0) return narrow(previous, point);
      const double least = point.step + (point.step - previous.step) / 100;
      const double step = cubic_minimum(previous, point, least, 10 * point.step);
      previous = std::exchange(point, evaluate_(step));
    }
    return point.loss < start_.loss ? point : start_;
  }

 private:
  bool falls_enough(const LinePoint& point) const {
    return point.loss <= start_.loss + 1e-4 * point.step * start_.slope;
  }
  bool is_flat(const LinePoint& point) const { return __builtin_fabs(point.slope) <= -0.9 * start_.slope; }

  LinePoint narrow(LinePoint best, LinePoint other) {
    if (other.loss < best.loss) std::swap(best, other);
    for (; trials_ < budget_ && __builtin_fabs(best.step - other.step) >= resolution_; ++trials_) {
      LinePoint point = evaluate_(next_step(best, other));
      if (!falls_enough(point) || point.loss >= best.loss) {
        other = point;
        if (other.loss < best.loss) std::swap(best, other);
      } else if (is_flat(point)) {
        return point;
      } else {
        if (point.slope * (other.step - best.step) >= 0) other = best;
        best = point;
      }
    }
    return best;
  }

  /// A step may fall in the outer tenths of the bracket, but not twice running, and never on its ends.
  double next_step(const LinePoint& a, const LinePoint& b) {
    const double least = __builtin_fmin(a.step, b.step), most = __builtin_fmax(a.step, b.step);
    const double step = cubic_minimum(a, b, least, most), margin = (most - least) / 10;
    const bool near_end = step - least < margin || most - step < margin;
    const bool refused = near_end && (was_near_end_ || step == least || step == most);
    was_near_end_ = near_end && !refused;
    if (!refused) return step;
    return most - step < step - least ? most - margin : least + margin;
  }

  FunctionRef<LinePoint(double)> evaluate_;
  LinePoint start_;
  Index budget_, trials_ = 0;
  double resolution_;
  bool was_near_end_ = false;
};

}  // namespace weft::detail
