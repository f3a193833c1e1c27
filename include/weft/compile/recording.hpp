#pragma once

#include <mutex>
#include <string>
#include <utility>

#include "weft/compile/history.hpp"
#include "weft/compile/pending_graph.hpp"
#include "weft/compile/reached_buckets.hpp"
#include "weft/compile/shapes.hpp"

namespace weft::detail::graphs {

/// Records one call of a compiled function, or the backward of one of its graphs.
template <class Lazy>
class Recording final : public Recorder {
 public:
  /// A longer graph is run in parts, so that recording takes bounded memory.
  static constexpr int most_instructions = 4096;

  Recording(Ref<History> history, bool backward) : history_(std::move(history)), backward_(backward) { start_graph(); }

  ~Recording() override {
    try {
      graph_->run(false);
    } catch (...) {  // NOLINT(bugprone-empty-catch): whoever reads a result gets the error
    }
  }

  bool defer(const OpTable& table, const void* op, const CallTensors& operands, Device device,
             Array<AnyTensor>& outputs) override {
    name_ = table.name;
    differentiable_ = modes.grad_enabled;
    fresh_ = false;
    cut_at_bucket(operands);
    if (table.deferral == Deferral::through_maps) return false;
    if (table.deferral == Deferral::never) {
      interrupt(table.name, "cannot be recorded");
      return false;
    }
    if (device.is_meta()) return false;
    if (checks_ready_indices(table, operands)) {
      outputs = run_now(table, op, operands, device);
      return true;
    }
    const Foreseen foreseen(table, op, operands);
    outputs = foreseen.views();
    if (foreseen.makes_anything() || table.deferral == Deferral::collective)
      add_op(table, op, operands, device, foreseen, outputs);
    return true;
  }

  Ref<Body> defer_map(const MapKernels& formula, const void* function, DType dtype, LayoutKind layout,
                      HeldTensors inputs) override {
    const Body& first = body(**inputs.begin());
    if (!can_defer(&formula, first, inputs)) return {};
    const Operands read(*this, inputs);
    Instruction instruction = read.pointwise(&formula, function, name_of_map());
    Use output{-1, dtype, dense_kind(layout), 0, first.shape, dense_strides(layout, first.shape)};
    output.value = graph_->promise(output.bytes(), instruction.device);
    instruction.outputs.push_back(output);
    Ref<Body> result = output.on(graph_->storage(output.value));
    graph_->append(std::move(instruction));
    fresh_ = !name_.empty();
    name_ = {};
    return result;
  }

  bool defer_write(const MapKernels* formula, const void* function, const Body& target, HeldTensors inputs) override {
    bool involved = is_touched(*target.storage);
    for (const TensorBase* input : inputs) involved |= body(*input).storage->is_pending();
    const bool ours_alone = target.storage->owned() && !target.storage->borrowed();
    if (!involved || !modes.recording || !ours_alone || !can_defer(formula, target, inputs)) {
      before_write(formula != nullptr ? formula->name : "copy_", *target.storage);
      return false;
    }
    if (!is_touched(*target.storage)) target.storage->data();
    const Operands read(*this, inputs);
    Instruction instruction = read.pointwise(formula, function, formula != nullptr ? formula->name : "copy");
    instruction.outputs.push_back(Use::of(target, graph_->value_of(target.storage)));
    instruction.writes = true;
    instruction.note = "in place";
    graph_->append(std::move(instruction));
    fresh_ = false;
    return true;
  }

  void adopt(Node& node) override {
    if (backward_) return;
    node.segment = segment_;
    const std::lock_guard lock(graph_->mutex);
    // Patterns leave alone what a jvp or a checkpoint is following, and an op that is only part of the node's.
    const bool plain = differentiable_ && modes.forward == nullptr && modes.stash == nullptr;
    if (std::exchange(fresh_, false) && !graph_->has_run()) graph_->tie_last_to(node, plain);
  }

  void before_write(std::string_view op, const Storage& storage) override {
    // Borrowed memory may be that of any tensor.
    if (is_touched(storage) || storage.borrowed()) interrupt(op, "may write to a tensor that the graph uses");
  }

  void interrupt(std::string_view op, std::string_view why) override {
    if (is_empty()) return;
    break_graph(op.empty() ? std::string(why) : concat({"'", op, "' ", why}));
  }

  void finish() override { end_graph(); }

