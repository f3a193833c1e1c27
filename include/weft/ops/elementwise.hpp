#pragma once

#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/cpu/math.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/operands.hpp"

// A pointwise op is a rule: a struct whose `forward` and `backward` are generic formulas. They are run on SIMD vectors,
// which fuses each into one kernel, or traced for a GPU. A backward that is being differentiated is run on tensors,
// which records it.
namespace weft {

/// Picks the operand that a rule's backward is for: `backward(Wrt<1>, grad, a, b)`. A unary rule leaves it out.
template <int operand>
struct Wrt {};

namespace detail {

/// `plain_backward`: the formula is one op or less, so a kernel of its own would gain nothing.
template <class Rule>
concept PlainBackward = Rule::plain_backward;

/// `predicate`: forward gives a mask, and the op a bool tensor.
template <class Rule>
concept Predicate = Rule::predicate;

// The result types are spelled out so that one can ask whether a rule takes Traced values.
template <class Rule>
struct ForwardFormula {
  static constexpr std::string_view name = Rule::name;
  static constexpr bool runs_on_gpu = !gpu::formulas::CpuOnly<Rule>;

  Rule rule;
  auto operator()(const auto&... x) const -> decltype(rule.forward(x...)) { return rule.forward(x...); }
};

/// Operand -1 stands for the only one.
template <class Rule, int operand>
struct BackwardFormula {
  static constexpr std::string_view name = Rule::name;
  static constexpr bool runs_on_gpu = !gpu::formulas::CpuOnly<Rule>;

  Rule rule;
  template <class... X>
  requires(operand < 0) auto operator()(const X&... x) const -> decltype(rule.backward(x...)) {
    return rule.backward(x...);
  }
  template <class... X>
  requires(operand >= 0) auto operator()(const X&... x) const -> decltype(rule.backward(Wrt<operand>{}, x...)) {
    return rule.backward(Wrt<operand>{}, x...);
  }
};

template <class Rule, class Out, class... In>
struct PointwiseForward {
  static constexpr std::string_view name = Rule::name;
  static constexpr bool differentiable = !NotDifferentiable<Rule>;
  static constexpr bool pointwise = true;

  Rule rule;
  LayoutKind layout{};

  DynTensor<Out> forward(const DynTensor<In>&... x) const { return map<Out>(layout, ForwardFormula<Rule>{rule}, x...); }
};

template <class Rule, class Out, class... In>
struct PointwiseBothWays : PointwiseForward<Rule, Out, In...> {
  static constexpr Saves saves = saves_of<Rule>;

  void backward(InputGrads& result, const DynTensor<Out>& grad, const auto&... saved) const {
    [&]<int... k>(std::integer_sequence<int, k...>) { (backward_for<k, In>(result, grad, saved...), ...); }
    (std::make_integer_sequence<int, sizeof...(In)>{});
  }

