#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "weft/ops/arithmetic.hpp"
#include "weft/ops/broadcast.hpp"
#include "weft/ops/einsum_equation.hpp"
#include "weft/ops/matmul.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/slice.hpp"

namespace weft {
namespace detail {

using LabelSet = std::uint64_t;

constexpr LabelSet label_set(const Axes& labels) {
  LabelSet set = 0;
  for (const Index label : labels) set |= LabelSet{1} << label;
  return set;
}

/// A tensor with a label on each axis, no two alike.
template <class T, class L>
struct EinsumTerm {
  Tensor<T, L> tensor;
  Axes labels;

  /// Takes the diagonal of repeated labels, and drops the axes that are broadcast.
  static EinsumTerm of(const Tensor<T, L>& operand, const Axes& labels, const EinsumEquation& equation) {
    EinsumTerm term{operand, labels};
    for (int axis = labels.rank() - 1; axis >= 0; --axis) {
      const int first = axis_with(term.labels, term.labels[axis]);
      if (term.tensor.shape()[axis] != equation.sizes[term.labels[axis]]) {
        term.tensor = squeeze(term.tensor, {axis});
      } else if (first != axis) {
        const Index size = term.tensor.shape()[axis];
        const auto squares = flatten(movedim(term.tensor, axis, first), first, first + 1);
        term.tensor = slice(squares, first, 0, size * size, size + 1);
      } else {
        continue;
      }
      term.labels = term.labels.erased(axis);
    }
    return term;
  }

  void sum_all_but(LabelSet kept) {
    Axes summed, remaining;
    for (int axis = 0; axis < labels.rank(); ++axis) {
      if ((kept >> labels[axis] & 1) != 0) {
        remaining.push_back(labels[axis]);
      } else {
        summed.push_back(axis);
      }
    }
    if (!summed.empty()) *this = {cast<T>(sum(tensor, summed)), remaining};
  }

  Tensor<T, L> in_order(const Axes& order) const {
    Axes axes;
    for (const Index label : order) axes.push_back(axis_with(labels, label));
    return order == labels ? tensor : permute(tensor, axes);
  }

  /// Multiplies by `other`, and sums over all labels but `kept`. If those are just the output's, they get its order.
  void contract_with(EinsumTerm other, LabelSet kept, const Axes& output) {
    sum_all_but(kept | label_set(other.labels));
    other.sum_all_but(kept | label_set(labels));
    const LabelSet mine = label_set(labels), theirs = label_set(other.labels);
    // With nothing to sum or to pair up, each matrix would have one element.
    if (mine == theirs && (mine & ~kept) == 0) {
      tensor = tensor * other.in_order(labels);
      return;
    }
    Axes result;
    for (const Axes& source : {output, labels, other.labels}) {
      for (const Index label : source) {
        if ((((mine | theirs) & kept & ~label_set(result)) >> label & 1) != 0) result.push_back(label);
      }
    }
    *this = {dispatch<DynTensor<T>>(Contraction{{labels, other.labels, result}}, tensor, other.tensor), result};
  }
};

template <class T, class L>
[[gnu::noinline]] Tensor<T, L> einsum_of(std::string_view text, const Tensor<T, L>* operands, Index count) {
  const Array<Shape> shapes(count);
  for (Index at = 0; at < count; ++at) shapes[at] = operands[at].shape();
  const EinsumEquation equation(text, shapes);
  auto total = EinsumTerm<T, L>::of(operands[0], equation.inputs[0], equation);
  for (Index at = 1; at < count; ++at) {
    LabelSet kept = label_set(equation.output);
    for (Index later = at + 1; later < count; ++later) kept |= label_set(equation.inputs[later]);
    total.contract_with(EinsumTerm<T, L>::of(operands[at], equation.inputs[at], equation), kept, equation.output);
  }
  total.sum_all_but(label_set(equation.output));
  return to_dense(total.in_order(equation.output), LayoutKind::contiguous);
}

}  // namespace detail

/// Sums of products in Einstein's notation: `einsum("bij,bjk->bik", a, b)`. A letter that is repeated in a term takes
/// the diagonal, "..." stands for any further axes, and sizes of 1 broadcast. Without "->", the result has those axes
/// and then the letters that occur once, sorted. Operands are multiplied from left to right. The result is contiguous.
template <Element T, LayoutPolicy Layout, TensorLike... Others>
auto einsum(std::string_view equation, const Tensor<T, Layout>& first, const Others&... others) {
  using Result = Tensor<T, detail::StaticOr<contiguous, Layout, typename Others::layout_type...>>;
  if constexpr (detail::require_products<T, typename Others::value_type...>()) {
    using Common = detail::WrapperOr<any_layout, typename Result::layout_type>;
    const Tensor<T, Common> operands[] = {to_layout<Common>(first), to_layout<Common>(others)...};
    return Result(detail::einsum_of(equation, operands, 1 + sizeof...(Others)));
  } else {
    return Result();
  }
}

template <Numeric T, LayoutPolicy Layout>
Tensor<T, detail::StaticOr<contiguous, Layout>> einsum(std::string_view equation,
                                                       const std::vector<Tensor<T, Layout>>& tensors) {
  std::vector<detail::DynOf<T, Layout>> operands;
  operands.reserve(tensors.size());
  for (const auto& tensor : tensors) operands.push_back(detail::erased(tensor));
  const auto count = static_cast<Index>(operands.size());
  return Tensor<T, detail::StaticOr<contiguous, Layout>>(detail::einsum_of(equation, operands.data(), count));
}

}  // namespace weft
