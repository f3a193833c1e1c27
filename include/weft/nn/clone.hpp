#pragma once

#include <concepts>
#include <map>
#include <type_traits>

#include "weft/nn/rebuild.hpp"

namespace weft {
namespace detail {

/// Copies each tensor once, however many names it has.
template <class Key = const Body*>
class Cloner {
 public:
  template <class X>
  X operator()(const X& tensor, std::type_identity<X> /*result*/) {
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
    if (!copy) copy = Ref(new Identity(duplicate(source)));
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
  return detail::rebuild<M>(module, cloner);
}

}  // namespace weft
