#pragma once

#include <string_view>

#include "weft/compile/patterns/fused_group_norm.hpp"
#include "weft/compile/patterns/rewriter.hpp"

namespace weft::detail::graphs {

/// Finds a group norm of Ts, and as much of `* scale`, `+ shift` and silu as follows it in that order.
template <class... T>
class GroupNormPattern {
 public:
  static void fuse_all(Graph& graph) {
    int at = 0;
    while (at < graph.size() && !is_norm(graph.instructions[at])) ++at;
    if (at == graph.size()) return;
    GraphRewriter rewriter(graph);
    for (; at < graph.size(); ++at) {
      const Instruction& next = graph.instructions[at];
      if (is_norm(next) && rewriter.may_replace(next)) GroupNormPattern(graph, rewriter, at).fuse();
    }
  }

 private:
  using GraphRewriter = Rewriter<ElementAmong<DynTensor<T>...>>;
  static constexpr int scale = 3, shift = 4;

  /// With one position to a channel there would be as many coefficients to work out as elements.
  static bool is_norm(const Instruction& instruction) {
    if (!applies<GroupNorm>(instruction, GroupNorm::name)) return false;
    const Use& x = instruction.inputs[0];
    return ((x.dtype == dtype_of<T>) || ...) && x.shape.numel() > x.shape[0] * x.shape[1];
  }

  GroupNormPattern(Graph& graph, GraphRewriter& rewriter, int first)
      : graph_(graph), rewriter_(rewriter), first_(first), last_(first), operands_(5) {}

  void fuse() {
    take_operand<ForwardFormula<Mul>>(Mul::name, scale);
    take_operand<Add::Formula>(Add::name, shift);
    const int reader = rewriter_.sole_reader(last_).at;
    const bool activates = reader >= 0 && applies<ForwardFormula<Silu>>(graph_.instructions[reader], Silu::name);
    if (activates) last_ = reader;
    if (last_ == first_) return;

    for (int k = 0; k < scale; ++k) operands_[k] = rewriter_.operand({first_, k});
    const Instruction& norm = graph_.instructions[first_];
    const DType dtype = norm.inputs[0].dtype;
    const Use& term = operands_[shift].use;
    if (term) operands_[shift].saved = rewriter_.promise(last_, dtype, term.shape);
    const Use moments = rewriter_.promise(last_, DType::f64, norm.outputs[1].shape);
    const auto replace = [&](const auto& op) {
      rewriter_.replace(last_, op.table(), &op, operands_, {moments, operands_[shift].saved});
    };
    const GroupNorm& settings = *static_cast<const GroupNorm*>(norm.attributes->get());
    ((dtype == dtype_of<T> ? replace(FusedGroupNorm<T>{settings, activates}) : void()), ...);
    graph_.instructions[last_].note = note(activates);
  }

  template <class Formula>
  void take_operand(std::string_view name, int operand) {
    const auto [at, side] = rewriter_.sole_reader(last_);
    if (at < 0 || !applies<Formula>(graph_.instructions[at], name)) return;
    operands_[operand] = rewriter_.unexpanded({at, 1 - side}, 2);
    if (operands_[operand].use) last_ = at;
  }

  std::string_view note(bool activates) const {
    static constexpr std::string_view notes[] = {
        "",          "with scale",          "with shift",          "with scale and shift",
        "with silu", "with scale and silu", "with shift and silu", "with scale, shift and silu"};
    return notes[(operands_[scale].use ? 1 : 0) + (operands_[shift].use ? 2 : 0) + (activates ? 4 : 0)];
  }

  Graph& graph_;
  GraphRewriter& rewriter_;
  int first_, last_;
  Array<RewrittenOperand> operands_;
};

}  // namespace weft::detail::graphs
