#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "weft/nn/traversal.hpp"

// What can be done to any module. A tuple, vector or map of modules is a module too.
namespace weft {

/// A tensor of a module, with its dotted name.
template <class Handle>
struct Named {
  std::string name;
  Handle tensor;
};

namespace detail {

/// Tells the first name of a tensor from its later ones.
template <class Key = const Body*>
class FirstSight {
 public:
  [[gnu::noinline]] bool operator()(const TensorBase& tensor) { return seen_.emplace(&body(tensor), 0).second; }

 private:
  std::map<Key, Index> seen_;
};

/// Calls `f(trail, parameter)` once for each parameter, with its own type.
template <class M, class F>
void walk_parameters(M& module, const F& f) {
  FirstSight<> is_new;
  const auto visit = [&]<class X>(const Trail& trail, X& tensor) {
    if constexpr (ParameterHandle<X>) {
      if (is_new(tensor)) f(trail, tensor);
    }
  };
  walk_tensors(module, visit);  // on one line, which an error quotes
}

template <class Handle>
struct Lister {
  template <class X>
  void tensor(const Trail& trail, const X& x) {
    if constexpr (ParameterHandle<X> == std::same_as<Handle, AnyParameter>) add(trail, x);
  }
  [[gnu::noinline]] void add(const Trail& trail, const Handle& x) {
    if (is_new(x)) list.push_back({to_string(trail), x});
  }

  std::vector<Named<Handle>> list;
  FirstSight<> is_new;
};

template <class Handle, class M>
std::vector<Named<Handle>> list_tensors(const M& module) {
  Lister<Handle> lister;
  walk_module(module, lister);
  return std::move(lister.list);
}

template <class Handle>
std::vector<Handle> without_names(const std::vector<Named<Handle>>& list) {
  std::vector<Handle> result;
  result.reserve(list.size());
  for (const Named<Handle>& item : list) result.push_back(item.tensor);
  return result;
}

/// Throws unless both lists have the same names and shapes.
template <class Handle>
void check_same_structure(std::string_view op, const std::vector<Named<Handle>>& a,
                          const std::vector<Named<Handle>>& b) {
  for (std::size_t k = 0; k < a.size() || k < b.size(); ++k) {
    if (k >= a.size() || k >= b.size() || a[k].name != b[k].name) {
      fail(op, {"the second module has '", k < b.size() ? b[k].name.c_str() : "nothing", "' where the first has '",
                k < a.size() ? a[k].name.c_str() : "nothing", "', expected the same names and ties."});
    }
    check_shape(op, a[k].name, b[k].tensor.shape(), a[k].tensor.shape());
  }
}

struct SetTraining {
  template <class X>
  requires std::same_as<decltype(X::training), bool>
  void enter(X& x) const {
    static_assert(!std::is_const_v<X>, "weft: train and eval change the module, so it cannot be const.");
    x.training = training;
  }
  static void tensor(const Trail& /*trail*/, const TensorBase& /*tensor*/) {}

  bool training;
};

}  // namespace detail

/// The parameters with their dotted names, in the order of declaration. A tied one comes once, under its first name.
template <class M>
std::vector<Named<AnyParameter>> named_parameters(const M& module) {
  return detail::list_tensors<AnyParameter>(module);
}

/// The same for Buffers and plain tensors.
template <class M>
std::vector<Named<AnyTensor>> named_buffers(const M& module) {
  return detail::list_tensors<AnyTensor>(module);
}

/// The same two without names.
template <class M>
std::vector<AnyParameter> parameters(const M& module) {
  return detail::without_names(named_parameters(module));
}

template <class M>
std::vector<AnyTensor> buffers(const M& module) {
  return detail::without_names(named_buffers(module));
}

/// How many numbers the parameters hold.
template <class M>
Index count_parameters(const M& module) {
  Index count = 0;
  for (const auto& item : named_parameters(module)) count += item.tensor.numel();
  return count;
}

/// Calls `f(name, parameter)` once for each parameter, with its own type.
template <class M, class F>
void for_each_parameter(M&& module, F&& f) {
  detail::walk_parameters(module, [&](const detail::Trail& trail, auto& parameter) { f(to_string(trail), parameter); });
}

/// Calls `f(x, y)` for each parameter of `a` and its counterpart in `b`, after checking that they all match.
template <class M, class F>
void zip_parameters(const M& a, const M& b, F&& f) {
  const auto others = named_parameters(b);
  detail::check_same_structure("zip_parameters", named_parameters(a), others);
  auto next = others.begin();
  detail::walk_parameters(a, [&]<class X>(const detail::Trail& /*trail*/, const X& parameter) {
    const AnyParameter& other = next++->tensor;
    if constexpr (TensorLike<X>) {
      const X counterpart(identity_of(other));
      f(parameter, counterpart);
    } else {
      f(parameter, other);
    }
  });
}

/// Sets every member `bool training` in the module, such as those of Dropout and BatchNorm.
template <class M>
void train(M&& module, bool training = true) {
  detail::walk_module(module, detail::SetTraining{training});
}

template <class M>
void eval(M&& module) {
  train(module, false);
}

/// Makes the parameters require grad again.
template <class M>
void unfreeze(const M& module) {
  detail::walk_parameters(module, [](const detail::Trail& /*trail*/, const auto& parameter) {
    detail::visit_element_of(parameter, [&]<class T>(T) {
      detail::set_requires_grad(detail::body(parameter), true, detail::gradient_ops<T>());
    });
  });
}

/// Stops the parameters from requiring grad, and drops their gradients, so that an optimizer leaves them alone.
template <class M>
void freeze(const M& module) {
  for (const auto& item : named_parameters(module)) {
    item.tensor.zero_grad();
    detail::set_requires_grad(detail::body(item.tensor), false, nullptr);
  }
}

/// Drops the parameters' gradients.
template <class M>
void zero_grad(const M& module) {
  for (const auto& item : named_parameters(module)) item.tensor.zero_grad();
}

}  // namespace weft
