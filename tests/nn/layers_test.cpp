#include <cmath>
#include <string>
#include <tuple>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::layers_test {
using namespace test;

/// From tools/make_module_values.py.
StateDict stored(std::string_view part) {
  return sub_dict(load_safetensors(WEFT_TEST_DATA "/layers.safetensors"), part);
}

Values values_of(const AnyTensor& x) {
  return x.dtype() == DType::i64 ? values(x.as<i64>()) : values(x.as<float, strided>());
}

void check_against_pytorch(std::string_view name, auto& model, const auto& as_input) {
  const StateDict want = stored(name);
  const NoGrad unrecorded;
  load_state_dict(model, sub_dict(want, "before"));
  model(as_input(want.at("first")));
  const auto x = as_input(want.at("input"));
  CHECK(near(values(model(x)), values_of(want.at("training")), 1e-4));
  eval(model);
  CHECK(near(values(clone(model)(x)), values_of(want.at("eval")), 1e-4));
  for (const auto& [key, tensor] : state_dict(model)) {
    INFO(key);
    CHECK(near(values_of(tensor), values_of(want.at("after." + key)), 1e-4));
  }
}

TEST_CASE("image layers take PyTorch's weights, and give its outputs and running statistics") {
  using P = Params<float, channels_last>;
  nn::Sequential model{
      nn::Conv2d<P>{2, 4, {3, 2}, {.stride = {1, 2}, .padding = 1, .dilation = {2, 1}, .groups = 2}},
      nn::BatchNorm2d<P>{4, {.eps = 0.01, .momentum = 0.3}},
      nn::Sequential{
          nn::ConvTranspose2d<P>{4, 6, 3, {.stride = 2, .padding = 1, .output_padding = 1, .groups = 2, .bias = false}},
          nn::GroupNorm<P>{3, 6, {.eps = 0.1}}},
      nn::MaxPool2d{3, {.stride = 2, .padding = 1}},
      nn::InstanceNorm2d<P>{6, {.affine = true, .track_running_stats = true}},
      nn::Upsample{.scale_factor = 2},
      nn::AvgPool2d{3},
      nn::AdaptiveAvgPool2d{{2, 1}},
      nn::Flatten{},
      nn::Linear<P>{12, 3}};
  CHECK(model.get<0>().weight.layout() == LayoutKind::channels_last);
  check_against_pytorch("images", model, [](const AnyTensor& x) { return to_layout<channels_last>(x.as<float>()); });
}

TEST_CASE("sequence layers take PyTorch's weights, and give its outputs and running statistics") {
  nn::Sequential model{nn::Embedding<>{5, 6, {.padding_idx = -1}},
                       nn::LayerNorm<>{{4, 6}, {.bias = false}},
                       nn::Conv1d<>{4, 3, 2},
                       nn::BatchNorm1d<>{3, {.momentum = std::nullopt, .affine = false}},
                       nn::RMSNorm<>{5},
                       nn::PReLU<>{3},
                       nn::AdaptiveMaxPool1d{4},
                       nn::Unflatten{2, {2, 2}},
                       nn::Identity{}};
  CHECK(values(model.get<0>().weight[-1]) == Values(6, 0));
  check_against_pytorch("tokens", model, [](const AnyTensor& x) { return x.as<i64>(); });
}

TEST_CASE("activation layers give PyTorch's outputs") {
  const StateDict want = stored("activations");
  int number = 0;
  const auto check = [&](const auto&... layer) {
    for (const Values& got : {values(layer(want.at("input").as<float>()))...}) {
      INFO(number);
      CHECK(near(got, values_of(want.at(std::to_string(number++))), 1e-5));
    }
  };
  check(nn::ReLU{}, nn::ReLU6{}, nn::SiLU{}, nn::Mish{}, nn::SELU{}, nn::Sigmoid{}, nn::LogSigmoid{}, nn::Tanh{},
        nn::Hardsigmoid{}, nn::Hardswish{}, nn::GELU{GeluForm::tanh}, nn::LeakyReLU{0.2}, nn::ELU{0.5},
        nn::Softplus{2, 3}, nn::Hardtanh{-2, 3}, nn::GLU{}, nn::Softmax{0}, nn::LogSoftmax{});
}

