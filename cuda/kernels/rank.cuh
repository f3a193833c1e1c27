#pragma once

#include "kernels/ordered_elements.cuh"
#include "kernels/sorted_places.cuh"

// All rows are sorted at once, by row and then by element, so that one long row and many short ones both fill the GPU.
namespace weft::detail::gpu {

struct RankKey {
  /// The key of an element of up to 32 bits has no more than these that matter: as a double, a float ends in 29 zeros.
  static constexpr int narrow_bits = 35;
  static constexpr Index most_rows = Index{1} << (63 - narrow_bits);

  OrderedElements x;
  Index length;
  bool descending;
  /// Whether the row's number goes in the bits above those.
  bool holds_row;

  WEFT_DEVICE Index operator()(Index place) const {
    const i64 key = descending ? ~x.key(place) : x.key(place);
    if (!holds_row) return key;
    const i64 narrow = is_floating(x.dtype) ? key >> (64 - narrow_bits) : key;
    return (place / length << narrow_bits) + narrow + (Index{1} << (narrow_bits - 1));
  }
};

struct KeyByRow {
  Index length;
  const Index* places;
  Index* keys;

  WEFT_DEVICE void operator()(Index k) const { keys[k] = places[k] / length; }
};

/// Keeps the first `count` of each row of `length`.
struct KeepRanked {
  Index length, count;
  const Index* places;
  i64* order;

  WEFT_DEVICE void operator()(Index k) const { order[k] = places[k / count * length + k % count] % length; }
};

inline void rank_each_row(const View& x, const View& order, bool descending) {
  if (order.shape.numel() == 0) return;
  const Index length = x.shape.back(), rows = x.shape.numel() / length;
  const bool one_pass = size_of(x.dtype) <= 4 && rows <= RankKey::most_rows;
  const KeyedPlaces list(x.device, x.shape.numel(), RankKey{OrderedElements(x), length, descending, one_pass});
  list.sort();
  if (!one_pass && rows > 1) {
    for_each_index(x.device, list.count, KeyByRow{length, list.places.data(), list.keys.data()});
    list.sort();
  }
  for_each_index(x.device, order.shape.numel(),
                 KeepRanked{length, order.shape.back(), list.places.data(), pointer<i64>(order)});
}

}  // namespace weft::detail::gpu
