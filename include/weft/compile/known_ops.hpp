#pragma once

#include "weft/compile/graph.hpp"
#include "weft/ops/broadcast.hpp"

namespace weft::detail::graphs {

template <class... T>
struct KnownOpsFor {
  static const kernels::ReduceKernels* chained_sum(const Instruction& instruction) {
    const kernels::ReduceKernels* found = nullptr;
    ((found = instruction.op == &op_table<Sum, DynTensor<T>, DynTensor<T>>
                  ? &kernels::reduce_kernels<kernels::SumOf, T, T>
                  : found),
     ...);
    return found;
  }

  static void fuse_patterns(Graph& /*graph*/) {}

  static constexpr KnownOps table{chained_sum, fuse_patterns};
};

/// `Lazy` only keeps this from being compiled in programs that do not call it.
template <class Lazy>
const KnownOps& known_ops() {
  return KnownOpsFor<std::conditional_t<never<Lazy>, Lazy, float>, double>::table;
}

}  // namespace weft::detail::graphs
