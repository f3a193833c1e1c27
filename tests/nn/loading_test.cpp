#include <unistd.h>

#include <filesystem>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "nn/snapshot.hpp"
#include "support/catch.hpp"
#include "support/subclasses.hpp"
#include "weft/float8/float8.hpp"

namespace weft::loading_test {

using namespace test;
using Names = std::vector<std::string>;

template <class P>
struct Tied {
  nn::Embedding<P> embed{3, 2};
  nn::Linear<P> decode{2, 3};
  WEFT_MODULE(Tied, embed, decode);

  Tied() { tie_weights(decode.weight, embed.weight); }
};

template <class M, class... Arguments>
M on_meta(const Arguments&... arguments) {
  const OnDevice scope(Device::meta());
  return M(arguments...);
}

Names names_of(const StateDict& state) {
  Names names;
  for (const auto& entry : state) names.push_back(entry.first);
  return names;
}

TEST_CASE("a lenient load reports the names that do not match, and loads the rest") {
  const Tied<float> model;
  const Values bias = values(model.decode.bias);
  const StateDict state{{"embed.weight", ones({3, 2})}, {"zebra", ones({1})}};
  const LoadResult result = load_state_dict(model, state, {.strict = false});
  CHECK((result.missing_keys == Names{"decode.bias"} && result.unexpected_keys == Names{"zebra"}));
  CHECK((values(model.decode.weight) == Values(6, 1) && values(model.decode.bias) == bias));

  const StateDict wrong{{"decode.bias", zeros({3})}, {"embed.weight", ones({2})}};
  CHECK(fails_naming("'embed.weight' has shape", [&] { load_state_dict(model, wrong, {.strict = false}); }));
  CHECK(values(model.decode.bias) == bias);
}

TEST_CASE("a load renames, leaves out, and converts between floating types") {
  const nn::LayerNorm<bf16> norm(2);
  const StateDict state{{"gamma", tensor<double>({1.001, 3.0625})}, {"beta", tensor<f16>({2, 4})}, {"ids", ones({1})}};
  const auto rename = [](const std::string& name) { return name == "gamma" ? "weight" : name == "beta" ? "bias" : ""; };
  CHECK(fails_naming("renamed to 'bias'",
                     [&] { load_state_dict(norm, state, {.rename = [](const auto&) { return "bias"; }}); }));
  load_state_dict(norm, state, {.rename = rename});
  CHECK((any_values(norm.weight) == Values{1, 3.0625} && any_values(norm.bias) == Values{2, 4}));
}

TEST_CASE("state holds a wrapper's inner tensors, and a load takes those or a plain value") {
  using Nested = nn::PReLU<Params<float, wrapper<NestedPair>>>;
  const Nested saved(2), loaded(2);
  state_dict(saved).at("weight.b.a").copy_(tensor({5, 6}));
  const std::string path = std::filesystem::temp_directory_path() / ("weft-wrapped-" + std::to_string(getpid()));
  save_safetensors(path, saved);
  StateDict state = load_safetensors(path);
  std::filesystem::remove(path);
  CHECK(names_of(state) == Names{"weight.a.a", "weight.a.b", "weight.b.a", "weight.b.b"});
  load_state_dict(loaded, state);
  const auto inner = [&](const char* name) { return any_values(state_dict(clone(loaded)).at(name)); };
  CHECK((inner("weight.b.a") == Values{5, 6} && inner("weight.b.b") == Values{0.25, 0.25}));

  state.erase("weight.b.b");
  CHECK(fails_naming("'weight.b.b' is missing", [&] { load_state_dict(loaded, state, {.strict = false}); }));
  load_state_dict(loaded, StateDict{{"weight", tensor<double>({1, 2})}});
  CHECK((inner("weight.a.a") == Values{1, 2} && inner("weight.b.b") == Values{1, 2}));
}

TEST_CASE("a float checkpoint loads into a model that stores its weights in its own way") {
  const Tied<float> source;
  const auto fixed = on_meta<Tied<Params<float, wrapper<FixedPoint>>>>();
  load_state_dict(fixed, state_dict(source));
  CHECK((near(values(fixed.decode.weight), values(source.embed.weight), 1.0 / 8192) &&
         state_dict(fixed).contains("embed.weight.steps")));

  const auto small = on_meta<Tied<Params<float, wrapper<Float8<e4m3>>>>>();
  load_state_dict(small, state_dict(source));
  CHECK(values(small.decode.weight) == values(to_float8<e4m3>(source.embed.weight)));
}

TEST_CASE("the functions on modules take wrappers") {
  using Layer = nn::Linear<Params<float, wrapper<Pair>>>;
  const Layer a(2, 2), b = clone(a);
  nn::init::eye_(a.weight);
  nn::init::constant_(a.bias, 3);
  CHECK((any_values(a.weight) == Values{1, 0, 0, 1} && any_values(b.weight) != any_values(a.weight)));
  freeze(b);
  zip_parameters(b, a, [](const auto& to, const auto& from) { to.copy_(from.detach()); });
  CHECK((difference(snapshot(b), snapshot(a)) == "none" && !b.weight.requires_grad()));
  unfreeze(b);
  CHECK((to_string(b.bias).starts_with("Pair(") && to_string(b.bias).ends_with("requires_grad)")));
  for (int k = 0; k < 3; ++k) {
    const Values before = any_values(a.weight);
    if (k == 0) nn::init::kaiming_normal_(a.weight);
    if (k == 1) nn::init::trunc_normal_(a.weight);
    if (k == 2) nn::init::orthogonal_(a.weight);
    CHECK((any_values(a.weight).size() == 4 && any_values(a.weight) != before));
  }
}

TEST_CASE("a model on the meta device takes no memory and draws no random numbers") {
  const Generator generator = default_generator();
  reset_peak_memory();
  const std::size_t live = memory_stats().live_bytes;
  auto huge = on_meta<nn::Linear<float>>(1 << 20, 1 << 20);
  nn::init::orthogonal_(nn::init::trunc_normal_(huge.weight));
  const auto half = cast<bf16>(clone(huge));
  const auto paired = to_layout<wrapper<Pair>>(std::move(huge));
  CHECK(count_parameters(paired) == (Index{1} << 40) + (1 << 20));
  CHECK(to_string(half.bias) == "tensor(..., bf16 [1048576], meta, requires_grad)");
  const auto view = reshape(transpose(half.weight, 0, 1)[{1, 3}], {-1});
  CHECK((view.shape() == Shape{1 << 21} && view.device() == Device::meta()));
  {
    const OnDevice scope(Device::meta());
    for (const AnyTensor& x :
         std::vector<AnyTensor>{randn({9}) * 2 + 1, tensor({1}), arange(3), eye(2), randint(3, {2}), randperm(3)}) {
      CHECK(x.device().is_meta());
    }
  }
  CHECK((memory_stats().peak_bytes < live + 100 && default_generator() == generator && !ones({1}).device().is_meta()));
}

TEST_CASE("whatever needs values refuses a tensor on the meta device, by name") {
  const auto real = ones({2, 2}), x = to(real, Device::meta());
  const auto ids = to(zeros<i64>({2}), Device::meta());
  const auto model = on_meta<Tied<float>>();
  const auto refuses = [](const char* op, const auto& action) {
    const std::string message = error_of(action);
    INFO(op << ": " << message);
    CHECK((message.starts_with(detail::concat({"weft::", op})) && message.find("meta device") != std::string::npos));
  };
  refuses("item", [&] { return x[0][0].item(); });
  refuses("to_vector", [&] { return x.to_vector(); });
  refuses("data", [&] { return x.data(); });
  refuses("to", [&] { return to(x, Device::cpu()); });
  refuses("to: 'embed.weight'", [&] { to(model, Device::cpu()); });
  CHECK(model.decode(real).device().is_meta());  // its shape needs no values
  refuses("repeat_interleave", [&] { return repeat_interleave(real, ids, 0); });
  refuses("one_hot", [&] { return one_hot(ids); });
  refuses("nonzero", [&] { return nonzero(x); });
  refuses("multinomial", [&] { return multinomial(x, 1); });
  refuses("copy_", [&] { real.copy_(x); });
  refuses("add", [&] { real += x; });
  refuses("backward", [&] { (model.decode.bias * 2).backward(ones({3})); });
  refuses("set_grad", [&] { model.decode.bias.set_grad(ones({3})); });
  refuses("save_safetensors", [&] { save_safetensors("never_written.safetensors", model); });
  refuses("load_state_dict", [&] { load_state_dict(Tied<float>(), state_dict(model)); });

  const Tied<float> trained;
  optim::SGD optimizer(trained);
  sum(trained.decode.bias).backward();
  to(trained, Device::meta());
  refuses("SGD", [&] { optimizer.step(); });
  refuses("clip_grad", [&] { return clip_grad_norm_(trained, 1); });
}

TEST_CASE("ties hold when a model on the meta device is loaded or materialised") {
  for (const bool load : {false, true}) {
    const auto model = on_meta<Tied<float>>();
    optim::SGD optimizer(model, {.lr = 1});
    if (load) {
      CHECK_THROWS_AS(load_state_dict(model, StateDict{{"embed.weight", ones({3, 2})}}), Error);
      CHECK(model.embed.weight.device().is_meta());
      load_state_dict(model, state_dict(Tied<float>()));
    } else {
      to_empty(model);
      reset_parameters(model);
    }
    CHECK((model.embed.weight.is_same(model.decode.weight) && named_parameters(model).size() == 2));
    const Values want = values(model.embed.weight - 2);
    (sum(model.embed.weight) + sum(model.decode.weight)).backward();
    optimizer.step();
    CHECK(values(model.decode.weight) == want);
  }
}

TEST_CASE("an optimizer's moments outlast the meta device, and can be loaded while the model is there") {
  const auto step = [](const Tied<float>& model, optim::Adam& optimizer, double factor) {
    optimizer.zero_grad();
    sum(model.embed.weight * model.decode.weight * factor).backward();
    optimizer.step();
  };
  const Tied<float> straight, moved = clone(straight), resumed = on_meta<Tied<float>>();
  optim::Adam first(straight, {.lr = 0.1}), second(moved, {.lr = 0.1}), third(resumed, {.lr = 0.1});
  step(straight, first, 1);
  step(moved, second, 1);
  to(moved, Device::meta());
  third.load_state_dict(second.state_dict());
  load_state_dict(moved, state_dict(straight));
  load_state_dict(resumed, state_dict(straight));
  step(straight, first, -3);
  step(moved, second, -3);
  step(resumed, third, -3);
  CHECK(difference(snapshot(moved), snapshot(straight)) == "none");
  CHECK(difference(snapshot(resumed), snapshot(straight)) == "none");
}

TEST_CASE("reset_parameters gives what the constructors would, and refuses a tensor that nothing initialises") {
  const auto make = [] {
    return std::tuple{nn::Linear<float>(3, 2),
                      nn::ConvTranspose1d<float>(2, 3, 2),
                      nn::BatchNorm1d<float>(2),
                      nn::Embedding<float>(3, 2, {.padding_idx = -1}),
                      nn::LSTM<float>(2, 3, {.proj_size = 1}),
                      nn::GRUCell<float>(2, 3),
                      nn::PReLU<float>(1, 0.5),
                      nn::LayerNorm<float>(2)};
  };
  const auto model = make();
  transform_parameters(model, [](const auto& x) { return x + 9; });
  manual_seed(3);
  reset_parameters(model);
  manual_seed(3);
  CHECK(difference(snapshot(model), snapshot(make())) == "none");
  const Parameter<float> stray(ones({1}));
  CHECK(fails_naming("nothing initialises '1'", [&] { reset_parameters(std::tie(model, stray)); }));
}

}  // namespace weft::loading_test
