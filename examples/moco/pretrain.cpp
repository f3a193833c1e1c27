// The recipe. benchmarks/moco_recipe.py is the same in PyTorch, down to the random numbers.

#include "moco/pretrain.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <optional>

#include "common/files.hpp"
#include "common/interrupt.hpp"
#include "common/messages.hpp"
#include "common/plot.hpp"
#include "common/progress.hpp"
#include "moco/augment.hpp"
#include "moco/model.hpp"
#include "moco/neighbours.hpp"

namespace examples::moco {
namespace {

using Model = dist::DDP<MoCo<float>>;

Tensor<u8> pixels_of(const Split& split) {
  const auto& sizes = split.images.sizes;
  return tensor(split.images.bytes, {sizes[0], 1, sizes[1], sizes[2]});
}

/// Each rank encodes a share of the images, so that none waits long for another.
Labelled encode(const ResNet<float>& encoder, const Split& split, const dist::Group& world) {
  constexpr Index chunk = 250;
  const auto pixels = pixels_of(split);
  const Index count = pixels.size(0), end = count * (world.rank() + 1) / world.size();
  const auto features = zeros({count, encoder.config.features()});
  for (Index first = count * world.rank() / world.size(); first < end; first += chunk) {
    const Slice rows{first, std::min(first + chunk, end)};
    features[rows].copy_(encoder(to_layout<channels_last>(cast<float>(pixels[rows]) / 255)));
  }
  world.all_reduce(features);
  return {normalize(features), cast<i64>(tensor(split.labels.bytes))};
}

/// Nothing else sees the labels.
void print_accuracy(const char* when, const ResNet<float>& trained, const Data& data, const dist::Group& world) {
  const NoGrad inference;
  auto encoder = clone(trained);
  eval(encoder);
  for (const auto& statistic : buffers(encoder)) world.broadcast(statistic, 0);  // rank 0's are the ones that are saved
  const Labelled known = encode(encoder, data.train, world), tests = encode(encoder, data.test, world);
  if (world.rank() != 0) return;
  const double accuracy = neighbour_accuracy(known, tests, class_count);
  std::printf("nearest-neighbour accuracy %s training: %.2f%%\n", when, 100 * accuracy);
  std::fflush(stdout);
}

/// Gives the loss of each step that was taken.
Series fit(const Model& model, const Tensor<u8>& pixels, const Options& options, Generator random) {
  constexpr Index warmup_steps = 20;
  const dist::Group& world = model.group();
  const Index batch = options.batch_size, share = batch / world.size(), steps_per_epoch = pixels.size(0) / batch;
  // Every rank draws for the whole batch, so that the views do not depend on the number of ranks.
  const Slice own{share * world.rank(), share * (world.rank() + 1)};
  optim::SGD optimizer(model.module().encoder_q, {.lr = options.lr, .momentum = 0.9, .weight_decay = 5e-4});

  Series losses{.name = "loss", .x = {}, .y = {}};
  std::optional<ProgressBar> progress;
  if (world.rank() == 0) progress.emplace(0, options.steps);
  Tensor<i64> order;
  for (Index step = 0; step < options.steps; ++step) {
    if (step % steps_per_epoch == 0) order = randperm(pixels.size(0), random);
    const auto images = cast<float>(pixels[narrow(order, 0, step % steps_per_epoch * batch, batch)[own]]) / 255;
    const auto view = [&] {
      return to_layout<channels_last>(
          augment(images, to_layout<contiguous>(rand({batch, dice_per_view}, random)[own])));
    };
    const auto query_images = view(), key_images = view();

    const auto loss = contrastive_loss(model(query_images, key_images));
    optimizer.zero_grad();
    loss.backward();
    optimizer.set_lr_factor(optim::warmup(step, warmup_steps) * optim::cosine_decay(step, options.steps));
    optimizer.step();

    // All ranks stop after the same step, whichever of them got a signal.
    const auto news = tensor({loss.item(), static_cast<float>(stop_signal)});
    world.all_reduce(news, dist::Reduce::avg);
    losses.x.push_back(static_cast<double>(step + 1));
    losses.y.push_back(news[0].item());
    if (!std::isfinite(losses.y.back())) fail("the loss is not finite at step ", step + 1, ". Try a lower --lr.");
    if (progress) progress->advance(losses.y.back());
    if (news[1].item() != 0) break;
  }
  return losses;
}

}  // namespace

void pretrain(const Options& options, const Data& data, const dist::Group& world) {
  const bool leads = world.rank() == 0;
  const auto pixels = pixels_of(data.train);
  if (options.batch_size % world.size() != 0 || options.batch_size > pixels.size(0)) {
    fail("--batch-size is ", options.batch_size, ", expected a multiple of --ranks, ", world.size(),
         ", and at most the ", pixels.size(0), " training images.");
  }
  if (leads) prepare_output_folder(options.out);

  manual_seed(options.seed);
  const MoCoConfig config{
      .backbone = {.channels = 1, .width = options.width, .depths = {1, 1, 1, 0}, .small_images = true},
      .queue_size = options.queue_size,
      .momentum = options.momentum};
  const Model model(MoCo<float>(config, world), world);
  const ResNet<float>& encoder = model.module().encoder_q.backbone;
  if (leads) {
    say("Training ", count_parameters(encoder), " parameters on ", pixels.size(0), " ", data.description,
        world.size() > 1 ? text(", with ", world.size(), " ranks.") : ".");
  }
  print_accuracy("before", encoder, data, world);

  // Threads share their signal handlers, so the first rank to arrive sets them for all.
  static const StopRequests stop_requests;
  const Series losses = fit(model, pixels, options, Generator(options.seed + 1));
  if (leads) {
    const auto path = options.out / "encoder.safetensors";
    if (std::filesystem::exists(path)) {
      std::filesystem::rename(path, options.out / "encoder.previous.safetensors");
      say("The encoder that was there is now encoder.previous.safetensors.");
    }
    save_safetensors(path, encoder);
    line_plot({"Training loss", "step", "contrastive loss"}, {losses}, Scale::linear)
        .save_png(options.out / "loss.png");
    say("Wrote encoder.safetensors and loss.png in ", options.out, ", after ", losses.y.size(), " steps.");
  }
  if (std::ssize(losses.y) == options.steps) print_accuracy("after", encoder, data, world);
}

}  // namespace examples::moco
