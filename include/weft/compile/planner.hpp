#pragma once

#include <algorithm>

#include "weft/compile/plan.hpp"
#include "weft/cpu/chain.hpp"

namespace weft::detail::graphs {

/// Decides what is recomputed, what is dropped, and what runs together. It may read only what structure_of() lists.
class Planner {
 public:
  Planner(const Graph& graph, const KnownOps& known)
      : graph_(graph), known_(known), plan_(new Plan), facts_(graph.size()), depths_(value_count()) {
    plan_->values = List<Placement>(graph.values.size());
    choose_recomputed();
    find_needed();
    for (int at = 0; at < graph.size(); ++at) {
      if (facts_[at].needed) place(at);
    }
    list_steps();
    find_lifetimes();
  }

  const Ref<Plan>& plan() const { return plan_; }

 private:
  /// The most instructions between a recomputed value and those that are kept.
  static constexpr int deepest_recipe = 4;
  static constexpr double impossible = 1e30;
  /// In place of a chain's product, which it then cannot have.
  static constexpr int has_sum = -2;

  struct Facts {
    bool needed = false;
    /// For a member of a chain: a later member, or itself if it is the last, where the chain runs.
    int later = -1;
    /// Set for the last member. A chain is open, and can be put off, until something else reads one of its values.
    bool open = false;
    int length = 0, operands = 0, product = -1, step = -1;
  };

  Index value_count() const { return static_cast<Index>(graph_.values.size()); }
  const Instruction& instruction(int at) const { return graph_.instructions[at]; }
  Placement& placement(int value) const { return plan_->values[value]; }

  // Recomputing.

  bool is_cheap(int at) const {
    const Instruction& maker = instruction(at);
    return maker.is_pointwise() && graph_.is_free(maker);
  }

  /// The bytes that would be kept only so that `value` can be an ingredient. Too many, if it cannot be one.
  double cost_as_ingredient(int value, int depth) const {
    const Value& facts = graph_.values[value];
    if (placement(value).recomputed) return depth + depths_[value] <= deepest_recipe ? 0 : impossible;
    if (facts.fate == Fate::live) return impossible;  // the program may write to it
    if (facts.fate == Fate::saved || placement(value).kept) return 0;
    return std::min(static_cast<double>(facts.bytes), cost_of_recipe(value, depth));
  }

  double cost_of_recipe(int value, int depth) const {
    const int producer = graph_.values[value].producer;
    if (producer < 0 || depth == deepest_recipe || !is_cheap(producer)) return impossible;
    double cost = 0;
    for (const Use& input : instruction(producer).inputs)
      cost += input ? cost_as_ingredient(input.value, depth + 1) : 0;
    return cost;
  }

  void recompute(int value, int depth) {
    for (const Use& input : instruction(graph_.values[value].producer).inputs) {
      if (!input) continue;
      const Value& facts = graph_.values[input.value];
      Placement& ingredient = placement(input.value);
      if (facts.fate == Fate::temporary && !ingredient.kept && !ingredient.recomputed) {
        if (cost_of_recipe(input.value, depth + 1) < static_cast<double>(facts.bytes))
          recompute(input.value, depth + 1);
        ingredient.kept = !ingredient.recomputed;
      }
      depths_[value] = std::max(depths_[value], depths_[input.value]);
    }
    ++depths_[value];
    placement(value).recomputed = true;
  }

  void choose_recomputed() {
    for (const Instruction& maker : graph_.instructions) {
      for (const Use& output : maker.outputs) {
        if (!output || maker.writes || placement(output.value).recomputed) continue;
        const Value& value = graph_.values[output.value];
        if (value.fate == Fate::saved && 2 * cost_of_recipe(output.value, 0) < static_cast<double>(value.bytes)) {
          recompute(output.value, 0);
        } else if (value.fate != Fate::temporary) {
          placement(output.value).kept = true;
        }
      }
    }
  }

  // Dead code.

  void find_needed() {
    const Array<bool> read(value_count());
    for (int at = graph_.size() - 1; at >= 0; --at) {
      const Instruction& next = instruction(at);
      bool& needed = facts_[at].needed;
      needed = next.writes || next.communicates() || next.checks_indices();
      for (const Use& output : next.outputs) needed |= output && (read[output.value] || placement(output.value).kept);
      if (!needed) continue;
      for (const Use& input : next.inputs) {
        if (input) read[input.value] = true;
      }
      if (next.writes) read[next.outputs[0].value] = true;
    }
  }

  // Chains.

  int chain_of(int at) const {
    while (facts_[at].later >= 0 && facts_[at].later != at) at = facts_[at].later;
    return at;
  }

