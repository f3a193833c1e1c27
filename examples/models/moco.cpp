#include "moco/model.hpp"
#include "models/trainee.hpp"

namespace examples::models {
namespace {

/// With BatchNorm in training mode, whose keys are shuffled among the ranks.
template <class P>
struct Contrasting {
  using T = ElementOf<P>;

  moco::MoCo<P> model;
  bool use_channels_last;
  WEFT_MODULE(Contrasting, model, use_channels_last);

  Contrasting(const Setup& setup, const dist::Group& world)
      : model(config(setup), world), use_channels_last(setup.use_channels_last) {
    // From the usual start, ResNet-18 magnifies bf16's rounding until it is as large as the gradients themselves.
    for_each_parameter(model, [](const std::string& name, const auto& parameter) {
      if (name.ends_with("bn2.weight")) nn::init::constant_(parameter, 0.1);
    });
  }

  static Index batch_size(Size size) { return size == Size::small ? 6 : 16; }

  /// The large one has ResNet-18. With the paper's momentum, the key encoder would move too little to be checked.
  static moco::MoCoConfig config(const Setup& setup) {
    const Index keys = batch_size(setup.size) * setup.ranks;
    if (setup.size == Size::large) return {.queue_size = 128 * keys, .momentum = 0.5};
    return {.backbone = {.width = 8, .depths = {1, 1, 0, 0}}, .features = 10, .queue_size = 3 * keys, .momentum = 0.5};
  }

  static StateDict draw_batch(Size size) {
    const Shape shape = size == Size::small ? Shape{batch_size(size), 3, 20, 24} : Shape{batch_size(size), 3, 64, 64};
    const auto images = randn(shape) + randn({shape[0], 3, 1, 1});
    return {{"queries", images + randn(shape)}, {"keys", images + randn(shape)}};
  }

  StateDict operator()(const StateDict& batch) const {
    const auto logits = in_layout(use_channels_last, model, batch.at("queries").as<T>(), batch.at("keys").as<T>());
    return {{"logits", logits}, {"loss", moco::contrastive_loss(logits)}};
  }
};

}  // namespace

Subject moco_subject(Size size) {
  // Rounding flips a ReLU whose input is close to 0, and so moves the gradients by far more than the outputs. In f32
  // that takes millions of inputs.
  const Tolerance for_f32{1e-4, size == Size::small ? 1e-3 : 0.05}, for_bf16{0.02, 0.4};
  return {"moco",
          make_trainee<Contrasting>,
          Contrasting<float>::draw_batch,
          for_f32,
          for_bf16,
          /*has_layouts=*/true};
}

}  // namespace examples::models
