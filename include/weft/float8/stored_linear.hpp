#pragma once

#include <string_view>

#include "weft/cpu/gemm.hpp"
#include "weft/float8/codes.hpp"
#include "weft/ops/linear.hpp"

// linear() with a weight that is stored as float8. On the CPU each thread decodes a few rows at a time, so the whole
// weight never exists in T. On a GPU it does, for the length of the call.
namespace weft::detail {

/// The sizes of linear() as one matrix product, and the shape of its result.
struct LinearSizes {
  LinearSizes(const Shape& x, const Shape& weight)
      : result(x.slice(0, x.rank() - 1)),
        rows(result.numel()),
        inputs(weight.back()),
        outputs(weight.rank() == 2 ? weight[0] : 1) {
    if (weight.rank() == 2) result.push_back(outputs);
  }

  Shape result;
  Index rows, inputs, outputs;
};

template <class Format, class T>
[[gnu::noinline]] void decode_run(const u8* codes, T* values, Index count, float scale) {
  constexpr int width = kernels::lanes<T>;
  const DecodeFloat8<Format, T> decode;
  const kernels::Vec<float, width> divisor = scale;
  for (Index at = 0; at < count; at += width) {
    kernels::store(values + at, decode(kernels::load<u8, width>(codes + at, count - at), divisor), count - at);
  }
}

/// x times the transpose of the weight whose contiguous `codes` and `scale` are given, plus `bias` if it is defined.
template <class T>
[[gnu::noinline]] DynTensor<T> linear_by_slabs(const DynTensor<T>& x, const Tensor<u8>& codes, float scale,
                                               const DynTensor<T>& bias, void (*decode)(const u8*, T*, Index, float)) {
  const LinearSizes sizes(x.shape(), codes.shape());
  const Index rows = sizes.rows, inputs = sizes.inputs, outputs = sizes.outputs;
  DynTensor<T> result = fresh<T>(sizes.result, LayoutKind::contiguous);
  if (rows * outputs == 0) return result;
  const Ref<Body> dense_x = lying_as(x, LayoutKind::contiguous);
  kernels::Gemm<Compute<T>> whole{rows,
                                  outputs,
                                  inputs,
                                  {reinterpret_cast<T*>(body(result).data()), outputs, 1},
                                  {reinterpret_cast<T*>(dense_x->data()), inputs, 1},
                                  {reinterpret_cast<T*>(dense_x->data()), 0, 0}};
  if (bias.defined()) whole.addend = {bias.data(), 0, bias.numel() == 1 ? 0 : bias.strides()[0]};
  const AutocastKernels* const rounding = rounding_for<T>();
  whole.a = whole.a.rounded(rounding);

  // With few rows of x a slab is read once, and should stay in the nearest cache. With many, it should fill a tile.
  const Index slab = smaller(outputs, rows <= 4 ? 8 : 64), band = kernels::even_part(rows, 1024);
  const Index slabs = ceil_div(outputs, slab);
  const u8* const weight = codes.data();
  parallel_for(slabs * ceil_div(rows, band), grain_for(slab * inputs * ceil_div(band, 16)),
               [&](Index begin, Index end) {
                 kernels::GemmWorkspace<Compute<T>> workspace;
                 kernels::LazyScratch<T> scratch;
                 T* const values = scratch.reserve(larger(slab * inputs, 1));
                 for (Index task = begin; task < end; ++task) {
                   const Index first = task % slabs * slab;
                   auto part = whole.part(task / slabs * band, first, band, slab);
                   decode(weight + first * inputs, values, part.columns * inputs, scale);
                   part.b = kernels::InputMatrix<Compute<T>>(values, 1, inputs).rounded(rounding);
                   kernels::gemm_serial(part, workspace);
                 }
               });
  return result;
}

/// linear() on the CPU, with a weight that is given as its codes and their scale.
template <class Format>
struct LinearOnCodes {
  static constexpr std::string_view name = "linear";
  static constexpr bool differentiable = false, autocasts = true, runs_on_meta = true;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<u8>& codes, const DynTensor<float>& scale,
                       const DynTensor<T>& bias) const {
    if (modes.device.is_meta()) return fresh<T>(LinearSizes(x.shape(), codes.shape()).result, LayoutKind::contiguous);
    return linear_by_slabs<T>(x, Tensor<u8>(packed(codes)), scale.item(), bias, decode_run<Format, T>);
  }
};

/// Its weight is a wrapper of `Subclass` in the guise of a DynTensor, so the graph keeps only the codes.
template <class Subclass, class Format>
struct StoredLinear {
  static constexpr std::string_view name = "linear";
  static constexpr Saves saves = Linear::saves;
  static constexpr bool autocasts = true;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;
  /// A compiled graph cannot hold a wrapper, so it records the ops that forward calls.
  static constexpr bool only_maps = true;

  Linear plain;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x, const DynTensor<T>& weight, const DynTensor<T>& bias) const {
    const auto parts = unwrap(Tensor<T, wrapper<Subclass>>(handle(weight)));
    if (!parts.codes().defined()) return dispatch<DynTensor<T>>(plain, x, parts.exact, bias);
    if (modes.device.is_cpu())
      return dispatch<DynTensor<T>>(LinearOnCodes<Format>{}, x, parts.codes(), parts.scale, bias);
    return dispatch<DynTensor<T>>(plain, x, decode_float8<Format, T>(parts.codes(), parts.scale), bias);
  }

  template <class T>
  void backward(InputGrads& result, const DynTensor<T>& grad, const DynTensor<T>& x, const DynTensor<T>& weight,
                const DynTensor<T>& bias) const {
    const Tensor<T, wrapper<Subclass>> stored(handle(weight));
    plain.backward<T>(result, grad, x, result.needs(0) ? to_layout<any_layout>(stored) : DynTensor<T>(), bias);
  }
};

}  // namespace weft::detail
