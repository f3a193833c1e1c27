#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/cpu/dense_vector.hpp"
#include "weft/nn/module.hpp"
#include "weft/optim/blocks.hpp"
#include "weft/optim/trained_parts.hpp"
#include "weft/tensor/gpu_norm.hpp"

namespace weft {

struct ClipOptions {
  /// The p of the p-norm: above 0, or infinity.
  double norm_type = 2;
  /// Throws, and changes nothing, if the norm is NaN or infinite.
  bool error_if_nonfinite = false;
};

namespace detail {

inline constexpr double no_limit = std::numeric_limits<double>::infinity();

/// A part of a gradient, with the CPU's kernels for its element type. On a GPU, its `size` is 0.
struct Clippable {
  template <class T>
  static Clippable of(const Ref<Body>& part) {
    return {part, packed_values("clip_grad", part), is_on_gpu(*part) ? 0 : part->shape.numel(),
            [](const std::byte* data, Index begin, Index end, double power) {
              const T* x = reinterpret_cast<const T*>(data) + begin;
              return power == no_limit ? kernels::dense_peak(x, end - begin)
                                       : kernels::dense_power_sum(x, end - begin, power);
            },
            [](std::byte* data, Index begin, Index end, double scale, double limit) {
              kernels::dense_scale_clamp(reinterpret_cast<T*>(data) + begin, end - begin, scale, limit);
            }};
  }

  Ref<Body> part, values;
  Index size;
  double (*measure)(const std::byte* data, Index begin, Index end, double power);
  void (*scale_clamp)(std::byte* data, Index begin, Index end, double scale, double limit);
  /// The wrapper that it belongs to, if other ranks hold more of that.
  Ref<Wrapped> spread = {};
};

template <class Item = Clippable>
class GradientList {
 public:
  template <class M>
  explicit GradientList(const M& module) {
    walk_parameters(module, [&](const Trail& /*trail*/, const auto& parameter) {
      visit_element_of(parameter, [&]<class T>(T) { add(parameter, Item::template of<T>); });
    });
    blocks_ = cut_into_blocks(items_);
  }

  /// The sum of |x|^power over what is on the CPU or spread over ranks, or for an infinite power the largest |x|.
  [[gnu::noinline]] double total_on_host(double power) const {
    const Array<double> parts(static_cast<Index>(blocks_.size()));
    for_each_block(blocks_.size(), [&](Index k) {
      const Item& item = items_[blocks_[k].item];
      parts[k] = item.measure(item.values->data(), blocks_[k].begin, blocks_[k].end, power);
    });
    const auto include = [power](double& total, double part) {
      if (power != no_limit) {
        total += part;
      } else if (part > total || part != part) {
        total = part;
      }
    };
    double total = 0;
    const Array<double> shares(static_cast<Index>(items_.size()));
    for (Index k = 0; k < parts.size(); ++k) {
      include(items_[blocks_[k].item].spread ? shares[blocks_[k].item] : total, parts[k]);
    }
    for (Index k = 0; k < shares.size(); ++k) {
      const Item& item = items_[k];
      if (!item.spread) continue;
      if (is_on_gpu(*item.values)) {
        const double norm = read_double(*norm_on_gpu(*item.values, power));
        shares[k] = power == no_limit ? norm : __builtin_pow(norm, power);
      }
      include(total, item.spread->across_ranks(shares[k], power == no_limit));
    }
    return total;
  }

  /// One double, which is on a GPU unless the host has measured all.
  [[gnu::noinline]] Ref<Body> norm(double power) const {
    const double total = total_on_host(power);
    const auto runs = runs_on_gpus(Spread::left_out);
    if (runs.size() != 0) return norm_on_gpu(runs.begin(), runs.size(), power, total);
    const double root = power == no_limit ? total : __builtin_pow(total, 1 / power);
    Ref<Body> result = allocate(DType::f64, {}, LayoutKind::contiguous);
    fill_elements(*result, &root);
    return result;
  }

