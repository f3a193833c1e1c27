#pragma once

#include <concepts>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/type_id.hpp"
#include "weft/tensor/advice.hpp"
#include "weft/tensor/any_tensor.hpp"
#include "weft/tensor/engine.hpp"

namespace weft {

/// A tensor whose layout is read at run time: what an op's forward and backward work on.
template <Element T>
using DynTensor = Tensor<T, any_layout>;

/// Python's start:stop:step along one axis. Negative positions count from the end, and `Slice{}` is everything.
struct Slice {
  Index start = 0;
  Index stop = INT64_MAX;
  Index step = 1;
};

namespace detail {

template <class T, class L>
Tensor<T, L> as_plain_tensor(const Tensor<T, L>&);

/// Conversions that cannot fail.
template <class From, class To>
concept Forgets =
    !std::same_as<From, To> && !WrapperLayout<From> && (std::same_as<To, strided> || std::same_as<To, any_layout>);

/// Not a concept, which clang would explain at length.
template <class From, class To>
inline constexpr bool converts_without_to_layout = Forgets<From, To> ||
                                                   (std::same_as<From, any_layout> && PackedLayout<To>);

/// `tensor` labelled as `layout`, which it must lie as. The result has the same place in the graph.
[[gnu::noinline]] inline Ref<Body> relabel(const TensorBase& tensor, LayoutKind layout, const Strides& strides,
                                           std::string_view name) {
  Body& source = body(tensor);
  if (!same_addresses(source.shape, source.strides, strides)) {
    fail("as", {"the tensor is ", source.layout, " with strides ", source.strides, ", expected ", name,
                ".\nAsk for the strided layout, and then use to_layout."});
  }
  if (source.layout == layout) return handle(tensor);
  Ref<Body> alias = view_of(source, source.shape, strides, layout);
  alias->requires_grad = source.requires_grad;
  alias->edge = source.edge;
  alias->leaf_owner = source.leaf_owner;
  alias->tangents = source.tangents;
  return alias;
}

[[gnu::noinline]] inline void check_subclass(const Body& tensor, const void* id, std::string_view name) {
  if ((tensor.wrapped ? tensor.wrapped->subclass_id : nullptr) == id) return;
  fail("as", {"the tensor is ", subclass_name(tensor), ", expected ", name, "."});
}

/// The body of `tensor`, checked to be fit for a handle of layout L.
template <class L>
Ref<Body> body_in(const TensorBase& tensor) {
  if constexpr (PackedLayout<L>) {
    if (tensor.defined() && !(DenseLayout<L> && tensor.layout() == kind_of<L>)) {
      return relabel(tensor, kind_of<L>, L::strides(tensor.shape()), L::name);
    }
  }
  return handle(tensor);
}

}  // namespace detail

/// Defined in to_layout.hpp.
template <LayoutPolicy To, Element T, LayoutPolicy From>
Tensor<T, To> to_layout(const Tensor<T, From>& x);

/// A Tensor of any element type and layout, or something that is one, such as a Parameter.
template <class X>
concept TensorLike = requires(const X& x) {
  detail::as_plain_tensor(x);
};

/// An array of T with any number of axes. Ops are free functions: `sum(x)`, `reshape(x, {2, -1})`.
template <Element T, LayoutPolicy Layout>
class Tensor : public TensorBase {
 public:
  using value_type = T;
  using layout_type = Layout;

  Tensor() = default;
  explicit Tensor(detail::Ref<detail::Body> body) : TensorBase(std::move(body)) {}
  /// Forgets the layout, for `strided` or `any_layout`. Explicitly, it puts a run-time layout back into the type, and
  /// throws if the tensor has another.
  template <class From>
  requires detail::converts_without_to_layout<From, Layout>
  explicit(PackedLayout<Layout>) Tensor(const Tensor<T, From>& other)  // other layouts need to_layout
      : TensorBase(detail::body_in<Layout>(other)) {}

  // Assignment rebinds the handle, so on a temporary such as `x[0]` it would do nothing. That is what copy_ is for.
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  ~Tensor() = default;

