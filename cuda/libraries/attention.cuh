#pragma once

#include <cstddef>
#include <utility>

#include "kernels/attention_weights.cuh"
#include "libraries/matmul.cuh"

// Attention as products around one kernel. All the scores exist while a pass runs, but none is kept for backward.
namespace weft::detail::gpu::attention {

inline View turned(View matrices) {
  std::swap(matrices.shape[-2], matrices.shape[-1]);
  std::swap(matrices.strides[-2], matrices.strides[-1]);
  matrices.layout = LayoutKind::strided;
  return matrices;
}

/// result = alpha * a * b for each head, unless the result is left out.
inline void multiply(const View& result, const View& a, const View& b, DType factors, double alpha = 1) {
  if (!result.defined) return;
  const auto heads = [](const Shape& all) { return all.slice(0, all.rank() - 2); };
  const ProductShape shape{.rows = {a.shape[-2], a.strides[-2], 0, result.strides[-2]},
                           .columns = {b.shape[-1], 0, b.strides[-1], result.strides[-1]},
                           .depth = {a.shape[-1], a.strides[-1], b.strides[-2], 0},
                           .batch = {heads(result.shape), heads(a.strides), heads(b.strides), heads(result.strides)}};
  multiply_floating(shape, factors, a, b, {}, result, alpha);
}

/// Room for a number for each query and key, of the type of `statistics`, unless `given` is that already.
class Scores {
 public:
  Scores(const Shape& shape, const View& statistics, const View& given = {})
      : memory_(statistics.device, given.defined ? 0 : shape.numel() * size_of(statistics.dtype)),
        view_(given.defined ? given
                            : View{memory_.address(), statistics.dtype, statistics.device, LayoutKind::contiguous, true,
                                   shape, contiguous::strides(shape)}) {}

  const View& view() const { return view_; }
  Index rows() const { return view_.shape.product(0, view_.shape.rank() - 1); }

 private:
  Workspace<std::byte> memory_;
  View view_;
};

inline void forward(const AttentionProblem& p, const View& output, const View& statistics) {
  const Scores weights(p.scores, statistics);
  multiply(weights.view(), p.q, turned(p.k), p.factors);
  visit_compute_type(statistics.dtype, [&]<class Real>(Real) {
    launch(output.device, weights.rows(), AttentionWeights<Real>{{p, weights.view(), statistics}});
  });
  multiply(output, weights.view(), p.v, p.factors);
}

inline void backward(const AttentionProblem& p, const View& grad, const View& statistics,
                     const AttentionGradients& gradients) {
  const Scores weights(p.scores, statistics), slopes(p.scores, statistics, gradients.mask);
  multiply(weights.view(), p.q, turned(p.k), p.factors);
  multiply(slopes.view(), grad, turned(p.v), p.factors);
  visit_compute_type(statistics.dtype, [&]<class Real>(Real) {
    launch(grad.device, weights.rows(),
           AttentionSlopes<Real>{{p, weights.view(), statistics}, pointer<Real>(slopes.view())});
  });
  multiply(gradients.q, slopes.view(), p.k, p.factors, p.scale);
  multiply(gradients.k, turned(slopes.view()), p.q, p.factors, p.scale);
  multiply(gradients.v, turned(weights.view()), grad, p.factors);
}

}  // namespace weft::detail::gpu::attention
