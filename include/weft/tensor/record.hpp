#pragma once

#include <cstdint>
#include <mutex>
#include <string_view>

#include "weft/tensor/modes.hpp"
#include "weft/tensor/node.hpp"

// The half of the doorway that knows no types, and so is compiled once: it ties a call into the graph.
namespace weft {

/// What an op's backward receives after the gradient: see docs/writing-an-op.md.
enum class Saves : std::uint8_t {
  nothing,
  inputs,
  /// The inputs, where each one's gradient needs only the others, as in a product. Those not needed are undefined.
  other_inputs,
  /// The inputs that are not floating, such as masks and indices. The others are undefined.
  index_inputs,
  output,
  inputs_and_output,
  /// The same, but with the first of a tuple of outputs undefined.
  inputs_and_auxiliary,
};

namespace detail {

/// The tensors of one call in order: the operands, then the outputs.
class CallTensors {
 public:
  CallTensors() = default;
  CallTensors(const CallTensors&) = delete;
  CallTensors& operator=(const CallTensors&) = delete;
  ~CallTensors() {
    if (tensors_ != local_tensors_) delete[] tensors_;
    if (ops_ != local_ops_) delete[] ops_;
  }

  [[gnu::noinline]] void add(const TensorBase& tensor, const GradientOps* ops = nullptr) {
    if (size_ == capacity_) {
      grow(tensors_, local_tensors_);
      grow(ops_, local_ops_);
      capacity_ *= 2;
    }
    tensors_[size_] = &tensor;
    ops_[size_++] = ops;
  }
  void end_operands() { operand_count_ = size_; }

  Index size() const { return size_; }
  Index operand_count() const { return operand_count_; }
  HeldTensors list() const { return {tensors_, static_cast<int>(size_)}; }
  const TensorBase& operator[](Index k) const { return *tensors_[k]; }
  /// Null for an undefined tensor.
  Body* body(Index k) const { return handle(*tensors_[k]).get(); }
  /// Null for an output that has no gradient.
  const GradientOps* ops(Index k) const { return body(k) != nullptr ? ops_[k] : nullptr; }

  /// Whether the call has to be recorded, for either mode.
  [[gnu::noinline]] bool differentiated() const {
    for (Index k = 0; k < operand_count_; ++k) {
      if (is_differentiated(*tensors_[k])) return true;
    }
    return false;
  }

 private:
  static constexpr Index local_capacity = 8;

  template <class T>
  void grow(T*& items, T* local) const {
    T* const grown = new T[2 * capacity_];
    for (Index k = 0; k < size_; ++k) grown[k] = items[k];
    if (items != local) delete[] items;
    items = grown;
  }

  const TensorBase *local_tensors_[local_capacity], **tensors_ = local_tensors_;
  const GradientOps *local_ops_[local_capacity], **ops_ = local_ops_;
  Index size_ = 0, capacity_ = local_capacity, operand_count_ = 0;
};

/// What forward mode plugs into the doorway.
class ForwardLevel {
 public:
  /// Gives the outputs of a call their tangents, for this jvp and those around it.
  virtual void propagate(Node& node, const CallTensors& tensors) = 0;

