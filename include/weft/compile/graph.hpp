#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/list.hpp"
#include "weft/cpu/reduce.hpp"
#include "weft/tensor/op.hpp"

// What is recorded: instructions that read and fill storages. Views are no instructions, only ways to read a storage.
namespace weft::detail::graphs {

/// Who wants a storage once the graph has run.
enum class Fate : std::uint8_t {
  temporary,
  /// Only backward does.
  saved,
  /// The program has a tensor on it.
  live,
};

struct Value {
  Ref<Storage> storage;
  std::size_t bytes = 0;
  /// The instruction that fills it, or -1 for one from outside.
  int producer = -1;
  /// Whether the graph writes to it in place. What touches such a value stays as and where it is.
  bool written = false;
  Fate fate = Fate::live;
  /// That of its storage when the graph first used it.
  std::uint64_t version = 0;
};

/// A tensor, as a way to read a value.
struct Use {
  /// -1 for an operand that is left out, and for a result that is only a view of an operand.
  int value = -1;
  DType dtype = DType::f32;
  LayoutKind layout = LayoutKind::contiguous;
  Index offset = 0;
  Shape shape;
  Strides strides;

  static Use of(const Body& body, int value) {
    return {value, body.dtype, body.layout, body.offset, body.shape, body.strides};
  }

  explicit operator bool() const { return value >= 0; }
  std::size_t bytes() const { return static_cast<std::size_t>(shape.numel() * size_of(dtype)); }

  /// Whether the elements are at the same places, in whichever storage.
  bool lies_like(const Use& other) const {
    return dtype == other.dtype && shape == other.shape && same_addresses(shape, strides, other.strides);
  }
  bool same_elements(const Use& other) const {
    return value == other.value && offset == other.offset && lies_like(other);
  }

  [[gnu::noinline]] Ref<Body> on(const Ref<Storage>& storage) const {
    Ref<Body> body(new Body);
    body->storage = storage;
    body->offset = offset;
    body->shape = shape;
    body->strides = strides;
    body->dtype = dtype;
    body->layout = layout;
    return body;
  }
};

/// An op, or a formula, or with neither a copy.
struct Instruction {
  std::string_view name;
  const OpTable* op = nullptr;
  const MapKernels* formula = nullptr;
  Ref<Attributes> attributes;
  const AutocastKernels* autocast = nullptr;
  Device device;
  List<Use> inputs, outputs;
  /// Whether its output is a value that exists already.
  bool writes = false;
  /// Its autograd node, until patterns have been looked for.
  Ref<Node> node;
  bool may_be_replaced = true;
  /// What a pass did to it, for the report.
  std::string_view note;

  bool is_pointwise() const { return op == nullptr; }
  bool is_copy() const { return op == nullptr && formula == nullptr; }
  bool communicates() const { return op != nullptr && op->deferral == Deferral::collective; }

  /// Whether it may throw for an index out of range, and so has to run even if nobody wants its result.
  bool checks_indices() const {
    for (const Use& input : inputs) {
      if (op != nullptr && input && input.dtype == DType::i64) return true;
    }
    return false;
  }
};

struct Graph {
  List<Value> values;
  List<Instruction> instructions;

  int size() const { return static_cast<int>(instructions.size()); }

  /// Whether an instruction may be moved, merged or repeated.
  bool is_free(const Instruction& instruction) const {
    for (const List<Use>* uses : {&instruction.inputs, &instruction.outputs}) {
      for (const Use& use : *uses) {
        if (use && values[use.value].written) return false;
      }
    }
    return !instruction.communicates();
  }

  /// The instruction whose first output `use` reads just as it was made, or -1.
  int maker_of(const Use& use) const {
    const int producer = use ? values[use.value].producer : -1;
    return producer >= 0 && instructions[producer].outputs[0].same_elements(use) ? producer : -1;
  }

  /// Reads each value's fate off its owners. The graph is one, and whatever autograd saves is two: a tensor and a
  /// claim.
  void find_fates() {
    for (Instruction& instruction : instructions) instruction.node = {};
    for (Value& value : values) {
      const int others = value.storage->use_count() - 1, claims = value.storage->claims();
      value.fate = others == 0 ? Fate::temporary : others == 2 * claims ? Fate::saved : Fate::live;
    }
  }
};

/// What the passes know of particular ops. It is made by a template, so that only programs that compile pay for it.
struct KnownOps {
  /// A sum that a chain can end in, or null.
  const kernels::ReduceKernels* (*chained_sum)(const Instruction& instruction);
  /// Replaces runs of instructions by ops that have a kernel of their own.
  void (*fuse_patterns)(Graph& graph);
};

}  // namespace weft::detail::graphs
