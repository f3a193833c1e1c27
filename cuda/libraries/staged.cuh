#pragma once

#include <cstddef>
#include <optional>

#include "kernels/assign.cuh"

namespace weft::detail::gpu {

/// A tensor as a library takes it: the tensor itself, or else a stand-in of another type or with other strides.
class Staged {
 public:
  explicit Staged(const View& given) : given_(given), view_(given) {}

  /// The stand-in has room for `count` elements, which may be more than `strides` reach.
  Staged(const View& given, DType type, const Strides& strides, Index count)
      : given_(given), view_(given), count_(count), memory_(std::in_place, given.device, count * size_of(type)) {
    view_.data = memory_->address();
    view_.dtype = type;
    view_.layout = LayoutKind::strided;
    view_.strides = strides;
  }

  const View& view() const { return view_; }
  void* data() const { return pointer<void>(view_); }

  /// Fills the stand-in of an operand, with zeros where the operand does not reach.
  void read() const {
    if (!memory_) return;
    if (count_ > given_.shape.numel()) {
      assign_sum({view_.data, view_.dtype, view_.device, LayoutKind::contiguous, true, {count_}, {1}}, {});
    }
    assign_sum(view_, given_);
  }

  /// Delivers a result, with `bias` added if there is one.
  void write(const View& bias = {}) const {
    if (memory_ || bias.defined) assign_sum(given_, view_, bias);
  }

 private:
  View given_, view_;
  Index count_ = 0;
  std::optional<Workspace<std::byte>> memory_;
};

}  // namespace weft::detail::gpu
