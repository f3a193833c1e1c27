#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "weft/cpu/dense_vector.hpp"
#include "weft/nn/module.hpp"
#include "weft/optim/blocks.hpp"
#include "weft/optim/trained_parts.hpp"

namespace weft {

struct ClipOptions {
  /// The p of the p-norm: above 0, or infinity.
  double norm_type = 2;
  /// Throws, and changes nothing, if the norm is NaN or infinite.
  bool error_if_nonfinite = false;
};

namespace detail {

inline constexpr double no_limit = std::numeric_limits<double>::infinity();

/// A part of a gradient, with the kernels for its element type.
struct Clippable {
  template <class T>
  static Clippable of(const Ref<Body>& part) {
    return {part, packed_values("clip_grad", part), part->shape.numel(),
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
      visit_current_element(parameter, [&]<class T>(T) { add(current_tensor(parameter), Item::template of<T>); });
    });
    blocks_ = cut_into_blocks(items_);
  }

  [[gnu::noinline]] double norm(double power) const {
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
      if (items_[k].spread) include(total, items_[k].spread->across_ranks(shares[k], power == no_limit));
    }
    return power == no_limit ? total : __builtin_pow(total, 1 / power);
  }

  [[gnu::noinline]] void scale_clamp(double scale, double limit) const {
    for_each_block(blocks_.size(), [&](Index k) {
      const Item& item = items_[blocks_[k].item];
      item.scale_clamp(item.values->data(), blocks_[k].begin, blocks_[k].end, scale, limit);
    });
    for (const Item& item : items_) write_back("clip_grad", *item.part, *item.values);
  }

 private:
  [[gnu::noinline]] void add(const TensorBase& parameter, Item (*describe)(const Ref<Body>&)) {
    const AnyTensor gradient = gradient_or_undefined(parameter);
    if (!gradient.defined()) return;
    const Ref<Wrapped>& wrapped = body(gradient).wrapped;
    for_each_part(handle(gradient), {}, [&](const Trail&, const Ref<Body>& part, const Ref<Body>&) {
      items_.push_back(describe(part));
      if (wrapped && wrapped->spread) items_.back().spread = wrapped;
    });
  }

  std::vector<Item> items_;
  decltype(cut_into_blocks(items_)) blocks_;
};

}  // namespace detail

/// Scales the gradients of `module`, taken as one vector, down to a norm of `max_norm`. Returns the norm that they had.
template <class M>
double clip_grad_norm_(const M& module, double max_norm, const ClipOptions& options = {}) {
  if (!(max_norm >= 0)) detail::fail("clip_grad_norm_", {"'max_norm' is ", max_norm, ", expected 0 or more."});
  if (!(options.norm_type > 0)) {
    detail::fail("clip_grad_norm_", {"'norm_type' is ", options.norm_type, ", expected more than 0."});
  }
  const detail::GradientList<> gradients(module);
  const double norm = gradients.norm(options.norm_type);
  if (options.error_if_nonfinite && !(norm < detail::no_limit)) {
    detail::fail("clip_grad_norm_", {"the gradients' norm is ", norm, ", expected a finite one."});
  }
  const double scale = max_norm / (norm + 1e-6);
  if (!(scale >= 1)) gradients.scale_clamp(scale, detail::no_limit);
  return norm;
}

/// Clamps each element of the gradients of `module` to [-clip_value, clip_value].
template <class M>
void clip_grad_value_(const M& module, double clip_value) {
  if (!(clip_value >= 0)) detail::fail("clip_grad_value_", {"'clip_value' is ", clip_value, ", expected 0 or more."});
  detail::GradientList<>(module).scale_clamp(1, clip_value);
}

}  // namespace weft
