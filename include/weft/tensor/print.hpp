#pragma once

#include <cmath>
#include <concepts>
#include <cstdio>
#include <iosfwd>
#include <string>

#include "weft/tensor/node.hpp"

namespace weft {
namespace detail {

/// Lays a tensor out as nested, aligned rows. Of a large one it shows only the first and last few along each axis.
class Printer {
 public:
  explicit Printer(const Body& tensor) : tensor_(tensor), abridged_(tensor.shape.numel() > most_elements) {}

  std::string text(std::size_t indent) {
    // The first walk picks the notation, the second finds the widest number, and the third is kept.
    for (int walk = 0; walk < 3; ++walk) {
      if (walk == 1) width_ = 0;
      text_.clear();
      append_axis(0, tensor_.data(), indent);
    }
    return text_;
  }

 private:
  static constexpr Index most_elements = 1000, edge_items = 3;

  void append_axis(int axis, const std::byte* first, std::size_t indent) {
    if (axis == tensor_.shape.rank()) return append_element(first);
    const Index size = tensor_.shape[axis];
    const auto breaks = static_cast<std::size_t>(tensor_.shape.rank() - 1 - axis);
    const std::string separator = breaks == 0 ? ", " : "," + std::string(breaks, '\n') + std::string(indent + 1, ' ');
    text_ += '[';
    for (Index k = 0; k < size; ++k) {
      if (k > 0) text_ += separator;
      if (abridged_ && k == edge_items && size > 2 * edge_items) {
        text_ += "..." + separator;
        k = size - edge_items;
      }
      append_axis(axis + 1, first + k * tensor_.strides[axis] * size_of(tensor_.dtype), indent + 1);
    }
    text_ += ']';
  }

  void append_element(const std::byte* address) {
    const std::string digits = visit_element(tensor_.dtype, [&]<class T>(T) {
      const T value = *reinterpret_cast<const T*>(address);
      if constexpr (std::same_as<T, bool>) {
        return std::string(value ? "true" : "false");
      } else if constexpr (Integer<T>) {
        return concat({value});
      } else {
        return real_text(static_cast<double>(value));
      }
    });
    if (digits.size() > width_) width_ = digits.size();
    text_.append(width_ - digits.size(), ' ') += digits;
  }

  std::string real_text(double value) {
    if (std::isnan(value)) return "nan";
    const double size = std::fabs(value);
    fractional_ |= value != std::floor(value);
    scientific_ |= std::isfinite(value) && (size >= 1e8 || (size != 0 && size < 1e-4));
    char digits[32];
    std::snprintf(digits, sizeof digits, scientific_ ? "%.4e" : fractional_ ? "%.4f" : "%#.0f", value);
    return digits;
  }

  const Body& tensor_;
  bool abridged_;
  bool fractional_ = false, scientific_ = false;
  std::size_t width_ = 0;
  std::string text_;
};

/// Of a tensor on a GPU, the memory that it spans is fetched, which for an expanded one is far less than its elements.
[[gnu::cold]] inline std::string elements_text(Body& tensor, std::size_t indent) {
  if (!is_on_gpu(tensor)) return Printer(tensor).text(indent);
  const Ref<Body> span = rows_on_host(*view_of(tensor, {span_of(tensor)}, {1}, LayoutKind::contiguous));
  return elements_text(*view_of(*span, tensor.shape, tensor.strides, LayoutKind::strided), indent);
}

}  // namespace detail

/// "tensor([1., 2.], float [2], requires_grad)". Past 1,000 elements, only the edges are shown.
[[gnu::cold]] inline std::string to_string(const TensorBase& tensor) {
  if (!tensor.defined()) return "tensor(undefined)";
  detail::Body& body = detail::body(tensor);
  std::string text = detail::concat({body.wrapped ? body.wrapped->subclass : "tensor", "("});
  if (body.wrapped) {
    for (const detail::InnerTensor& inner : body.wrapped->inner) {
      text += detail::concat({"\n  ", inner.name, ": "});
      for (const char c : to_string(AnyTensor(inner.body))) {
        text += c;
        if (c == '\n') text.append(inner.name.size() + 4, ' ');
      }
      text += ',';
    }
    text += detail::concat({"\n  ", body.dtype, " ", body.shape});
    if (const std::string attributes = body.wrapped->describe(); !attributes.empty()) text += ", " + attributes;
  } else {
    text += detail::is_meta(body) ? "..." : tensor.numel() == 0 ? "[]" : detail::elements_text(body, text.size());
    text += detail::concat({", ", body.dtype, " ", body.shape});
    if (body.layout != LayoutKind::contiguous) text += detail::concat({", ", body.layout});
  }
  if (tensor.device() != Device::cpu()) text += detail::concat({", ", tensor.device()});
  if (body.requires_grad)
    text += tensor.is_leaf() ? ", requires_grad" : detail::concat({", from ", body.edge.node->name});
  return text += ')';
}

template <class Traits>
std::basic_ostream<char, Traits>& operator<<(std::basic_ostream<char, Traits>& out, const TensorBase& tensor) {
  return out << to_string(tensor);
}

}  // namespace weft
