#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "weft/core/attributes.hpp"
#include "weft/cpu/copy.hpp"
#include "weft/cpu/map.hpp"
#include "weft/gpu/copies.hpp"
#include "weft/gpu/pointwise.hpp"
#include "weft/gpu/runtime.hpp"
#include "weft/tensor/tensor_base.hpp"

// From bodies to kernels, below the doorway: nothing here is recorded, and a write to the meta device does nothing.
namespace weft::detail {

[[gnu::noinline]] inline kernels::StridedData strided_data(const Body& body) {
  if (body.wrapped) fail("copy", {"got a wrapper, expected a plain tensor.\nUse unwrap, or to_layout<contiguous>."});
  check_has_values("copy", body);
  return {body.data(), body.strides.begin(), size_of(body.dtype)};
}

[[gnu::noinline]] inline gpu::View gpu_view(const Body& body) {
  if (body.wrapped || is_meta(body)) strided_data(body);
  return {body.address(), body.dtype, device_of(body), body.layout, true, body.shape, body.strides};
}

/// The tensor may be undefined.
inline gpu::View gpu_view(const TensorBase& tensor) { return tensor.defined() ? gpu_view(body(tensor)) : gpu::View(); }

inline void copy_across_devices(const Body& to, const Body& from);

/// to = from, for tensors of one shape and element type that do not overlap.
[[gnu::noinline]] inline void copy_elements(const Body& to, const Body& from) {
  if (is_meta(to)) return;
  check_has_values("copy", from);
  announce_write("copy", to);
  if (device_of(to) != device_of(from)) return copy_across_devices(to, from);
  if (is_on_gpu(to)) return gpu::table<gpu::Copies>().copy(gpu_view(to), gpu_view(from));
  kernels::copy(to.shape, strided_data(to), strided_data(from));
}

/// Only consecutive bytes travel, so each side rearranges its own.
inline void copy_across_devices(const Body& to, const Body& from) {
  if (to.shape.numel() == 0) return;
  const LayoutKind layout = dense_kind(to.layout);
  if (!lies_as(to, layout) || !lies_as(from, layout)) {
    const Device side = device_of(lies_as(to, layout) ? from : to);
    const Ref<Body> staged = allocate(to.dtype, to.shape, layout, side);
    copy_elements(*staged, from);
    return copy_elements(to, *staged);
  }
  gpu::table<gpu::Runtime>().transfer(to.address(), device_of(to), from.address(), device_of(from), bytes_in(to));
}

/// Sets every element to the one at `value`, which is on the host.
[[gnu::noinline]] inline void fill_elements(const Body& to, const void* value) {
  if (is_meta(to)) return;
  announce_write("fill", to);
  if (is_on_gpu(to)) return gpu::table<gpu::Copies>().fill(gpu_view(to), value);
  constexpr Strides nowhere;
  kernels::copy(to.shape, strided_data(to), {const_cast<void*>(value), nowhere.begin(), size_of(to.dtype)});
}

inline void zero_elements(const Body& to) {
  constexpr std::uint64_t zero = 0;
  fill_elements(to, &zero);
}

/// copy_elements() between two floating types, on one GPU.
inline void convert_on_gpu(const Body& to, const Body& from) {
  gpu::table<gpu::Pointwise>().convert(gpu_view(to), gpu_view(from));
}

[[gnu::noinline]] inline Ref<Body> allocate_zeros(DType dtype, const Shape& shape, LayoutKind layout,
                                                  Device device = {}) {
  Ref<Body> result = allocate(dtype, shape, layout, device);
  zero_elements(*result);
  return result;
}

[[gnu::noinline]] inline Ref<Body> dense_copy(const Body& source, LayoutKind layout) {
  Ref<Body> result = allocate(source.dtype, source.shape, layout, device_of(source));
  copy_elements(*result, source);
  return result;
}

/// The elements in row-major order, where the host can read them. They are copied only if they must be.
[[gnu::noinline]] inline Ref<Body> rows_on_host(Body& source) {
  if (!is_on_gpu(source) && lies_as(source, LayoutKind::contiguous)) return Ref<Body>::share(&source);
  Ref<Body> rows = allocate(source.dtype, source.shape, LayoutKind::contiguous);
  copy_elements(*rows, source);
  return rows;
}

/// Whether two tensors of one shape and element type hold the same bits. The host waits for a GPU's.
[[gnu::noinline]] inline bool same_bits(const Body& a, const Body& b) {
  if (a.shape.numel() == 0 || (a.address() == b.address() && a.strides == b.strides)) return true;
  return std::memcmp(rows_on_host(*detached(a))->data(), rows_on_host(*detached(b))->data(), bytes_in(a)) == 0;
}

inline constinit thread_local std::uint64_t layout_copy_count = 0;

/// A copy on the meta device moves nothing.
[[gnu::noinline]] inline void count_layout_copy(const Body& source) {
  if (is_meta(source)) return;
  ++layout_copy_count;
  if (tracer != nullptr) tracer->copied_layout(bytes_in(source));
}

/// For a kernel that needs its operand in a dense `layout`: the tensor itself if it lies that way, else a counted copy.
[[gnu::noinline]] inline Ref<Body> lying_as(const TensorBase& tensor, LayoutKind layout) {
  if (lies_as(body(tensor), layout)) return handle(tensor);
  count_layout_copy(body(tensor));
  return dense_copy(body(tensor), layout);
}

/// For writes in place, which do not pass the doorway. The meta device goes with any other.
inline void check_same_device(std::string_view op, const Body& a, const Body& b) {
  if (device_of(a) == device_of(b) || is_meta(a) || is_meta(b)) return;
  fail(op, {"got tensors on ", device_of(a), " and on ", device_of(b),
            ", expected one device.\nMove one with to(x, device)."});
}

/// One formula, for the CPU and for a GPU.
struct MapKernels {
  std::string_view name;
  kernels::TileKernel on_tile;
  gpu::formulas::Trace trace;
  AttributeType attributes;
};

template <class F>
inline constexpr std::string_view formula_name = "map";
template <class F>
requires requires { F::name; }
inline constexpr std::string_view formula_name<F> = F::name;

[[gnu::noinline]] inline void map_on_gpu(const MapKernels& formula, const void* function, const Body& out,
                                         HeldTensors inputs) {
  if (formula.trace == nullptr) {
    fail(formula.name,
         {"its formula cannot run on ", device_of(out), ".\nMove its operands with to(x, Device::cpu())."});
  }
  gpu::View views[gpu::formulas::max_inputs];
  int count = 0;
  for (const TensorBase* input : inputs) views[count++] = gpu_view(body(*input));
  gpu::table<gpu::Pointwise>().map(formula.name, {formula.trace, function}, gpu_view(out), views, count);
}

[[gnu::noinline]] inline void run_map(const MapKernels& formula, const void* function, const Body& out,
                                      HeldTensors inputs) {
  if (is_meta(out)) return;
  for (const TensorBase* input : inputs) {
    check_shape(formula.name, "input", input->shape(), out.shape);
    check_same_device(formula.name, out, body(*input));
  }
  if (is_on_gpu(out)) return map_on_gpu(formula, function, out, inputs);
  kernels::StridedData operands[kernels::max_operands] = {strided_data(out)};
  int count = 1;
  for (const TensorBase* input : inputs) operands[count++] = strided_data(body(*input));
  kernels::map_tiles(out.shape, operands, count, formula.on_tile, function);
}

/// The result has no values unless all the inputs do.
[[gnu::noinline]] inline Ref<Body> map_to_new(const MapKernels& formula, const void* function, DType dtype,
                                              LayoutKind layout, HeldTensors inputs) {
  if (modes.recording) {
    if (Ref<Body> pending = modes.recorder->defer_map(formula, function, dtype, layout, inputs)) return pending;
  }
  const TensorBase* decider = *inputs.begin();
  for (const TensorBase* input : inputs) {
    if (input->device().is_meta()) decider = input;
  }
  Ref<Body> result = allocate(dtype, (*inputs.begin())->shape(), layout, decider->device());
  run_map(formula, function, *result, inputs);
  return result;
}

[[gnu::noinline]] inline void map_in_place(const MapKernels& formula, const void* function, const Body& out,
                                           HeldTensors inputs) {
  if (modes.recorder != nullptr && modes.recorder->defer_write(&formula, function, out, inputs)) return;
  const TracedSpan span(Activity::op, formula.name, device_of(out));
  run_map(formula, function, out, inputs);
}

template <class F, class Out, class... In>
struct KernelsOf {
  static_assert(sizeof...(In) < kernels::max_operands,
                "weft: a pointwise rule takes at most 4 operands, or 3 if it has a backward.");
  /// Its address tells a formula on these types from all others.
  static constexpr MapKernels table{formula_name<F>, kernels::map_kernel<F, Out, In...>,
                                    gpu::formulas::trace_of<F, Out, In...>, attribute_type<F>()};
};

/// out = f(inputs...) for tensors of one shape, where `f` takes and gives SIMD vectors, or on a GPU Traced values.
template <class Out, class F, class... In>
void map_into(const Out& out, const F& f, const In&... inputs) {
  const TensorBase* const list[] = {&inputs...};
  map_in_place(KernelsOf<F, typename Out::value_type, typename In::value_type...>::table, &f, body(out),
               {list, sizeof...(In)});
}

/// Has the next synchronisation throw if any element of `mask`, which is on a GPU, is true.
[[gnu::noinline]] inline void refuse_any_on_gpu(std::string_view op, std::string_view message, const TensorBase& mask) {
  gpu::table<gpu::Pointwise>().refuse_any(op, message, gpu_view(*lying_as(mask, dense_kind(mask.layout()))));
}

}  // namespace weft::detail

namespace weft {

/// How many times this thread has copied a tensor only to change its layout.
inline std::uint64_t layout_copies() { return detail::layout_copy_count; }

}  // namespace weft
