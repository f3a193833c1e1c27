#pragma once

#include "platform.cuh"
#include "weft/core/picking.hpp"

// Reading elements and slices by id.
namespace weft::detail::gpu {

/// What an id names if it is out of range.
inline constexpr Index no_target = -1;

struct CheckId {
  const i64* ids;
  Index first, end;
  Faults faults;

  WEFT_DEVICE void operator()(Index k) const {
    if (ids[k] < first || ids[k] >= end) faults.report(ids[k], end);
  }
};

/// The offset in the table that id number k names.
struct ElementTarget {
  Picking picking;
  const i64* ids;
  Index inner = picking.inner.sizes.numel();

  WEFT_DEVICE Index operator()(Index k) const {
    const Index id = ids[k];
    if (id < 0 || id >= picking.choices) return no_target;
    return picking.outer.offset(k / (picking.length * inner)) + id * picking.stride + picking.inner.offset(k % inner);
  }
};

/// The slice of the table that id number k names.
struct SliceTarget {
  const i64* ids;
  Index length, skipped;

  WEFT_DEVICE Index operator()(Index k) const {
    const Index id = ids[k];
    return id < 0 || id >= length || id == skipped ? no_target : id;
  }
};

template <class Word>
struct GatherElement {
  ElementTarget target;
  const Word* table;
  Word* values;

  WEFT_DEVICE void operator()(Index k) const {
    const Index at = target(k);
    values[k] = at == no_target ? Word{0} : table[at];
  }
};

/// `picked` is (outer, count, inner) words.
template <class Word>
struct SelectSliceWord {
  SliceTarget target;
  Index count, inner;
  const Word* table;
  Word* picked;

  WEFT_DEVICE void operator()(Index index) const {
    const Index slice = index / inner, id = target(slice % count);
    picked[index] = id == no_target ? Word{0} : table[(slice / count * target.length + id) * inner + index % inner];
  }
};

template <class Word>
struct OneHotElement {
  const i64* ids;
  Index classes;
  Word one;
  Word* rows;

  WEFT_DEVICE void operator()(Index index) const {
    rows[index] = ids[index / classes] == index % classes ? one : Word{0};
  }
};

}  // namespace weft::detail::gpu
