#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>

#include "weft/distributed/mesh.hpp"

// How a tensor lies on a mesh: one placement for each dimension of the mesh.
namespace weft {
namespace dist {

/// Each rank holds a part of `axis`, cut as by `chunk`.
struct Shard {
  Index axis = 0;
  /// The axis is this many equal blocks, such as fused queries, keys and values, and each of them is cut.
  Index blocks = 1;
};

/// Each rank holds the same values.
struct Replicate {
  /// Each rank uses its copy for other work, so their gradients have yet to be summed.
  bool partial_gradient = false;
};

/// The value is `op` of what the ranks hold.
struct Partial {
  Reduce op = Reduce::sum;
};

/// A Shard, a Replicate or a Partial.
class Placement {
 public:
  Placement() = default;
  Placement(Shard shard) : kind_(Kind::shard), axis_(shard.axis), blocks_(shard.blocks) {}
  Placement(Replicate replicate) : partial_gradient_(replicate.partial_gradient) {}
  Placement(Partial partial) : kind_(Kind::partial), op_(partial.op) {}

  bool is_shard() const { return kind_ == Kind::shard; }
  bool is_replicate() const { return kind_ == Kind::replicate; }
  bool is_partial() const { return kind_ == Kind::partial; }
  bool shards(Index axis) const { return is_shard() && axis_ == axis; }

  Index axis() const { return axis_; }
  Index blocks() const { return blocks_; }
  bool partial_gradient() const { return partial_gradient_; }
  Reduce op() const { return op_; }

  friend bool operator==(const Placement&, const Placement&) = default;

 private:
  enum class Kind : std::uint8_t { replicate, shard, partial };

  Kind kind_ = Kind::replicate;
  bool partial_gradient_ = false;
  Reduce op_ = Reduce::sum;
  Index axis_ = 0, blocks_ = 1;
};

/// `{Shard{0}, Replicate{}}`.
class Placements {
 public:
  Placements() = default;
  Placements(std::initializer_list<Placement> placements) {
    for (const Placement& placement : placements) push_back(placement);
  }

  static Placements replicated(int count) {
    Placements result;
    while (result.size_ < count) result.push_back({});
    return result;
  }

  int size() const { return size_; }
  Placement& operator[](int dim) { return items_[existing(dim)]; }
  const Placement& operator[](int dim) const { return items_[existing(dim)]; }
  Placement* begin() { return items_; }
  Placement* end() { return items_ + size_; }
  const Placement* begin() const { return items_; }
  const Placement* end() const { return items_ + size_; }

  void push_back(const Placement& placement) {
    if (size_ == detail::max_mesh_dims) {
      detail::fail("Placements", {"got more than ", size_, ", which is the most dimensions that a mesh can have."});
    }
    items_[size_++] = placement;
  }

  friend bool operator==(const Placements&, const Placements&) = default;

 private:
  int existing(int dim) const {
    if (dim < 0 || dim >= size_) detail::fail("Placements", {"'dim' is ", dim, ", expected 0 to ", size_ - 1, "."});
    return dim;
  }

  Placement items_[detail::max_mesh_dims];
  int size_ = 0;
};

/// "Shard(0)".
[[gnu::cold]] inline std::string to_string(const Placement& placement) {
  using detail::concat;
  if (placement.is_replicate()) return placement.partial_gradient() ? "Replicate(partial_gradient)" : "Replicate";
  if (placement.is_partial()) return concat({"Partial(", placement.op(), ")"});
  if (placement.blocks() == 1) return concat({"Shard(", placement.axis(), ")"});
  return concat({"Shard(", placement.axis(), ", ", placement.blocks(), " blocks)"});
}

[[gnu::cold]] inline std::string to_string(const Placements& placements) {
  std::string text = "{";
  for (const Placement& placement : placements) text += detail::concat({text.size() == 1 ? "" : ", ", placement});
  return text += '}';
}

}  // namespace dist

namespace detail {

/// The placements of a gradient. Each term of a sum gets the sum's whole gradient, and the reverse.
[[gnu::noinline]] inline dist::Placements gradient_placements(dist::Placements placements) {
  for (dist::Placement& placement : placements) {
    if (placement.op() != dist::Reduce::sum) {
      fail("DTensor", {"a tensor that is differentiated is ", placement, ", expected a Partial sum.\n",
                       "For an average, divide by the number of ranks. Otherwise detach() it."});
    }
    if (placement.is_partial()) {
      placement = dist::Replicate{.partial_gradient = true};
    } else if (placement.partial_gradient()) {
      placement = dist::Partial{};
    }
  }
  return placements;
}

/// All there is to a DTensor but its shard. With no mesh, it is replicated on any that it meets.
struct Distribution {
  dist::DeviceMesh mesh;
  dist::Placements placements;
  /// That of the whole tensor.
  Shape shape;

