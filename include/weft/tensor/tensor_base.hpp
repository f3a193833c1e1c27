#pragma once

#include <array>
#include <cstddef>
#include <utility>

#include "weft/core/device.hpp"
#include "weft/tensor/body.hpp"
#include "weft/tensor/modes.hpp"
#include "weft/tensor/recorder.hpp"

namespace weft {

class TensorBase;

namespace detail {
inline const Ref<Body>& handle(const TensorBase& tensor);

/// Throws if the tensor is undefined.
[[gnu::noinline]] inline Body& body(const TensorBase& tensor) {
  if (!handle(tensor)) {
    fail("Tensor", {"got an undefined tensor (default-constructed or moved from), expected one with a shape."});
  }
  return *handle(tensor);
}

/// For access to its elements. Raw memory leaves no trace in the graph, so a backward that reads it would lose its own
/// derivative unnoticed.
[[gnu::noinline]] inline Body& raw_body(const TensorBase& tensor) {
  Body& raw = body(tensor);
  if (raw.wrapped) fail("data", {"the tensor is a wrapper, which has no elements of its own.\nUse unwrap."});
  check_has_values("data", raw);
  if (!modes.backward_of.empty() && is_differentiating() && (raw.requires_grad || raw.tangents)) {
    fail(modes.backward_of,
         {"its backward reads raw memory, so it has no higher derivative and no jvp.\nWrite that backward "
          "with ops when is_differentiating(), or give the op a jvp for forward mode."});
  }
  return raw;
}
}  // namespace detail

/// What every tensor handle can do, whatever its element type and layout. A copy is another handle to the same data, so
/// `const` protects the handle and not the elements.
class TensorBase {
 public:
  /// False after default construction or a move. Ops take such a tensor for an optional operand that is left out.
  bool defined() const { return static_cast<bool>(body_); }

  const Shape& shape() const& { return detail::body(*this).shape; }
  const Strides& strides() const& { return detail::body(*this).strides; }
  // A temporary gives copies, which outlive it in `for (Index size : (x + 1).shape())`.
  Shape shape() const&& { return shape(); }
  Strides strides() const&& { return strides(); }
  int rank() const { return shape().rank(); }
  int dim() const { return rank(); }
  [[gnu::noinline]] Index numel() const { return shape().numel(); }

  /// A negative `axis` counts from the end.
  Index size(Index axis) const { return shape()[existing_axis("size", axis)]; }
  Index stride(Index axis) const { return strides()[existing_axis("stride", axis)]; }

  /// `const auto [n, c, h, w] = x.sizes<4>();`
  template <int count>
  std::array<Index, count> sizes() const {
    if (rank() != count) detail::fail("sizes", {"the tensor has shape ", shape(), ", expected ", count, " axes."});
    std::array<Index, count> result{};
    for (int axis = 0; axis < count; ++axis) result[axis] = shape()[axis];
    return result;
  }

  DType dtype() const { return detail::body(*this).dtype; }
  Device device() const { return detail::body(*this).storage->device(); }
  /// The layout that the tensor was made with.
  LayoutKind layout() const { return detail::body(*this).layout; }

  bool requires_grad() const { return detail::body(*this).requires_grad; }
  /// Whether no recorded op made this tensor. Only a leaf keeps its gradient.
  bool is_leaf() const { return !requires_grad() || static_cast<bool>(body_->leaf_owner); }
  /// Whether both are handles to one tensor.
  bool is_same(const TensorBase& other) const { return body_.get() == other.body_.get(); }

 protected:
  TensorBase() = default;
  explicit TensorBase(detail::Ref<detail::Body> body) : body_(std::move(body)) {}
  TensorBase(const TensorBase&) = default;
  TensorBase(TensorBase&&) noexcept = default;
  TensorBase& operator=(const TensorBase&) = default;
  TensorBase& operator=(TensorBase&&) noexcept = default;
  ~TensorBase() = default;

  [[gnu::noinline]] std::byte* raw_data() const {
    const detail::Body& body = detail::raw_body(*this);
    detail::announce_write("data", body);
    return body.data();
  }

 private:
  friend const detail::Ref<detail::Body>& detail::handle(const TensorBase& tensor);

  [[gnu::noinline]] int existing_axis(std::string_view op, Index axis) const {
    if (rank() == 0) detail::fail(op, {"'axis' is ", axis, ", but a scalar has no axes."});
    return detail::wrap_axis(op, axis, rank());
  }

  detail::Ref<detail::Body> body_;
};

inline const detail::Ref<detail::Body>& detail::handle(const TensorBase& tensor) { return tensor.body_; }

}  // namespace weft
