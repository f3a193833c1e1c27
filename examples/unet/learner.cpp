#include "unet/learner.hpp"

namespace examples::unet {

Tensor<float> predict_noise(const Model& model, Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                            const Tensor<i64>& labels) {
  const Autocast<bf16> mixed(mode.use_bf16);  // backward follows it too
  if (mode.use_channels_last) return to_layout<contiguous>(model(to_layout<channels_last>(x), levels, labels));
  return model(x, levels, labels);
}

Replica::Replica()
    : model_(std::make_shared<Model>()), average_(clone(*model_)), optimizer_(*model_, {.lr = peak_rate}) {}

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
