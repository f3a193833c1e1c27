#include <algorithm>
#include <stdexcept>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::loader_test {
using namespace test;

auto counting_loader(const data::TensorLoaderOptions& options) {
  return data::TensorLoader(std::tuple(tensor<i64>({0, 1, 2, 3, 4, 5, 6})), options);
}

Values rest_of_epoch(auto& loader) {
  Values seen;
  for (const auto& [ids] : loader) {
    for (const double id : values(ids)) seen.push_back(id);
  }
  return seen;
}

TEST_CASE("each epoch has every sample once, in an order that depends on the seed alone") {
  auto plain = counting_loader({.batch_size = 3});
  const Values sorted = rest_of_epoch(plain);
  CHECK((sorted == Values{0, 1, 2, 3, 4, 5, 6} && plain.size() == 3 && plain.position() == 3));
  const Generator before = default_generator();
  auto loader = counting_loader({.batch_size = 3, .shuffle = true, .seed = 5});
  const Values first = rest_of_epoch(loader), second = rest_of_epoch(loader);
  CHECK((std::ranges::is_permutation(first, sorted) && std::ranges::is_permutation(second, sorted) && first != second));
  CHECK(default_generator() == before);
  // Stored positions rely on this order in every release.
  CHECK(first == Values{6, 1, 0, 3, 5, 4, 2});
  auto dropping = counting_loader({.batch_size = 3, .drop_last = true});
  CHECK(rest_of_epoch(dropping) == Values{0, 1, 2, 3, 4, 5});
}

TEST_CASE("rows stay together, in their tensors' layouts") {
  const auto images = randn<float, channels_last>({4, 2, 3});
  const auto ids = tensor<i64>({0, 1, 2, 3});
  data::TensorLoader loader(std::tie(images, ids), {.batch_size = 2, .shuffle = true});
  const auto [x, picked] = loader.next();
  static_assert(std::same_as<decltype(x), const Tensor<float, channels_last>>);
  for (const Index row : {0, 1}) CHECK(values(x[row]) == values(images[picked.data()[row]]));
  CHECK(fails_naming("[3]", [&] { data::TensorLoader(std::tuple(images, ones<i64>({3}))); }));
}

TEST_CASE("a loader resumes where it was stored, unless its batches were cut differently") {
  auto loader = counting_loader({.batch_size = 2, .shuffle = true, .seed = 1});
  for (int step = 0; step < 5; ++step) loader.next();
  auto resumed = counting_loader({.batch_size = 2, .shuffle = true, .seed = 2});
  resumed.next();
  resumed.load_state_dict(loader.state_dict());
  for (int epoch = 0; epoch < 2; ++epoch) CHECK(rest_of_epoch(resumed) == rest_of_epoch(loader));
  auto other = counting_loader({.batch_size = 3, .shuffle = true});
  CHECK((fails_naming("'batch_size' is 2", [&] { other.load_state_dict(loader.state_dict()); }) &&
         other.position() == 0));
}

TEST_CASE("a loader with no batches loops no times, and refuses next") {
  auto loader = counting_loader({.batch_size = 8, .drop_last = true});
  CHECK(rest_of_epoch(loader).empty());
  CHECK(fails_naming("7 samples", [&] { loader.next(); }));
  CHECK(fails_naming("'batch_size' is 0", [] { counting_loader({.batch_size = 0}); }));
}

struct Examples {
  Tensor<float> noise;
  Tensor<i64> id;
  std::tuple<Tensor<double>, std::vector<std::string>> extra;
  WEFT_FIELDS(Examples, noise, id, extra);
};

struct Example {
  using Batch = Examples;
  Tensor<float> noise;
  int id;
  std::pair<double, std::string> extra;
  WEFT_FIELDS(Example, noise, id, extra);
};

struct Noisy {
  Index bad = -1, ragged = -1;
  static Index size() { return 10; }
  Example operator[](Index item) const {
    if (item == bad) throw std::out_of_range("bad item");
    return {randn({item == ragged ? 3 : 2}), static_cast<int>(item), {0.5, std::to_string(item)}};
  }
};

TEST_CASE("structs, tuples, numbers and strings are collated part by part") {
  data::DataLoader loader(Noisy{}, {.batch_size = 3});
  const Examples batch = loader.next();
  CHECK((batch.noise.shape() == Shape{3, 2} && values(batch.id) == Values{0, 1, 2}));
  CHECK(values(std::get<0>(batch.extra)) == Values(3, 0.5));
  CHECK(std::get<1>(batch.extra) == std::vector<std::string>{"0", "1", "2"});
  CHECK(values(data::collate(std::vector{tensor({1, 2}), tensor({3, 4})})) == Values{1, 2, 3, 4});
  CHECK(values(data::collate(std::vector{true, false})) == Values{1, 0});
}

TEST_CASE("batches and their random numbers are the same for any number of workers, and after a seek") {
  const auto noise = [](Index workers) {
    data::DataLoader loader(Noisy{}, {.batch_size = 3, .shuffle = true, .seed = 4, .num_workers = workers});
    std::vector<Values> seen;
    for (int epoch = 0; epoch < 3; ++epoch) {
      for (const Examples& batch : loader)
        seen.push_back(values(batch.noise + reshape(cast<float>(batch.id), {-1, 1})));
    }
    loader.seek(5);
    const Examples again = loader.next();
    CHECK(values(again.noise + reshape(cast<float>(again.id), {-1, 1})) == seen.at(5));
    return seen;
  };
  const Generator before = default_generator();
  const auto alone = noise(0);
  CHECK((alone.size() == 12 && alone[0] != alone[4] && default_generator() == before));
  CHECK((noise(1) == alone && noise(5) == alone));
}

TEST_CASE("what a worker throws reaches the caller in its batch's turn, and the loader goes on") {
  for (const Index workers : {0, 3}) {
    data::DataLoader loader(Noisy{.bad = 3, .ragged = 7}, {.batch_size = 2, .num_workers = workers});
    CHECK(values(loader.next().id) == Values{0, 1});
    CHECK_THROWS_AS(loader.next(), std::out_of_range);
    CHECK(values(loader.next().id) == Values{4, 5});
    CHECK(fails_naming("'sample.noise' has shape [3] in item 1", [&] { loader.next(); }));
  }
}

TEST_CASE("a data set may be borrowed, and may make its own batches") {
  struct Summing : std::vector<int> {
    using vector::vector;
    static int collate(const std::vector<int>& samples) { return samples.front() + samples.back(); }
  };
  const Summing numbers{1, 2, 3, 4};
  data::DataLoader loader(numbers, {.batch_size = 2});
  CHECK(loader.next() == 3);
  CHECK(loader.next() == 7);
}

}  // namespace weft::loader_test
