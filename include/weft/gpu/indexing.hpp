#pragma once

#include <string_view>

#include "weft/core/picking.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Views are dense, but for the table of `gather`. An id that is out of range reads a zero and writes nothing; it is
/// `check_ids` that reports it.
struct Indexing {
  /// Reports a fault unless all of `ids` lie in [first, end), where `first` is 0 or `-end`.
  virtual void check_ids(std::string_view op, std::string_view argument, const View& ids, Index first, Index end) = 0;
  /// Of one id or more. It waits for the device.
  virtual Index largest_id(const View& ids) = 0;

  virtual void gather(const Picking& picking, const View& ids, const View& table, const View& values) = 0;
  /// Where ids repeat, the last value stays.
  virtual void scatter(const Picking& picking, const View& ids, const View& values, const View& table) = 0;
  virtual void scatter_add(const Picking& picking, const View& ids, const View& values, const View& table) = 0;

  /// `table` has `sizes`, and `picked` has a slice for each id. The id `skipped` counts as out of range.
  virtual void select_slices(const AroundAxis& sizes, Index skipped, const View& ids, const View& table,
                             const View& picked) = 0;
  virtual void add_slices(const AroundAxis& sizes, Index skipped, const View& ids, const View& picked,
                          const View& table) = 0;

  /// `rows` has one for each id, which gets the element at `one`, on the host, in that column and zeros in the others.
  virtual void one_hot(const View& ids, const void* one, const View& rows) = 0;
  /// Row-major `positions` within `shape`, as a row of coordinates each.
  virtual void coordinates(const View& positions, const Shape& shape, const View& rows) = 0;

  /// positions[k] = rule(k).
  virtual void list_padded(const PaddedPosition& rule, const View& positions) = 0;
  /// positions[k] = axes.offset(k).
  virtual void list_offsets(const TableAxes& axes, const View& positions) = 0;

 protected:
  ~Indexing() = default;
};

}  // namespace weft::detail::gpu
