#pragma once

#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Sorting, searching and scans, on dense views.
struct Ordering {
  /// For each row of `x`, the positions of its first elements in order, as many as a row of `order` holds.
  virtual void rank_rows(const View& x, const View& order, bool descending) = 0;
  /// Where each of `values` goes in its row of `sorted`, or in the only one.
  virtual void search_sorted(const View& sorted, const View& values, const View& places, bool right) = 0;
  /// Each position k, ends[k] - ends[k - 1] times over.
  virtual void repeat_positions(const View& ends, const View& positions) = 0;

  /// y[k] = link * y[k - 1] + x[k] along the middle of `sizes`, or from the far end. `links` is one shorter there; left
  /// out, it stands for ones. `y` is floating or int64_t, and `x` may have another type.
  virtual void scan(const AroundAxis& sizes, const View& x, const View& links, const View& y, bool reverse) = 0;
  /// The position of the largest, or smallest, element so far. NaN wins, and so does the last of equals.
  virtual void running_best(const AroundAxis& sizes, const View& x, const View& positions, bool largest) = 0;

 protected:
  ~Ordering() = default;
};

}  // namespace weft::detail::gpu