  template <int operand, class T>
  void backward_for(InputGrads& result, const DynTensor<Out>& grad, const auto&... saved) const {
    if constexpr (Floating<T>) {
      if (!result.needs(operand)) return;
      const BackwardFormula<Rule, sizeof...(In) == 1 ? -1 : operand> formula{this->rule};
      if constexpr (!PlainBackward<Rule>) {
        if (!is_differentiating()) {
          return result.set(operand, map<T>(dense_kind(grad.layout(), saved.layout()...), formula, grad, saved...));
        }
      }
      result.set(operand, formula(grad, saved...));
    }
  }
};

template <class Rule, class Out, class... In>
using Pointwise =
    std::conditional_t<HasBackward<Rule>, PointwiseBothWays<Rule, Out, In...>, PointwiseForward<Rule, Out, In...>>;

template <class Out, class O, class First, class... Rest>
[[gnu::noinline]] auto dispatch_broadcast(const O& op, const First& first, const Rest&... rest) {
  if (((rest.shape() == first.shape()) && ...)) return dispatch<DynTensor<Out>>(op, first, rest...);
  Shape shape = first.shape();
  ((shape = broadcast_shapes(O::name, shape, rest.shape())), ...);
  if constexpr (IsPointwise<O> && RuleBroadcasts<typename First::layout_type, typename Rest::layout_type...>) {
    return dispatch<DynTensor<Out>>(op, first, rest...);
  } else {
    return dispatch<DynTensor<Out>>(op, broadcast(O::name, first, shape), broadcast(O::name, rest, shape)...);
  }
}

/// Calls an op that has a `layout` attribute and wants operands of one shape.
template <class Out, class O, class... T, class... L>
Tensor<Out, DenseOf<L...>> pointwise_call(O op, const Tensor<T, L>&... x) {
  op.layout = dense_kind(kind(x)...);
  return retype<Tensor<Out, DenseOf<L...>>>(dispatch_broadcast<Out, O, Tensor<T, OperandLayout<L>>...>(op, x...));
}

template <class Out, class Rule, class... T, class... L>
Tensor<Out, DenseOf<L...>> apply_rule(const Rule& rule, const Tensor<T, L>&... x) {
  return pointwise_call<Out>(Pointwise<Rule, Out, T...>{PointwiseForward<Rule, Out, T...>{rule}}, x...);
}

template <class Rule, class T, class... U, class L, class... M>
auto apply_rule_alike(const Rule& rule, const Tensor<T, L>& first, const Tensor<U, M>&... rest) {
  if constexpr (require_same_elements<T, U...>()) {
    return apply_rule<std::conditional_t<Predicate<Rule>, bool, T>>(rule, first, rest...);
  } else {
    return first;  // spares the caller a second error
  }
}

/// The op that an in-place formula belongs to. A wrapper's rule is given that, and its result is copied back.
template <class T, class F, class... X>
auto out_of_place([[maybe_unused]] const F& f, const X&... x) {
  if constexpr (std::same_as<F, Add::Formula>) {
    return pointwise_call<T>(Add{}, x...);
  } else if constexpr (std::same_as<F, typename Affine<T>::Formula>) {
    return affine(x..., f.scale, f.shift);
  } else {
    return apply_rule<T>(f.rule, x...);
  }
}

/// target = f(target, sources...), after the checks that every in-place write gets.
template <class T, class Layout, class F, class... U, class... L>
void update(std::string_view op, const Tensor<T, Layout>& target, const F& f, const Tensor<U, L>&... sources) {
  if constexpr (WrapperLayout<Layout> || (WrapperLayout<L> || ...)) {
    (check_source(op, body(sources)), ...);
    (lined_up(op, sources.shape(), target.shape()), ...);
    overwrite(op, body(target), body(out_of_place<T>(f, target.detach(), sources.detach()...)));
  } else {
    (check_same_device(op, body(target), body(sources)), ...);
    [&](const DynTensor<U>&... operands) {
      begin_deferrable_write(op, body(target));
      map_into(target, f, target, operands...);
    }(DynTensor<U>(source_for_write(op, body(target), body(sources)))...);
  }
}

}  // namespace detail

/// Applies a rule to each element of tensors, or numbers, that broadcast. The result is channels-last if any of them
/// is.
template <class Rule, class... X>
requires detail::Operands<X...>
auto elementwise(const Rule& rule, const X&... operands) {
  return detail::apply_rule_alike(
      rule, detail::as_tensor<detail::ElementAmong<X...>>(Rule::name, operands, detail::device_among(operands...))...);
}

namespace detail {

/// elementwise(), for a rule that makes no sense on integers.
template <class Rule, class... X>
auto elementwise_floating(const Rule& rule, const X&... operands) {
  if constexpr (require_floating<ElementAmong<X...>>()) {
    return elementwise(rule, operands...);
  } else {
    return Tensor<float>();
  }
}

}  // namespace detail

/// elementwise(), written over the first operand.
template <class Rule, Element T, LayoutPolicy Layout, detail::TensorOrScalar... X>
Tensor<T, Layout> elementwise_(const Rule& rule, const Tensor<T, Layout>& target, const X&... others) {
  if constexpr (detail::require_same_elements<T, detail::ElementAmong<X, Tensor<T>>...>()) {
    detail::update<T>(Rule::name, target, detail::ForwardFormula<Rule>{rule},
                      detail::as_tensor<T>(Rule::name, others, target.device())...);
  }
  return target;
}

}  // namespace weft
