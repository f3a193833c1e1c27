#pragma once

#include <initializer_list>
#include <mutex>
#include <string_view>
#include <utility>

#include "weft/compile/graph.hpp"
#include "weft/ops/broadcast.hpp"

namespace weft::detail::graphs {

/// Whether an instruction is an op or a formula of type X, on whichever elements. It instantiates none of X's kernels.
template <class X>
bool applies(const Instruction& instruction, std::string_view name) {
  if (instruction.is_copy() || instruction.name != name) return false;
  const AttributeType& type = instruction.op != nullptr ? instruction.op->attributes : instruction.formula->attributes;
  return type.copy == attribute_type<X>().copy;
}

/// What an instruction reads, what backward reads in its place, and where its gradient goes.
struct RewrittenOperand {
  Use use, saved;
  Edge edge;
};

/// Puts one op in place of a run of instructions, both in the graph and in autograd's. The last of the run is changed,
/// as later ones point at it, and the others are left as dead code. `Lazy` only puts off compiling this.
template <class Lazy>
class Rewriter {
 public:
  /// Operand `operand` of instruction `at`.
  struct Reader {
    int at = -1, operand = 0;
  };

  explicit Rewriter(Graph& graph) : graph_(graph), reads_(static_cast<Index>(graph.values.size())) {
    for (int at = graph.size() - 1; at >= 0; --at) {
      Instruction& next = graph.instructions[at];
      if (next.node && next.node->use_count() == 1) next.node = {};
      for (int operand = 0; operand < static_cast<int>(next.inputs.size()); ++operand) {
        if (const Use& use = next.inputs[operand]) reads_[use.value] = {{at, operand}, reads_[use.value].count + 1};
      }
    }
  }

  bool may_replace(const Instruction& instruction) const {
    if (!instruction.may_be_replaced || !instruction.device.is_cpu() || !graph_.is_free(instruction)) return false;
    if (!instruction.node) return true;
    const std::lock_guard lock(instruction.node->mutex);
    for (const Saved& saved : instruction.node->saved) {
      if (saved.value.defined() && body(saved.value).storage->version() != saved.version) return false;
    }
    return !instruction.node->trace && instruction.node->edges.size() == static_cast<Index>(instruction.inputs.size());
  }

  /// The instruction that takes the result of instruction `at`, if nothing else can see that result or its gradient.
  Reader sole_reader(int at) const {
    const Instruction& maker = graph_.instructions[at];
    if (!maker.outputs[0]) return {};
    for (const Use& output : maker.outputs) {
      const int expected = &output == maker.outputs.begin() ? 1 : 0;
      if (output && (reads_[output.value].count != expected || is_held(output))) return {};
    }
    const Reader reader = reads_[maker.outputs[0].value].first;
    const Instruction& next = graph_.instructions[reader.at];
    if (!may_replace(next) || graph_.maker_of(next.inputs[reader.operand]) != at) return {};
    if (!maker.node || !next.node) return maker.node || next.node ? Reader() : reader;
    // The maker's node is held by its instruction and by this edge.
    const bool linked = next.node->edges[reader.operand].node.get() == maker.node.get();
    return linked && is_hidden(*maker.node, 2) ? reader : Reader();
  }

  /// Whether the program has a tensor on a value. What autograd saves counts twice, as in Graph::find_fates().
  bool is_held(const Use& use) const {
    const Storage& storage = *graph_.values[use.value].storage;
    return storage.use_count() - 1 != 2 * storage.claims();
  }

  RewrittenOperand operand(const Reader& reader) const {
    const Instruction& instruction = graph_.instructions[reader.at];
    const Use& use = instruction.inputs[reader.operand];
    return {use, use, instruction.node ? instruction.node->edges[reader.operand] : Edge()};
  }