  bool can_fuse(const Instruction& next) const {
    return next.device.is_cpu() && graph_.is_free(next) && next.inputs[0].shape.numel() != 0;
  }

  /// The open chain or product whose result `use` reads element by element, or -1.
  int open_source(const Use& use) const {
    const int maker = graph_.maker_of(use);
    if (maker < 0 || !facts_[chain_of(maker)].open) return -1;
    return instruction(maker).is_pointwise() || instruction(maker).op->takes_epilogue ? chain_of(maker) : -1;
  }

  /// Whether `next` reads the values of `chain` in no other way than element by element.
  bool reads_in_step(const Instruction& next, int chain) const {
    for (const Use& input : next.inputs) {
      const int producer = graph_.values[input.value].producer;
      if (producer >= 0 && chain_of(producer) == chain && open_source(input) != chain) return false;
    }
    return true;
  }

  void place(int at) {
    const Instruction& next = instruction(at);
    Facts& own = facts_[at];
    own.later = at;
    const bool sums = known_.chained_sum(next) != nullptr;
    if ((next.is_pointwise() || sums) && can_fuse(next)) {
      own.length = 1;
      own.operands = static_cast<int>(next.inputs.size()) + 1;
      own.open = !sums;
      for (const Use& input : next.inputs) {
        if (const int chain = open_source(input); chain >= 0 && reads_in_step(next, chain)) join(chain, at, sums);
      }
    } else if (!next.is_pointwise() && next.op->takes_epilogue && can_fuse(next)) {
      own.product = at;
      own.open = true;
    }
    for (const Use& input : next.inputs) {
      const int producer = input ? graph_.values[input.value].producer : -1;
      if (producer >= 0 && chain_of(producer) != at) facts_[chain_of(producer)].open = false;
    }
  }

  void join(int chain, int at, bool sums) {
    Facts &first = facts_[chain], &own = facts_[at];
    if (chain == at || first.operands + own.operands > kernels::max_chain_operands) return;
    // A product hands out blocks in no fixed order, which a sum's result must not depend on.
    if (first.product >= 0 && (sums || own.product != -1)) return;
    if (first.product == has_sum && own.product >= 0) return;
    first.later = at;
    own.length += first.length;
    own.operands += first.operands;
    own.open = true;
    if (first.product != -1) own.product = first.product;
    if (sums) own.product = has_sum;
  }

  void list_steps() {
    for (int at = 0; at < graph_.size(); ++at) {
      if (!facts_[at].needed || chain_of(at) != at) continue;
      facts_[at].step = static_cast<int>(plan_->steps.size());
      plan_->steps.push_back({});
    }
    for (int at = 0; at < graph_.size(); ++at) {
      const Instruction& next = instruction(at);
      Listed line{next.name, next.note, {}, {}, next.outputs[0].dtype, next.outputs[0].shape};
      for (const Use& input : next.inputs) line.inputs.push_back(input.value);
      for (const Use& output : next.outputs) line.outputs.push_back(output.value);
      if (facts_[at].needed) {
        const Facts& chain = facts_[chain_of(at)];
        Step& step = plan_->steps[line.step = chain.step];
        if (chain.product == at && chain.length > 0) {
          step.product = at;
        } else {
          step.members.push_back(at);
        }
      }
      plan_->listing.push_back(std::move(line));
    }
  }

  // Memory.

  void find_lifetimes() {
    List<int> last_step(graph_.values.size());
    for (int& step : last_step) step = -1;
    for (int at = 0; at < graph_.size(); ++at) {
      const int step = plan_->listing[at].step;
      if (step < 0) continue;
      for (const Use& input : instruction(at).inputs) {
        if (!input) continue;
        last_step[input.value] = std::max(last_step[input.value], step);
        const int producer = graph_.values[input.value].producer;
        placement(input.value).stored |= producer < 0 || plan_->listing[producer].step != step;
      }
      for (const Use& output : instruction(at).outputs) {
        if (!output) continue;
        last_step[output.value] = std::max(last_step[output.value], step);
        placement(output.value).stored |= placement(output.value).kept || !instruction(at).is_pointwise();
      }
    }
    for (int value = 0; value < value_count(); ++value) {
      if (last_step[value] >= 0) plan_->steps[last_step[value]].last_reads.push_back(value);
    }
  }

  const Graph& graph_;
  const KnownOps& known_;
  Ref<Plan> plan_;
  Array<Facts> facts_;
  /// For a recomputed value, how deep its recipe is.
  Array<int> depths_;
};

}  // namespace weft::detail::graphs
