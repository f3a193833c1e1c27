#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "weft/core/array.hpp"
#include "weft/tensor/any_tensor.hpp"

namespace weft {

class InputGrads;

namespace detail {

/// The ops that the engine, which knows no element type, applies to gradients of one type. They pass the doorway.
struct GradientOps {
  DType dtype;
  /// total += term, in place if `in_place` and else by a new tensor.
  void (*accumulate)(AnyTensor& total, const AnyTensor& term, bool in_place);
  /// `gradient` in `layout`, whose strides are `strides`. It is copied if it must be, or if `copy`.
  AnyTensor (*to_layout)(const AnyTensor& gradient, LayoutKind layout, const Strides& strides, bool copy);
};

/// Defined in gradient_ops.hpp, after the ops that it names.
template <Floating T>
const GradientOps* gradient_ops();

class Hook;
struct Slot;

/// Stands between a hook and its tensor, once that has been converted to another type.
class HookAdapter : public Counted {
 public:
  virtual AnyTensor call(Hook& hook, const Slot& slot, const AnyTensor& gradient) const = 0;
};

class Hook : public Counted {
 public:
  /// The gradient to go on with.
  virtual AnyTensor operator()(const AnyTensor& gradient) = 0;

  Ref<Hook> next;
  /// Whether it can only take gradients of the type that its tensor had at first.
  bool typed = true;
  Ref<HookAdapter> adapter;
};

/// What the graph knows of a tensor that can receive a gradient.
struct Slot {
  Slot() = default;
  [[gnu::noinline]] Slot(const Body& tensor, const GradientOps* gradient_ops)
      : shape(tensor.shape),
        layout(tensor.wrapped ? LayoutKind::contiguous : tensor.layout),
        device(device_of(tensor)),
        ops(gradient_ops) {
    if (has_wrapped_gradient(tensor)) wrapped_zeros = hollow_zeros(tensor, Like::gradient);
  }

  [[gnu::noinline]] AnyTensor zeros() const {
    return AnyTensor(wrapped_zeros ? detached(*wrapped_zeros) : allocate_zeros(ops->dtype, shape, layout, device));
  }

  Shape shape;
  LayoutKind layout = LayoutKind::contiguous;
  Device device;
  /// Null for an output that has no gradient.
  const GradientOps* ops = nullptr;
  /// Set if the gradient is a wrapper.
  Ref<Body> wrapped_zeros;
  Ref<Hook> hooks;
};

/// Keeps tensors for backward in place of the graph, and may make them again when they are asked for.
class Stash : public Counted {
 public:
  virtual Index put(const AnyTensor& tensor) = 0;
  virtual AnyTensor take(Index ticket) = 0;
};

/// A detached tensor that backward will need. Its tie to the graph is restored from the node, so there is no cycle.
struct Saved {
  AnyTensor value;
  std::uint64_t version = 0;
  Claim<Storage> claim;
  Ref<Stash> stash;
  Index ticket = 0;
};

/// One recorded call of an op, or a leaf.
class Node : public Counted {
 public:
  ~Node() override { drop_claims(); }

  /// From its recording until its backward has run, a node has a claim on each leaf that it leads to.
  void claim_leaves() { add_leaf_claims(1); }
  void drop_claims() {
    if (claiming_) add_leaf_claims(-1);
  }

  /// `tensors` has the operands and then the outputs, undefined where they were not saved.
  virtual void backward(InputGrads& result, const AnyTensor* gradients, const AnyTensor* tensors) const = 0;
  /// Fills in the outputs' tangents, if `has_jvp`.
  virtual void jvp(AnyTensor* /*result*/, const AnyTensor* /*tangents*/, const AnyTensor* /*operands*/) const {}

  std::string_view name;
  /// That of the outputs, where backward puts the tensors that it makes.
  Device device;
  bool is_leaf = false;
  bool has_jvp = false;
  /// Greater than that of every node that feeds this one, and of every node that this thread made earlier.
  std::uint64_t order = 0;
  /// One for each operand, empty for those that need no gradient.
  Array<Edge> edges;
  Array<Slot> outputs;
  /// Backward runs at the precision that forward did.
  const AutocastKernels* autocast = nullptr;
  /// The compiled graph that forward was part of.
  Ref<Segment> segment;
  /// Set if the compiler has fused the op with those before it: a node of the fused op, whose backward is the one to
  /// call.
  Ref<Node> delegate;
  /// Where forward ran, under DetectAnomaly.
  Ref<Counted> trace;

  /// Guards what follows, and the outputs' hooks.
  mutable std::mutex mutex;
  Array<Saved> saved;
  bool released = false;
  /// For a leaf whose tensor has been converted: the leaf that took its place, and its hooks.
  Ref<Node> successor;

