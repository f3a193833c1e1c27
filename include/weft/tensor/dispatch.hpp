#pragma once

#include <tuple>
#include <type_traits>

#include "weft/tensor/op_table.hpp"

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

/// The one device of an op's operands. The meta device goes with any other, and wins.
[[gnu::noinline]] inline Device find_device(std::string_view op, HeldTensors operands, bool runs_on_meta,
                                            bool runs_on_gpu) {
  Device device;
  bool found = false;
  for (const TensorBase* operand : operands) {
    if (!operand->defined()) continue;
    const Device here = device_of(*handle(*operand));
    if (!runs_on_meta) check_has_values(op, *handle(*operand));
    if (here.is_cuda() && !runs_on_gpu) {
      fail(op, {"the op cannot run on ", here, ".\nMove its operands with to(x, Device::cpu())."});
    }
    if (found && here != device && !here.is_meta() && !device.is_meta()) {
      fail(op, {"got tensors on ", device, " and on ", here, ", expected one device.\nMove one with to(x, device)."});
    }
    if (!device.is_meta()) device = here;
    found = true;
  }
  return device;
}

struct AddOutput {
  CallTensors& tensors;

  template <class T, class L>
  void operator()(const Tensor<T, L>& tensor) const {
    if constexpr (Floating<T>) {
      tensors.add(tensor, gradient_ops<T>());
    } else {
      tensors.add(tensor);
    }
  }
};

/// Auxiliary outputs have no gradient, so a norm's statistics do not make a program compile the engine's ops for
/// double.
template <class First, class... Auxiliary>
void add_first_output_and_auxiliary(CallTensors& tensors, const First& first, const Auxiliary&... auxiliary) {
  Bundle<First>::each(first, AddOutput{tensors});
  (Bundle<Auxiliary>::each(auxiliary, AddOperand{tensors}), ...);
}

template <class Output, class... Operands>
Output run_or_defer(const TypedOpTable<Output, Operands...>& table, const void* op, const CallTensors& tensors,
                    const Operands&... operands) {
  const Device device = find_device(table.name, tensors.list(), table.runs_on_meta, table.runs_on_gpu);
  if (modes.recording) {
    Array<AnyTensor> outputs;
    if (modes.recorder->defer(table, op, tensors, device, outputs))
      return read_bundle<Output>(outputs.begin(), outputs.size());
  }
  const BelowDoorway below(table.autocasts, device, table.deferral == Deferral::through_maps);
  const TracedSpan span(Activity::op, table.name, device, !modes.recording);
  return table.forward(op, operands...);
}

/// The doorway. Whatever has to see every op attaches here: autograd and forward mode above, the graph compiler and
/// the kernel below.
template <bool differentiable, bool has_auxiliary = false, class Output, class... Operands>
[[gnu::noinline]] Output pass_doorway(const TypedOpTable<Output, Operands...>& table, const void* op,
                                      const std::type_identity_t<Operands>&... operands) {
  CallTensors tensors;
  (Bundle<Operands>::each(operands, AddOperand{tensors}), ...);
  tensors.end_operands();
  Output output = run_or_defer(table, op, tensors, operands...);
  if constexpr (differentiable) {
    if (tensors.differentiated()) {
      if constexpr (has_auxiliary) {
        std::apply([&](const auto&... part) { add_first_output_and_auxiliary(tensors, part...); }, output);
      } else {
        Bundle<Output>::each(output, AddOutput{tensors});
      }
      record(table.make_node(op), tensors, table.name, table.saves);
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

/// The wrapper whose rule decides a call, or void. One that only stores a value goes first, as it has to be decoded.
template <class... Layouts>
struct Decider {
  using type = void;
};
template <class First, class... Rest>
struct Decider<First, Rest...> {
  using Later = typename Decider<Rest...>::type;
  using type = std::conditional_t<PlainResults<First> || (WrapperLayout<First> && !PlainResults<Later>), First, Later>;
};

/// Whether the rule that decides a pointwise op takes its operands before they are expanded to one shape.
template <class... Layouts>
concept RuleBroadcasts = Decider<Layouts...>::type::subclass::broadcasts;

/// Result, as wrappers if an operand is one whose results are.
template <class Result, class... Operands>
struct Rewrapped {
  using Wrapper = WrapperOr<void, typename Bundle<Operands>::Layout...>;
  static auto choose() {
    if constexpr (std::is_void_v<Wrapper>) {
      return std::type_identity<Result>{};
    } else {
      return std::type_identity<typename Bundle<Result>::template In<Wrapper>>{};
    }
  }
  using type = typename decltype(choose())::type;
};

/// The compiler's complaint about this names both.
template <class TheOp, class TheSubclass>
void the_subclass_has_no_rule_for_this_op() = delete;

template <class X>
decltype(auto) as_plain_bundle(const X& operand) {
  if constexpr (TensorLike<X>) {
    return static_cast<const typename Bundle<X>::Plain&>(operand);
  } else {
    return retype<typename Bundle<X>::Plain>(operand);
  }
}

}  // namespace detail

/// Calls an op on tensors, or on one std::vector of them that comes last. Result is a tensor, a std::tuple or a
/// std::vector of tensors, and states the layouts that forward gives. If an operand is a wrapper, its rule is called.
template <class Result, Op O, class... Operands>
typename detail::Rewrapped<Result, Operands...>::type dispatch(const O& op, const Operands&... operands) {
  using Returned = typename detail::Rewrapped<Result, Operands...>::type;
  using Wrapper = typename detail::Decider<typename detail::Bundle<Operands>::Layout...>::type;
  if constexpr (std::is_void_v<Wrapper>) {
    using Output = detail::OutputOf<O, detail::Seen<O, Operands>...>;
    return detail::retype<Returned>(
        detail::pass_doorway<detail::is_recorded_by_autograd<O, Output, detail::Seen<O, Operands>...>,
                             detail::AuxiliaryOutputs<O>>(detail::op_table<O, Output, detail::Seen<O, Operands>...>,
                                                          &op, detail::present<O>(operands)...));
  } else if constexpr (requires { Wrapper::subclass::rule(op, detail::as_plain_bundle(operands)...); }) {
    return detail::retype<Returned>(Wrapper::subclass::rule(op, detail::as_plain_bundle(operands)...));
  } else {
    detail::the_subclass_has_no_rule_for_this_op<O, typename Wrapper::subclass>();
    return {};
  }
}

}  // namespace weft
