#pragma once

#include <mutex>
#include <optional>
#include <string_view>
#include <utility>

#include "weft/tensor/backward_plan.hpp"
#include "weft/tensor/backward_scope.hpp"
#include "weft/tensor/hooks.hpp"
#include "weft/tensor/leaf.hpp"

namespace weft {

struct BackwardOptions {
  /// Keeps saved tensors, so that the graph can be run again. Unless set, as `create_graph`.
  std::optional<bool> retain_graph{};
  /// Records the backward pass, so that the gradients can be differentiated in turn.
  bool create_graph = false;
};

namespace detail {

/// One run of a graph, from its roots towards the leaves. It keeps its state to itself, so threads can share nodes.
class BackwardPass : public BackwardPlan {
 public:
  BackwardPass(const Array<Edge>& roots, const Array<Edge>& targets, bool retain)
      : BackwardPlan(roots, targets), retain_(retain), results_(targets.size()) {}

  /// `seeds` has a gradient for each root. Returns one for each target, undefined where none arrived.
  Array<AnyTensor> run(const Array<AnyTensor>& seeds) {
    const TracedSpan span(Activity::backward_pass, "backward");
    BackwardScope scope(*this);
    try {
      for (Index k = 0; k < roots_.size(); ++k) {
        if (links_[k] >= 0) deliver(tasks_[links_[k]], roots_[k].output, seeds[k]);
      }
      for (Index task = 0; task < task_count_; ++task) {
        if (tasks_[task].needed) execute(tasks_[task]);
      }
    } catch (...) {
      enter(nullptr);
      throw;
    }
    enter(nullptr);
    scope.finish();
    return std::move(results_);
  }

 private:
  [[gnu::noinline]] static void deliver(Task& task, int output, AnyTensor gradient) {
    --task.pending;
    if (!gradient.defined()) return;
    if (task.gradients.size() == 0) task.gradients = Array<AnyTensor>(task.node->outputs.size());
    AnyTensor& total = task.gradients[output];
    if (!total.defined()) {
      total = std::move(gradient);
      return;
    }
    if (!is_exclusive(body(total))) std::swap(total, gradient);
    task.node->outputs[output].ops->accumulate(total, gradient, !is_differentiating() && is_exclusive(body(total)));
  }

  /// Records what follows as the backward of a compiled graph, or with null as nothing. The previous one runs now.
  void enter(Segment* segment) {
    if (segment == segment_) return;
    segment_ = nullptr;
    Task* waiting = std::exchange(first_waiting_, nullptr);
    const Ref<Recorder> ended = std::move(recorder_);
    detach_recorder();
    if (ended) ended->finish();
    for (; waiting != nullptr; waiting = waiting->next_waiting) execute(*waiting);
    if (segment == nullptr || is_differentiating() || modes.inspector != nullptr) return;
    recorder_ = segment->record_backward();
    segment_ = segment;
    modes.recorder = recorder_.get();
    modes.recording = true;
  }

  [[gnu::noinline]] void execute(Task& task) {
    Node& node = *task.node;
    if (segment_ != nullptr && task.gradients.size() != 0 && (node.is_leaf || has_hooks(node))) enter(nullptr);
    Array<AnyTensor> gradients = std::move(task.gradients);
    for (Index k = 0; k < gradients.size(); ++k) {
      if (gradients[k].defined()) run_hooks(node, node.outputs[k], gradients[k]);
    }
    for (Index k = task.target; k >= 0 && gradients.size() != 0; k = next_target_[k]) {
      results_[k] = gradients[targets_[k].output];
    }
    if (node.is_leaf && accumulates() && gradients.size() != 0) {
      static_cast<Leaf&>(node).accumulate(std::move(gradients[0]));
    }
    if (!task.runs) return;
    enter(node.segment.get());

    const Array<InputGrads::Entry> entries(node.edges.size());
    for (Index k = 0; k < entries.size(); ++k) {
      if (needed_task(task, k) != nullptr) entries[k].slot = &slot_of(node.edges[k]);
    }
    if (gradients.size() != 0) {
      run_backward(node, std::move(gradients), entries);
    } else if (!retain_) {
      const std::lock_guard lock(node.mutex);
      release(node);
    }
    for (Index k = 0; k < entries.size(); ++k) {
      if (Task* next = needed_task(task, k)) deliver(*next, node.edges[k].output, std::move(entries[k].gradient));
    }
    // A leaf does not wait for its turn: its gradient is complete, and a hook may want to send it on its way. In a
    // compiled graph it waits for that to run.
    for (Index k = 0; k < entries.size(); ++k) {
      Task* const next = needed_task(task, k);
      if (next == nullptr || !next->node->is_leaf || next->pending != 0) continue;
      if (segment_ == nullptr) {
        execute(*next);
      } else if (!std::exchange(next->waits, true)) {
        (first_waiting_ != nullptr ? last_waiting_->next_waiting : first_waiting_) = next;
        last_waiting_ = next;
      }
    }
  }

