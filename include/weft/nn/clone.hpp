#pragma once

#include <cstddef>
#include <map>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/nn/traversal.hpp"

namespace weft {
namespace detail {

/// A copy of `x` in which each defined tensor is replaced by `replace(tensor)`. No constructor of the user's runs.
template <class X, class Replace>
X rebuild(const X& x, Replace& replace) {
  if constexpr (TensorHandle<X>) {
    return x.defined() ? replace(x) : X();
  } else if constexpr (Reflected<X>) {
    static_cast<void>(FieldPositions<X>{});
    return make_memberwise<X>([&](auto k) { return rebuild(x.*member_pointer<X, k>, replace); });
  } else if constexpr (OptionalLike<X>) {
    return x ? X(rebuild(*x, replace)) : X();
  } else if constexpr (OwningPointer<X>) {
    return x ? X(new typename X::element_type(rebuild(*x, replace))) : X();
  } else if constexpr (TupleLike<X>) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) {
      static_assert(!(std::is_reference_v<std::tuple_element_t<k, X>> || ...),
                    "weft: a tuple of references cannot be cloned. Clone each module in it.");
      using std::get;
      return X{rebuild(get<k>(x), replace)...};
    }
    (std::make_index_sequence<std::tuple_size_v<X>>{});
  } else if constexpr (MapLike<X>) {
    X result;
    for (const auto& [key, value] : x) result.emplace(key, rebuild(value, replace));
    return result;
  } else if constexpr (ListLike<X>) {
    X result;
    for (const auto& item : x) result.insert(result.end(), rebuild(item, replace));
    return result;
  } else {
    static_assert(std::is_copy_constructible_v<X>,
                  "weft: this member cannot be copied. If it is a module, give its type WEFT_FIELDS.");
    return x;
  }
}

/// Copies each tensor once, however many names it has.
template <class Key = const Body*>
class Cloner {
 public:
  template <class X>
  X operator()(const X& tensor) {
    static_assert(!std::same_as<X, AnyParameter>, "weft: clone the module itself, not a list of its parameters.");
    if constexpr (ParameterHandle<X>) {
      X result(copy_of(body(tensor)));
      result.requires_grad_(tensor.requires_grad());
      return result;
    } else if constexpr (HasIdentity<X>) {
      return X(copy_of(body(tensor)));
    } else {
      return X(copy_of(body(tensor))->body);
    }
  }

 private:
  [[gnu::noinline]] const Ref<Identity>& copy_of(const Body& source) {
    Ref<Identity>& copy = copies_[&source];
    if (!copy) {
      const bool packed = source.layout != LayoutKind::strided;
      copy = Ref(new Identity(packed ? allocate(source.dtype, source.shape, source.layout, source.strides)
                                     : allocate(source.dtype, source.shape, LayoutKind::contiguous)));
      copy_elements(*copy->body, source);
    }
    return copy;
  }

  std::map<Key, Ref<Identity>> copies_;
};

}  // namespace detail

/// A module with its own copy of every tensor. Ties, frozen parameters and modes are kept, gradients and hooks are not,
/// and no random numbers are drawn.
template <class M>
requires(!TensorLike<M>) M clone(const M& module) {
  detail::Cloner<> cloner;
  return detail::rebuild(module, cloner);
}

}  // namespace weft
