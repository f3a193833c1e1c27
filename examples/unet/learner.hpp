#pragma once

#include <map>
#include <memory>
#include <string>
#include <weft/weft.hpp>

#include "unet/extra_attention.hpp"

namespace examples::unet {

using Model = AttentiveUNet<float>;

/// What the data and the options make of the model.
struct Architecture {
  Index channels = 1, labels = 10;
  bool linear_attention = false, cross_attention = false;
};

/// Draws the first weights.
Model make_model(const Architecture& architecture);

/// The sequence for cross-attention, if `model` has that: each label's embedding, cut into four tokens.
template <class P>
Tensor<float> class_tokens(const AttentiveUNet<P>& model, const Tensor<i64>& labels) {
  return model.mid.extra.cross ? reshape(model.label(labels), {labels.size(0), -1, model.dim}) : Tensor<float>();
}

/// How the model is run, as chosen at run time.
struct Mode {
  bool use_channels_last = true, use_bf16 = false;
};

/// The layout is part of a tensor's type, so each is compiled.
template <class P>
Tensor<float> predict_in_mode(const AttentiveUNet<P>& model, Mode mode, const Tensor<float>& x,
                              const Tensor<i64>& levels, const Tensor<i64>& labels) {
  const Autocast<bf16> mixed(mode.use_bf16);  // backward follows it too
  const Tensor<float> context = class_tokens(model, labels);
  if (!mode.use_channels_last) return model(x, levels, labels, context);
  return to_layout<contiguous>(model(to_layout<channels_last>(x), levels, labels, context));
}

/// The same, compiled once for all the learners that have a whole model.
Tensor<float> predict_noise(const Model& model, Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                            const Tensor<i64>& labels);

/// The weights, their optimizer and their average, however the ranks hold them. All ranks make the same calls.
class Learner {
 public:
  static constexpr double peak_rate = 2e-3, largest_gradient = 1, average_decay = 0.99;

  virtual ~Learner() = default;

  virtual Tensor<float> predict(Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                                const Tensor<i64>& labels) const = 0;
  /// One step down the mean of the ranks' losses.
  virtual void learn(const Tensor<float>& loss, double lr_factor) = 0;
  /// The whole of the averaged weights, at least on the leader.
  virtual const Model& averaged() = 0;

  /// "model", "average" and "optimizer", as one process would have them.
  virtual std::map<std::string, StateDict> state() const = 0;
  /// Takes a checkpoint, whose names start with those.
  virtual void restore(const StateDict& stored) = 0;

 protected:
  template <class M>
  static void take_step(const M& model, optim::AdamW& optimizer, const M& average, const Tensor<float>& loss,
                        double lr_factor) {
    loss.backward();
    clip_grad_norm_async_(model, largest_gradient);
    optimizer.set_lr_factor(lr_factor);
    optimizer.step();
    optimizer.zero_grad();
    optim::update_average(average, model, average_decay);
  }
};

/// A learner that holds all the weights.
class Replica : public Learner {
 public:
  explicit Replica(const Architecture& architecture = {});

  Tensor<float> predict(Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                        const Tensor<i64>& labels) const override {
    return predict_noise(*model_, mode, x, levels, labels);
  }
  void learn(const Tensor<float>& loss, double lr_factor) override;
  const Model& averaged() override { return average_; }
  std::map<std::string, StateDict> state() const override;
  void restore(const StateDict& stored) override;

 protected:
  std::shared_ptr<Model> model_;

 private:
  Model average_;
  optim::AdamW optimizer_;
};

}  // namespace examples::unet
