#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "kernels/each_thread.cuh"
#include "kernels/pick.cuh"
#include "kernels/positions.cuh"
#include "kernels/scatter.cuh"
#include "weft/gpu/indexing.hpp"
#include "weft/gpu/runtime.hpp"
// Thrust's back end is chosen above.
#include <thrust/functional.h>
#include <thrust/reduce.h>

namespace weft::detail::gpu {

struct DeviceIndexing final : Indexing {
  void check_ids(std::string_view op, std::string_view argument, const View& ids, Index first, Index end) override {
    const char* const expected =
        first == 0 ? "values from 0 up to but not including {limit}." : "one of {limit} positions, from either end.";
    const Faults faults(ids.device, op, concat({"'", argument, "' holds {value}, expected ", expected}));
    for_each_index(ids.device, ids.shape.numel(), CheckId{pointer<i64>(ids), first, end, faults});
  }

  Index largest_id(const View& ids) override {
    const i64* const first = pointer<i64>(ids);
    Index most = INT64_MIN;
    with_thrust(ids.device, [&](auto policy) {
      most = thrust::reduce(policy, first, first + ids.shape.numel(), most, thrust::maximum<i64>());
    });
    // Thrust has waited, but has neither counted that nor looked for a fault in what made the ids.
    table<Runtime>().synchronize(ids.device);
    return most;
  }

  void gather(const Picking& picking, const View& ids, const View& table, const View& values) override {
    visit_word(size_of(table.dtype), [&]<class Word>(Word) {
      launch_each(ids.device, ids.shape.numel(),
                  GatherElement<Word>{{picking, pointer<i64>(ids)}, pointer<Word>(table), pointer<Word>(values)});
    });
  }

  void scatter(const Picking& picking, const View& ids, const View& values, const View& table) override {
    with_runs(picking, ids, [&](const TargetRuns& runs) {
      visit_word(size_of(table.dtype), [&]<class Word>(Word) {
        for_each_index(ids.device, runs.count, PutLastOfRun<Word>{runs, pointer<Word>(values), pointer<Word>(table)});
      });
    });
  }

  void scatter_add(const Picking& picking, const View& ids, const View& values, const View& table) override {
    with_runs(picking, ids, [&](const TargetRuns& runs) { add_runs(runs, 1, table.shape.numel(), 1, values, table); });
  }

  void select_slices(const AroundAxis& sizes, Index skipped, const View& ids, const View& table,
                     const View& picked) override {
    // Slices move in the widest words that their size and their addresses allow.
    const Index bytes = sizes.inner * size_of(table.dtype), count = ids.shape.numel();
    const std::uintptr_t bits = reinterpret_cast<std::uintptr_t>(table.data) |
                                reinterpret_cast<std::uintptr_t>(picked.data) | static_cast<std::uintptr_t>(bytes) | 8U;
    visit_word(1 << __builtin_ctzll(bits), [&]<class Word>(Word) {
      const Index inner = bytes / static_cast<Index>(sizeof(Word));
      const SliceTarget target{pointer<i64>(ids), sizes.length, skipped};
      for_each_index(ids.device, sizes.outer * count * inner,
                     SelectSliceWord<Word>{target, count, inner, pointer<Word>(table), pointer<Word>(picked)});
    });
  }

  void add_slices(const AroundAxis& sizes, Index skipped, const View& ids, const View& picked,
                  const View& table) override {
    if (picked.shape.numel() == 0) return;
    const KeyedPlaces list(ids.device, ids.shape.numel(), SliceTarget{pointer<i64>(ids), sizes.length, skipped});
    list.sort();
    add_runs(TargetRuns(list), sizes.outer, sizes.length, sizes.inner, picked, table);
  }

  void one_hot(const View& ids, const void* one, const View& rows) override {
    visit_word(size_of(rows.dtype), [&]<class Word>(Word word) {
      std::memcpy(&word, one, sizeof word);
      for_each_index(ids.device, rows.shape.numel(),
                     OneHotElement<Word>{pointer<i64>(ids), rows.shape.back(), word, pointer<Word>(rows)});
    });
  }

  void coordinates(const View& positions, const Shape& shape, const View& rows) override {
    launch_each(rows.device, rows.shape.numel(), ListCoordinate{shape, pointer<i64>(positions), pointer<i64>(rows)});
  }

  void list_padded(const PaddedPosition& rule, const View& positions) override {
    for_each_index(positions.device, positions.shape.numel(), ListPadded{rule, pointer<i64>(positions)});
  }

  void list_offsets(const TableAxes& axes, const View& positions) override {
    launch_each(positions.device, positions.shape.numel(), ListOffset{axes, pointer<i64>(positions)});
  }

 private:
  template <class Use>
  static void with_runs(const Picking& picking, const View& ids, const Use& use) {
    if (ids.shape.numel() == 0) return;
    const KeyedPlaces list(ids.device, ids.shape.numel(), ElementTarget{picking, pointer<i64>(ids)});
    // With one id to a line, as in a classifier's loss, no two can name one element.
    if (picking.length > 1) list.sort();
    use(TargetRuns(list));
  }
};

inline const Install<Indexing, DeviceIndexing> install_indexing;

}  // namespace weft::detail::gpu
