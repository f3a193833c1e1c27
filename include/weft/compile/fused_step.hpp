#pragma once

#include <optional>

#include "weft/compile/instructions.hpp"
#include "weft/compile/plan.hpp"
#include "weft/cpu/chain.hpp"
#include "weft/ops/broadcast.hpp"

namespace weft::detail::graphs {

/// Runs a step's members as one chain: by itself, or as the epilogue of the step's product.
template <class Lazy>
class FusedStep final : EpilogueSource {
 public:
  FusedStep(const Graph& graph, const Plan& plan, const Step& step, const KnownOps& known, const Memory& memory)
      : graph_(graph), plan_(plan), step_(step), known_(known), memory_(memory), chain_(member(0).outputs[0].shape) {}

  [[gnu::noinline]] void run() {
    if (step_.product >= 0) run_alone(graph_.instructions[step_.product], graph_.values, memory_, this);
    if (epilogue_) return;
    const Running running(member(0));
    build();
    const Use& leader = widest_result();
    chain_.run({nullptr, leader.strides.begin(), 0});
  }

 private:
  struct Known {
    const Use* use;
    int slot;
  };

  const Instruction& member(std::size_t k) const { return graph_.instructions[step_.members[k]]; }

  const kernels::Epilogue* attach(const Body& result) override {
    const Use& use = graph_.instructions[step_.product].outputs[0];
    if (epilogue_ || result.offset != 0 || use.offset != 0 || !use.lies_like(Use::of(result, 0))) return nullptr;
    if (result.storage->bytes() != graph_.values[use.value].bytes) return nullptr;
    memory_[use.value] = result.storage;
    build();
    return &epilogue_.emplace(chain_, data_of(use, result.storage));
  }

  /// The last result that goes to memory, or else the last of all.
  const Use& widest_result() const {
    const Use* found = member(0).outputs.begin();
    for (std::size_t k = 1; k < step_.members.size(); ++k) {
      const Use& output = member(k).outputs[0];
      const bool better = plan_.values[output.value].stored || !plan_.values[found->value].stored;
      if (member(k).is_pointwise() && better) found = &output;
    }
    return *found;
  }

  static kernels::StridedData data_of(const Use& use, const Ref<Storage>& storage) {
    return {storage->data() + use.offset, use.strides.begin(), size_of(use.dtype)};
  }

  int slot_for(const Use& input) {
    for (const Known& known : known_slots_) {
      if (known.use->same_elements(input)) return known.slot;
    }
    known_slots_.push_back({&input, chain_.add_input(data_of(input, memory_[input.value]))});
    return known_slots_.back().slot;
  }

  void build() {
    sum_strides_.reserve(step_.members.size());
    for (std::size_t k = 0; k < step_.members.size(); ++k) {
      const Instruction& next = member(k);
      const Use& output = next.outputs[0];
      int slots[kernels::max_operands] = {}, count = 1;
      for (const Use& input : next.inputs) slots[count++] = slot_for(input);
      if (plan_.values[output.value].stored) memory_[output.value] = memory_for(k);
      if (!next.is_pointwise()) continue;
      slots[0] = plan_.values[output.value].stored ? chain_.add_output(data_of(output, memory_[output.value]))
                                                   : chain_.add_temporary(size_of(output.dtype));
      known_slots_.push_back({&output, slots[0]});
      chain_.add_map(next.is_copy() ? nullptr : next.formula->on_tile,
                     next.is_copy() ? nullptr : next.attributes->get(), slots, count);
    }
    // Sums are taken last, so what they read must outlast every map.
    for (std::size_t k = 0; k < step_.members.size(); ++k) {
      if (!member(k).is_pointwise()) add_sum(member(k), slot_for(member(k).inputs[0]));
    }
  }

  void add_sum(const Instruction& sum, int slot) {
    const Sum& op = *static_cast<const Sum*>(sum.attributes->get());
    Strides& strides = sum_strides_.push_back(contiguous::strides(op.reduced.kept));
    for (int axis = 0; axis < strides.rank(); ++axis) {
      if (op.reduced.kept[axis] == 1) strides[axis] = 0;
    }
    const Use& output = sum.outputs[0];
    chain_.add_sum(*known_.chained_sum(sum), slot,
                   {memory_[output.value]->data(), strides.begin(), size_of(output.dtype)}, op.divisor);
  }

  /// For the output of member k: the memory of an input that nothing will read again, or else new memory.
  Ref<Storage> memory_for(std::size_t k) {
    const Use& output = member(k).outputs[0];
    const std::size_t bytes = graph_.values[output.value].bytes;
    for (const int value : step_.last_reads) {
      const Ref<Storage>& spare = memory_[value];
      if (!spare || !member(k).is_pointwise() || !spare->owned() || spare->bytes() != bytes) continue;
      // A product's result has the op's own handle on it too.
      const bool is_product = step_.product >= 0 && graph_.values[value].producer == step_.product;
      const bool unwanted = is_product ? !plan_.values[value].kept && !reused_product_ : spare->use_count() == 1;
      if (!unwanted || made_by_chain(value) || !can_overwrite(value, k)) continue;
      reused_product_ |= is_product;
      return spare;
    }
    return Ref(new Storage(bytes));
  }

  bool made_by_chain(int value) const {
    const int producer = graph_.values[value].producer;
    return producer >= 0 && producer != step_.product && &plan_.steps[plan_.listing[producer].step] == &step_;
  }

  /// Whether the step reads `value` only where member k writes, and no later than that member.
  bool can_overwrite(int value, std::size_t k) const {
    const Use& output = member(k).outputs[0];
    if (step_.product >= 0) {
      for (const Use& input : graph_.instructions[step_.product].inputs) {
        if (input.value == value) return false;
      }
    }
    for (std::size_t reader = 0; reader < step_.members.size(); ++reader) {
      for (const Use& input : member(reader).inputs) {
        if (input.value != value) continue;
        if (reader > k || input.offset != 0 || !input.lies_like(output)) return false;
        if (reader == k && member(k).is_copy()) return false;
      }
    }
    return true;
  }

  const Graph& graph_;
  const Plan& plan_;
  const Step& step_;
  const KnownOps& known_;
  const Memory& memory_;
  kernels::Chain chain_;
  std::optional<kernels::Chain::AsEpilogue<Lazy>> epilogue_;
  List<Known> known_slots_;
  List<Strides> sum_strides_;
  bool reused_product_ = false;
};

}  // namespace weft::detail::graphs
