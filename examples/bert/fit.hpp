#pragma once

#include <algorithm>
#include <cmath>
#include <tuple>

#include "bert/model.hpp"
#include "bert/options.hpp"
#include "bert/output_folder.hpp"
#include "common/interrupt.hpp"
#include "common/messages.hpp"
#include "common/progress.hpp"

// What `train` and `classify` share.
namespace examples::bert {

inline Index sequence_length(const Options& options, const Config& config) {
  const Index most = config.max_position_embeddings;
  if (options.length > most) fail("--length is ", *options.length, ", and the model takes at most ", most, " tokens.");
  return options.length.value_or(std::min<Index>(128, most));
}

/// The numbers of the samples to learn from, and of those that only measure the result.
struct Split {
  Tensor<i64> training, held_out;
};

/// Holds a tenth out, and at most 256. Fewer than 20 samples are all for training.
inline Split split_samples(Index count) {
  const Tensor<i64> order = randperm(count);
  const Index held_out = count < 20 ? 0 : std::min<Index>(count / 10, 256);
  return {to_layout<contiguous>(slice(order, 0, held_out)), to_layout<contiguous>(slice(order, 0, 0, held_out))};
}

/// The mean of `measure` over the held-out samples. It gets the numbers of a batch, and gives that batch's mean.
double held_out_mean(auto& model, const Split& split, const Options& options, const auto& measure) {
  eval(model);
  const NoGrad inference;
  data::TensorLoader loader(std::tie(split.held_out), {.batch_size = options.batch_size});
  double total = 0;
  for (const auto& [samples] : loader) total += measure(samples) * samples.numel();
  return total / split.held_out.numel();
}

/// BERT's recipe: AdamW, a tenth of the steps to warm up, and a linear decay. Ctrl-C ends it early.
void fit(auto& model, const Split& split, const Options& options, const auto& loss_of) {
  data::TensorLoader loader(std::tie(split.training),
                            {.batch_size = options.batch_size, .shuffle = true, .seed = options.seed});
  const Index steps = options.steps.value_or(options.epochs * loader.size()), warm_up = steps / 10;
  optim::AdamW optimizer(model, {.lr = options.learning_rate});
  optimizer.add_group({"*bias", "*LayerNorm.weight"}).weight_decay = 0;
  train(model);
  const Autocast<bf16> mixed(options.bf16);
  set_cache_limit(std::size_t{4} << 30);  // each step frees more memory than is kept for the next by default

  ProgressBar progress(0, steps);
  for (Index step = 0; step < steps && stop_signal == 0; ++step) {
    optimizer.set_lr_factor(step < warm_up ? optim::warmup(step, warm_up)
                                           : optim::linear_decay(step - warm_up, steps - warm_up));
    optimizer.zero_grad();
    const Tensor<float> loss = loss_of(std::get<0>(loader.next()));
    loss.backward();
    if (!std::isfinite(clip_grad_norm_(model, 1.0))) {
      fail("the gradients are not finite at step ", step + 1, ", so nothing is saved. Try a lower --lr.");
    }
    optimizer.step();
    progress.advance(loss.item());
  }
}

/// Tied weights are stored once, under their first names, which is what transformers expects.
void save_trained(const auto& model, const Pretrained& origin, const std::vector<std::string>& labels,
                  const Options& options) {
  StateDict weights;
  for (const auto& [name, parameter] : named_parameters(model)) weights[name] = parameter;
  save_model(options.out, origin, labels, [&](const std::filesystem::path& path) {
    save_safetensors(path, weights, {{"format", "pt"}});
  });
  say(stop_signal != 0 ? "Stopped early. " : "", "Saved the model in ", options.out, ".");
}

}  // namespace examples::bert
