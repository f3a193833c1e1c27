#include "models/trainee.hpp"
#include "unet/extra_attention.hpp"

namespace examples::models {
namespace {

/// With both of its optional kinds of attention, and a padded context.
template <class P>
struct Denoising {
  using T = ElementOf<P>;
  static constexpr Index context_dim = 24;

  unet::AttentiveUNet<P> model;
  bool use_channels_last;
  WEFT_MODULE(Denoising, model, use_channels_last);

  Denoising(const Setup& setup, const dist::Group& /*world*/)
      : model{.dim = setup.size == Size::small ? 16 : 32, .channels = 3}, use_channels_last(setup.use_channels_last) {
    unet::add_linear_attention(model);
    unet::add_cross_attention(model, context_dim);
  }

  static StateDict draw_batch(Size size) {
    const Index count = size == Size::small ? 3 : 16, length = 7;
    const Shape shape = size == Size::small ? Shape{count, 3, 8, 12} : Shape{count, 3, 32, 32};
    return {{"images", randn(shape)},
            {"noise", randn(shape)},
            {"levels", randint(1000, {count})},
            {"labels", randint(10, {count})},
            {"context", randn({count, length, context_dim})},
            {"visible", draw_visible(count, length)}};
  }

  StateDict operator()(const StateDict& batch) const {
    const auto predict = [&](const auto& images) {
      return model(images, batch.at("levels").as<i64>(), batch.at("labels").as<i64>(), batch.at("context").as<T>(),
                   batch.at("visible").as<bool>());
    };
    const Tensor<T> noise = in_layout(use_channels_last, predict, batch.at("images").as<T>());
    return {{"noise", noise}, {"loss", mse_loss(noise, batch.at("noise").as<T>())}};
  }
};

}  // namespace

Subject unet_subject() {
  return {"unet",      make_trainee<Denoising>, Denoising<float>::draw_batch, {1e-4, 1e-3},
          {0.02, 0.1}, /*has_layouts=*/true};
}

}  // namespace examples::models
