#pragma once

#include <cstdint>
#include <string_view>

#include "weft/optim/trained_parts.hpp"

// Tensors laid end to end in one flat tensor.
namespace weft::detail::ddp {

/// A gradient for `parameter`, in its layout, made of the next elements of `flat`. It has the values of `gradient`, and
/// for a wrapper its attributes too, or zeros if that is null.
inline Ref<Body> lay_in(const Body& flat, Index& offset, std::string_view name, const Body& parameter,
                        const Body* gradient) {
  if (has_wrapped_gradient(parameter)) {
    const Wrapped& model = *(gradient != nullptr ? gradient : &parameter)->wrapped;
    return map_inner(model, [&](const InnerTensor& inner) {
      if (!inner.holds_values) return inner.body;
      const Ref<Body>& own = parameter.wrapped->inner[&inner - model.inner.begin()].body;
      if (!own)
        fail("DDP", {"the gradient of '", name, "' has '", inner.name, "', expected none as in the parameter."});
      return lay_in(flat, offset, name, *own, gradient != nullptr ? inner.body.get() : nullptr);
    });
  }
  Ref<Body> piece = window(flat, offset, parameter.shape);
  piece->layout = gradient_layout(parameter);
  piece->strides = gradient_strides(parameter);
  offset += parameter.shape.numel();
  if (gradient == nullptr) {
    zero_elements(*piece);
  } else {
    check_shape("DDP", name, gradient->shape, parameter.shape);
    copy_elements(*piece, *gradient);
  }
  return piece;
}

/// FNV-1a, cut to 61 bits.
inline std::int64_t checksum(std::string_view bytes, std::int64_t earlier = 0) {
  std::uint64_t hash = 0xcbf29ce484222325 ^ static_cast<std::uint64_t>(earlier);
  for (const char byte : bytes) hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return static_cast<std::int64_t>(hash >> 3);
}

/// A checksum of a few hundred elements from all over `tensor`.
inline std::int64_t sample_checksum(const Ref<Body>& tensor) {
  for (Index k = 0; tensor->wrapped && k < tensor->wrapped->inner.size(); ++k) {
    if (const Ref<Body>& inner = tensor->wrapped->inner[k].body) return sample_checksum(inner);
  }
  if (tensor->wrapped || tensor->shape.numel() == 0) return 0;
  if (tensor->layout == LayoutKind::strided) return sample_checksum(dense_copy(*tensor, LayoutKind::contiguous));
  const Index count = smaller(tensor->shape.numel(), 251);
  const Ref<Body> sample =
      rows_on_host(*view_of(*detached(*tensor), {count}, {tensor->shape.numel() / count}, LayoutKind::strided));
  return checksum({reinterpret_cast<const char*>(sample->data()), bytes_in(*sample)});
}

}  // namespace weft::detail::ddp
