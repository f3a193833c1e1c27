#pragma once

#include "weft/compile/graph.hpp"
#include "weft/compile/patterns/group_norm.hpp"
#include "weft/compile/patterns/upsampled_conv.hpp"
#include "weft/ops/broadcast.hpp"

namespace weft::detail::graphs {

template <class... T>
struct ChainedSums {
  static const kernels::ReduceKernels* find(const Instruction& instruction) {
    const kernels::ReduceKernels* found = nullptr;
    ((found = instruction.op == &op_table<Sum, DynTensor<T>, DynTensor<T>>
                  ? &kernels::reduce_kernels<kernels::SumOf, T, T>
                  : found),
     ...);
    return found;
  }
};

template <class Float>
void fuse_patterns(Graph& graph) {
  GroupNormPattern<Float, bf16>::fuse_all(graph);
  UpsampledConvPattern<Float>::fuse_all(graph);
}

/// `Lazy` only keeps this from being compiled in programs that do not call it.
template <class Lazy>
const KnownOps& known_ops() {
  using Float = Once<Lazy, float>;
  static constexpr KnownOps table{ChainedSums<Float, double>::find, fuse_patterns<Float>};
  return table;
}

}  // namespace weft::detail::graphs
