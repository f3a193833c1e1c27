#pragma once

#include <string>
#include <utility>

#include "weft/compile/fused_step.hpp"
#include "weft/compile/recipe.hpp"

namespace weft::detail::graphs {

/// One run of a graph by its plan. It works on memory of its own, and hands that to the pending storages that are
/// wanted, so that a temporary is freed, and its memory used again, right after its last reader.
template <class Lazy>
class Execution {
 public:
  Execution(Graph& graph, const Plan& plan, const KnownOps& known)
      : graph_(graph), plan_(plan), known_(known), memory_(static_cast<Index>(graph.values.size())) {}

  [[gnu::noinline]] void run() {
    leave_recipes();
    take_inputs();
    for (const Step& step : plan_.steps) {
      const TracedSpan span(Activity::step, tracer != nullptr ? name_of(step) : std::string(),
                            graph_.instructions[step.members[0]].device);
      if (step.product >= 0 || step.members.size() > 1) {
        FusedStep<Lazy>(graph_, plan_, step, known_, memory_).run();
      } else {
        run_alone(graph_.instructions[step.members[0]], graph_.values, memory_);
      }
      if (step.product >= 0) publish_outputs(step.product);
      for (const int member : step.members) publish_outputs(member);
      for (const int value : step.last_reads) {
        if (graph_.values[value].written) publish(value);
        memory_[value] = {};
      }
    }
  }

 private:
  /// "conv + add + relu".
  std::string name_of(const Step& step) const {
    std::string name(step.product >= 0 ? graph_.instructions[step.product].name : "");
    for (const int member : step.members) name += concat({name.empty() ? "" : " + ", graph_.instructions[member].name});
    return name;
  }

  void leave_recipes() {
    for (std::size_t value = 0; value < graph_.values.size(); ++value) {
      if (!plan_.values[value].recomputed) continue;
      const Instruction& maker = graph_.instructions[graph_.values[value].producer];
      graph_.values[value].storage->wait_for(Ref<Producer>(new Recipe<Lazy>(graph_, maker)));
    }
  }

  void take_inputs() {
    for (Index k = 0; k < memory_.size(); ++k) {
      Value& value = graph_.values[k];
      if (value.producer >= 0) {
        if (!plan_.values[k].kept) value.storage = {};
      } else if (value.written) {
        memory_[k] = Ref(new Storage(value.storage->data_as_it_is(), value.bytes, value.storage->device()));
      } else {
        const Ref<Storage> input = std::move(value.storage);
        if (input->pinned()) gpu::installed<gpu::Memory>->wait_for_copies(input->data());
        // Otherwise a loop whose results take the memory of its inputs would keep every storage that it made.
        memory_[k] = input->use_count() == 1 && input->backing() ? input->backing() : input;
      }
    }
  }

  void publish_outputs(int instruction) {
    for (const Use& output : graph_.instructions[instruction].outputs) {
      if (output && !graph_.values[output.value].written) publish(output.value);
    }
  }

  void publish(int value) {
    const Ref<Storage> storage = std::move(graph_.values[value].storage);
    if (storage) storage->fill(graph_.values[value].producer >= 0 ? memory_[value] : Ref<Storage>());
  }

  Graph& graph_;
  const Plan& plan_;
  const KnownOps& known_;
  Memory memory_;
};

}  // namespace weft::detail::graphs
