#pragma once

#include <weft/weft.hpp>

namespace weft::test {

/// Every stock layer.
template <class P>
struct Zoo {
  nn::Embedding<P> embedding{5, 4, {.padding_idx = 0}};
  nn::Linear<P> linear{4, 4};
  nn::LayerNorm<P> layer_norm{4};
  nn::RMSNorm<P> rms_norm{4};
  nn::GroupNorm<P> group_norm{1, 2};
  nn::PReLU<P> prelu{2, 0.5};
  nn::Sequential<nn::Conv1d<P>, nn::ConvTranspose1d<P>, nn::BatchNorm1d<P>, nn::InstanceNorm1d<P>> lines{
      {2, 2, 2}, {2, 2, 2}, {2}, {2, tracking}};
  nn::Sequential<nn::Conv2d<P>, nn::ConvTranspose2d<P>, nn::BatchNorm2d<P>, nn::InstanceNorm2d<P>> planes{
      {2, 2, 2}, {2, 2, 2}, {2}, {2, tracking}};
  nn::Sequential<nn::Conv3d<P>, nn::ConvTranspose3d<P>, nn::BatchNorm3d<P>, nn::InstanceNorm3d<P>> volumes{
      {2, 2, 2}, {2, 2, 2}, {2}, {2, tracking}};
  nn::Sequential<nn::RNNCell<P>, nn::GRUCell<P>, nn::LSTMCell<P>> cells{{4, 4}, {4, 4}, {4, 4}};
  nn::RNN<P> rnn{4, 4};
  nn::GRU<P> gru{4, 2, {.bidirectional = true}};
  nn::LSTM<P> lstm{4, 6, {.num_layers = 2, .proj_size = 4}};
  nn::MultiheadAttention<P> attention{4, 2};
  /// It holds the encoder, the decoder and their layers.
  nn::Transformer<P> transformer{4, 2, 1, 1, {.dim_feedforward = 3}};
  nn::Sequential<nn::Upsample, nn::MaxPool2d, nn::AvgPool2d, nn::Dropout, nn::Identity, nn::Flatten> stateless{
      {.scale_factor = 2}, {2}, {1}, {0.25}, {}, {}};
  /// These have nothing to convert either, and their ops are tested on wrappers elsewhere.
  nn::Sequential<nn::MaxPool1d, nn::MaxPool3d, nn::AvgPool1d, nn::AvgPool3d, nn::AdaptiveAvgPool2d,
                 nn::AdaptiveMaxPool2d, nn::FeatureDropout, nn::Unflatten, nn::ReLU, nn::ReLU6, nn::LeakyReLU, nn::ELU,
                 nn::SELU, nn::GELU, nn::SiLU, nn::Mish, nn::GLU, nn::Sigmoid, nn::LogSigmoid, nn::Tanh, nn::Hardtanh,
                 nn::Hardsigmoid, nn::Hardswish, nn::Softplus, nn::Softmax, nn::LogSoftmax>
      idle{{2}, {2}, {2}, {2}, {1}, {1}, {}, {1, {2}}, {}, {}, {}, {},  {},
           {},  {},  {},  {},  {},  {},  {}, {},       {}, {}, {}, {1}, {1}};
  WEFT_FIELDS(Zoo, embedding, linear, layer_norm, rms_norm, group_norm, prelu, lines, planes, volumes, cells, rnn, gru,
              lstm, attention, transformer, stateless, idle);

  static constexpr nn::InstanceNormLayerOptions tracking{.affine = true, .track_running_stats = true};

  auto loss() const {
    const auto ids = to(tensor<i64>({1, 2, 3, 4, 0, 1}, {3, 2}), embedding.weight.device());
    const auto x = rms_norm(layer_norm(linear(embedding(ids))));
    const auto rows = reshape(x, {6, 4});
    const auto& [rnn_cell, gru_cell, lstm_cell] = cells;
    auto total = sum(lstm_cell(gru_cell(rnn_cell(rows)))[0]) + sum(lstm(gru(rnn(x).output).output).output);
    const auto spatial = [&](const auto& layers, const Shape& shape) {
      const auto& [conv, transposed, batch_norm, instance_norm] = layers;
      const auto y = batch_norm(transposed(conv(reshape(x, shape))));
      total = total + sum(reshape(instance_norm(y), x.shape()) * x);
    };
    spatial(lines, {3, 2, 4});
    spatial(planes, {3, 2, 2, 2});
    spatial(volumes, {1, 2, 3, 2, 2});
    total = total + sum(stateless(prelu(group_norm(reshape(x, {3, 2, 2, 2})))));
    return total + sum(transformer(attention(x, x, x), x) * x);
  }
};

}  // namespace weft::test
