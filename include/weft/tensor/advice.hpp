#pragma once

#include <concepts>

#include "weft/tensor/any_tensor.hpp"

// Parameter types of overloads that exist only to be refused, named so that the compiler's error says what to do. A
// static_assert would make std::is_assignable and `requires` true, and a deleted constructor leaves them false. Such an
// operator= is a template, so that it loses to a real one which also needs a conversion. Compilers quote the deleted
// line, with its comment.
namespace weft::detail {

template <class T>
struct convert_it_with_to_layout {
  template <class Layout>
  convert_it_with_to_layout(const Tensor<T, Layout>&) = delete;  // x = to_layout_of(x, y), or a new `auto` variable
};

template <class U, class T>
concept OtherThan = !std::same_as<U, T>;

template <class T>
struct convert_it_with_cast {
  template <OtherThan<T> U, class Layout>
  convert_it_with_cast(const Tensor<U, Layout>&) = delete;  // as in cast<float>(y)
};

struct write_to_a_view_with_copy_or_fill {
  write_to_a_view_with_copy_or_fill(const auto&) = delete;  // x[0].copy_(y), x[0].fill_(1), index_put_(x, mask, 0)
};

struct make_a_Parameter_or_write_with_copy {
  make_a_Parameter_or_write_with_copy(const TensorBase&) = delete;  // p = Parameter<P>(x), or p.copy_(x) under NoGrad
};

struct read_its_value_with_item {};

}  // namespace weft::detail
