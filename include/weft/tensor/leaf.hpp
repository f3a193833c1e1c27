#pragma once

#include <atomic>
#include <mutex>
#include <utility>

#include "weft/tensor/node.hpp"

namespace weft {
namespace detail {

class Leaf;

/// Is told whenever backward has added to the gradient of one leaf, and follows that tensor through conversions.
class LeafObserver : public Counted {
 public:
  /// No lock is held, so it may read, replace or drop the gradient.
  virtual void accumulated(Leaf& leaf) = 0;

  Ref<LeafObserver> next;
  /// Lets observers of one kind recognise each other.
  const void* kind = nullptr;
};

/// Where the gradients of a leaf tensor add up.
class Leaf final : public Node {
 public:
  Leaf(const Body& tensor, const GradientOps* ops) : strides_(gradient_strides(tensor)) {
    name = "leaf";
    is_leaf = true;
    order = next_order(0);
    outputs = Array<Slot>(1);
    outputs[0] = {tensor, ops};
    outputs[0].layout = gradient_layout(tensor);
  }

  void backward(InputGrads& /*result*/, const AnyTensor* /*gradients*/, const AnyTensor* /*tensors*/) const override {}

  [[gnu::noinline]] AnyTensor gradient() const {
    const std::lock_guard lock(mutex);
    return gradient_;
  }

  /// Keeps `gradient`, in the leaf's layout, in place of any other.
  [[gnu::noinline]] void replace(AnyTensor gradient) {
    if (gradient.defined()) gradient = in_own_layout(gradient, false);
    const std::lock_guard lock(mutex);
    std::swap(gradient_, gradient);
  }

  /// replace(), for a gradient that is in the leaf's layout already.
  void keep(AnyTensor gradient) noexcept {
    const std::lock_guard lock(mutex);
    std::swap(gradient_, gradient);
  }

  /// The tensor has been converted, and `next` is its leaf from now on.
  void hand_over(Leaf& next) noexcept {
    next.outputs[0].hooks = std::move(outputs[0].hooks);
    next.observers_ = std::move(observers_);
    successor = Ref<Node>::share(&next);
    abandon();
  }

  /// Adds `term` to the gradient, and then tells the observers, oldest first.
  [[gnu::noinline]] void accumulate(AnyTensor term) {
    Ref<LeafObserver> observer = add(term);
    term = {};
    for (; observer; observer = observer_after(observer.get())) observer->accumulated(*this);
  }

  void add_observer(Ref<LeafObserver> observer) {
    const std::lock_guard lock(mutex);
    link_to(nullptr) = std::move(observer);
  }

  /// Takes `observer` off this leaf, or off the one that a conversion has put in its place.
  void remove_observer(const LeafObserver& observer) {
    Leaf* leaf = this;
    while (leaf->successor) leaf = static_cast<Leaf*>(leaf->successor.get());
    const std::lock_guard lock(leaf->mutex);
    if (Ref<LeafObserver>& link = leaf->link_to(&observer)) link = observer.next;
  }

  /// The first one, for a null `previous`.
  Ref<LeafObserver> observer_after(const LeafObserver* previous) const {
    const std::lock_guard lock(mutex);
    return previous != nullptr ? previous->next : observers_;
  }

  /// The tensor is gone, so nobody can ask for its gradient.
  void abandon() {
    AnyTensor dropped;
    const std::lock_guard lock(mutex);
    released = true;
    std::swap(gradient_, dropped);
  }

  /// A tensor that has stopped requiring grad gets nothing, even from a graph that was recorded before.
  std::atomic<bool> frozen{false};

 private:
  /// Returns the first observer to tell.
  Ref<LeafObserver> add(const AnyTensor& term) {
    const std::lock_guard lock(mutex);
    if (released || frozen) return {};
    if (!gradient_.defined()) {
      // Later terms are added in place, so the first is kept only if nothing else can see it.
      gradient_ = in_own_layout(term, !is_exclusive(body(term)));
    } else {
      outputs[0].ops->accumulate(gradient_, term, !is_differentiating() && !gradient_.requires_grad());
      gradient_ = in_own_layout(gradient_, false);
    }
    return observers_;
  }

  Ref<LeafObserver>& link_to(const LeafObserver* observer) {
    Ref<LeafObserver>* link = &observers_;
    while (*link && link->get() != observer) link = &(*link)->next;
    return *link;
  }

  AnyTensor in_own_layout(const AnyTensor& gradient, bool copy) const {
    return outputs[0].ops->to_layout(gradient, outputs[0].layout, strides_, copy);
  }

  Strides strides_;
  AnyTensor gradient_;
  Ref<LeafObserver> observers_;
};

class LeafTie final : public LeafOwner {
 public:
  explicit LeafTie(Ref<Node> leaf) : leaf_(std::move(leaf)) {}
  ~LeafTie() override { static_cast<Leaf&>(*leaf_).abandon(); }

 private:
  Ref<Node> leaf_;
};

/// Null unless the tensor is a leaf that requires grad, or once did.
inline Leaf* leaf_of(const Body& body) { return body.leaf_owner ? static_cast<Leaf*>(body.edge.node.get()) : nullptr; }

[[gnu::noinline]] inline void set_requires_grad(Body& body, bool required, const GradientOps* ops) {
  if (body.requires_grad == required) return;
  if (body.requires_grad && !body.leaf_owner) {
    fail("requires_grad_",
         {"the tensor is the result of '", body.edge.node->name, "', expected a leaf.\nUse detach()."});
  }
  if (!body.leaf_owner) {
    const Ref<Node> leaf(new Leaf(body, ops));
    body.leaf_owner = Ref<LeafOwner>(new LeafTie(leaf));
    body.edge = {leaf, 0};
  }
  body.requires_grad = required;
  leaf_of(body)->frozen = !required;
}

[[gnu::noinline]] inline AnyTensor gradient_or_undefined(const TensorBase& tensor) {
  const Leaf* leaf = leaf_of(body(tensor));
  return leaf != nullptr ? leaf->gradient() : AnyTensor();
}

[[gnu::noinline]] inline AnyTensor gradient_of(const TensorBase& tensor) {
  AnyTensor gradient = gradient_or_undefined(tensor);
  if (gradient.defined()) return gradient;
  fail("grad",
       {"the tensor has no gradient, as ",
        !tensor.is_leaf()        ? "it is not a leaf.\nUse grad(output, tensor) or a hook."
        : tensor.requires_grad() ? "no backward has reached it.\nAsk has_grad() first."
                                 : "it does not require grad.\nCall requires_grad_() before the forward pass."});
}

/// An undefined `gradient` drops the one that is there.
[[gnu::noinline]] inline void set_gradient(const TensorBase& tensor, const AnyTensor& gradient) {
  Leaf* leaf = leaf_of(body(tensor));
  if (leaf == nullptr && !gradient.defined()) return;
  if (leaf == nullptr) fail("set_grad", {"the tensor keeps no gradient, expected a leaf that requires grad."});
  if (gradient.defined()) check_has_values("set_grad", body(tensor));
  leaf->replace(gradient.defined() ? accept_gradient("set_grad", "gradient", leaf->outputs[0], gradient) : gradient);
}

}  // namespace detail

inline bool AnyTensor::has_grad() const { return detail::gradient_or_undefined(*this).defined(); }
inline AnyTensor AnyTensor::grad() const { return detail::gradient_of(*this); }
inline void AnyTensor::zero_grad() const { detail::set_gradient(*this, {}); }

}  // namespace weft
