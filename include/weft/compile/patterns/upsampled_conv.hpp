#pragma once

#include <string_view>
#include <type_traits>

#include "weft/compile/patterns/rewriter.hpp"
#include "weft/ops/conv_passes.hpp"
#include "weft/ops/interpolate.hpp"

// A convolution of an image whose pixels have been repeated meets each pixel with several taps. Adding those taps up
// first makes it a transposed convolution of the image as it was: for 3 x 3 after doubling, 4 products in place of 9.
namespace weft::detail::graphs {

/// Makes the weight of that transposed convolution, or when `reversed` gives the gradient. With pixels doubled,
/// (a, b, c) becomes (c, b + c, a + b, a).
template <class T>
struct MergeTaps {
  static constexpr std::string_view name = "merge_taps";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;

  ConvSizes given, merged;
  bool reversed = false;

  DynTensor<T> forward(const DynTensor<T>& weight) const {
    const ConvSizes &from = reversed ? merged : given, &to = reversed ? given : merged;
    DynTensor<T> result = fresh_zeros<T>(to.weight());
    if (!modes.device.is_cpu()) return result;
    const DynTensor<T> rows = packed(weight);
    const T* const source = rows.data();
    T* const target = result.data();
    const List<Term> terms = list_terms();
    const Index outer = to.shape.out_channels, inner = to.shape.in_channels;
    const Index from_taps = from.shape.taps(), to_taps = to.shape.taps();
    parallel_for(outer, grain_for(inner * static_cast<Index>(terms.size())), [&](Index begin, Index end) {
      for (Index row = begin; row < end; ++row) {
        for (const Term term : terms) {
          for (Index column = 0; column < inner; ++column) {
            target[(row * inner + column) * to_taps + term.to] +=
                source[(column * outer + row) * from_taps + term.from];
          }
        }
      }
    });
    return result;
  }

  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    result.set(0, dispatch<DynTensor<T>>(MergeTaps{given, merged, !reversed}, grad));
  }

  /// One tap that is added to another.
  struct Term {
    Index from, to;
  };

  List<Term> list_terms() const {
    List<Term> terms(1);
    for (int axis = 0; axis < 3; ++axis) {
      const Index taps = given.shape.axes[axis].kernel, wide = merged.shape.axes[axis].kernel;
      List<Term> longer;
      for (const Term term : terms) {
        for (Index tap = 0; tap < taps; ++tap) {
          for (Index sum = taps - 1 - tap; sum < wide - tap; ++sum) {
            longer.push_back(reversed ? Term{term.from * wide + sum, term.to * taps + tap}
                                      : Term{term.from * taps + tap, term.to * wide + sum});
          }
        }
      }
      terms = longer;
    }
    return terms;
  }
};

template <class T>
struct UpsampledConv {
  static constexpr std::string_view name = "upsampled_conv";
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool takes_epilogue = true;

  using X = DynTensor<T>;

  MergeTaps<T> merge;
  LayoutKind layout;
  const ConvPasses* passes;

  X forward(const X& x, const X& weight, const X& bias) const {
    const Convolution<true> op{merge.merged, layout};
    return typed<X, X, X>(passes->transposed).forward(&op, x, merge.forward(weight), bias);
  }

  void backward(InputGrads& result, const X& grad, const X& x, const X& weight, const X& /*bias*/) const {
    if (result.needs(0)) {
      const Convolution<false> op{merge.merged, result.layout(0)};
      result.set(0, pass_doorway<true>(typed<X, X, X>(passes->forward), &op, grad, dispatch<X>(merge, weight), X()));
    }
    if (result.needs(1)) {
      const ConvWeightGradient op{merge.merged, LayoutKind::contiguous};
      const X of_merged = pass_doorway<true>(typed<X, X>(passes->weight_gradient), &op, grad, x);
      result.set(1, dispatch<X>(MergeTaps<T>{merge.given, merge.merged, true}, of_merged));
    }
    if (result.needs(2)) result.set(2, sum(grad, memory_order(LayoutKind::contiguous, grad.rank()).erased(1)));
  }

  template <class... Operands>
  static const TypedOpTable<X, Operands...>& typed(const OpTable* table) {
    return static_cast<const TypedOpTable<X, Operands...>&>(*table);
  }
};

/// Finds a convolution of Ts whose input is a nearest-neighbour upsampling by whole factors.
template <class T>
class UpsampledConvPattern {
 public:
  static void fuse_all(Graph& graph) {
    int at = 0;
    while (at < graph.size() && !is_upsampling(graph.instructions[at])) ++at;
    if (at == graph.size()) return;
    Rewriter<T> rewriter(graph);
    for (; at < graph.size(); ++at) {
      if (is_upsampling(graph.instructions[at]) && rewriter.may_replace(graph.instructions[at]))
        fuse(graph, rewriter, at);
    }
  }

 private:
  using Upsampling = Resample<Once<T, Interpolate>>;

  static const Upsampling& op_of(const Instruction& instruction) {
    return *static_cast<const Upsampling*>(instruction.attributes->get());
  }

  static bool is_upsampling(const Instruction& instruction) {
    if (!applies<Upsampling>(instruction, Interpolate::name) || instruction.inputs[0].dtype != dtype_of<T>)
      return false;
    const Upsampling& op = op_of(instruction);
    if (op.transposed || op.rule.mode > Interpolation::nearest_exact) return false;
    for (int axis = 0; axis < op.from.rank(); ++axis) {
      const Index from = op.from[axis], to = op.to[axis];
      if (to % from != 0) return false;
      for (Index output = 0; output < to; ++output) {
        if (op.rule.nearest(axis, from, to, output) != output / (to / from)) return false;
      }
    }
    return true;
  }

  static void fuse(Graph& graph, Rewriter<T>& rewriter, int first) {
    const Instruction& upsampling = graph.instructions[first];
    const auto [last, side] = rewriter.sole_reader(first);
    if (last < 0 || side != 0 || !applies<Convolution<false>>(graph.instructions[last], Convolution<false>::name))
      return;
    // Backward will need the image, which the program has been free to change.
    if (upsampling.node && rewriter.is_held(upsampling.inputs[0])) return;
    const auto conv = *static_cast<const Convolution<false>*>(graph.instructions[last].attributes->get());
    const ConvShape& shape = conv.sizes.shape;
    const Shape& small = op_of(upsampling).from;
    if (conv.passes == nullptr || shape.groups != 1 || conv.sizes.rank != small.rank()) return;

    ConvSizes merged{{shape.batch, shape.out_channels, shape.in_channels, 1, {}}, conv.sizes.rank};
    for (int axis = 3 - small.rank(); axis < 3; ++axis) {
      const ConvAxis& given = shape.axes[axis];
      if (given.stride != 1 || given.dilation != 1 || given.padding >= given.kernel) return;
      const Index size = small[axis - 3], factor = given.input / size;
      merged.shape.axes[axis] = {given.output, size, given.kernel + factor - 1, factor,
                                 given.kernel - 1 - given.padding};
    }
    if (merged.shape.output_pixels() * merged.shape.taps() >= shape.output_pixels() * shape.taps()) return;

    using X = DynTensor<T>;
    const UpsampledConv<T> op{{conv.sizes, merged}, conv.layout, conv.passes};
    const Array<RewrittenOperand> operands(3);
    for (int k = 0; k < 3; ++k) operands[k] = rewriter.operand({k == 0 ? first : last, k});
    rewriter.replace(last, op_table<UpsampledConv<T>, X, X, X, X>, &op, operands, {});
  }
};

}  // namespace weft::detail::graphs
