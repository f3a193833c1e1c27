#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "weft/tensor/op.hpp"

namespace weft {

/// A module's first template argument, where its weights are not contiguous: `UNet<Params<float, channels_last>>`.
template <Element T, LayoutPolicy Layout = contiguous>
struct Params {};

namespace detail {

template <class P>
struct ParamsTraits {
  static_assert(Element<P>, "weft: a module's first argument is an element type such as float, or Params<T, Layout>.");
  using element = P;
  using layout = contiguous;
};
template <class T, class Layout>
struct ParamsTraits<Params<T, Layout>> {
  using element = T;
  using layout = Layout;
};

}  // namespace detail

/// What a module's argument P stands for.
template <class P>
using ElementOf = typename detail::ParamsTraits<P>::element;
template <class P>
using LayoutOf = typename detail::ParamsTraits<P>::layout;
/// A tensor with the element type and layout of P.
template <class P>
using TensorOf = Tensor<ElementOf<P>, LayoutOf<P>>;

namespace detail {

/// P for a weight with fewer than three axes, which has no channels to put last.
template <class P>
using Flat = std::conditional_t<DenseLayout<LayoutOf<P>>, ElementOf<P>, P>;

/// What stays the same about a parameter or buffer when it is given a new body. Tied ones share it. Its
/// claims are the Parameters or Buffers that hold it, which know its type.
struct Identity : Counted {
  explicit Identity(Ref<Body> first) : body(std::move(first)) {}
  Ref<Body> body;
};

/// `value` with no tie to a graph, in memory that nothing else can reach.
[[gnu::noinline]] inline Ref<Body> own_body(const Body& value, LayoutKind layout, const Strides& strides) {
  const bool adopt = is_exclusive(value) && same_addresses(value.shape, value.strides, strides);
  Ref<Body> result = adopt ? detached(value) : allocate(value.dtype, value.shape, layout, strides, device_of(value));
  if (!adopt) copy_elements(*result, value);
  result->layout = layout;
  result->strides = strides;
  return result;
}

/// A tensor with an identity.
template <class T, class Layout>
class Owned : public Tensor<T, Layout> {
 public:
  Owned() = default;
  explicit Owned(Ref<Identity> identity) : Tensor<T, Layout>(identity->body), identity_(std::move(identity)) {}
  /// For a conversion, which gives `identity` this body once nothing can fail.
  Owned(Ref<Identity> identity, Ref<Body> next) : Tensor<T, Layout>(std::move(next)), identity_(std::move(identity)) {}
  template <class From>
  explicit Owned(const Tensor<T, From>& value) : Owned(Ref(new Identity(own(value)))) {}

  // Compilers quote these lines, with their comments, when a module is copied.
  Owned(const Owned&) = delete;             // pass a module by reference, std::move it, or clone(module)
  Owned& operator=(const Owned&) = delete;  // use std::move, clone(module) or tie_weights(target, source)
  Owned(Owned&&) noexcept = default;
  Owned& operator=(Owned&&) & noexcept = default;
  ~Owned() = default;

  friend const Ref<Identity>& identity_of(const Owned& tensor) { return tensor.identity_.ref(); }

 private:
  template <class From>
  static Ref<Body> own(const Tensor<T, From>& value) {
    if constexpr (WrapperLayout<Layout>) {
      return duplicate(body(to_layout<Layout>(value.detach())));
    } else if constexpr (WrapperLayout<From>) {
      return own(to_layout<Layout>(value.detach()));
    } else {
      return own_body(body(value), kind_of<Layout>, Layout::strides(value.shape()));
    }
  }

  Claim<Identity> identity_;
};

}  // namespace detail

/// A tensor that is trained. It cannot be copied, so that two modules never share weights by accident: `clone` and
/// `tie_weights` say which is meant. A default-constructed one is absent, such as the bias of a layer that has none.
template <class P = float>
class Parameter : public detail::Owned<ElementOf<P>, LayoutOf<P>> {
  static_assert(is_floating(dtype_of<ElementOf<P>>),
                "weft: a Parameter holds floating elements. Use a Buffer for integers.");

 public:
  Parameter() = default;
  /// Starts at `value`, which is copied unless this is the last handle to it.
  template <class From>
  explicit Parameter(Tensor<ElementOf<P>, From> value, bool requires_grad = true) : Parameter::Owned(value) {
    this->requires_grad_(requires_grad);
  }
  explicit Parameter(detail::Ref<detail::Identity> identity) : Parameter::Owned(std::move(identity)) {}
  Parameter(detail::Ref<detail::Identity> identity, detail::Ref<detail::Body> next)
      : Parameter::Owned(std::move(identity), std::move(next)) {}

  // A mistake, which does not compile.
  template <class = void>
  Parameter& operator=(detail::make_a_Parameter_or_write_with_copy);
};

/// A tensor that belongs to a module's state but is not trained, such as a running mean.
template <class P = float>
class Buffer : public detail::Owned<ElementOf<P>, LayoutOf<P>> {
 public:
  Buffer() = default;
  /// Starts at `value`, which is copied unless this is the last handle to it.
  template <class From>
  explicit Buffer(Tensor<ElementOf<P>, From> value) : Buffer::Owned(value) {}
  explicit Buffer(detail::Ref<detail::Identity> identity) : Buffer::Owned(std::move(identity)) {}
  Buffer(detail::Ref<detail::Identity> identity, detail::Ref<detail::Body> next)
      : Buffer::Owned(std::move(identity), std::move(next)) {}
};

/// A handle to a Parameter of any element type and layout.
class AnyParameter : public AnyTensor {
 public:
  AnyParameter() = default;
  template <class P>
  AnyParameter(const Parameter<P>& parameter) : AnyTensor(parameter), identity_(identity_of(parameter)) {}
  explicit AnyParameter(const detail::Ref<detail::Identity>& identity)
      : AnyTensor(identity->body), identity_(identity) {}

  friend const detail::Ref<detail::Identity>& identity_of(const AnyParameter& parameter) { return parameter.identity_; }

 private:
  detail::Ref<detail::Identity> identity_;
};

/// Makes `target` another name for `source`: one value, one gradient, one optimizer state. Tie before making an
/// optimizer. It works on two Parameters or two Buffers.
template <template <class> class Kind, class P, class Q>
requires std::constructible_from<Kind<P>, detail::Ref<detail::Identity>>
void tie_weights(Kind<P>& target, const Kind<Q>& source) {
  static_assert(std::same_as<TensorOf<P>, TensorOf<Q>>, "weft: tied weights need the same element type and layout.");
  const Shape& shape = source.shape();
  if (target.defined()) detail::check_shape("tie_weights", "source", shape, target.shape());
  target = Kind<P>(identity_of(source));
}

}  // namespace weft
