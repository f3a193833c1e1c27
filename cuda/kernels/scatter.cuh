#pragma once

#include "kernels/pick.cuh"
#include "kernels/sorted_places.cuh"

// Writing by id, without atomics. The ids' places are ordered by target, which puts those of one target in a run, and
// one thread writes each element that a run names. So the result is the same every time, and 16-bit sums round once.
namespace weft::detail::gpu {

/// Equal targets are neighbours, with their places in ascending order.
struct TargetRuns {
  const Index *targets, *places;
  Index count;

  explicit TargetRuns(const KeyedPlaces& list)
      : targets(list.keys.data()), places(list.places.data()), count(list.count) {}

  WEFT_DEVICE bool starts_at(Index k) const {
    return targets[k] != no_target && (k == 0 || targets[k - 1] != targets[k]);
  }
  WEFT_DEVICE bool ends_at(Index k) const {
    return targets[k] != no_target && (k + 1 == count || targets[k + 1] != targets[k]);
  }
};

template <class Word>
struct PutLastOfRun {
  TargetRuns runs;
  const Word* values;
  Word* table;

  WEFT_DEVICE void operator()(Index k) const {
    if (runs.ends_at(k)) table[runs.targets[k]] = values[runs.places[k]];
  }
};

/// Adds `values` (outer, count, inner) to `table` (outer, length, inner). So that a long run is not one thread's work,
/// the list is cut into pieces, and those that lie within one run are summed first.
template <class T>
struct RunSums {
  static constexpr Index piece = 128;

  TargetRuns runs;
  Index length, inner;
  const T* values;
  T* table;
  /// (outer, count / piece, inner).
  Compute<T>* piece_sums;

  WEFT_HOST_DEVICE Index pieces() const { return runs.count / piece; }

  WEFT_DEVICE bool whole_piece_at(Index k) const {
    return k % piece == 0 && k + piece <= runs.count && runs.targets[k] != no_target &&
           runs.targets[k + piece - 1] == runs.targets[k];
  }

  WEFT_DEVICE Compute<T> value(Index outer, Index k, Index column) const {
    return values[(outer * runs.count + runs.places[k]) * inner + column];
  }
};

template <class T>
struct SumPieceOfRun : RunSums<T> {
  WEFT_DEVICE void operator()(Index index) const {
    const Index slice = index / this->inner, first = slice % this->pieces() * this->piece;
    if (!this->whole_piece_at(first)) return;
    const Index outer = slice / this->pieces(), column = index % this->inner;
    Compute<T> total = 0;
    for (Index k = first; k < first + this->piece; ++k) total += this->value(outer, k, column);
    this->piece_sums[index] = total;
  }
};

template <class T>
struct AddRun : RunSums<T> {
  WEFT_DEVICE void operator()(Index index) const {
    const TargetRuns& runs = this->runs;
    const Index inner = this->inner, first = index / inner % runs.count;
    if (!runs.starts_at(first)) return;
    const Index outer = index / inner / runs.count, column = index % inner, target = runs.targets[first];
    T& element = this->table[(outer * this->length + target) * inner + column];
    Compute<T> total = element;
    for (Index k = first; k < runs.count && runs.targets[k] == target;) {
      if (this->whole_piece_at(k)) {
        total += this->piece_sums[(outer * this->pieces() + k / this->piece) * inner + column];
        k += this->piece;
      } else {
        total += this->value(outer, k++, column);
      }
    }
    element = static_cast<T>(total);
  }
};

inline void add_runs(const TargetRuns& runs, Index outer, Index length, Index inner, const View& values,
                     const View& table) {
  visit_element(table.dtype, [&]<class T>(T) {
    if constexpr (Numeric<T>) {
      const Index pieces = outer * (runs.count / RunSums<T>::piece) * inner;
      const Workspace<Compute<T>> piece_sums(table.device, larger(pieces, 1));
      const RunSums<T> sums{runs, length, inner, pointer<T>(values), pointer<T>(table), piece_sums.data()};
      for_each_index(table.device, pieces, SumPieceOfRun<T>{sums});
      for_each_index(table.device, outer * runs.count * inner, AddRun<T>{sums});
    }
  });
}

}  // namespace weft::detail::gpu
