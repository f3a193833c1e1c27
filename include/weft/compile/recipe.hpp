#pragma once

#include <mutex>

#include "weft/compile/instructions.hpp"

namespace weft::detail::graphs {

/// How to make a saved tensor again, kept in place of its elements. A recorded backward copies the instruction into its
/// own graph, where it fuses with its readers. Anything else that reads the tensor runs it.
template <class Lazy>
class Recipe final : public Producer {
 public:
  /// For the first output of `maker`.
  Recipe(const Graph& graph, const Instruction& maker) : instruction_(maker) {
    for (List<Use>* uses : {&instruction_.inputs, &instruction_.outputs}) {
      for (Use& use : *uses) {
        if (!use) continue;
        const Value& value = graph.values[use.value];
        use.value = static_cast<int>(values_.size());
        values_.push_back(value);
        if (uses == &instruction_.outputs) values_.back().storage = {};
      }
    }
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
  std::size_t bytes(const Use& use) const { return values_[use.value].bytes; }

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
