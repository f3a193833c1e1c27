#pragma once

#include <string_view>

#include "weft/core/array.hpp"
#include "weft/core/ref.hpp"
#include "weft/core/shape.hpp"
#include "weft/distributed/group.hpp"

namespace weft {
namespace detail {

inline constexpr int max_mesh_dims = 6;

/// The positions of an axis that one rank holds.
struct ShardRange {
  Index start = 0, length = 0;
};

/// As `chunk` cuts: 5 positions over 4 ranks are 2, 2, 1 and 0. A collective pads each to ceil_div(size, ranks).
constexpr ShardRange shard_range(Index size, Index ranks, Index rank) {
  const Index most = ceil_div(size, ranks), start = smaller(size, rank * most);
  return {start, smaller(most, size - start)};
}

}  // namespace detail

namespace dist {

/// The ranks of a group, laid out as a grid in row-major order. A copy is another handle to the same mesh.
class DeviceMesh {
 public:
  /// No mesh.
  DeviceMesh() = default;
  /// One dimension.
  explicit DeviceMesh(const Group& world) : DeviceMesh(world, {world.size()}) {}

  /// `DeviceMesh(world, {2, 3})` has the rows {0, 1, 2} and {3, 4, 5}. With several dimensions it is a collective.
  [[gnu::noinline]] DeviceMesh(const Group& world, const Shape& shape) : grid_(new Grid(world, shape)) {
    detail::check_sizes(name, shape);
    if (shape.empty() || shape.rank() > detail::max_mesh_dims || shape.numel() != world.size()) {
      detail::fail(name, {"'shape' is ", shape, ", expected 1 to ", detail::max_mesh_dims,
                          " sizes whose product is the group's ", world.size(), " ranks."});
    }
    for (int dim = 0; dim < shape.rank(); ++dim) {
      const auto stride = static_cast<int>(shape.product(dim + 1, shape.rank()));
      const auto place = static_cast<int>(world.rank() / stride % shape[dim]);
      grid_->lines[dim] = shape.rank() == 1 ? world : world.split(world.rank() - place * stride, place);
    }
  }

  bool defined() const { return static_cast<bool>(grid_); }
  /// How many dimensions it has: 0 if it is not defined.
  int dim() const { return grid_ ? grid_->shape.rank() : 0; }
  const Shape& shape() const { return grid().shape; }
  /// All its ranks.
  const Group& world() const { return grid().world; }

  /// The ranks that differ from this one along `dimension` alone. A negative one counts from the end.
  const Group& group(Index dimension) const { return grid().lines[detail::wrap_axis(name, dimension, dim())]; }
  Index size(Index dimension) const { return group(dimension).size(); }
  /// Where this rank is along `dimension`.
  Index coordinate(Index dimension) const { return group(dimension).rank(); }

  friend bool operator==(const DeviceMesh& a, const DeviceMesh& b) {
    return a.grid_.get() == b.grid_.get() || (a.grid_ && b.grid_ && a.world() == b.world() && a.shape() == b.shape());
  }

 private:
  static constexpr std::string_view name = "DeviceMesh";

  struct Grid : detail::Counted {
    Grid(const Group& all, const Shape& sizes) : world(all), shape(sizes), lines(sizes.rank()) {}

    Group world;
    Shape shape;
    detail::Array<Group> lines;
  };

  const Grid& grid() const {
    if (!grid_) detail::fail(name, {"the mesh is default-constructed, expected one made from a group."});
    return *grid_;
  }

  detail::Ref<Grid> grid_;
};

}  // namespace dist
}  // namespace weft
