#include "weft/nn/recurrent.hpp"

#include <cmath>
#include <tuple>

#include "nn/sequence_case.hpp"
#include "support/catch.hpp"
#include "weft/nn/clone.hpp"
#include "weft/nn/recurrent_cells.hpp"
#include "weft/ops/gradcheck.hpp"

namespace weft::recurrent_test {

using test::fails_naming, test::SequenceCase, test::values;

TEST_CASE("RNN gives PyTorch's outputs and gradients", "[recurrent]") {
  const nn::RNN<double> plain(2, 4);
  const SequenceCase a("rnn", plain);
  const auto first = plain(a.in[0]);
  CHECK(a.matches({first.output, first.h_n}));

  const nn::RNN<double> deep(2, 4,
                             {.num_layers = 2,
                              .nonlinearity = nn::RNNNonlinearity::relu,
                              .bias = false,
                              .batch_first = true,
                              .bidirectional = true});
  const SequenceCase b("rnn_relu", deep);
  const auto [output, h_n] = deep(b.in[0], b.in[1], {2, 5, 3});
  CHECK(b.matches({output, h_n}));
}

TEST_CASE("GRU gives PyTorch's outputs and gradients", "[recurrent]") {
  const nn::GRU<double> deep(2, 4, {.num_layers = 2, .bidirectional = true});
  const SequenceCase a("gru", deep);
  const auto first = deep(a.in[0], a.in[1], {4, 1, 3});
  CHECK(a.matches({first.output, first.h_n}));

  const nn::GRU<double> single(2, 4, {.bias = false, .batch_first = true});
  const SequenceCase b("gru_single", single);
  const auto second = single(b.in[0], b.in[1]);
  CHECK(b.matches({second.output, second.h_n}));

  const nn::GRU<double> dropping(2, 4, {.num_layers = 2, .dropout = 1});
  const SequenceCase c("gru_dropped", dropping);
  const auto third = dropping(c.in[0]);
  CHECK(c.matches({third.output, third.h_n}));
}

TEST_CASE("LSTM gives PyTorch's outputs and gradients", "[recurrent]") {
  nn::LSTM<double> plain(2, 4, {.num_layers = 2, .dropout = 0.5});
  eval(plain);
  const SequenceCase a("lstm", plain);
  const auto first = plain(a.in[0]);
  CHECK(a.matches({first.output, first.h_n, first.c_n}));

  const nn::LSTM<double> deep(2, 4, {.num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 1});
  const SequenceCase b("lstm_lengths", deep);
  b.in[0].data()[9] = NAN;  // in the padding of the first sequence
  const auto second = deep(b.in[0], b.in[1], b.in[2], {2, 5, 3});
  CHECK(b.matches({second.output, second.h_n, second.c_n}));

  const nn::LSTM<double> single(3, 4, {.bias = false, .bidirectional = true});
  const SequenceCase c("lstm_single", single);
  const auto third = single(c.in[0], c.in[1], c.in[2]);
  CHECK(c.matches({third.output, third.h_n, third.c_n}));
}

TEST_CASE("the cells give PyTorch's outputs and gradients", "[recurrent]") {
  const nn::RNNCell<double> rnn(2, 4, {.nonlinearity = nn::RNNNonlinearity::relu});
  const SequenceCase a("rnn_cell", rnn);
  CHECK(a.matches({rnn(a.in[0], a.in[1])}));

  const nn::GRUCell<double> gru(2, 4);
  const SequenceCase b("gru_cell", gru);
  CHECK(b.matches({gru(b.in[0])}));

  const nn::LSTMCell<double> lstm(2, 4);
  const SequenceCase c("lstm_cell", lstm);
  const auto [next_h, next_c] = lstm(c.in[0], c.in[1], c.in[2]);
  CHECK(c.matches({next_h, next_c}));
}

TEST_CASE("the fused gates have second derivatives", "[recurrent]") {
  manual_seed(1);
  const nn::GRU<double> gru(2, 3);
  const nn::LSTM<double> lstm(3, 2);
  const auto both = [&](const Tensor<double>& x) { return lstm(gru(x, {3, 2}).output).output; };
  CHECK(gradgradcheck(both, randn<double>({3, 2, 2})));
}

TEST_CASE("recurrent weights keep their flat names inside other modules and in clones", "[recurrent]") {
  const std::tuple nested{nn::GRU<double>(2, 3, {.num_layers = 2, .bidirectional = true})};
  const auto names = named_parameters(clone(nested));
  REQUIRE(names.size() == 16);
  CHECK(names.front().name == "0.weight_ih_l0");
  CHECK(names.back().name == "0.bias_hh_l1_reverse");
}

TEST_CASE("recurrent weights start uniform within 1 / sqrt(hidden_size)", "[recurrent]") {
  manual_seed(2);
  const nn::LSTM<double> lstm(3, 25, {.proj_size = 4});
  for (const AnyParameter& parameter : parameters(lstm)) {
    CHECK(test::fills_bound(parameter.as<double, contiguous>(), 0.2));
  }
}

TEST_CASE("recurrent layers take an empty batch, and an input in any layout", "[recurrent]") {
  manual_seed(3);
  const nn::GRU<double> gru(2, 3, {.bidirectional = true});
  CHECK(gru(zeros<double>({5, 0, 2})).h_n.shape() == Shape{2, 0, 3});
  const auto x = randn<double>({5, 4, 2});
  CHECK(test::near(values(gru(to_layout<channels_last>(x), {1, 5, 2, 4}).output), values(gru(x, {1, 5, 2, 4}).output)));
}

TEST_CASE("recurrent layers name the argument that is wrong", "[recurrent]") {
  using LSTM = nn::LSTM<double>;
  CHECK(fails_naming("LSTM: 'hidden_size' is 0", [] { LSTM(2, 0); }));
  CHECK(fails_naming("'num_layers' is 0", [] { LSTM(2, 4, {.num_layers = 0}); }));
  CHECK(fails_naming("'dropout' is 1.5", [] { LSTM(2, 4, {.dropout = 1.5}); }));
  CHECK(fails_naming("'proj_size' is 4", [] { LSTM(2, 4, {.proj_size = 4}); }));

  const LSTM lstm(2, 4);
  const auto x = zeros<double>({5, 3, 2}), state = zeros<double>({1, 3, 4});
  CHECK(fails_naming("'x' has shape [5, 3, 7]", [&] { lstm(zeros<double>({5, 3, 7})); }));
  CHECK(fails_naming("'x' has shape [2]", [&] { lstm(zeros<double>({2})); }));
  CHECK(fails_naming("at least one step", [&] { lstm(zeros<double>({0, 3, 2})); }));
  CHECK(fails_naming("'h_0' has shape [3, 4], expected [1, 3, 4]", [&] { lstm(x, state[0], state); }));
  CHECK(fails_naming("'c_0' has shape [1, 1, 4]", [&] { lstm(x, state, zeros<double>({1, 1, 4})); }));
  CHECK(fails_naming("got 2 'lengths', expected 3", [&] { lstm(x, {5, 5}); }));
  CHECK(fails_naming("'lengths' holds 6", [&] { lstm(x, {5, 6, 1}); }));
  CHECK(fails_naming("'lengths' holds 0", [&] { lstm(x, {5, 0, 1}); }));
  CHECK(fails_naming("GRUCell: 'h' has shape [1, 3, 4]", [&] { nn::GRUCell<double>(2, 4)(x[0], state); }));
}

}  // namespace weft::recurrent_test
