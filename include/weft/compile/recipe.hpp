#pragma once

#include <mutex>

#include "weft/compile/instructions.hpp"

namespace weft::detail::graphs {

/// How to make a saved tensor again, kept in place of its elements. A recorded backward copies the instruction into its
/// own graph, where it fuses with its readers. Anything else that reads the tensor runs it.
template <class Lazy>
class Recipe final : public Producer {
 public:
  /// `maker` is pointwise, and so has one output.
  Recipe(const Graph& graph, const Instruction& maker) : instruction_(maker) {
    const auto keep = [&](Use& use) {
      values_.push_back(graph.values[use.value]);
      use.value = static_cast<int>(values_.size()) - 1;
    };
    for (Use& input : instruction_.inputs) {
      if (input) keep(input);
    }
    keep(instruction_.outputs[0]);
    values_.back().storage = {};  // it owns this recipe
  }

  bool is_recipe() const override { return true; }

  void produce(Storage& storage) override {
    const std::lock_guard lock(mutex_);
    if (!storage.is_pending()) return;
    const Memory memory(static_cast<Index>(values_.size()));
    for (const Use& input : instruction_.inputs) {
      if (input) (memory[input.value] = ingredient(input))->data();
    }
    run_alone(instruction_, values_, memory);
    storage.fill(memory[instruction_.outputs[0].value]);
  }

  const Instruction& instruction() const { return instruction_; }
  std::size_t result_bytes() const { return values_.back().bytes; }

  /// Only autograd holds an ingredient, but a user's backward may write to what its op saved.
  const Ref<Storage>& ingredient(const Use& input) const {
    const Ref<Storage>& storage = values_[input.value].storage;
    if (storage->version() != values_[input.value].version) {
      fail("backward", {"a tensor of shape ", input.shape, " that the compiled '", instruction_.name,
                        "' needs was then changed in place.\nChange a clone() of it, or change it after backward."});
    }
    return storage;
  }

 private:
  Instruction instruction_;
  List<Value> values_;
  std::mutex mutex_;
};

}  // namespace weft::detail::graphs
