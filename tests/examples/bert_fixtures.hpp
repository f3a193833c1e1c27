#pragma once

#include <algorithm>
#include <cmath>
#include <exception>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "common/files.hpp"
#include "examples/program.hpp"
#include "support/catch.hpp"

// The tiny model and the stored values come from tools/make_bert_values.py.
namespace examples::bert::fixtures {

using nlohmann::json;
using Strings = std::vector<std::string>;

inline constexpr const char* tiny_model = WEFT_TEST_DATA "/bert/model";

inline json stored_facts() { return json::parse(test::contents(WEFT_TEST_DATA "/bert/values.json")); }
inline weft::StateDict stored_values() { return weft::load_safetensors(WEFT_TEST_DATA "/bert/values.safetensors"); }

/// A copy of the tiny model, to be changed.
struct ModelCopy {
  ModelCopy() { std::filesystem::copy(tiny_model, folder); }

  std::string operator/(const std::string& name) const { return folder + "/" + name; }

  void configure(const std::string& changes) const {
    json config = json::parse(test::contents(tiny_model + std::string("/config.json")));
    config.update(json::parse(changes));
    write_file(*this / "config.json", config.dump());
  }

  test::Scratch scratch;
  std::string folder = scratch / "model";
};

inline double largest_error(const std::vector<float>& got, const std::vector<float>& expected) {
  REQUIRE(got.size() == expected.size());
  double largest = 0;
  for (std::size_t k = 0; k < got.size(); ++k) {
    const double error = std::abs(got[k] - expected[k]);
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

inline void check_says(const std::string& message, const std::string& words) {
  CAPTURE(message, words);
  CHECK(message.find(words) != std::string::npos);
}

void check_refused(const std::string& words, const auto& action) {
  std::string message = "no error";
  try {
    action();
  } catch (const std::exception& error) {
    message = error.what();
  }
  check_says(message, words);
}

}  // namespace examples::bert::fixtures
