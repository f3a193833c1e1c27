#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/tensor/bundle.hpp"
#include "weft/tensor/modes.hpp"
#include "weft/tensor/op_traits.hpp"

namespace weft::detail {

inline Array<AnyTensor> contiguous_gradients(const Node& node, const AnyTensor* gradients) {
  Array<AnyTensor> result(node.outputs.size());
  for (Index k = 0; k < result.size(); ++k) {
    if (!gradients[k].defined()) continue;
    const Slot& slot = node.outputs[k];
    result[k] = slot.ops->to_layout(gradients[k], LayoutKind::contiguous, contiguous::strides(slot.shape), false);
  }
  return result;
}

/// Calls `f` with one argument for each of the types in Arguments, read from `cursor` in order.
template <class... Arguments>
struct ReadInto {
  template <class F>
  ReadInto(const F& f, const Arguments&... arguments) {
    f(arguments...);
  }
};
template <class... Arguments, class F>
void call_with(Cursor cursor, const F& f) {
  ReadInto<Arguments...>{f, Bundle<Arguments>::read(cursor)...};  // braces, as they fix the order
}

/// The node of one op on operands of given types. Backward is instantiated from here, by the virtual function, which is
/// what lets an op's backward call the op itself.
template <class O, class Output, class... Operands>
class OpNode final : public Node {
 public:
  explicit OpNode(const O& op) : op_(op) {
    has_jvp = HasJvp<O>;
    if constexpr (Autocasts<O>) autocast = modes.autocast;
  }

  void backward([[maybe_unused]] InputGrads& result, [[maybe_unused]] const AnyTensor* gradients,
                [[maybe_unused]] const AnyTensor* tensors) const override {
    if constexpr (!HasBackward<O>) {
      fail(O::name, {"the op has no derivative.\nGive it a backward, or detach() its operands."});
    } else if constexpr (ContiguousOperands<O>) {
      backward_in<contiguous>(result, contiguous_gradients(*this, gradients).begin(), tensors);
    } else if constexpr (!LayoutSensitive<O>) {
      backward_in<any_layout>(result, gradients, tensors);
    } else if (gradients[0].layout() == LayoutKind::channels_last) {
      backward_in<channels_last>(result, gradients, tensors);
    } else {
      backward_in<contiguous>(result, gradients, tensors);
    }
  }

  void jvp([[maybe_unused]] AnyTensor* result, [[maybe_unused]] const AnyTensor* tangents,
           [[maybe_unused]] const AnyTensor* operands) const override {
    if constexpr (HasJvp<O>) {
      call_with<Operands...>({tangents, tangents + edges.size()}, [&](const Operands&... tangent) {
        call_with<Operands...>({operands, operands + edges.size()}, [&](const Operands&... operand) {
          Index next = 0;
          for (const AnyTensor& value : flatten_bundle(op_.jvp(tangent..., operand...))) {
            if (next == outputs.size()) fail(O::name, {"its jvp gave more tensors than its forward."});
            result[next++] = value;
          }
        });
      });
    }
  }

 private:
  static auto differentiable_part() {
    if constexpr (AuxiliaryOutputs<O>) {
      return std::type_identity<std::tuple_element_t<0, Output>>{};
    } else {
      return std::type_identity<Output>{};
    }
  }

  template <class GradientLayout>
  void backward_in(InputGrads& result, const AnyTensor* gradients, [[maybe_unused]] const AnyTensor* tensors) const {
    using Gradient = typename Bundle<typename decltype(differentiable_part())::type>::template In<GradientLayout>;
    const Gradient gradient = read_bundle<Gradient>(gradients, outputs.size());
    constexpr Saves saves = saves_of<O>;
    if constexpr (saves == Saves::nothing) {
      op_.backward(result, gradient);
    } else if constexpr (saves == Saves::output) {
      op_.backward(result, gradient, read_bundle<Output>(tensors + edges.size(), outputs.size()));
    } else {
      call_with<Operands...>({tensors, tensors + edges.size()}, [&](const Operands&... operands) {
        if constexpr (saves == Saves::inputs_and_output || saves == Saves::inputs_and_auxiliary) {
          op_.backward(result, gradient, operands..., read_bundle<Output>(tensors + edges.size(), outputs.size()));
        } else {
          op_.backward(result, gradient, operands...);
        }
      });
    }
  }

  O op_;
};

}  // namespace weft::detail
