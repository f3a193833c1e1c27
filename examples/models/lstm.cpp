#include <vector>

#include "models/trainee.hpp"

namespace examples::models {
namespace {

/// Tags each step of sequences of several lengths, with two layers in both directions and dropout between them.
template <class P>
struct Tagging {
  using T = ElementOf<P>;
  static constexpr Index tags = 9;

  nn::LSTM<P> lstm;
  nn::Linear<P> head;
  WEFT_MODULE(Tagging, lstm, head);

  Tagging(const Setup& setup, const dist::Group& /*world*/)
      : lstm(features(setup.size), 2 * features(setup.size),
             {.num_layers = 2, .batch_first = true, .dropout = 0.1, .bidirectional = true}),
        head(4 * features(setup.size), tags) {}

  static Index features(Size size) { return size == Size::small ? 6 : 128; }

  static StateDict draw_batch(Size size) {
    const Index count = size == Size::small ? 4 : 32, steps = size == Size::small ? 7 : 32;
    return {{"x", randn({count, steps, features(size)})}, {"tags", randint(tags, {count * steps})}};
  }

  StateDict operator()(const StateDict& batch) const {
    const auto x = batch.at("x").as<T>();
    std::vector<Index> lengths(x.size(0));
    for (Index k = 0; k < x.size(0); ++k) lengths[k] = x.size(1) - (k + 1) % 4;
    const auto [output, h_n, c_n] = lstm(x, lengths);
    const auto logits = head(output);
    const auto loss = cross_entropy(flatten(logits, 0, 1), batch.at("tags").as<i64>());
    return {{"logits", logits}, {"h_n", h_n}, {"c_n", c_n}, {"loss", loss}};
  }
};

}  // namespace

Subject lstm_subject() {
  return {"lstm", make_trainee<Tagging>, Tagging<float>::draw_batch, {1e-4, 1e-3}, {0.02, 0.1}};
}

}  // namespace examples::models
