#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/tensor/backward_scope.hpp"
#include "weft/tensor/hooks.hpp"
#include "weft/tensor/leaf.hpp"
#include "weft/tensor/record.hpp"

namespace weft {

struct BackwardOptions {
  /// Keeps saved tensors, so that the graph can be run again. Unless set, as `create_graph`.
  std::optional<bool> retain_graph{};
  /// Records the backward pass, so that the gradients can be differentiated in turn.
  bool create_graph = false;
};

namespace detail {

/// One run of a graph, from its roots towards the leaves. It keeps its state to itself, so threads can share nodes.
class BackwardPass {
 public:
  /// With no `targets`, gradients add up in the leaves. Otherwise only what leads to a target is run.
  BackwardPass(const Array<Edge>& roots, const Array<Edge>& targets, bool retain)
      : roots_(roots), targets_(targets), retain_(retain), results_(targets.size()) {
    discover();
    mark_needed();
  }

  /// A target that no root leads to, or -1.
  Index unreached_target() const {
    for (Index task = 0; task < task_count_; ++task) {
      if (tasks_[task].pending == 0) return tasks_[task].target;
    }
    return -1;
  }

  /// Whether gradients add up in the leaves: true for backward(), and false for grad().
  bool accumulates() const { return targets_.size() == 0; }

  /// Whether `node` is part of the graph that is being run.
  bool reaches(const Node& node) const {
    Index first = 0;
    for (Index last = task_count_; first < last;) {
      const Index middle = (first + last) / 2;
      const Node* const other = tasks_[middle].node;
      if (other->order != node.order ? other->order > node.order : other > &node) {
        first = middle + 1;
      } else {
        last = middle;
      }
    }
    return first < task_count_ && tasks_[first].node == &node;
  }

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
  struct Task {
    Node* node = nullptr;
    /// Where the tasks that this node's edges lead to are listed in `links_`.
    Index first_link = 0;
    /// How many edges have yet to deliver.
    Index pending = 0;
    /// The first target among this node's outputs, if any. The others are chained through `next_target_`.
    Index target = -1;
    /// Whether its gradient is wanted, and whether its backward has to run.
    bool needed = false, runs = false;
    Array<AnyTensor> gradients;
    /// For a leaf whose gradient is pending.
    bool waits = false;
    Task* next_waiting = nullptr;
  };

  struct Visit {
    std::uint64_t order;
    Node* node;
    /// The entry of `links_` that led here, or ~index for a target.
    Index link;

    bool operator<(const Visit& other) const { return order != other.order ? order < other.order : node < other.node; }
  };

  [[gnu::noinline]] void follow(const Edge& edge, Index link) {
    if (!edge.node || edge.node->order < oldest_) return;
    frontier_.push_back({edge.node->order, edge.node.get(), link});
    std::push_heap(frontier_.begin(), frontier_.end());
  }

  [[gnu::noinline]] void follow_all(const Array<Edge>& edges) {
    reserve(links_, link_count_ + edges.size());
    for (const Edge& edge : edges) {
      links_[link_count_] = -1;
      follow(edge, link_count_++);
    }
  }

  template <class T>
  static void reserve(Array<T>& items, Index size) {
    if (size <= items.size()) return;
    Array<T> grown(larger(2 * size, 8));
    for (Index k = 0; k < items.size(); ++k) grown[k] = std::move(items[k]);
    items = std::move(grown);
  }

  // Taking the newest node first lists the graph in the order in which it must run, and brings a node's visits
  // together.
  void discover() {
    for (Index k = 0; k < targets_.size(); ++k) {
      if (k == 0 || targets_[k].node->order < oldest_) oldest_ = targets_[k].node->order;
    }
    next_target_ = Array<Index>(targets_.size());
    for (Index k = 0; k < targets_.size(); ++k) follow(targets_[k], ~k);
    follow_all(roots_);
    while (!frontier_.empty()) {
      std::pop_heap(frontier_.begin(), frontier_.end());
      const Visit visit = frontier_.back();
      frontier_.pop_back();
      if (task_count_ == 0 || tasks_[task_count_ - 1].node != visit.node) {
        reserve(tasks_, ++task_count_);
        tasks_[task_count_ - 1].node = visit.node;
      }
      Task& task = tasks_[task_count_ - 1];
      if (visit.link < 0) {
        next_target_[~visit.link] = std::exchange(task.target, ~visit.link);
        continue;
      }
      links_[visit.link] = task_count_ - 1;
      if (task.pending++ > 0) continue;
      task.first_link = link_count_;
      follow_all(visit.node->edges);
    }
  }

  Task* needed_task(const Task& from, Index edge) const {
    const Index link = links_[from.first_link + edge];
    return link >= 0 && tasks_[link].needed ? &tasks_[link] : nullptr;
  }

  // A graph that cannot be run is refused here, before any gradient has changed.
  void mark_needed() {
    for (Index index = task_count_ - 1; index >= 0; --index) {
      Task& task = tasks_[index];
      if (task.pending == 0) continue;
      for (Index k = 0; k < task.node->edges.size(); ++k) task.runs |= needed_task(task, k) != nullptr;
      task.needed = task.runs || task.target >= 0 || accumulates();
      if (task.needed && task.node->successor) {
        fail("backward", {"the graph uses a parameter as it was before a conversion.\nRun the forward pass again, ",
                          "with the converted module."});
      }
      if (!task.runs) continue;
      const std::lock_guard lock(task.node->mutex);
      check_saved(*task.node);
    }
  }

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

  const Array<Edge>& roots_;
  const Array<Edge>& targets_;
  bool retain_;
  /// Nodes older than every target cannot lead to one.
  std::uint64_t oldest_ = 0;
  std::vector<Visit> frontier_;
  Array<Task> tasks_;
  Array<Index> links_, next_target_;
  Index task_count_ = 0, link_count_ = 0;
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
