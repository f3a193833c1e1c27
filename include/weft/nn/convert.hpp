#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "weft/nn/replacement.hpp"
#include "weft/nn/traversal.hpp"
#include "weft/tensor/to_device.hpp"

// The conversions that keep a module's type, and so work in place. Each is all or nothing.
namespace weft {

struct TransformOptions {
  bool gradients = true;
  /// Buffers and plain tensors, if they are floating.
  bool buffers = true;
  /// Swaps plain tensors whole, as wrappers always are, rather than giving them new data.
  bool swap = false;
};

namespace detail {

/// One replacement for each tensor, however many names it has.
template <class Key = const Body*>
class InPlacePlan {
 public:
  explicit InPlacePlan(std::string_view op) : op_(op) {}

  /// Whether `tensor` has no replacement yet. Throws if it cannot have one.
  [[gnu::noinline]] bool admits(std::string_view name, const TensorBase& tensor) const {
    if (replacements_.contains(&body(tensor))) return false;
    check_convertible(op_, name, tensor);
    return true;
  }

  [[gnu::noinline]] void add(Replacement::Route route, const TensorBase& tensor, const Ref<Body>& next,
                             const Ref<Body>& gradient) {
    replacements_.emplace(&body(tensor), Replacement(route, tensor, next, gradient));
  }

  [[gnu::noinline]] void commit() noexcept {
    for (auto& entry : replacements_) entry.second.commit();
  }

 private:
  std::string_view op_;
  std::map<Key, Replacement> replacements_;
};

/// `value` in memory of its own, lying as `old` does, since other handles rely on that.
[[gnu::noinline]] inline Ref<Body> stand_in_for(const Body& old, const Body& value) {
  if (old.wrapped) return duplicate(value);
  return own_body(value, old.layout, old.layout == LayoutKind::strided ? contiguous::strides(old.shape) : old.strides);
}

/// `f` is handed a copy, so that not even a write in place changes the module before all is ready.
template <class T, class L, class F>
Ref<Body> transformed(std::string_view name, const Tensor<T, L>& x, F& f) {
  const auto given = f(Tensor<T, L>(placed_on(body(x), x.device(), true)));
  using Result = std::remove_const_t<decltype(given)>;
  if constexpr (requires { requires TensorLike<Result> && std::same_as<typename Result::value_type, T>; }) {
    check_shape("transform_parameters", name, given.shape(), x.shape());
    if constexpr (WrapperLayout<L> || WrapperLayout<typename Result::layout_type>) {
      return stand_in_for(body(x), body(to_layout<L>(given)));
    } else {
      return stand_in_for(body(x), body(given));
    }
  } else {
    static_assert(never<Result>,
                  "weft::transform_parameters: the function must return a tensor of the element type that it was "
                  "given. To change the type, use cast<T>(std::move(module)).");
    return {};
  }
}

template <class T, class L, class F>
void plan_transform(InPlacePlan<>& plan, const std::string& name, const Tensor<T, L>& x, F& f,
                    const TransformOptions& options) {
  if (!plan.admits(name, x)) return;
  const Ref<Body> next = transformed(name, x, f);
  Ref<Body> gradient;
  if (x.has_grad()) {
    gradient = options.gradients ? transformed(name, x.grad(), f) : detached(body(x.grad()));
    if (device_of(*gradient) != device_of(*next)) {
      fail("transform_parameters", {"'", name, "' would be on ", device_of(*next), " and its gradient on ",
                                    device_of(*gradient), ", expected one device."});
    }
  }
  plan.add(WrapperLayout<L> || options.swap ? Replacement::Route::swap : Replacement::Route::new_data, x, next,
           gradient);
}

// Named, because clang 19 crashes on a nested requirement in a generic lambda.
template <class X>
concept HoldsFloats = Floating<typename X::value_type>;

template <class Plan = InPlacePlan<>>
struct Mover {
  [[gnu::noinline]] void tensor(const Trail& trail, const TensorBase& x) {
    const std::string name = to_string(trail);
    if ((with_values && x.device() == device) || !plan.admits(name, x)) return;
    if (with_values) check_has_values("to", body(x), concat({"'", name, "'"}));
    const AnyTensor gradient = with_values ? gradient_or_undefined(x) : AnyTensor();
    plan.add(route_for(body(x)), x, placed_on(body(x), device, with_values),
             gradient.defined() ? placed_on(body(gradient), device, true) : Ref<Body>());
  }

  Device device;
  bool with_values;
  Plan plan{with_values ? "to" : "to_empty"};
};

template <class M>
void move_module(const M& module, Device device, bool with_values) {
  Mover<> mover{device, with_values};
  walk_module(module, mover);
  mover.plan.commit();
}

}  // namespace detail

/// Replaces each parameter, gradient and floating buffer `x` by `f(x)`, which has its shape and element type and is put
/// into its layout. `f` runs under NoGrad, once for a tied tensor.
template <class M, class F>
void transform_parameters(const M& module, F&& f, const TransformOptions& options = {}) {
  const NoGrad unrecorded;
  detail::InPlacePlan<> plan("transform_parameters");
  detail::walk_tensors(module, [&]<class X>(const detail::Trail& trail, const X& tensor) {
    static_assert(TensorLike<X>, "weft::transform_parameters: it needs typed tensors, so pass the module itself.");
    if constexpr (detail::HoldsFloats<X>) {
      if (detail::ParameterHandle<X> || options.buffers)
        detail::plan_transform(plan, to_string(trail), tensor, f, options);
    }
  });
  plan.commit();
}

/// Moves the parameters, gradients and buffers to `device`.
template <class M>
requires(!TensorLike<M>) void to(const M& module, Device device) { detail::move_module(module, device, true); }

/// Gives every tensor uninitialised memory on `device`, and drops the gradients. reset_parameters or load_state_dict
/// comes next.
template <class M>
void to_empty(const M& module, Device device = Device::cpu()) {
  detail::move_module(module, device, false);
}

}  // namespace weft
