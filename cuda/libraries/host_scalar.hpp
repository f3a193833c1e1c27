#pragma once

#include "weft/core/element.hpp"

namespace weft::detail::gpu {

/// An alpha or a beta. cuBLAS and cuDNN read it through a host pointer: as a double beside doubles, and else as a
/// float.
class HostScalar {
 public:
  HostScalar(double value, DType data)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(data == DType::f64) {}

  const void* address() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

}  // namespace weft::detail::gpu