  /// The shape of this rank's shard, once the first `dims` dimensions of the mesh have cut it.
  [[gnu::noinline]] Shape local_shape(int dims) const {
    Shape local = shape;
    for (int dim = 0; dim < dims; ++dim) {
      const dist::Placement& placement = placements[dim];
      if (!placement.is_shard()) continue;
      Index& size = local[placement.axis()];
      size = placement.blocks() * shard_range(size / placement.blocks(), mesh.size(dim), mesh.coordinate(dim)).length;
    }
    return local;
  }

  /// Its placements on `other`.
  [[gnu::noinline]] dist::Placements on(std::string_view op, const dist::DeviceMesh& other) const {
    if (!mesh.defined()) return dist::Placements::replicated(other.dim());
    if (mesh == other) return placements;
    fail(op, {"got DTensors on different meshes, of shapes ", mesh.shape(), " and ", other.shape(),
              ", expected one mesh.\nUse full_tensor, and distribute that."});
  }

  friend bool operator==(const Distribution&, const Distribution&) = default;
};

/// `placements` with their axes counted from the front, checked to suit the mesh and a tensor of `rank` axes.
[[gnu::noinline]] inline dist::Placements checked_placements(std::string_view op, const dist::DeviceMesh& mesh,
                                                             dist::Placements placements, int rank) {
  if (placements.size() != mesh.shape().rank()) {
    fail(op, {"'placements' is ", placements, ", expected one for each dimension of the mesh, ", mesh.shape(), "."});
  }
  for (dist::Placement& placement : placements) {
    const Index axis = placement.axis();
    if (placement.is_shard()) {
      if (axis < -rank || axis >= rank || placement.blocks() < 1) {
        fail(op, {"got ", placement, ", expected one of the tensor's ", rank, " axes, in 1 block or more."});
      }
      placement = dist::Shard{axis < 0 ? axis + rank : axis, placement.blocks()};
    }
    for (const dist::Placement* earlier = placements.begin(); earlier != &placement; ++earlier) {
      if (placement.is_partial() && earlier->is_partial() && *earlier != placement) {
        fail(op, {"'placements' is ", placements, ", expected one op for all that are Partial."});
      }
      if (placement.is_shard() && earlier->shards(placement.axis()) && placement.blocks() + earlier->blocks() > 2) {
        fail(op, {"'placements' is ", placements, ", expected an axis with blocks to be cut only once."});
      }
    }
  }
  return placements;
}

[[gnu::noinline]] inline Distribution checked_distribution(std::string_view op, const dist::DeviceMesh& mesh,
                                                           const dist::Placements& placements, const Shape& shape) {
  check_sizes(op, shape);
  Distribution result{mesh, checked_placements(op, mesh, placements, shape.rank()), shape};
  for (const dist::Placement& placement : result.placements) {
    if (!placement.is_shard() || shape[placement.axis()] % placement.blocks() == 0) continue;
    fail(op, {"got ", placement, " for shape ", shape, ", expected blocks that divide the axis."});
  }
  return result;
}

}  // namespace detail
}  // namespace weft
