#pragma once

#include <vector>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::fsdp_test {
using namespace test;

using Cut = Params<float, wrapper<dist::Sharded>>;

template <class P>
struct Block {
  nn::LayerNorm<P> norm{5};
  nn::Linear<P> up{5, 7};
  /// Is used through a view, as the weights of attention are.
  Parameter<P> down{randn<ElementOf<P>>({5, 7}) * 0.3};
  WEFT_FIELDS(Block, norm, up, down);

  void reset_parameters() const { nn::init::orthogonal_(down); }
  Tensor<float> operator()(const Tensor<float>& x) const {
    return x + matmul(tanh(up(norm(x))), transpose(down, 0, 1));
  }
};

/// Its sizes divide by no number of ranks, and one shard of `gain` at most is not empty.
template <class P>
struct Net {
  nn::Embedding<P> table{11, 5};
  std::vector<Block<P>> blocks = std::vector<Block<P>>(3);
  nn::Linear<P> head{5, 11};
  Parameter<P> gain{ones<ElementOf<P>>({})};
  Buffer<P> offset{randn<ElementOf<P>>({5})};
  bool recomputes = false;
  WEFT_FIELDS(Net, table, blocks, head, gain, offset, recomputes);

  void reset_parameters() const {
    nn::init::ones_(gain);
    nn::init::normal_(offset);
  }
  Tensor<float> operator()(const Tensor<i64>& ids) const {
    Tensor<float> x = table(ids) + offset;
    for (const Block<P>& block : blocks) x = recomputes ? checkpoint(block, x) : block(x);
    return head(blocks[0](x)) * gain;
  }
};
using ShardedNet = dist::FSDP<Net<Cut>>;

inline Net<float> net_from(std::uint64_t seed) {
  manual_seed(seed);
  Net<float> net;
  tie_weights(net.head.weight, net.table.weight);
  freeze(net.blocks[1].norm);
  return net;
}

/// Only rank 0 starts with the values of net_from(0).
inline ShardedNet sharded_net(const dist::Group& world, const dist::FSDPOptions& options = {.min_unit_elements = 40}) {
  return dist::fully_shard(net_from(world.rank()), dist::DeviceMesh(world), options);
}

/// The loss on share `part` of `parts` of the batch of a step.
Tensor<float> loss_of(const auto& model, int step, Index part, Index parts) {
  manual_seed(100 + step);
  const Slice rows{part * 24 / parts, (part + 1) * 24 / parts};
  const auto ids = randint(0, 11, {24});
  const auto targets = randn({24, 11});
  return mse_loss(model(to_layout<contiguous>(ids[rows])), to_layout<contiguous>(targets[rows]));
}

/// Each step adds up two backward passes. Returns the norms of the gradients.
Values fit(const auto& model, optim::AdamW& optimizer, int first, int end, Index rank = 0, Index ranks = 1) {
  Values norms;
  for (int step = first; step < end; ++step) {
    optimizer.zero_grad();
    for (const Index half : {0, 1}) loss_of(model, step, half * ranks + rank, 2 * ranks).backward();
    norms.push_back(clip_grad_norm_(model, 2));
    optimizer.step();
  }
  return norms;
}

inline bool same_state(const StateDict& got, const StateDict& want, double tolerance = 0) {
  for (const auto& [name, tensor] : want) {
    if (!got.contains(name) || got.at(name).shape() != tensor.shape()) return false;
    const AnyTensor& other = got.at(name);
    if (tensor.dtype() == DType::f32
            ? !near(values(other.as<float, strided>()), values(tensor.as<float, strided>()), tolerance)
            : !detail::same_bits(detail::body(other), detail::body(tensor))) {
      return false;
    }
  }
  return got.size() == want.size();
}

/// Layers of one size, with which each call does as it likes.
template <class P>
using Layers = std::vector<nn::Linear<P>>;
using ShardedLayers = dist::FSDP<Layers<Cut>>;

inline Layers<float> layers_of(int count, Index width) {
  manual_seed(5);
  Layers<float> layers;
  for (int k = 0; k < count; ++k) layers.emplace_back(width, width);
  return layers;
}

inline ShardedLayers sharded_layers(const dist::Group& world, int count, Index width, dist::FSDPOptions options = {}) {
  options.min_unit_elements = 1;
  return dist::fully_shard(layers_of(count, width), dist::DeviceMesh(world), options);
}

template <class P>
Tensor<float> through(const Layers<P>& layers, const std::vector<int>& order, Tensor<float> x) {
  for (const int k : order) x = layers[k](x);
  return x;
}

inline Tensor<float> through(const ShardedLayers& model, const std::vector<int>& order, const Tensor<float>& x) {
  return model.call([&](const Layers<Cut>& layers) { return through(layers, order, x); });
}

}  // namespace weft::fsdp_test
