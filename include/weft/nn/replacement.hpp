#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "weft/tensor/conform.hpp"
#include "weft/tensor/parameter.hpp"
#include "weft/tensor/swap.hpp"

// What makes a conversion all or nothing: each tensor's replacement is made beside it, and only when all are ready are
// they put in place, which cannot fail.
namespace weft::detail {

/// Throws if a view or a graph holds `tensor` or its gradient.
[[gnu::noinline]] inline void check_convertible(std::string_view op, std::string_view name, const TensorBase& tensor) {
  check_not_held(op, concat({"'", name, "'"}), body(tensor));
  const AnyTensor gradient = gradient_or_undefined(tensor);
  if (gradient.defined()) check_not_held(op, concat({"the gradient of '", name, "'"}), body(gradient));
}

class Replacement {
 public:
  enum class Route : std::uint8_t {
    /// The tensor keeps its place in the graph, and gets other memory.
    new_data,
    /// The tensor is exchanged whole, for all its handles.
    swap,
    /// The type changes, so old handles stay with the old tensor.
    new_body,
  };

  Replacement() = default;
  /// `gradient` is in the layout of `next`, or null for none. `ops` are those of its element type, if that is another.
  [[gnu::noinline]] Replacement(Route route, const TensorBase& old, Ref<Body> next, Ref<Body> gradient,
                                const GradientOps* ops = nullptr)
      : route_(route), old_(handle(old)), next_(std::move(next)), gradient_(std::move(gradient)) {
    const Leaf* const leaf = leaf_of(*old_);
    if (route == Route::new_data && !old.is_leaf()) route_ = Route::swap;
    if (leaf == nullptr || route_ == Route::new_data) return;
    set_requires_grad(*next_, true, ops != nullptr ? ops : leaf->outputs[0].ops);
    next_->requires_grad = old_->requires_grad;
    if (route == Route::new_body) adapt_hooks(leaf->outputs[0]);
  }

  /// Null if there is nothing to replace.
  const Ref<Body>& next() const { return next_; }

  [[gnu::noinline]] void commit() noexcept {
    if (!next_) return;
    if (Leaf* const leaf = leaf_of(*old_)) commit_gradient(*leaf);
    if (route_ == Route::swap) swap_contents(*old_, *next_);
    if (route_ != Route::new_data) return;
    old_->storage = next_->storage;
    old_->offset = next_->offset;
    old_->strides = next_->strides;
    old_->base = {};
    if (Leaf* const leaf = leaf_of(*old_)) leaf->outputs[0].device = device_of(*old_);
  }

 private:
  void commit_gradient(Leaf& leaf) noexcept {
    AnyTensor gradient(gradient_);
    if (const AnyTensor old = leaf.gradient(); route_ != Route::new_body && old.defined() && gradient_) {
      swap_contents(body(old), *gradient_);
      gradient = old;
    }
    if (route_ == Route::new_data) return leaf.keep(gradient);
    leaf_of(*next_)->keep(gradient);
    leaf.hand_over(*leaf_of(*next_));
  }

  Route route_ = Route::new_data;
  Ref<Body> old_, next_, gradient_;
};

/// In place, a wrapper has no data to replace.
inline Replacement::Route route_for(const Body& tensor) {
  return tensor.wrapped ? Replacement::Route::swap : Replacement::Route::new_data;
}

}  // namespace weft::detail
