#pragma once

#include <tuple>
#include <type_traits>

#include "weft/tensor/op_node.hpp"

namespace weft {
namespace detail {

/// The type in which an op sees an operand. Unless it asks, that is one type for all layouts, so it has one node type.
template <class O, class X>
using Seen = std::conditional_t<
    LayoutSensitive<O>, typename Bundle<X>::Plain,
    typename Bundle<X>::template In<std::conditional_t<ContiguousOperands<O>, contiguous, any_layout>>>;

template <class O, class... Operands>
using OutputOf = std::remove_cvref_t<decltype(std::declval<const O&>().forward(std::declval<const Operands&>()...))>;

struct AddOperand {
  CallTensors& tensors;
  void operator()(const TensorBase& tensor) const { tensors.add(tensor); }
};

template <bool first_only>
struct AddOutput {
  CallTensors& tensors;
  template <class T, class L>
  void operator()(const Tensor<T, L>& tensor) const {
    if constexpr (Floating<T>) {
      if (!first_only || tensors.size() == tensors.operand_count()) return tensors.add(tensor, gradient_ops<T>());
    }
    tensors.add(tensor);
  }
};

/// The doorway. Whatever has to see every op attaches here: autograd and forward mode above, the kernel below.
template <class Output, class O, class... Operands>
[[gnu::noinline]] Output pass_doorway(const O& op, const Operands&... operands) {
  Output output = (BelowDoorway{Autocasts<O>}, op.forward(operands...));
  if constexpr (!NotDifferentiable<O> && Bundle<Output>::floating && (Bundle<Operands>::floating || ...)) {
    CallTensors tensors;
    (Bundle<Operands>::each(operands, AddOperand{tensors}), ...);
    tensors.end_operands();
    if (tensors.differentiated()) {
      Bundle<Output>::each(output, AddOutput<AuxiliaryOutputs<O>>{tensors});
      record(new OpNode<O, Output, Operands...>(op), tensors, O::name, HasBackward<O> ? saves_of<O> : Saves::nothing);
    }
  }
  return output;
}

/// Defined in to_layout.hpp.
template <class X>
typename Bundle<X>::template In<contiguous> contiguous_bundle(const X& bundle);

template <class O, class X>
decltype(auto) present(const X& operand) {
  if constexpr (ContiguousOperands<O>) {
    return contiguous_bundle(operand);
  } else if constexpr (std::is_base_of_v<Seen<O, X>, X>) {
    return static_cast<const Seen<O, X>&>(operand);
  } else {
    return retype<Seen<O, X>>(operand);
  }
}

}  // namespace detail

/// Calls an op on tensors, or on one std::vector of them that comes last. Result is a tensor, a std::tuple or a
/// std::vector of tensors, and states the layouts that forward gives.
template <class Result, Op O, class... Operands>
Result dispatch(const O& op, const Operands&... operands) {
  using Output = detail::OutputOf<O, detail::Seen<O, Operands>...>;
  return detail::retype<Result>(detail::pass_doorway<Output>(op, detail::present<O>(operands)...));
}

}  // namespace weft