  void run_backward(Node& node, const Array<AnyTensor> gradients, const Array<InputGrads::Entry>& entries) const {
    for (Index k = 0; k < gradients.size(); ++k) {
      if (node.outputs[k].ops != nullptr && !gradients[k].defined()) gradients[k] = node.outputs[k].zeros();
    }
    try {
      const TracedSpan span(Activity::backward, node.name, node.device);
      const Array<AnyTensor> tensors = unpack_saved(node, retain_);
      const ModeScope scope;
      modes.backward_of = node.name;
      modes.autocast = node.autocast;
      modes.device = node.device;
      InputGrads result(node.name, entries);
      (node.delegate ? *node.delegate : node).backward(result, gradients.begin(), tensors.begin());
    } catch (...) {
      if (modes.inspector != nullptr) modes.inspector->rethrow(node);
      throw;
    }
    for (Index k = 0; k < entries.size() && modes.inspector != nullptr; ++k) {
      if (entries[k].gradient.defined()) modes.inspector->check(node, k, entries[k].gradient);
    }
  }

  bool retain_;
  Array<AnyTensor> results_;
  Segment* segment_ = nullptr;
  Ref<Recorder> recorder_;
  Task *first_waiting_ = nullptr, *last_waiting_ = nullptr;
};

[[noreturn]] inline void fail_unused(Index input) {
  fail("grad", {"no output depends on input ", input, ".\nPass {.allow_unused = true} if that is meant."});
}

/// Runs the graph behind `outputs`. An undefined seed stands for 1. Returns a gradient for each target.
[[gnu::noinline]] inline Array<AnyTensor> run_graph(std::string_view op, const Array<AnyTensor>& outputs,
                                                    const Array<AnyTensor>& seeds, const Array<Edge>& targets,
                                                    const BackwardOptions& options, bool allow_unused = true) {
  run_pending(op, "needs the values");
  const ModeScope scope;
  detach_recorder();
  modes.grad_enabled = options.create_graph;
  modes.backward_of = {};
  modes.device = {};
  const Array<Edge> roots(outputs.size());
  for (Index k = 0; k < outputs.size(); ++k) {
    const Body& output = body(outputs[k]);
    if (!output.requires_grad) {
      fail(op, {"the output does not require grad.\nCall requires_grad_() on an input, and run outside NoGrad."});
    }
    check_has_values(op, output, "the output");
    roots[k] = output.edge;
    if (!seeds[k].defined()) {
      if (output.shape.numel() != 1) {
        fail(op, {"the output has shape ", output.shape, ", expected one element.\nSum it, or pass its gradient."});
      }
      seeds[k] = visit_floating(output.dtype, [&]<class T>(T) {
        const T one(1);
        return AnyTensor(hollow(output, &one));
      });
    }
    seeds[k] = accept_gradient(op, "gradient", slot_of(roots[k]), seeds[k]);
  }
  BackwardPass pass(roots, targets, options.retain_graph.value_or(options.create_graph));
  if (!allow_unused && pass.unreached_target() >= 0) fail_unused(pass.unreached_target());
  return pass.run(seeds);
}

[[gnu::noinline]] inline void backward_from(const TensorBase& output, const AnyTensor& seed,
                                            const BackwardOptions& options) {
  const Array<AnyTensor> outputs(1), seeds(1);
  outputs[0] = output;
  seeds[0] = seed;
  run_graph("backward", outputs, seeds, {}, options);
}

}  // namespace detail
}  // namespace weft
