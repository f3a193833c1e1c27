#pragma once

#include "weft/compile/graph.hpp"

// Running one instruction on its own.
namespace weft::detail::graphs {

/// The memory of each value while a graph runs.
using Memory = Array<Ref<Storage>>;

/// What an instruction runs in: it is not recorded again, by the compiler or by autograd.
class Running : BelowDoorway {
 public:
  explicit Running(const Instruction& instruction) : BelowDoorway(false, instruction.device) {
    modes.recorder = nullptr;
    modes.autocast = instruction.autocast;
  }
};

/// Takes a result's memory if it lies as was foreseen from the meta device, and else a copy that does.
[[gnu::noinline]] inline void take_result(const Body& result, const Use& use, std::size_t bytes, const Memory& memory,
                                          const List<Use>& inputs) {
  Ref<Storage>& own = memory[use.value];
  bool fits = result.offset == use.offset && use.lies_like(Use::of(result, 0)) && result.storage->owned() &&
              result.storage->bytes() == bytes && (!own || own.get() == result.storage.get());
  for (const Use& input : inputs) fits &= !input || memory[input.value].get() != result.storage.get();
  if (fits) {
    own = result.storage;
    return;
  }
  check_shape("compile", "an op's result", result.shape, use.shape, "On the meta device it gave another shape.");
  if (!own) own = Ref(new Storage(bytes, device_of(result)));
  copy_elements(*use.on(own), result);
}

/// Outputs that have no memory yet are given some.
[[gnu::noinline]] inline void run_alone(const Instruction& instruction, const List<Value>& values, const Memory& memory,
                                        EpilogueSource* epilogue = nullptr) {
  const Running running(instruction);
  const Array<AnyTensor> inputs(static_cast<Index>(instruction.inputs.size()));
  for (Index k = 0; k < inputs.size(); ++k) {
    if (const Use& use = instruction.inputs[k]) inputs[k] = AnyTensor(use.on(memory[use.value]));
  }
  if (!instruction.is_pointwise()) {
    modes.epilogue = epilogue;
    const Array<AnyTensor> results = instruction.op->call(*instruction.op, instruction.attributes->get(), inputs);
    for (Index k = 0; k < results.size(); ++k) {
      const Use& use = instruction.outputs[k];
      if (use) take_result(body(results[k]), use, values[use.value].bytes, memory, instruction.inputs);
    }
    return;
  }
  const Use& use = instruction.outputs[0];
  if (!memory[use.value]) memory[use.value] = Ref(new Storage(values[use.value].bytes, instruction.device));
  const Ref<Body> output = use.on(memory[use.value]);
  if (instruction.is_copy()) {
    if (!instruction.writes && !use.lies_like(instruction.inputs[0])) count_layout_copy(*output);
    return copy_elements(*output, body(inputs[0]));
  }
  const TensorBase* pointers[kernels::max_operands] = {};
  for (Index k = 0; k < inputs.size(); ++k) pointers[k] = &inputs[k];
  run_map(*instruction.formula, instruction.attributes->get(), *output, {pointers, static_cast<int>(inputs.size())});
}

}  // namespace weft::detail::graphs
