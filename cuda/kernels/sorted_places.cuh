#pragma once

#include "kernels/each_thread.cuh"
#include "platform.cuh"
// Thrust's back end is chosen above.
#include <thrust/sort.h>

namespace weft::detail::gpu {

template <class KeyAt>
struct ListKeys {
  KeyAt key_at;
  Index *keys, *places;

  WEFT_DEVICE void operator()(Index place) const {
    keys[place] = key_at(place);
    places[place] = place;
  }
};

/// The places 0, 1... of a list, each with a key. All sorting goes through this one radix sort, which is slow to
/// compile.
struct KeyedPlaces {
  Device device;
  Index count;
  Workspace<Index> keys, places;

  template <class KeyAt>
  KeyedPlaces(Device device, Index count, const KeyAt& key_at)
      : device(device), count(count), keys(device, count), places(device, count) {
    launch_each(device, count, ListKeys<KeyAt>{key_at, keys.data(), places.data()});
  }

  /// Places with equal keys keep their order.
  void sort() const {
    with_thrust(device, [&](auto policy) {
      thrust::stable_sort_by_key(policy, keys.data(), keys.data() + count, places.data());
    });
  }
};

}  // namespace weft::detail::gpu
