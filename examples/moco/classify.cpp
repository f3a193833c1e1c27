#include "moco/classify.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>

#include "common/image_file.hpp"
#include "common/messages.hpp"
#include "hub/hub.hpp"
#include "moco/published.hpp"
#include "moco/resnet.hpp"

namespace examples::moco {
namespace {

ResNet<float> load_resnet(const Published& published, const std::filesystem::path& weights) {
  ResNetConfig config{.classes = published.classes};
  if (published.is_resnet34) config.depths = {3, 4, 6, 3};
  ResNet<float> model(config);
  const StateDict state = load_safetensors(weights);
  try {
    load_state_dict(model, state);
  } catch (const Error& error) {
    fail(weights, " does not fit its config.json: ", error.what());
  }
  eval(model);
  return model;
}

Tensor<float, channels_last> as_input(const Image& image, const Published& published) {
  const Image square = resize_and_crop(image, published.shorter_side, published.side);
  const auto colours = cast<float>(tensor(square.pixels, {1, 3, square.height, square.width})) / 255;
  return to_layout<channels_last>((colours - tensor(published.mean, {3, 1, 1})) /
                                  tensor(published.deviation, {3, 1, 1}));
}

}  // namespace

void classify(const ClassifyOptions& options) {
  const Image image = read_image(options.image);
  const Published published = read_config(model_file(options.model, "config.json"));
  const auto labels = options.labels ? read_labels(*options.labels, published.classes) : std::vector<std::string>();
  const auto model = load_resnet(published, model_file(options.model, "model.safetensors"));

  const NoGrad inference;
  const auto logits = flatten(model(as_input(image, published))), chances = softmax(logits, 0);
  say("class  probability      logit");
  for (const i64 id : topk(logits, std::min(options.top, published.classes)).indices.to_vector()) {
    std::printf("%5" PRId64 "  %10.2f%%  %9.5f", id, 100 * chances[id].item(), logits[id].item());
    say(labels.empty() ? "" : "  " + labels[id]);
  }
}

}  // namespace examples::moco
