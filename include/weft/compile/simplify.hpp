#pragma once

#include "weft/compile/graph.hpp"

namespace weft::detail::graphs {

/// Merges common subexpressions and cancels layout changes, by pointing readers at an equal value that was there first.
/// What that leaves unread is dropped by the planner. It looks at scalars, so it runs on every call.
class Simplifier {
 public:
  explicit Simplifier(Graph& graph)
      : graph_(graph), values_(static_cast<Index>(graph.values.size())), earlier_(graph.size()) {
    for (int at = 0; at < graph.size(); ++at) {
      Instruction& instruction = graph.instructions[at];
      for (Use& input : instruction.inputs) redirect(input);
      if (!graph.is_free(instruction) || instruction.inputs.empty() || !instruction.inputs[0]) continue;
      if (instruction.is_copy() && cancel_copy(instruction)) continue;
      merge_with_earlier(at);
    }
  }

 private:
  /// How many readers of a value are compared with a new one, so that the pass stays linear.
  static constexpr int most_candidates = 16;

  struct Facts {
    /// The same bytes are in this value, from `offset` on.
    int equal = -1;
    Index offset = 0;
    /// The last instruction that has it as its first input.
    int last_reader = -1;
  };

  void redirect(Use& use) const {
    if (!use || values_[use.value].equal < 0) return;
    use.offset += values_[use.value].offset;
    use.value = values_[use.value].equal;
  }

  bool fills_its_value(const Use& output) const {
    return output && output.offset == 0 && output.bytes() == graph_.values[output.value].bytes;
  }

  bool cancel_copy(Instruction& copy) {
    Use& source = copy.inputs[0];
    if (const int maker = graph_.maker_of(source); maker >= 0) {
      const Instruction& first = graph_.instructions[maker];
      if (first.is_copy() && graph_.is_free(first)) source = first.inputs[0];
    }
    if (!source.lies_like(copy.outputs[0]) || !fills_its_value(copy.outputs[0])) return false;
    values_[copy.outputs[0].value] = {source.value, source.offset};
    copy.note = "cancelled layout change";
    return true;
  }

  static bool same_work(const Instruction& a, const Instruction& b) {
    if (a.op != b.op || a.formula != b.formula || a.autocast != b.autocast) return false;
    if (a.inputs.size() != b.inputs.size() || a.outputs.size() != b.outputs.size()) return false;
    for (std::size_t k = 0; k < a.inputs.size(); ++k) {
      if (!a.inputs[k].same_elements(b.inputs[k]) || a.inputs[k].layout != b.inputs[k].layout) return false;
    }
    for (std::size_t k = 0; k < a.outputs.size(); ++k) {
      if (!a.outputs[k].lies_like(b.outputs[k])) return false;
    }
    return a.is_copy() || a.attributes->same_as(*b.attributes);
  }

  void merge_with_earlier(int at) {
    Instruction& instruction = graph_.instructions[at];
    int& last = values_[instruction.inputs[0].value].last_reader;
    for (int other = last, tried = 0; other >= 0 && tried < most_candidates; other = earlier_[other], ++tried) {
      if (same_work(graph_.instructions[other], instruction) && merge(instruction, graph_.instructions[other])) return;
    }
    earlier_[at] = std::exchange(last, at);
  }

  /// Two tensors must not come to share memory, so a duplicate that is wanted afterwards becomes a copy.
  bool merge(Instruction& duplicate, const Instruction& first) {
    for (std::size_t k = 0; k < first.outputs.size(); ++k) {
      if (!fills_its_value(first.outputs[k]) || !fills_its_value(duplicate.outputs[k])) return false;
    }
    for (std::size_t k = 0; k < first.outputs.size(); ++k) {
      values_[duplicate.outputs[k].value].equal = first.outputs[k].value;
    }
    duplicate.note = "common subexpression";
    if (duplicate.outputs.size() == 1) {
      duplicate.op = nullptr;
      duplicate.formula = nullptr;
      duplicate.inputs = first.outputs;
    }
    return true;
  }

  Graph& graph_;
  Array<Facts> values_;
  /// For each instruction, the one before it with the same first input.
  Array<int> earlier_;
};

}  // namespace weft::detail::graphs
