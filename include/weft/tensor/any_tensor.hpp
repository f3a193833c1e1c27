#pragma once

#include <utility>

#include "weft/fwd.hpp"
#include "weft/tensor/in_place.hpp"
#include "weft/tensor/tensor_base.hpp"

namespace weft {

/// A handle to a tensor of any element type and layout, for code that must not care: optimizers, files, collectives.
class AnyTensor : public TensorBase {
 public:
  AnyTensor() = default;
  AnyTensor(const TensorBase& tensor) : TensorBase(tensor) {}
  explicit AnyTensor(detail::Ref<detail::Body> body) : TensorBase(std::move(body)) {}

  /// The typed handle. It never copies, so it throws unless the elements are Ts and lie as Layout says.
  template <Element T, LayoutPolicy Layout = contiguous>
  Tensor<T, Layout> as() const;

  /// The first element. Others are found through strides().
  void* data() const { return raw_data(); }
  AnyTensor detach() const { return AnyTensor(detail::detached(detail::body(*this))); }

  /// Overwrites the elements with those of `source`, which has the same element type and broadcasts.
  void copy_(const TensorBase& source) const { detail::copy_in_place(*this, source); }

  // As for Tensor.
  bool has_grad() const;
  AnyTensor grad() const;
  void zero_grad() const;
};

}  // namespace weft