  /// The operand as it was before it was broadcast, if it varies along the first `axes` axes at most. Else no operand.
  RewrittenOperand unexpanded(const Reader& reader, int axes) const {
    RewrittenOperand result = operand(reader);
    Use& use = result.use;
    Shape shape = use.shape;
    for (int axis = axes; axis < shape.rank(); ++axis) shape[axis] = 1;
    if (const Node* const expand = result.edge.node.get()) {
      // It is held by the reader's edge, and by the copy here.
      if (expand->name != Expand::name || !is_hidden(*expand, 2)) return {};
      result.edge = expand->edges[0];
      shape = slot_of(result.edge).shape;
    }
    const int rank = use.shape.rank(), lead = rank - shape.rank();
    if (lead < 0) return {};
    for (int axis = 0; axis < rank; ++axis) {
      const Index size = axis < lead ? 1 : shape[axis - lead];
      const bool repeats = use.shape[axis] == 1 || use.strides[axis] == 0;
      if (size == 1 ? !repeats : axis >= axes || size != use.shape[axis]) return {};
    }
    result.saved = use = {use.value, use.dtype, LayoutKind::strided, use.offset, shape, use.strides.slice(lead, rank)};
    return result;
  }

  /// A new contiguous value, for instruction `at` to fill.
  Use promise(int at, DType dtype, const Shape& shape) {
    const Instruction& maker = graph_.instructions[at];
    const Use use{
        static_cast<int>(graph_.values.size()), dtype, LayoutKind::contiguous, 0, shape, contiguous::strides(shape)};
    const Ref<Producer> producer = graph_.values[maker.outputs[0].value].storage->producer();
    graph_.values.push_back({Ref(new Storage(use.bytes(), maker.device, producer)), use.bytes(), at});
    return use;
  }

  /// Makes instruction `at` a call of `op`, which saves its inputs and its `auxiliary` outputs.
  void replace(int at, const OpTable& table, const void* op, const Array<RewrittenOperand>& operands,
               std::initializer_list<Use> auxiliary) {
    Instruction& last = graph_.instructions[at];
    last.name = table.name;
    last.op = &table;
    last.formula = nullptr;
    last.attributes = Ref(new Attributes(table.attributes, op));
    last.inputs = {};
    for (const RewrittenOperand& operand : operands) last.inputs.push_back(operand.use);
    for (const Use& output : auxiliary) last.outputs.push_back(output);
    if (last.node) rewire(*last.node, last, operands);
  }

 private:
  struct Reads {
    Reader first;
    int count = 0;
  };

  static bool is_hidden(const Node& node, int owners) { return node.use_count() == owners && !has_hooks(node); }

  void rewire(Node& node, const Instruction& call, const Array<RewrittenOperand>& operands) const {
    const Index inputs = operands.size(), outputs = static_cast<Index>(call.outputs.size());
    // A checkpoint that has begun since is not to take these.
    const ModeScope scope;
    modes.stash = nullptr;
    Array<Saved> saved(inputs + outputs);
    Array<Edge> edges(inputs);
    Array<Slot> slots(outputs);
    for (Index k = 0; k < saved.size(); ++k) {
      const Use& use = k < inputs ? operands[k].saved : call.outputs[k - inputs];
      if (use && k != inputs) save(saved[k], *use.on(graph_.values[use.value].storage));
      if (k < inputs) edges[k] = operands[k].edge;
    }
    const Ref<Node> delegate(call.op->make_node(call.attributes->get()));
    delegate->edges = Array<Edge>(inputs);
    delegate->outputs = Array<Slot>(outputs);

    const std::lock_guard lock(node.mutex);
    slots[0] = node.outputs[0];
    node.drop_claims();
    node.name = call.name;
    node.delegate = delegate;
    node.edges = std::move(edges);
    node.outputs = std::move(slots);
    node.saved = std::move(saved);
    node.claim_leaves();
  }

  Graph& graph_;
  /// For the values that were recorded.
  Array<Reads> reads_;
};

}  // namespace weft::detail::graphs