  /// Runs what is pending, and notes a break even if nothing is.
  [[gnu::noinline]] void break_graph(std::string reason, bool is_cut = false) {
    end_graph();
    if (backward_) return;
    const Ref<CallStack> stack(new CallStack);
    if (history_->function->options.fullgraph && !is_cut) {
      const std::string line = stack->user_line();
      fail("compile", {"the graph breaks", line.empty() ? "" : " at ", line, ", as ", reason,
                       ", expected no break under 'fullgraph'."});
    }
    const std::lock_guard lock(history_->mutex);
    if (history_->breaks.size() < History::most_listed) {
      history_->breaks.push_back({std::move(reason), stack, history_->graphs});
    }
  }

  void note_inlined(const std::string& name) const {
    const std::lock_guard lock(history_->mutex);
    if (!history_->inlined.contains(name)) history_->inlined.push_back(name);
  }

 private:
  class OwnSegment final : public Segment {
   public:
    explicit OwnSegment(Ref<History> history) : history_(std::move(history)) {}
    Ref<Recorder> record_backward() override { return Ref<Recorder>(new Recording(history_, true)); }

   private:
    Ref<History> history_;
  };

  /// An instruction's inputs, made fit to be read later. It holds the lock of a graph that has not run.
  class Operands {
   public:
    Operands(Recording& recording, HeldTensors tensors) : recording_(recording) {
      recording.make_room();
      for (const TensorBase* tensor : tensors) {
        bodies_.push_back(tensor->defined() ? recording.settled(body(*tensor)) : Ref<Body>());
      }
      lock_ = recording.lock_open_graph();
    }

    Instruction instruction(std::string_view name, Device device) const {
      Instruction result;
      result.name = name;
      result.device = device;
      result.inputs.reserve(bodies_.size());
      for (const Ref<Body>& tensor : bodies_) {
        result.inputs.push_back(tensor ? Use::of(*tensor, recording_.value_for(tensor->storage)) : Use());
      }
      return result;
    }

    Instruction pointwise(const MapKernels* formula, const void* function, std::string_view name) const {
      Instruction result = instruction(name, device_of(*bodies_[0]));
      result.formula = formula;
      if (formula != nullptr) result.attributes = Ref(new Attributes(formula->attributes, function));
      return result;
    }

   private:
    Recording& recording_;
    List<Ref<Body>> bodies_;
    std::unique_lock<std::recursive_mutex> lock_;
  };

  void start_graph() {
    graph_ = Ref(new PendingGraph<Lazy>(*this, history_->function->plans, history_->function->known));
    if (!backward_) segment_ = Ref<Segment>(new OwnSegment(history_));
    has_bucket_ = fresh_ = false;
  }

  [[gnu::noinline]] void end_graph() {
    const Ref<PendingGraph<Lazy>> ended = graph_;
    start_graph();
    ended->run(!backward_);
    const std::lock_guard lock(history_->mutex);
    if (!ended->plan()) return;
    history_->graphs += backward_ ? 0 : 1;
    List<Ref<Plan>>& listed = backward_ ? history_->backward : history_->forward;
    if (listed.size() < History::most_listed) listed.push_back(ended->plan());
  }

  bool is_empty() const {
    const std::lock_guard lock(graph_->mutex);
    return graph_->size() == 0;
  }

  bool is_touched(const Storage& storage) const {
    const std::lock_guard lock(graph_->mutex);
    return graph_->touches(storage);
  }

  void make_room() {
    const bool full = [&] {
      const std::lock_guard lock(graph_->mutex);
      return graph_->size() >= most_instructions;
    }();
    if (full) break_graph(concat({"the graph has reached ", most_instructions, " ops"}), true);
  }

  /// Another thread may have run the graph, by reading one of its tensors.
  std::unique_lock<std::recursive_mutex> lock_open_graph() {
    for (;; end_graph()) {
      std::unique_lock lock(graph_->mutex);
      if (!graph_->has_run()) return lock;
    }
  }

  /// `tensor` in memory that will still hold its elements when the graph runs, and that no other graph has yet to fill.
  Ref<Body> settled(Body& tensor) const {
    if (tensor.storage->borrowed()) return duplicate(tensor);
    if (tensor.storage->is_pending()) {
      const Ref<Producer> producer = tensor.storage->producer();
      if (producer && producer.get() != graph_.get() && !producer->is_recipe()) tensor.storage->data();
    }
    return Ref<Body>::share(&tensor);
  }

