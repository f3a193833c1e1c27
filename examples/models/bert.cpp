#include "bert/model.hpp"
#include "models/trainee.hpp"

namespace examples::models {
namespace {

/// With dropout, padding, and the decoder tied to the embeddings.
template <class P>
struct MaskedWords {
  bert::MaskedLM<P> model;
  WEFT_MODULE(MaskedWords, model);

  MaskedWords(const Setup& setup, const dist::Group& /*world*/) : model(config(setup.size)) {}

  /// The large one is BERT-mini.
  static bert::Config config(Size size) {
    if (size == Size::large) {
      return {.hidden_size = 256, .num_hidden_layers = 4, .num_attention_heads = 4, .intermediate_size = 1024};
    }
    // At this width, the usual range would leave attention all but uniform.
    return {.vocab_size = 101,
            .hidden_size = 24,
            .num_hidden_layers = 2,
            .num_attention_heads = 3,
            .intermediate_size = 52,
            .max_position_embeddings = 16,
            .initializer_range = 0.15};
  }

  static StateDict draw_batch(Size size) {
    const Index count = size == Size::small ? 4 : 8, length = size == Size::small ? 14 : 128;
    const Index words = config(size).vocab_size, asked = length / 6 + 1;
    return {{"ids", randint(words, {count, length})},
            {"visible", draw_visible(count, length)},
            {"types", randint(2, {count, length})},
            {"positions", randint(length / 2, {count, asked})},
            {"labels", where(draw_visible(count, asked), randint(words, {count, asked}), bert::no_label)}};
  }

  StateDict operator()(const StateDict& batch) const {
    const bert::Tokens tokens{batch.at("ids").as<i64>(), batch.at("visible").as<bool>(), batch.at("types").as<i64>()};
    const auto output = model(tokens, bert::Targets{batch.at("positions").as<i64>(), batch.at("labels").as<i64>()});
    return {{"logits", output.logits}, {"loss", *output.loss}};
  }
};

}  // namespace

Subject bert_subject() {
  return {"bert", make_trainee<MaskedWords>, MaskedWords<float>::draw_batch, {1e-4, 1e-3}, {0.02, 0.1}};
}

}  // namespace examples::models
