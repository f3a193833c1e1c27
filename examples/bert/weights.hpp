#pragma once

#include <algorithm>
#include <string>
#include <utility>

#include "bert/model.hpp"
#include "bert/pretrained.hpp"
#include "common/messages.hpp"

namespace examples::bert {

/// Files from TensorFlow's days have gamma and beta, and those of a bare encoder have no "bert." in front.
inline std::string current_name(std::string name) {
  if (name.ends_with("LayerNorm.gamma")) name.replace(name.rfind('.'), name.size(), ".weight");
  if (name.ends_with("LayerNorm.beta")) name.replace(name.rfind('.'), name.size(), ".bias");
  const bool bare = name.starts_with("embeddings.") || name.starts_with("encoder.") || name.starts_with("pooler.");
  return bare ? "bert." + name : name;
}

inline StateDict read_weights(const Pretrained& pretrained) {
  StateDict weights;
  for (const auto& file : weight_files(pretrained.source)) {
    for (const auto& [name, value] : load_safetensors(file)) weights[current_name(name)] = value;
  }
  return weights;
}

/// Where `weights` have no part of that name, such as "classifier.", gives them `model`'s with BERT's initial values.
void start_if_absent(const std::string& part, const auto& model, StateDict& weights, const Config& config) {
  if (std::ranges::any_of(weights, [&](const auto& entry) { return entry.first.starts_with(part); })) return;
  say("Starting ", part, "* afresh.");
  for (const auto& [name, parameter] : named_parameters(model)) {
    if (!name.starts_with(part)) continue;
    const Shape shape = parameter.shape();
    weights[name] = shape.rank() == 2 ? randn(shape) * config.initializer_range
                                      : full<float>(shape, name.ends_with("bias") ? 0 : 1);
  }
}

/// A model that has shapes but no memory, so that none is spent on initial values or on a config that is wrong.
template <class Model>
Model empty_model(const auto&... arguments) {
  const OnDevice shapes_only(Device::meta());
  return Model(arguments...);
}

/// Gives `model` its weights. Other heads among them are passed over.
void load_weights(const auto& model, StateDict weights, const Pretrained& pretrained) {
  const auto reject = [&](const auto&... cause) {
    fail("the config.json of '", pretrained.source, "' does not fit its weights: ", cause..., ".");
  };
  const StateDict wanted = state_dict(model);
  for (const auto& [name, value] : weights) {
    const auto found = wanted.find(name);
    if (found == wanted.end() && name.starts_with("bert.encoder.")) reject("it has no place for ", name);
    if (found != wanted.end() && found->second.shape() != value.shape()) {
      reject(name, " has shape ", to_string(value.shape()), ", expected ", to_string(found->second.shape()));
    }
  }
  const LoadResult result = load_state_dict(model, weights, {.strict = false});
  if (!result.missing_keys.empty()) reject("they lack ", result.missing_keys.front());
}

inline Tensor<float> checked_finite(const Tensor<float>& result) {
  if (!all(isfinite(result)).item()) fail("the model gives numbers that are not finite, so its weights are broken.");
  return result;
}

inline MaskedLM<float> empty_masked_lm(const Pretrained& pretrained) {
  if (!pretrained.ties_decoder) {
    fail("the config.json of '", pretrained.source, "' has 'tie_word_embeddings' false, expected a tied decoder.");
  }
  return empty_model<MaskedLM<float>>(pretrained.config);
}

}  // namespace examples::bert