  /// A storage that has a recipe is made again in this graph.
  int value_for(const Ref<Storage>& storage) {
    const Ref<Producer> producer = storage->is_pending() ? storage->producer() : Ref<Producer>();
    if (!producer || !producer->is_recipe()) return graph_->value_of(storage);
    const auto& recipe = static_cast<const Recipe<Lazy>&>(*producer);
    Instruction again = recipe.instruction();
    for (Use& input : again.inputs) {
      if (input) input.value = value_for(recipe.ingredient(input));
    }
    const int value = again.outputs[0].value = graph_->promise(recipe.result_bytes(), again.device);
    again.note = "recomputed";
    graph_->append(std::move(again));
    return value;
  }

  /// Whatever is wrong with a map's operands is left for the direct way to report.
  static bool can_defer(const MapKernels* formula, const Body& like, HeldTensors inputs) {
    if (is_meta(like) || (formula != nullptr && is_on_gpu(like) && formula->trace == nullptr)) return false;
    for (const TensorBase* input : inputs) {
      const Body& tensor = body(*input);
      if (tensor.wrapped || device_of(tensor) != device_of(like) || tensor.shape != like.shape) return false;
    }
    return true;
  }

  std::string_view name_of_map() const {
    return !name_.empty() ? name_ : !modes.backward_of.empty() ? modes.backward_of : "map";
  }

  /// Such an op runs at once, so that it throws for a bad index where it would without the compiler.
  static bool checks_ready_indices(const OpTable& table, const CallTensors& operands) {
    bool has_indices = false;
    for (const TensorBase* operand : operands.list()) {
      if (!operand->defined()) continue;
      if (body(*operand).storage->is_pending()) return false;
      has_indices |= operand->dtype() == DType::i64;
    }
    return has_indices && table.deferral != Deferral::collective;
  }

  static Array<AnyTensor> run_now(const OpTable& table, const void* op, const CallTensors& operands, Device device) {
    const Array<AnyTensor> tensors(operands.size());
    for (Index k = 0; k < tensors.size(); ++k) tensors[k] = operands[k];
    const TracedSpan span(Activity::op, table.name, device);
    const BelowDoorway below(table.autocasts, device);
    modes.recorder = nullptr;
    return table.call(table, op, tensors);
  }

  void add_op(const OpTable& table, const void* op, const CallTensors& operands, Device device,
              const Foreseen& foreseen, const Array<AnyTensor>& outputs) {
    const Operands read(*this, operands.list());
    Instruction instruction = read.instruction(table.name, device);
    if (table.deferral != Deferral::as_copy) {
      instruction.op = &table;
      instruction.attributes = Ref(new Attributes(table.attributes, op));
      instruction.autocast = table.autocasts ? modes.autocast : nullptr;
    }
    instruction.outputs = List<Use>(static_cast<std::size_t>(outputs.size()));
    for (Index k = 0; k < outputs.size(); ++k) {
      if (!foreseen.is_made(k)) continue;
      const Index first = foreseen.first_on_storage_of(k);
      const Body& shaped = foreseen.result(k);
      const int value =
          first < k ? instruction.outputs[first].value : graph_->promise(shaped.storage->bytes(), instruction.device);
      instruction.outputs[k] = Use::of(shaped, value);
      outputs[k] = AnyTensor(instruction.outputs[k].on(graph_->storage(value)));
    }
    graph_->append(std::move(instruction));
    fresh_ = true;
    name_ = {};
  }

  void cut_at_bucket(const CallTensors& operands) {
    if (backward_ || !history_->function->options.cut_at_buckets || !buckets_.reach_new(operands)) return;
    if (has_bucket_ && !is_empty()) break_graph("a DDP bucket ends", true);
    has_bucket_ = true;
  }

  Ref<History> history_;
  bool backward_;
  Ref<PendingGraph<Lazy>> graph_;
  Ref<Segment> segment_;
  /// The op that is passing the doorway, and whether it has added the graph's last instruction.
  std::string_view name_;
  bool fresh_ = false;
  /// False for an op that another op's forward calls.
  bool differentiable_ = false;
  ReachedBuckets buckets_;
  /// Whether the graph was the first to reach one of those.
  bool has_bucket_ = false;
};

}  // namespace weft::detail::graphs
