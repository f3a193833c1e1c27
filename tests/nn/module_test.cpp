#include <array>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::module_test {
using namespace test;

struct Part {
  Parameter<float> weight{randn({2})};
  Parameter<float> absent = {};
  nn::Dropout drop{0.5};
  WEFT_FIELDS(Part, weight, absent, drop);
};

struct Whole {
  Part first;
  std::vector<Part> list;
  std::optional<Part> present = Part{}, missing;
  std::array<Part, 1> row;
  std::tuple<int, Part> pair;
  std::map<std::string, Part> named;
  std::unique_ptr<Part> boxed = std::make_unique<Part>();
  Buffer<i64> count{zeros<i64>({})};
  Tensor<float> table = randn({3});
  std::string label = "whole";
  WEFT_MODULE(Whole, first, list, present, missing, row, pair, named, boxed, count, table, label);

  Whole() : list(2) {
    named.emplace("key", Part{});
    tie_weights(list[1].weight, first.weight);
  }
};

std::string names_of(const auto& list) {
  std::string names;
  for (const auto& [name, tensor] : list) names += name + " ";
  return names;
}

Values all_values(const Whole& whole) {
  Values result;
  for (const auto& [name, tensor] : state_dict(whole)) {
    if (name != "count") result.push_back(tensor.as<float>().data()[0]);
  }
  return result;
}

TEST_CASE("traversal enters containers, gives dotted names, and lists a tied parameter once") {
  const Whole whole;
  CHECK(names_of(named_parameters(whole)) ==
        "first.weight list.0.weight present.weight row.0.weight pair.1.weight named.key.weight boxed.weight ");
  CHECK(names_of(named_buffers(whole)) == "count table ");
  CHECK(count_parameters(whole) == 14);
  CHECK(state_dict(whole).contains("list.1.weight"));
  CHECK(names_of(named_parameters(std::tie(whole.first, whole.list))) == "0.weight 1.0.weight ");
}

TEST_CASE("a parameter never shares memory with the tensor that it was made from") {
  const auto source = ones({1, 2, 2});
  const Parameter<float> plain(source);
  const Parameter<Params<float, channels_last>> last(tensor<float>({1, 2, 3, 4}, {1, 2, 2}));
  source.zero_();
  CHECK(values(plain) == Values{1, 1, 1, 1});
  CHECK((values(last) == Values{1, 2, 3, 4} && last.data()[1] == 3 && last.requires_grad()));
  CHECK(!source.requires_grad());
}

TEST_CASE("tied parameters share one gradient, and must have one shape") {
  Whole whole;
  (whole.first.weight + whole.list[1].weight).backward(ones({2}));
  CHECK(values(whole.first.weight.grad()) == Values{2, 2});
  zero_grad(whole);
  CHECK(!whole.list[1].weight.has_grad());
  CHECK(fails_naming("[3]", [&] { tie_weights(whole.first.weight, Parameter<float>(ones({3}))); }));
}

TEST_CASE("a clone keeps values, ties, modes and freezing, shares nothing, and draws no random numbers") {
  Whole whole;
  whole.label = "changed";
  eval(whole.list);
  freeze(whole.row);
  const Generator before = default_generator();
  const Whole copy = clone(whole);
  CHECK(default_generator() == before);
  CHECK((all_values(copy) == all_values(whole) && copy.label == "changed"));
  CHECK(copy.first.weight.is_same(copy.list[1].weight));
  CHECK((copy.first.drop.training && !copy.list[0].drop.training && !copy.missing && !copy.first.absent.defined()));
  CHECK((copy.first.weight.requires_grad() && !copy.row[0].weight.requires_grad()));
  const StateDict originals = state_dict(whole);
  for (const auto& [name, tensor] : state_dict(copy)) CHECK(tensor.data() != originals.at(name).data());
  unfreeze(copy);
  CHECK(copy.row[0].weight.requires_grad());
}

TEST_CASE("zip_parameters pairs counterparts, or refuses before the first call") {
  const Whole a;
  Whole b;
  int calls = 0;
  const auto copy = [&](const auto& to, const auto& from) {
    const NoGrad unrecorded;
    to.copy_(from);
    ++calls;
  };
  zip_parameters(a, b, copy);
  CHECK((calls == 7 && values(a.boxed->weight) == values(b.boxed->weight)));
  b.present.reset();
  CHECK((fails_naming("present.weight", [&] { zip_parameters(a, b, copy); }) && calls == 7));
}

TEST_CASE("a failed load names the fault and changes nothing") {
  const Whole whole;
  const Values before = all_values(whole);
  const auto refuses = [&](const char* words, const std::string& name, const AnyTensor& tensor) {
    StateDict state = state_dict(Whole());
    state[name] = tensor;
    CHECK(fails_naming(words, [&] { load_state_dict(whole, state); }));
    CHECK(all_values(whole) == before);
  };
  refuses("Missing: 'table'", "table", {});
  refuses("Unexpected: 'zebra'", "zebra", ones({1}));
  refuses("'table' has shape [4], expected [3]", "table", ones({4}));
  refuses("'table' holds int64_t", "table", ones<i64>({3}));
  refuses("tied", "list.1.weight", ones({2}));
}

TEST_CASE("a load keeps ties, takes either name of one, and may read from the module itself") {
  const Whole whole, other;
  StateDict state = state_dict(other);
  state.erase("first.weight");
  load_state_dict(whole, state);
  CHECK((all_values(whole) == all_values(other) && whole.first.weight.is_same(whole.list[1].weight)));

  state = state_dict(whole);
  std::swap(state["boxed.weight"], state["present.weight"]);
  load_state_dict(whole, state);
  CHECK(values(whole.boxed->weight) == values(other.present->weight));
  CHECK(values(whole.present->weight) == values(other.boxed->weight));
}

TEST_CASE("backward notices weights that were loaded after the forward pass") {
  const Whole whole;
  const auto pending = whole.first.weight * whole.first.weight;
  load_state_dict(whole, state_dict(Whole()));
  CHECK_THROWS_AS(pending.backward(ones({2})), Error);
}

}  // namespace weft::module_test