  // Mistakes, which do not compile.
  template <class = void>
  Tensor& operator=(detail::convert_it_with_to_layout<T>) &;
  template <class = void>
  Tensor& operator=(detail::convert_it_with_cast<T>) &;
  template <class = void>
  Tensor& operator=(detail::write_to_a_view_with_copy_or_fill) &&;
  Tensor copy_(detail::convert_it_with_cast<T>) const;
#ifdef __clang__  // g++ would take an unavailable function for one that can be called
  __attribute__((unavailable("weft: read its value with item()"))) explicit operator bool() const;
#else
  template <class Instead = detail::read_its_value_with_item>
  explicit operator bool() const = delete;  // x.item(), any(x).item() or all(x).item(); x.defined() for an absent one
#endif

  /// The element at index 0, 0... Others are found through strides(). Autograd does not see writes through it.
  T* data() const {
    static_assert(!WrapperLayout<Layout>, "weft: a wrapper has no elements of its own. Use unwrap(x).");
    return reinterpret_cast<T*>(raw_data());
  }

  /// The value of a tensor with one element. Like to_vector(), it waits for a GPU.
  T item() const {
    if (numel() != 1) detail::fail("item", {"the tensor has shape ", shape(), ", expected one element."});
    detail::check_has_values("item", detail::body(*this));
    if constexpr (WrapperLayout<Layout>) {
      return to_layout<any_layout>(detach()).item();
    } else {
      return *reinterpret_cast<const T*>(detail::rows_on_host(detail::raw_body(*this))->data());
    }
  }

  /// The elements in row-major order, whatever the layout.
  std::vector<T> to_vector() const {
    detail::check_has_values("to_vector", detail::body(*this));
    if constexpr (WrapperLayout<Layout>) {
      return to_layout<any_layout>(detach()).to_vector();
    } else {
      const detail::Ref<detail::Body> rows = detail::rows_on_host(detail::raw_body(*this));
      const T* const first = reinterpret_cast<const T*>(rows->data());
      return std::vector<T>(first, first + numel());
    }
  }

  /// `x[2]`, `x[{1, 3}]`, `x[ids]`: see index().
  template <class Position = Slice>
  auto operator[](const Position& position) const {
    return index(*this, position);
  }

  /// This and the next six write in place, and broadcast their source. They throw on a tensor that requires grad, or a
  /// view of one, unless under NoGrad.
  template <class From>
  Tensor copy_(const Tensor<T, From>& source) const {
    detail::copy_in_place(*this, source);
    return *this;
  }
  Tensor fill_(Scalar auto value) const {
    const T element = detail::element_from<T>("fill_", value);
    detail::fill_in_place(detail::body(*this), &element);
    return *this;
  }
  Tensor zero_() const { return fill_(0); }
  Tensor add_(const auto& other) const { return *this += other; }
  Tensor sub_(const auto& other) const { return *this -= other; }
  Tensor mul_(const auto& other) const { return *this *= other; }
  Tensor div_(const auto& other) const { return *this /= other; }

  // Autograd.

  /// The same elements, cut off from the graph.
  Tensor detach() const { return Tensor(detail::detached(detail::body(*this))); }

  /// Makes a leaf collect gradients, or stop.
  Tensor requires_grad_(bool required = true) const {
    constexpr bool floating = Floating<T>;
    static_assert(floating, "weft::requires_grad_: only floating tensors have gradients. Use cast<float> first.");
    if constexpr (floating) detail::set_requires_grad(detail::body(*this), required, detail::gradient_ops<T>());
    return *this;
  }

  /// Whether grad() has something to give.
  bool has_grad() const { return detail::gradient_or_undefined(*this).defined(); }
  /// What backward has added up for this leaf. Throws if there is nothing.
  Tensor<T, detail::GradientOf<Layout>> grad() const {
    return Tensor<T, detail::GradientOf<Layout>>(detail::handle(detail::gradient_of(*this)));
  }
  /// Replaces the gradient of a leaf.
  template <class From>
  void set_grad(const Tensor<T, From>& gradient) const {
    detail::set_gradient(*this, gradient);
  }
  /// Drops the gradient, so that the next backward starts afresh.
  void zero_grad() const { detail::set_gradient(*this, {}); }

