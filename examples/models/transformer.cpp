#include "models/trainee.hpp"

namespace examples::models {
namespace {

/// A language model around nn::TransformerEncoder, with a causal mask, padding and dropout.
template <class P>
struct NextWord {
  nn::Embedding<P> embed;
  nn::TransformerEncoder<P> encoder;
  nn::Linear<P> head;
  WEFT_MODULE(NextWord, embed, encoder, head);

  NextWord(const Setup& setup, const dist::Group& /*world*/)
      : embed(words(setup.size), width(setup.size)),
        encoder(layer(width(setup.size)), setup.size == Size::small ? 2 : 4, nn::LayerNorm<P>(width(setup.size))),
        head(width(setup.size), words(setup.size)) {
    reset_parameters(encoder);  // its layers start as copies, which would hide a mix-up among them
  }

  static Index words(Size size) { return size == Size::small ? 37 : 2000; }
  static Index width(Size size) { return size == Size::small ? 20 : 256; }
  static nn::TransformerEncoderLayer<P> layer(Index width) {
    return {
        width,
        4,
        {.dim_feedforward = 4 * width, .activation = nn::Activation::gelu, .batch_first = true, .norm_first = true}};
  }

  static StateDict draw_batch(Size size) {
    const Index count = size == Size::small ? 3 : 8, length = size == Size::small ? 11 : 128;
    return {{"ids", randint(words(size), {count, length})},
            {"padding", logical_not(draw_visible(count, length))},
            {"next", randint(words(size), {count * length})}};
  }

  StateDict operator()(const StateDict& batch) const {
    const auto padding = batch.at("padding").as<bool>();
    const auto logits =
        head(encoder(embed(batch.at("ids").as<i64>()), {.key_padding_mask = padding, .is_causal = true}));
    return {{"logits", logits}, {"loss", cross_entropy(flatten(logits, 0, 1), batch.at("next").as<i64>())}};
  }
};

}  // namespace

Subject transformer_subject() {
  return {"transformer", make_trainee<NextWord>, NextWord<float>::draw_batch, {1e-4, 1e-3}, {0.02, 0.1}};
}

}  // namespace examples::models
