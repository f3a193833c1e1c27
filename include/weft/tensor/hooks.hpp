#pragma once

#include <mutex>
#include <type_traits>
#include <utility>

#include "weft/tensor/node.hpp"

namespace weft {

/// Takes a gradient hook off again. Dropping the handle leaves the hook on.
class HookHandle {
 public:
  HookHandle() = default;
  HookHandle(detail::Edge edge, detail::Ref<detail::Hook> hook) : edge_(std::move(edge)), hook_(std::move(hook)) {}

  void remove() {
    if (!hook_) return;
    detail::Edge edge = std::exchange(edge_, {});
    while (edge.node->successor) edge.node = edge.node->successor;
    const detail::Ref<detail::Hook> hook = std::move(hook_);
    const std::lock_guard lock(edge.node->mutex);
    detail::Ref<detail::Hook>* link = &detail::slot_of(edge).hooks;
    while (*link && link->get() != hook.get()) link = &(*link)->next;
    if (*link) *link = hook->next;
  }

 private:
  detail::Edge edge_;
  detail::Ref<detail::Hook> hook_;
};

namespace detail {

[[gnu::noinline]] inline HookHandle add_hook(const TensorBase& tensor, const Ref<Hook>& hook) {
  if (!tensor.requires_grad()) fail("register_hook", {"the tensor does not require grad, so no hook would run."});
  const Edge& edge = body(tensor).edge;
  const std::lock_guard lock(edge.node->mutex);
  Ref<Hook>* link = &slot_of(edge).hooks;
  while (*link) link = &(*link)->next;
  *link = hook;
  return {edge, hook};
}

/// A hook that is written for an AnyTensor. A generic one is not: trying it on one would be a hard error.
template <class F>
concept UntypedHook =
    (std::is_pointer_v<F> || requires { &F::operator(); }) && std::is_invocable_v<F&, const AnyTensor&>;

/// Calls `f` with the gradient as `convert` presents it.
template <class F, class Convert>
class HookOf final : public Hook {
 public:
  HookOf(F f, Convert convert) : f_(std::move(f)), convert_(std::move(convert)) { typed = !UntypedHook<F>; }

  AnyTensor operator()(const AnyTensor& gradient) override {
    if constexpr (std::is_void_v<decltype(f_(convert_(gradient)))>) {
      f_(convert_(gradient));
      return gradient;
    } else {
      return f_(convert_(gradient));
    }
  }

 private:
  F f_;
  Convert convert_;
};

inline bool has_hooks(const Node& node) {
  const std::lock_guard lock(node.mutex);
  for (const Slot& slot : node.outputs) {
    if (slot.hooks) return true;
  }
  return false;
}

/// Passes `gradient` through the hooks of one output, oldest first. No lock is held while a hook runs.
[[gnu::noinline]] inline void run_hooks(const Node& node, const Slot& slot, AnyTensor& gradient) {
  for (Ref<Hook> hook;;) {
    {
      const Ref<Hook> previous = hook;
      const std::lock_guard lock(node.mutex);
      hook = previous ? previous->next : slot.hooks;
    }
    if (!hook) return;
    const AnyTensor replacement = hook->adapter ? hook->adapter->call(*hook, slot, gradient) : (*hook)(gradient);
    if (replacement.defined()) gradient = accept_gradient("register_hook", "the hook's result", slot, replacement);
  }
}

}  // namespace detail
}  // namespace weft