 private:
  [[gnu::noinline]] void add_leaf_claims(int change) {
    claiming_ = change > 0;
    for (const Edge& edge : edges) {
      if (edge.node && edge.node->is_leaf) add_claims(edge.node.get(), change);
    }
  }

  bool claiming_ = false;
};

inline Slot& slot_of(const Edge& edge) { return edge.node->outputs[edge.output]; }

/// A Lamport clock: it orders the graph without a counter that threads would have to share.
inline std::uint64_t next_order(std::uint64_t after) {
  static constinit thread_local std::uint64_t clock = 0;
  return clock = (clock < after ? after : clock) + 1;
}

/// What anomaly detection plugs into the doorway and the engine.
class Inspector {
 public:
  virtual Ref<Counted> trace() const = 0;
  /// Throws if `gradient`, which `node` made for `operand`, is unsound.
  virtual void check(const Node& node, Index operand, const AnyTensor& gradient) const = 0;
  /// Called while an exception from the backward of `node` is being handled. Throws it on, with what is known added.
  [[noreturn]] virtual void rethrow(const Node& node) const = 0;

 protected:
  ~Inspector() = default;
};

/// `gradient` as it may travel along an edge: in either dense layout, and in that of `slot` if it has to be copied.
[[gnu::noinline]] inline AnyTensor dense_gradient(const Slot& slot, const AnyTensor& gradient) {
  if (is_dense(gradient.layout()) || slot.wrapped_zeros) return gradient;
  const LayoutKind preferred = dense_kind(slot.layout);
  const LayoutKind other = preferred == LayoutKind::contiguous ? LayoutKind::channels_last : LayoutKind::contiguous;
  const LayoutKind layout = !lies_as(body(gradient), preferred) && lies_as(body(gradient), other) ? other : preferred;
  return slot.ops->to_layout(gradient, layout, dense_strides(layout, slot.shape), false);
}

/// Checks a gradient that came from outside the engine, and makes it dense.
[[gnu::noinline]] inline AnyTensor accept_gradient(std::string_view op, std::string_view what, const Slot& slot,
                                                   const TensorBase& gradient) {
  if (gradient.dtype() != slot.ops->dtype) {
    fail(op, {"'", what, "' holds ", gradient.dtype(), ", expected ", slot.ops->dtype, "."});
  }
  check_shape(op, what, gradient.shape(), slot.shape);
  check_has_values(op, body(gradient), "the gradient");
  if (gradient.device() != slot.device && !slot.device.is_meta()) {
    fail(op, {"'", what, "' is on ", gradient.device(), ", expected ", slot.device, "."});
  }
  if (slot.wrapped_zeros ? !same_subclass(body(gradient), *slot.wrapped_zeros) : bool{body(gradient).wrapped}) {
    fail(op, {"'", what, "' is ", subclass_name(body(gradient)), ", expected ",
              slot.wrapped_zeros ? subclass_name(*slot.wrapped_zeros) : "a plain tensor", "."});
  }
  if (slot.wrapped_zeros) return AnyTensor(slot.wrapped_zeros->wrapped->align(handle(gradient)));
  return dense_gradient(slot, gradient);
}

}  // namespace detail

/// Where an op's backward leaves the gradients of its operands, which are numbered as in its forward.
class InputGrads {
 public:
  struct Entry {
    const detail::Slot* slot = nullptr;
    AnyTensor gradient;
  };

  InputGrads(std::string_view op, const detail::Array<Entry>& entries) : op_(op), entries_(entries) {}

  /// Whether anything will use this operand's gradient.
  bool needs(Index operand) const { return operand >= 0 && operand < entries_.size() && entries_[operand].slot; }

  /// The shape and layout that an operand had, if its gradient is needed.
  const Shape& shape(Index operand) const { return slot(operand).shape; }
  LayoutKind layout(Index operand) const { return slot(operand).layout; }

  /// `gradient` has the operand's shape and element type, in any layout. One that is not needed is dropped, and one
  /// that is never set counts as zero.
  [[gnu::noinline]] void set(Index operand, const TensorBase& gradient) {
    if (!needs(operand) || !gradient.defined()) return;
    entries_[operand].gradient = detail::accept_gradient(op_, "gradient", slot(operand), gradient);
  }

 private:
  [[gnu::noinline]] const detail::Slot& slot(Index operand) const {
    if (!needs(operand))
      detail::fail(op_, {"its backward asked about operand ", operand, ", which needs no gradient."});
    return *entries_[operand].slot;
  }

  std::string_view op_;
  const detail::Array<Entry>& entries_;
};

}  // namespace weft