 protected:
  ~ForwardLevel() = default;
};

/// An op's forward runs in this scope: the ops that it calls are part of it, and are not recorded. New tensors go
/// on the `device` of its operands.
class BelowDoorway : ModeScope {
 public:
  explicit BelowDoorway(bool autocasts, Device device = {}, bool defers_maps = false) {
    modes.recording &= defers_maps;
    modes.epilogue = nullptr;
    if (!autocasts) modes.autocast = nullptr;
    modes.grad_enabled = false;
    modes.forward = nullptr;
    modes.device = device;
  }
};

inline void save(Saved& saved, const Body& tensor) {
  saved.value = AnyTensor(detached(tensor));
  saved.version = tensor.storage->version();
  body(saved.value).tangents = tensor.tangents;
  Stash* const stash = tensor.storage->stash ? tensor.storage->stash.get() : modes.stash;
  if (stash == nullptr) {
    saved.claim = tensor.storage;
    return;
  }
  saved.ticket = stash->put(saved.value);
  saved.stash = Ref<Stash>::share(stash);
  saved.value = {};
}

inline bool is_wanted(const Node& node, const CallTensors& tensors, Index k, Saves saves, Index edge_count) {
  if (saves == Saves::inputs_and_auxiliary) return k != tensors.operand_count();
  if (k >= tensors.operand_count()) return saves == Saves::output || saves == Saves::inputs_and_output;
  if (saves == Saves::other_inputs) return edge_count > (node.edges[k].node ? 1 : 0);
  if (saves == Saves::index_inputs) return !is_floating(tensors.body(k)->dtype);
  return saves != Saves::output;
}

inline void save_tensors(Node& node, const CallTensors& tensors, Saves saves, Index edge_count) {
  node.saved = Array<Saved>(tensors.size());
  for (Index k = 0; k < tensors.size(); ++k) {
    if (tensors.body(k) != nullptr && is_wanted(node, tensors, k, saves, edge_count))
      save(node.saved[k], *tensors.body(k));
  }
}

/// Makes `fresh` the origin of the call's outputs. Takes ownership of it.
[[gnu::noinline]] inline void record(Node* fresh, const CallTensors& tensors, std::string_view name, Saves saves) {
  const Ref<Node> node(fresh);
  const Index operands = tensors.operand_count();
  node->name = name;
  node->edges = Array<Edge>(operands);
  Index edge_count = 0;
  for (Index k = 0; k < operands && modes.grad_enabled; ++k) {
    if (tensors.body(k) == nullptr || !tensors.body(k)->requires_grad) continue;
    node->edges[k] = tensors.body(k)->edge;
    if (node->order < node->edges[k].node->order) node->order = node->edges[k].node->order;
    ++edge_count;
  }
  node->claim_leaves();
  node->order = next_order(node->order);
  if (modes.inspector != nullptr) node->trace = modes.inspector->trace();

  node->outputs = Array<Slot>(tensors.size() - operands);
  for (Index k = operands; k < tensors.size(); ++k) {
    if (tensors.ops(k) == nullptr) continue;
    if (Body& shared = *tensors.body(k); shared.use_count() > 1 || shared.edge.node) {
      // Forward returned a tensor that exists elsewhere, such as an operand. That one must keep its own history.
      const_cast<Ref<Body>&>(handle(tensors[k])) = view_of(shared, shared.shape, shared.strides, shared.layout);
    }
    Body& output = *tensors.body(k);
    node->outputs[k - operands] = {output, tensors.ops(k)};
    node->device = device_of(output);
    output.requires_grad = edge_count > 0;
    if (edge_count > 0) output.edge = {node, static_cast<int>(k - operands)};
  }
  if (modes.recording) modes.recorder->adopt(*node);
  if (modes.forward != nullptr) modes.forward->propagate(*node, tensors);
  if (edge_count > 0 && saves != Saves::nothing) save_tensors(*node, tensors, saves, edge_count);
}

/// Throws unless the tensors that `node` saved are still as they were. The caller holds the node's lock.
[[gnu::noinline]] inline void check_saved(const Node& node) {
  if (node.released) {
    fail("backward", {"the tensors that '", node.name, "' saved were freed by an earlier backward.\n",
                      "Pass {.retain_graph = true} to that one, or run the forward pass again."});
  }
  for (const Saved& saved : node.saved) {
    if (!saved.value.defined() || body(saved.value).storage->version() == saved.version) continue;
    fail("backward", {"a tensor of shape ", saved.value.shape(), " that '", node.name, "' saved was then changed in ",
                      "place.\nChange a clone() of it, or change it after backward."});
  }
}

/// Takes what `node` saved, and ends its hold on the leaves. The caller holds the node's lock.
inline Array<Saved> release(Node& node) {
  node.released |= node.saved.size() != 0;
  node.drop_claims();
  return std::move(node.saved);
}

/// What `node` saved, tied to the graph again if its backward is being recorded. Unless `retain`, the node lets go.
[[gnu::noinline]] inline Array<AnyTensor> unpack_saved(Node& node, bool retain) {
  Array<Saved> saved;
  {
    const std::lock_guard lock(node.mutex);
    check_saved(node);
    if (retain) {
      saved = Array<Saved>(node.saved.size());
      for (Index k = 0; k < saved.size(); ++k) saved[k] = node.saved[k];
    } else {
      saved = release(node);
    }
  }
  Array<AnyTensor> tensors(saved.size());
  for (Index k = 0; k < saved.size(); ++k) {
    tensors[k] = saved[k].stash ? saved[k].stash->take(saved[k].ticket) : saved[k].value;
    if (!modes.grad_enabled || !tensors[k].defined()) continue;
    const Index output = k - node.edges.size();
    if (output < 0 ? !node.edges[k].node : node.outputs[output].ops == nullptr) continue;
    const Ref<Body> tied = detached(body(tensors[k]));
    tied->edge = output < 0 ? node.edges[k] : Edge{Ref<Node>::share(&node), static_cast<int>(output)};
    tied->requires_grad = true;
    tied->tangents = body(tensors[k]).tangents;
    tensors[k] = AnyTensor(tied);
  }
  return tensors;
}

}  // namespace detail
}  // namespace weft
