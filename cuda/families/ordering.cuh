#pragma once

#include <cstdint>

#include "kernels/rank.cuh"
#include "kernels/scan.cuh"
#include "kernels/search_sorted.cuh"
#include "weft/gpu/ordering.hpp"

namespace weft::detail::gpu {

struct DeviceOrdering final : Ordering {
  void rank_rows(const View& x, const View& order, bool descending) override { rank_each_row(x, order, descending); }

  void search_sorted(const View& sorted, const View& values, const View& places, bool right) override {
    const Index count = values.shape.numel(), per_row = sorted.shape.rank() == 1 ? count : values.shape.back();
    visit_element(sorted.dtype, [&]<class T>(T) {
      if constexpr (Numeric<T>) {
        for_each_index(places.device, count,
                       SearchRow<T>{pointer<T>(sorted), pointer<T>(values), pointer<i64>(places), sorted.shape.back(),
                                    per_row, right});
      }
    });
  }

  void repeat_positions(const View& ends, const View& positions) override {
    for_each_index(positions.device, positions.shape.numel(),
                   FindRepeated{pointer<i64>(ends), ends.shape.numel(), pointer<i64>(positions)});
  }

  void scan(const AroundAxis& sizes, const View& x, const View& links, const View& y, bool reverse) override {
    const ScanLines lines{sizes.outer, sizes.length, sizes.inner, reverse};
    if (is_floating(y.dtype)) return scan_in<double>(lines, x, links, y);
    scan_in<std::uint64_t>(lines, x, links, y);
  }

  void running_best(const AroundAxis& sizes, const View& x, const View& positions, bool largest) override {
    scan_lines(x.device, {sizes.outer, sizes.length, sizes.inner, false},
               BestScan{OrderedElements(x), pointer<i64>(positions), largest});
  }

 private:
  template <class Total>
  static void scan_in(const ScanLines& lines, const View& x, const View& links, const View& y) {
    const OrderedElements from(x), to(y);
    if (!links.defined) return scan_lines(y.device, lines, SumScan<Total>{from, to});
    for_each_index(y.device, lines.count(), WalkLinkedLine<Total>{lines, from, OrderedElements(links), to});
  }
};

inline const Install<Ordering, DeviceOrdering> install_ordering;

}  // namespace weft::detail::gpu
