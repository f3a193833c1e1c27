#pragma once

#include "kernels/reduce.cuh"
#include "weft/gpu/reductions.hpp"

namespace weft::detail::gpu::linewise {

struct DeviceReductions final : Reductions {
  void reduce(Fold fold, const View& x, const Shape& shape, const Shape& kept, double divisor,
              const View& result) override {
    // Unlike the greatest of no bytes, their sum makes a false.
    if (fold == Fold::max && x.dtype == DType::boolean) fold = Fold::sum;
    reduce_array(result.device, fold, x.dtype, pointer<void>(x), shape, kept,
                 {pointer<void>(result), result.dtype, divisor});
  }

  void find_first(const View& x, const AroundAxis& sizes, const View& wanted, const View& positions) override {
    const Lines lines = Lines(sizes.outer, sizes.length, sizes.inner).split();
    const auto search = [&](i64* found) {
      visit_numeric(x.dtype, [&]<class T>(T) {
        launch_lines(x.device, lines, FindInLines<T>{pointer<T>(x), pointer<T>(wanted), found});
      });
    };
    if (lines.parts == 1) return search(pointer<i64>(positions));
    const Workspace<i64> partial(x.device, lines.count() * lines.parts);
    search(partial.data());
    reduce_array(x.device, Fold::min, DType::i64, partial.data(), {lines.count(), lines.parts}, {lines.count(), 1},
                 {pointer<i64>(positions), DType::i64});
  }
};

inline const Install<Reductions, DeviceReductions> install_reductions;

}  // namespace weft::detail::gpu::linewise
