#include "unet/learner.hpp"

namespace examples::unet {

Model make_model(const Architecture& architecture) {
  Model model{.channels = architecture.channels, .classes = architecture.labels};
  if (architecture.linear_attention) add_linear_attention(model);
  if (architecture.cross_attention) add_cross_attention(model, model.dim);
  return model;
}

Tensor<float> predict_noise(const Model& model, Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                            const Tensor<i64>& labels) {
  return predict_in_mode(model, mode, x, levels, labels);
}

Replica::Replica(const Architecture& architecture)
    : model_(std::make_shared<Model>(make_model(architecture))),
      average_(clone(*model_)),
      optimizer_(*model_, {.lr = peak_rate}) {}

void Replica::learn(const Tensor<float>& loss, double lr_factor) {
  take_step(*model_, optimizer_, average_, loss, lr_factor);
}

std::map<std::string, StateDict> Replica::state() const {
  return {{"model", state_dict(*model_)}, {"average", state_dict(average_)}, {"optimizer", optimizer_.state_dict()}};
}

void Replica::restore(const StateDict& stored) {
  load_state_dict(*model_, sub_dict(stored, "model"));
  load_state_dict(average_, sub_dict(stored, "average"));
  optimizer_.load_state_dict(sub_dict(stored, "optimizer"));
}

}  // namespace examples::unet
