#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/core/type_id.hpp"
#include "weft/nn/enable_training.hpp"
#include "weft/nn/rebind.hpp"
#include "weft/nn/rebuild.hpp"
#include "weft/nn/replacement.hpp"

// The conversions that change a module's type: Model<P> is rebuilt as Model<Q>, and each identity gets a new body.
namespace weft {
namespace detail {

/// The values of `x` as a Tensor<U, To>, in memory of their own.
template <class U, class To, class T, class From>
Ref<Body> converted(const Tensor<T, From>& x) {
  const OnDevice beside(x.device());
  const Tensor<U, To> result = to_layout<To>(cast<U>(x.detach()));
  if constexpr (WrapperLayout<To>) {
    return duplicate(body(result));
  } else {
    return own_body(body(result), result.layout(), result.strides());
  }
}

/// A conversion may have the last word on each `value` that it makes for the tensor `old`, or for its gradient.
struct Unrefined {
  template <class X>
  Ref<Body> operator()(const TensorBase& /*old*/, const X& value) const {
    return handle(value);
  }
};

template <class U, class To, class T, class From, class Refine>
[[gnu::noinline]] Replacement replacement_as(const Tensor<T, From>& x, Refine& refine) {
  static_assert(Floating<T> == Floating<U>, "weft: a cast cannot take a member between integers and floating numbers.");
  const Ref<Body> value = refine(x, Tensor<U, To>(converted<U, To>(x)));
  if constexpr (Floating<T> && Floating<U>) {
    Ref<Body> gradient;
    if (x.has_grad()) gradient = refine(x, Tensor<U, GradientOf<To>>(converted<U, GradientOf<To>>(x.grad())));
    return {Replacement::Route::new_body, x, value, gradient, gradient_ops<U>()};
  } else {
    return {Replacement::Route::new_body, x, value, {}};
  }
}

/// Plans a new module beside the old one, which it leaves as it is until commit().
template <class Refine, class Key = const Body*>
class Recaster {
 public:
  Recaster(std::string_view op, Refine& refine) : op_(op), refine_(refine) {}

  /// A first walk learns the names.
  [[gnu::noinline]] void tensor(const Trail& trail, const TensorBase& x) {
    const auto [entry, is_new] = entries_.try_emplace(&body(x));
    if (is_new) entry->second.name = to_string(trail);
  }

  template <class From, class To>
  To operator()(From& x, std::type_identity<To> /*result*/) {
    if constexpr (!TensorLike<To>) {
      return x;
    } else {
      using Old = decltype(as_plain_tensor(x));
      using New = Tensor<typename To::value_type, typename To::layout_type>;
      Entry& entry = entry_for(x, &type_id<New>);
      if constexpr (!std::same_as<Old, New>) {
        // It could not be emptied, and its identity would then lead to a tensor of another type.
        static_assert(!HasIdentity<To> || !std::is_const_v<From>,
                      "weft: a const Parameter or Buffer cannot change its type. Remove the const from its holder.");
        if constexpr (ParameterHandle<To>) enable_training<typename To::value_type>();
        if (!entry.replacement.next()) {
          check_convertible(op_, entry.name, x);
          entry.replacement = replacement_as<typename To::value_type, typename To::layout_type>(x, refine_);
        }
      }
      const Ref<Body>& next = entry.replacement.next() ? entry.replacement.next() : handle(x);
      const bool is_new = note_source(x, clear<From>);
      if constexpr (HasIdentity<To>) {
        entry.identity = identity_of(x);
        entry.holders += is_new ? 2 : 1;  // the old one, and the new
        return To(entry.identity, next);
      } else {
        return To(next);
      }
    }
  }

  /// Gives each identity its new body and empties the old module, unless a module outside would be left with a
  /// parameter of the wrong type.
  [[gnu::noinline]] void commit() {
    for (const auto& [old, entry] : entries_) {
      if (!entry.replacement.next() || !entry.identity || entry.identity->claims() <= entry.holders) continue;
      fail(op_, {"'", entry.name, "' is held by a tie to another module, expected none.\nConvert both at once, as a ",
                 "std::tuple."});
    }
    for (auto& [old, entry] : entries_) {
      entry.replacement.commit();
      if (entry.identity && entry.replacement.next()) entry.identity->body = entry.replacement.next();
    }
    for (const auto& [source, empty] : sources_) empty(*source);
  }

 private:
  using Clear = void (*)(const TensorBase&);

  struct Entry {
    std::string name;
    const void* type = nullptr;
    Replacement replacement;
    Ref<Identity> identity;
    /// How many of the identity's claims are those of the two modules.
    int holders = 0;
  };

  template <class X>
  static void clear([[maybe_unused]] const TensorBase& x) {
    if constexpr (!std::is_const_v<X>) static_cast<X&>(const_cast<TensorBase&>(x)) = X();
  }

  [[gnu::noinline]] bool note_source(const TensorBase& x, Clear empty) { return sources_.emplace(&x, empty).second; }

  [[gnu::noinline]] Entry& entry_for(const TensorBase& x, const void* type) {
    Entry& entry = entries_.at(&body(x));
    if (entry.type != nullptr && entry.type != type) {
      fail(op_, {"'", entry.name, "' is tied to a member that would get another type, expected one type for both."});
    }
    entry.type = type;
    return entry;
  }

  std::string_view op_;
  Refine& refine_;
  std::map<Key, Entry> entries_;
  std::map<const TensorBase*, Clear> sources_;
};

template <class Change, class M, class Refine = Unrefined>
auto recast(std::string_view op, M&& module, Refine refine = {}) {
  using From = std::remove_cvref_t<M>;
  static_assert(std::is_same_v<M, From>,
                "weft: cast and to_layout take a module over, so pass std::move(module), or clone(module) to keep it.");
  static_assert(!Reflected<From> || std::is_copy_constructible_v<From> ||
                    !std::same_as<Rebound<From, ToElement<float>>, Rebound<From, ToElement<double>>>,
                "weft: this module's type cannot change. Make it a template whose first argument is P.");
  const NoGrad unrecorded;
  Recaster<Refine> recaster(op, refine);
  walk_module(std::as_const(module), recaster);
  auto result = rebuild<Rebound<From, Change>>(module, recaster);
  if constexpr (requires { refine.check(); }) refine.check();
  recaster.commit();
  return result;
}

template <class M>
concept NoTensor = !TensorHandle<std::remove_cvref_t<M>>;

}  // namespace detail

/// `Model<double> wide = cast<double>(std::move(model));`. Ties, gradients, hooks and optimizers carry on. If it
/// throws, `module` is as it was; otherwise its tensors are undefined.
template <Element T, detail::NoTensor M>
[[nodiscard]] auto cast(M&& module) {
  static_assert(is_floating(dtype_of<T>), "weft::cast: a module can only be cast to a floating type.");
  return detail::recast<detail::ToElement<std::conditional_t<Floating<T>, T, float>>>("cast", std::forward<M>(module));
}

/// The same for the layout: Model<T> becomes Model<Params<T, Layout>>, and for `contiguous` the reverse.
template <LayoutPolicy Layout, detail::NoTensor M>
[[nodiscard]] auto to_layout(M&& module) {
  static_assert(PackedLayout<Layout> || WrapperLayout<Layout>, "weft::to_layout: parameters cannot be strided views.");
  return detail::recast<detail::ToLayoutPolicy<Layout>>("to_layout", std::forward<M>(module));
}

}  // namespace weft
