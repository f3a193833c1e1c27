#pragma once

#include "weft/cpu/attention/backward.hpp"
#include "weft/cpu/attention/forward.hpp"
#include "weft/cpu/bf16_kernels.hpp"
#include "weft/cpu/class_log_probability.hpp"
#include "weft/cpu/combine.hpp"
#include "weft/cpu/conv.hpp"
#include "weft/cpu/conv_weight_gradient.hpp"
#include "weft/cpu/copy.hpp"
#include "weft/cpu/dense_vector.hpp"
#include "weft/cpu/gemm.hpp"
#include "weft/cpu/max_pool.hpp"
#include "weft/cpu/norm/batch_norm.hpp"
#include "weft/cpu/norm/fused_group_norm.hpp"
#include "weft/cpu/norm/layer_norm.hpp"
#include "weft/cpu/norm/softmax.hpp"
#include "weft/cpu/optimizer_steps.hpp"
#include "weft/cpu/random.hpp"
#include "weft/cpu/reduce.hpp"
#include "weft/cpu/resample.hpp"
#include "weft/cpu/scan.hpp"
#include "weft/cpu/search.hpp"
#include "weft/cpu/select.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/norm_operands.hpp"
#include "weft/portable/prebuilt.hpp"

// The prebuilt kernels, other than pointwise ones.
#if defined(WEFT_CALLS_PORTABLE) || defined(WEFT_BUILDS_PORTABLE)
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
// clang-format off

#define WEFT_PRODUCTS(Real) \
  WEFT_PREBUILT(kernels::gemm<Real>) \
  WEFT_PREBUILT(kernels::gemm_serial<Real>) \
  WEFT_PREBUILT(kernels::conv_forward<Real>) \
  WEFT_PREBUILT(kernels::conv_input_gradient<Real>) \
  WEFT_PREBUILT(kernels::conv_weight_gradient<Real>) \
  WEFT_PREBUILT(kernels::attention::forward<Real>) \
  WEFT_PREBUILT(kernels::attention::backward<Real>) \
  WEFT_PREBUILT(kernels::copy_matrix<Real, Real>)

#define WEFT_NARROW_PRODUCTS(T) \
  WEFT_PREBUILT(kernels::autocast_kernels<T>) \
  WEFT_PREBUILT(kernels::copy_matrix<T, f32>) \
  WEFT_PREBUILT(kernels::copy_matrix<f32, T>)

#define WEFT_NORM_TILES(T, Input, Grad) \
  WEFT_PREBUILT(norms::sum_pair<T, Input, Grad>) \
  WEFT_PREBUILT(norms::write_pair<T, Input, Grad>)

#define WEFT_NORMS(T) \
  WEFT_NORM_TILES(T, contiguous, norms::no_gradient) \
  WEFT_NORM_TILES(T, contiguous, contiguous) \
  WEFT_NORM_TILES(T, contiguous, channels_last) \
  WEFT_NORM_TILES(T, channels_last, norms::no_gradient) \
  WEFT_NORM_TILES(T, channels_last, contiguous) \
  WEFT_NORM_TILES(T, channels_last, channels_last) \
  WEFT_PREBUILT(norms::group_norm_forward<T>) \
  WEFT_PREBUILT(norms::group_norm_backward<T>) \
  WEFT_PREBUILT(norms::batch_norm_forward<T>) \
  WEFT_PREBUILT(norms::batch_norm_backward<T>) \
  WEFT_PREBUILT(norms::layer_norm_forward<T>) \
  WEFT_PREBUILT(norms::layer_norm_backward<T>) \
  WEFT_PREBUILT(norms::softmax_forward<false, T>) \
  WEFT_PREBUILT(norms::softmax_forward<true, T>) \
  WEFT_PREBUILT(norms::softmax_backward<false, T>) \
  WEFT_PREBUILT(norms::softmax_backward<true, T>)

#define WEFT_FUSED_NORMS(T) \
  WEFT_PREBUILT(norms::fused_group_norm_forward<T, Silu>) \
  WEFT_PREBUILT(norms::fused_group_norm_backward<T, Silu>)

#define WEFT_OTHER_KERNELS(T) \
  WEFT_PREBUILT(kernels::reduce_pass<kernels::SumOf, T, Compute<T>>) \
  WEFT_PREBUILT(kernels::reduce_pass<kernels::ProductOf, T, Compute<T>>) \
  WEFT_PREBUILT(kernels::reduce_pass<kernels::MaxOf, T, Compute<T>>) \
  WEFT_PREBUILT(kernels::reduce_pass<kernels::MinOf, T, Compute<T>>) \
  WEFT_PREBUILT(kernels::scan<T>) \
  WEFT_PREBUILT(kernels::find_first<T>) \
  WEFT_PREBUILT(kernels::rank_rows<T>) \
  WEFT_PREBUILT(kernels::resample<T>) \
  WEFT_PREBUILT(kernels::max_pool<T>) \
  WEFT_PREBUILT(kernels::select_slices<T>) \
  WEFT_PREBUILT(kernels::add_slices<T>) \
  WEFT_PREBUILT(kernels::class_log_probability<T>) \
  WEFT_PREBUILT(kernels::class_log_probability_backward<T>) \
  WEFT_PREBUILT(kernels::fill_uniform<T>) \
  WEFT_PREBUILT(kernels::fill_normal<T>) \
  WEFT_PREBUILT(kernels::take_step<kernels::AdamStep, T>) \
  WEFT_PREBUILT(kernels::take_step<kernels::SgdStep, T>) \
  WEFT_PREBUILT(kernels::dense_dot<T>) \
  WEFT_PREBUILT(kernels::dense_peak<T>) \
  WEFT_PREBUILT(kernels::dense_scale_clamp<T>) \
  WEFT_PREBUILT(kernels::combine_parts<T>)

namespace weft::detail {

WEFT_PREBUILT(kernels::instruction_set<void>)
WEFT_NARROW_PRODUCTS(bf16)
WEFT_FUSED_NORMS(bf16)
WEFT_EACH_FLOAT(WEFT_NORMS)
WEFT_EACH_FLOAT(WEFT_OTHER_KERNELS)
WEFT_UNLESS_BF16(
  WEFT_PRODUCTS(f32)
  WEFT_PRODUCTS(f64)
  WEFT_NARROW_PRODUCTS(f16)
  WEFT_FUSED_NORMS(f32)
  WEFT_PREBUILT(kernels::reduce_pass<kernels::SumOf, bool, i64>)
  WEFT_PREBUILT(kernels::reduce_pass<kernels::SumOf, i64, i64>)
  WEFT_PREBUILT(kernels::copy_words<std::uint8_t>)
  WEFT_PREBUILT(kernels::copy_words<std::uint16_t>)
  WEFT_PREBUILT(kernels::copy_words<std::uint32_t>)
  WEFT_PREBUILT(kernels::copy_words<std::uint64_t>)
  WEFT_PREBUILT(kernels::random_group<std::uint32_t>)
  WEFT_PREBUILT(kernels::random_group<std::uint64_t>)
  WEFT_PREBUILT(kernels::fill_bernoulli<bool>)
)

}  // namespace weft::detail
// clang-format on
// NOLINTEND(bugprone-macro-parentheses)

#endif