  /// Adds the gradient of this one-element tensor to every leaf that it depends on.
  void backward(const BackwardOptions& options = {}) const { detail::backward_from(*this, {}, options); }
  /// The same for any shape, given this tensor's own gradient in any layout.
  template <class From>
  void backward(const Tensor<T, From>& gradient, const BackwardOptions& options = {}) const {
    detail::body(gradient);  // an undefined one must not pass for 1
    detail::backward_from(*this, gradient, options);
  }

  /// Calls `hook(gradient)` whenever this tensor's gradient is complete. If it returns a tensor, that goes on instead.
  /// The gradient is a DynTensor<T>, or an AnyTensor or this tensor's own type if the hook asks for that. It must not
  /// be written to. After a conversion, only an AnyTensor is of the new type: others get the gradient converted back.
  template <class F>
  HookHandle register_hook(F hook) const {
    const auto convert = [](const AnyTensor& gradient) {
      if constexpr (detail::UntypedHook<F>) {
        return gradient;
      } else if constexpr (WrapperLayout<detail::GradientOf<Layout>>) {
        return gradient.as<T, Layout>();
      } else if constexpr (std::invocable<F&, const DynTensor<T>&>) {
        return gradient.as<T, any_layout>();
      } else {
        return to_layout<detail::GradientOf<Layout>>(gradient.as<T, any_layout>());
      }
    };
    return detail::add_hook(*this, detail::Ref<detail::Hook>(new detail::HookOf(std::move(hook), convert)));
  }
};

template <Element T, LayoutPolicy Layout>
Tensor<T, Layout> AnyTensor::as() const {
  if (dtype() != dtype_of<T>) detail::fail("as", {"the tensor holds ", dtype(), ", expected ", dtype_of<T>, "."});
  if constexpr (WrapperLayout<Layout>) {
    detail::check_subclass(detail::body(*this), &detail::type_id<typename Layout::subclass>, Layout::subclass::name);
  } else {
    detail::check_subclass(detail::body(*this), nullptr, "a plain tensor");
  }
  return Tensor<T, Layout>(detail::body_in<Layout>(*this));
}

namespace detail {

/// The layout of a wrapper's first inner tensor, if that has the wrapper's rank.
inline LayoutKind inner_kind(const Body& tensor) {
  if (!tensor.wrapped) return tensor.layout;
  const Ref<Body>& first = tensor.wrapped->inner[0].body;
  return first && first->shape.rank() == tensor.shape.rank() ? inner_kind(*first) : LayoutKind::contiguous;
}

/// The layout that decides an op's result: the one in the type, or where that says none, the one that the tensor has.
template <class T, class L>
LayoutKind kind(const Tensor<T, L>& x) {
  if constexpr (WrappedResults<L>) return inner_kind(body(x));
  return std::same_as<L, any_layout> ? x.layout() : kind_of<L>;
}

/// An uninitialised result: channels-last if `layout` is, else contiguous.
template <class T>
DynTensor<T> fresh(const Shape& shape, LayoutKind layout = LayoutKind::contiguous) {
  return DynTensor<T>(allocate(dtype_of<T>, shape, layout, modes.device));
}

template <class T>
DynTensor<T> fresh_zeros(const Shape& shape, LayoutKind layout = LayoutKind::contiguous) {
  return DynTensor<T>(allocate_zeros(dtype_of<T>, shape, layout, modes.device));
}

/// For a kernel: `x`, or a copy of it, whose elements lie in the dense `layout`. Not recorded.
template <class T, class L>
DynTensor<T> packed(const Tensor<T, L>& x, LayoutKind layout = LayoutKind::contiguous) {
  return DynTensor<T>(lying_as(x, layout));
}

/// f(inputs...) for each element of tensors of one shape, where `f` takes and gives SIMD vectors. Not recorded.
template <class Out, class F, class First, class... Rest>
DynTensor<Out> map(LayoutKind layout, const F& f, const First& first, const Rest&... rest) {
  const TensorBase* const list[] = {&first, &rest...};
  return DynTensor<Out>(map_to_new(KernelsOf<F, Out, typename First::value_type, typename Rest::value_type...>::table,
                                   &f, dtype_of<Out>, layout, {list, 1 + sizeof...(Rest)}));
}

}  // namespace detail
}  // namespace weft