  /// The host waits for `norm` only if it has gradients of its own to scale.
  [[gnu::noinline]] void clip(Body& norm, double max_norm) const {
    if (is_on_gpu(norm) && blocks_.empty()) {
      const auto runs = runs_on_gpus(Spread::included);
      gpu::table<gpu::Optimizers>().clip(runs.begin(), runs.size(), gpu_view(norm), max_norm);
      return write_all_back();
    }
    const double scale = portable::clipping_scale(read_double(norm), max_norm);
    if (!(scale >= 1)) scale_clamp(scale, no_limit);
  }

  [[gnu::noinline]] void scale_clamp(double scale, double limit) const {
    for_each_block(blocks_.size(), [&](Index k) {
      const Item& item = items_[blocks_[k].item];
      item.scale_clamp(item.values->data(), blocks_[k].begin, blocks_[k].end, scale, limit);
    });
    if (const auto runs = runs_on_gpus(Spread::included); runs.size() != 0) {
      gpu::table<gpu::Optimizers>().scale_clamp(runs.begin(), runs.size(), scale, limit);
    }
    write_all_back();
  }

 private:
  enum class Spread : bool { left_out, included };

  void write_all_back() const {
    for (const Item& item : items_) write_back("clip_grad", *item.part, *item.values);
  }

  [[gnu::noinline]] Array<gpu::PackedRun> runs_on_gpus(Spread spread) const {
    const auto listed = [&](const Item& item) {
      return is_on_gpu(*item.values) && (spread == Spread::included || !item.spread);
    };
    Index count = 0;
    for (const Item& item : items_) count += listed(item) ? 1 : 0;
    Array<gpu::PackedRun> runs(count);
    gpu::PackedRun* next = runs.begin();
    for (const Item& item : items_) {
      if (listed(item)) *next++ = packed_run(*item.values);
    }
    return runs;
  }

  [[gnu::noinline]] void add(const TensorBase& parameter, Item (*describe)(const Ref<Body>&)) {
    const AnyTensor gradient = gradient_or_undefined(parameter);
    if (!gradient.defined()) return;
    const Ref<Wrapped>& wrapped = body(gradient).wrapped;
    for_each_part(handle(gradient), {}, [&](const Trail&, const Ref<Body>& part, const Ref<Body>&) {
      part->storage->check_writable();
      items_.push_back(describe(part));
      if (wrapped && wrapped->spread) items_.back().spread = wrapped;
    });
  }

  std::vector<Item> items_;
  decltype(cut_into_blocks(items_)) blocks_;
};

template <class M>
Ref<Body> clip_by_norm(const M& module, double max_norm, const ClipOptions& options) {
  constexpr const char* op = "clip_grad_norm_";
  check_not_negative(op, "max_norm", max_norm);
  if (!(options.norm_type > 0)) fail(op, {"'norm_type' is ", options.norm_type, ", expected more than 0."});
  const GradientList<> gradients(module);
  Ref<Body> norm = gradients.norm(options.norm_type);
  if (options.error_if_nonfinite) {
    const double value = read_double(*norm);
    if (!(value < no_limit)) fail(op, {"the gradients' norm is ", value, ", expected a finite one."});
  }
  gradients.clip(*norm, max_norm);
  return norm;
}

}  // namespace detail

/// Scales the gradients of `module`, taken as one vector, down to a norm of `max_norm`. Returns the norm that they had,
/// for which the host waits if they are on a GPU.
template <class M>
double clip_grad_norm_(const M& module, double max_norm, const ClipOptions& options = {}) {
  return detail::read_double(*detail::clip_by_norm(module, max_norm, options));
}

/// The same, with the norm as a tensor of no axes. The host waits for a GPU only under `error_if_nonfinite`, or if
/// gradients are on the CPU too, or spread over ranks.
template <class M, class Norm = Tensor<double>>
Norm clip_grad_norm_async_(const M& module, double max_norm, const ClipOptions& options = {}) {
  return Norm(detail::clip_by_norm(module, max_norm, options));
}

/// Clamps each element of the gradients of `module` to [-clip_value, clip_value].
template <class M>
void clip_grad_value_(const M& module, double clip_value) {
  detail::check_not_negative("clip_grad_value_", "clip_value", clip_value);
  detail::GradientList<>(module).scale_clamp(1, clip_value);
}

}  // namespace weft
