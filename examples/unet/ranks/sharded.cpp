#include "unet/ranks/sharded.hpp"

#include <map>
#include <string>

namespace examples::unet {
namespace {

using ShardedModel = dist::FSDP<AttentiveUNet<Params<float, wrapper<dist::Sharded>>>>;

Model model_without_memory(const Architecture& architecture) {
  const OnDevice nowhere(Device::meta());
  return make_model(architecture);
}

class FullySharded final : public Learner {
 public:
  FullySharded(const Architecture& architecture, const dist::Group& world)
      : model_(dist::fully_shard(make_model(architecture), dist::DeviceMesh(world),
                                 {.unit_types = dist::unit_types<decltype(Model::mid)>()})),
        whole_average_(model_without_memory(architecture)) {}

  Tensor<float> predict(Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                        const Tensor<i64>& labels) const override {
    return model_.call([&](const auto& unet) { return predict_in_mode(unet, mode, x, levels, labels); });
  }

  void learn(const Tensor<float>& loss, double lr_factor) override {
    take_step(model_, optimizer_, average_, loss, lr_factor);
  }

  const Model& averaged() override {
    const StateDict state = dist::full_state_dict(average_, {.rank0_only = true});
    if (state.empty()) return whole_average_;
    load_state_dict(whole_average_, state);
    to(whole_average_, average_.module().head.weight.device());
    return whole_average_;
  }

  std::map<std::string, StateDict> state() const override {
    constexpr dist::FullStateOptions for_leader{.rank0_only = true};
    return {{"model", dist::full_state_dict(model_, for_leader)},
            {"average", dist::full_state_dict(average_, for_leader)},
            {"optimizer", dist::full_state_dict(model_, optimizer_, for_leader)}};
  }

  void restore(const StateDict& stored) override {
    load_state_dict(model_, sub_dict(stored, "model"));
    load_state_dict(average_, sub_dict(stored, "average"));
    dist::load_full_state_dict(model_, optimizer_, sub_dict(stored, "optimizer"));
  }

 private:
  ShardedModel model_;
  ShardedModel average_ = clone(model_);
  optim::AdamW optimizer_{model_, {.lr = peak_rate}};
  Model whole_average_;
};

}  // namespace

std::unique_ptr<Learner> make_sharded_learner(const Architecture& architecture, const dist::Group& world) {
  return std::make_unique<FullySharded>(architecture, world);
}

}  // namespace examples::unet
