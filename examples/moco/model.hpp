#pragma once

#include <optional>
#include <utility>
#include <weft/weft.hpp>

#include "moco/resnet.hpp"

// MoCo v2 (He et al., 2020; Chen et al., 2020). An encoder learns, without labels, to pick the other view of an image
// out of a queue of views of earlier images. Those come from a second encoder, which slowly follows the first.
namespace examples::moco {

/// Apart from the backbone, the defaults are the paper's.
struct MoCoConfig {
  ResNetConfig backbone = {.classes = 0};
  Index features = 128, queue_size = 65'536;
  double momentum = 0.999, temperature = 0.2;
};

/// Images -> (batch, features), each row of length 1. The head serves training alone: what is kept is the backbone.
template <class P>
struct Encoder {
  ResNet<P> backbone;
  nn::Sequential<nn::Linear<P>, nn::ReLU, nn::Linear<P>> head;
  WEFT_MODULE(Encoder, backbone, head);

  Encoder(const ResNetConfig& config, Index features)
      : backbone(without_classifier(config)),
        head{{config.features(), config.features()}, {}, {config.features(), features}} {}

  auto operator()(const auto& images) const { return normalize(head(backbone(images))); }

 private:
  static ResNetConfig without_classifier(ResNetConfig config) {
    config.classes = 0;
    return config;
  }
};

template <class P>
struct MoCo {
  using T = ElementOf<P>;

  MoCoConfig config;
  /// The ranks that share the queue, if there are several.
  std::optional<dist::Group> group;
  Encoder<P> encoder_q, encoder_k;
  /// (features, queue_size): the latest keys, of which the oldest is in column `queue_ptr`.
  Buffer<T> queue;
  Buffer<i64> queue_ptr;
  WEFT_MODULE(MoCo, config, group, encoder_q, encoder_k, queue, queue_ptr);

  explicit MoCo(const MoCoConfig& given, std::optional<dist::Group> ranks = {})
      : config(given),
        group(ranks && ranks->size() > 1 ? std::move(ranks) : std::nullopt),
        encoder_q(given.backbone, given.features),
        encoder_k(clone(encoder_q)),
        queue(normalize(randn<T>({given.features, given.queue_size}), {.dim = 0})),
        queue_ptr(zeros<i64>({1})) {
    freeze(encoder_k);
  }

  /// Takes two views of each image, with as many images on every rank. Gives (batch, 1 + queue_size) logits, of which
  /// the right one is the first. Each call moves the key encoder and the queue on.
  Tensor<T> operator()(const auto& query_images, const auto& key_images) const {
    if (query_images.shape() != key_images.shape()) {
      throw Error("MoCo: 'key_images' differ in shape from 'query_images', expected two views of each image.");
    }
    const OnDevice beside(queue.device());
    const Tensor<T> keys = encode_keys(key_images), queries = encoder_q(query_images);
    const auto positive = sum(queries * keys, {1}, /*keepdim=*/true);
    const auto negative = matmul(queries, clone(queue));  // backward needs the queue as it is now
    enqueue(group ? dist::all_gather(keys, *group) : keys);
    return cat({positive, negative}, 1) / config.temperature;
  }

 private:
  Tensor<T> encode_keys(const auto& images) const {
    const NoGrad constant;
    optim::update_average(encoder_k, encoder_q, config.momentum, {.copy_buffers = false});
    if (!group) return encoder_k(images);

    // A query and its key would give each other away by having met the same batch statistics, so the keys are dealt
    // out among the ranks afresh for BatchNorm, and then sent home.
    const Index count = images.size(0), first = count * group->rank();
    const auto order = dist::broadcast(randperm(count * group->size()), *group);
    const auto dealt = index_select(dist::all_gather(images, *group), 0, narrow(order, 0, first, count));
    const auto keys = dist::all_gather(encoder_k(to_layout_of(images, dealt)), *group);
    return index_select(keys, 0, narrow(argsort(order), 0, first, count));
  }

  /// The pointer is never read as a number, which would stall a GPU and give `compile` a new graph at every step.
  void enqueue(const Tensor<T>& keys) const {
    const Index count = keys.size(0);
    const auto columns = remainder(queue_ptr + arange(count), config.queue_size);
    scatter_(queue, 1, expand(columns, {config.features, count}), transpose(keys, 0, 1));
    queue_ptr.copy_(remainder(queue_ptr + count, config.queue_size));
  }
};

/// InfoNCE, of what MoCo gives.
template <class T>
Tensor<T> contrastive_loss(const Tensor<T>& logits) {
  const OnDevice beside(logits.device());
  return cross_entropy(logits, zeros<i64>({logits.size(0)}));
}

}  // namespace examples::moco
