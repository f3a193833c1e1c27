#pragma once

#include <weft/weft.hpp>

// Classifier-free guidance. The model has one label more than there are classes, `no_label`, which stands for any.
namespace examples::unet {

using namespace weft;

/// For training: each of `labels` becomes `no_label` with the given probability.
inline Tensor<i64> drop_labels(const Tensor<i64>& labels, double probability, Index no_label) {
  return where(rand(labels.shape()) < probability, no_label, labels);
}

/// For sampling: a model whose prediction lies `scale` times as far from the unlabelled one as that of `model` does.
/// So 0 ignores the labels, 1 changes nothing, and more gives samples that are more typical of their class.
auto guided(auto model, double scale, Index no_label) {
  return [=](const Tensor<float>& x, const Tensor<i64>& levels, const Tensor<i64>& labels) -> Tensor<float> {
    if (scale == 1) return model(x, levels, labels);
    const Tensor<float> unlabelled = model(x, levels, full_like(labels, no_label));
    return unlabelled + scale * (model(x, levels, labels) - unlabelled);
  };
}

}  // namespace examples::unet