TEST_CASE("a Sequential nests, takes lambdas, and passes eval on") {
  struct Holder {
    nn::Sequential<nn::Linear<>, nn::Dropout> inner{{2, 50}, {0.5}};
    WEFT_FIELDS(Holder, inner);
    Tensor<float> operator()(const Tensor<float>& x) const { return inner(x); }
  };
  const float factor = 3;
  nn::Sequential model{[factor](const auto& x) { return x * factor; }, Holder{}};
  CHECK(named_parameters(model).at(1).name == "1.inner.0.bias");
  const Values plain = values(model.get<1>().inner.get<0>()(full({2}, 3)));
  CHECK(values(model(ones({2}))) != plain);
  eval(model);
  CHECK(values(clone(model)(ones({2}))) == plain);
}

TEST_CASE("layers refuse bad sizes by name") {
  CHECK(fails_naming("Linear: 'in_features' is -1", [] { nn::Linear<>(-1, 2); }));
  CHECK(fails_naming("Conv3d: 'groups' is 2", [] { nn::Conv3d<>(3, 4, 1, {.groups = 2}); }));
  CHECK(fails_naming("'kernel_size' is 0", [] { nn::ConvTranspose1d<>(3, 4, 0); }));
  CHECK(fails_naming("'num_groups' is 3", [] { nn::GroupNorm<>(3, 4); }));
  CHECK(fails_naming("'padding_idx' is 5", [] { nn::Embedding<>(5, 2, {.padding_idx = 5}); }));
  CHECK(fails_naming("BatchNorm2d: 'x' has shape [2, 3]", [] { nn::BatchNorm2d<>(3)(ones({2, 3})); }));
}

struct Spread {
  explicit Spread(const Tensor<float, strided>& x) {
    for (const double value : values(x)) {
      deviation += value * value / static_cast<double>(x.numel());
      peak = std::fmax(peak, std::abs(value));
    }
    deviation = std::sqrt(deviation);
  }
  double deviation = 0, peak = 0;
};

TEST_CASE("weights start with the spread that PyTorch gives them") {
  manual_seed(1);
  CHECK(near({Spread(nn::Linear<>(100, 200).weight).peak}, {0.1}, 1e-3));
  CHECK(near({Spread(nn::Conv2d<>(8, 200, 5, {.groups = 2}).weight).peak}, {0.1}, 1e-3));
  CHECK(near({Spread(nn::ConvTranspose2d<>(200, 4, 5).weight).peak}, {0.1}, 1e-3));
  CHECK(near({Spread(nn::Embedding<>(100, 200).weight).deviation}, {1}, 1e-2));
  CHECK(values(nn::GroupNorm<>(1, 2).weight) == Values{1, 1});

  const Parameter<float> weight(empty({150, 50, 4}));  // 200 in, 600 out
  CHECK(near({Spread(nn::init::xavier_normal_(weight, 2)).deviation}, {0.1}, 2e-3));
  CHECK(near({Spread(nn::init::xavier_uniform_(weight)).peak}, {std::sqrt(6.0 / 800)}, 1e-3));
  CHECK(near({Spread(nn::init::kaiming_normal_(weight)).deviation}, {0.1}, 2e-3));
  CHECK(near({Spread(nn::init::kaiming_uniform_(weight, {.mode = nn::init::Fan::out})).peak}, {0.1}, 1e-3));
  // A standard normal cut at 2 has deviation 0.8796, and its tail from 6 on has mean 6.158.
  CHECK(near({Spread(nn::init::trunc_normal_(weight)).deviation}, {0.8796}, 5e-3));
  CHECK(Spread(weight).peak <= 2);
  CHECK(near({Spread(nn::init::trunc_normal_(weight, 0, 1, 6, 100)).deviation}, {6.16}, 1e-3));
  CHECK(fails_naming("2 axes", [] { nn::init::xavier_normal_(ones({3})); }));
}

TEST_CASE("orthogonal_ makes the shorter side orthonormal") {
  const Values identity = values(nn::init::eye_(empty({3, 3})));
  CHECK(identity == Values{1, 0, 0, 0, 1, 0, 0, 0, 1});
  const auto wide = nn::init::orthogonal_(empty({3, 5})), tall = nn::init::orthogonal_(empty({5, 3}));
  CHECK(near(values(matmul(wide, transpose(wide, 0, 1))), identity));
  CHECK(near(values(matmul(transpose(tall, 0, 1), tall)), identity));
}

}  // namespace weft::layers_test
