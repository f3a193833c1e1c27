#pragma once

#include <concepts>
#include <string_view>

#include "weft/tensor/record.hpp"

// All that the doorway knows about an op, it reads from static members of the op's struct. Each has a default.
namespace weft {

/// An op is a copyable struct with a name, its attributes, `forward` and usually `backward`.
template <class O>
concept Op = std::copy_constructible<O> && requires {
  { O::name } -> std::convertible_to<std::string_view>;
};

namespace detail {

/// `saves`: what backward receives after the gradient. The inputs, unless the op says otherwise.
template <class O>
inline constexpr Saves saves_of = Saves::inputs;
template <class O>
requires requires { O::saves; }
inline constexpr Saves saves_of<O> = O::saves;

/// `layout_sensitive`: the operands keep their static layouts, and backward is compiled for each gradient layout.
template <class O>
concept LayoutSensitive = O::layout_sensitive;

/// `contiguous_operands`: operands and gradients arrive as contiguous tensors, copied if need be.
template <class O>
concept ContiguousOperands = O::contiguous_operands;

/// `auxiliary_outputs`: of a tuple of outputs only the first has a gradient. The rest are statistics, indices and such.
template <class O>
concept AuxiliaryOutputs = O::auxiliary_outputs;

/// `pointwise`: each element of the result depends on that element of the operands alone, which have one shape.
template <class O>
concept IsPointwise = O::pointwise;

/// `runs_on_meta`: forward gives its results' shapes from operands that have no values. So does a pointwise op.
template <class O>
concept RunsOnMeta = IsPointwise<O> || O::runs_on_meta;

/// `runs_on_gpu`: forward and backward take operands on a GPU. So do those of a pointwise op.
template <class O>
concept RunsOnGpu = IsPointwise<O> || O::runs_on_gpu;

/// `recordable`: compile() may put the op off, repeat it or drop it. Unless set, one that runs on the meta device is.
template <class O>
concept SaysIfRecordable = requires {
  O::recordable;
};
template <class O>
concept NotRecordable = (O::recordable == false);
template <class O>
concept Recordable = RunsOnMeta<O> && !NotRecordable<O>;

/// `communicates`: other ranks take part. It has to set `recordable`, and is then put off but never dropped or moved.
template <class O>
concept Communicates = O::communicates;

/// `only_maps`: forward reads no elements but through map() or other ops. Nor does that of a pointwise op.
template <class O>
concept OnlyMaps = IsPointwise<O> || O::only_maps;

/// `only_copies`: the result is a view of the one operand, or holds the same elements at other strides.
template <class O>
concept OnlyCopies = O::only_copies;

/// `takes_epilogue`: forward offers its result to epilogue_for() before its kernel runs.
template <class O>
concept TakesEpilogue = O::takes_epilogue;

/// `autocasts`: under Autocast, the products that forward computes may round their operands.
template <class O>
concept Autocasts = O::autocasts;

/// `differentiable = false`: the outputs are constants to autograd.
template <class O>
concept NotDifferentiable = (O::differentiable == false);

// A member is found by the clash of its name with one of these, so that a backward with a wrong signature is a compile
// error rather than a missing derivative.
struct DerivativeNames {
  int backward, jvp;
};
template <class O>
struct WithDerivativeNames : O, DerivativeNames {};

template <class O>
concept HasBackward = !requires {
  &WithDerivativeNames<O>::backward;
};
template <class O>
concept HasJvp = !requires {
  &WithDerivativeNames<O>::jvp;
};

}  // namespace detail
}  // namespace weft
