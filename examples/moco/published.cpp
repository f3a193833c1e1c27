#include "moco/published.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

#include "bert/text_file.hpp"
#include "common/messages.hpp"

namespace examples::moco {
namespace {

std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) fail("cannot read the file ", path, ".");
  return file;
}

}  // namespace

Published read_config(const std::filesystem::path& path) try {
  const auto config = nlohmann::json::parse(open_file(path));
  const std::string architecture = config.at("architecture");
  if (architecture != "resnet18" && architecture != "resnet34") {
    fail(path, ": 'architecture' is '", architecture, "', expected resnet18 or resnet34.");
  }
  const auto require = [&](bool good, const auto& holder, const char* key, const char* expected) {
    if (!good) fail(path, ": '", key, "' is ", holder.at(key).dump(), ", expected ", expected, ".");
  };
  const double classes = config.at("num_classes");
  require(classes >= 1 && classes <= 1e6, config, "num_classes", "1 to 1000000");
  require(config.value("global_pool", "avg") == "avg", config, "global_pool", "avg");

  const auto& input = config.at("pretrained_cfg");
  const std::vector<double> size = input.at("input_size");
  const std::vector<float> mean = input.at("mean"), deviation = input.at("std");
  const double crop = input.at("crop_pct");
  require(size.size() == 3 && size[0] == 3 && size[1] == size[2] && size[1] >= 1 && size[1] <= 2048, input,
          "input_size", "[3, N, N] with N from 1 to 2048");
  require(crop >= 0.25 && crop <= 1, input, "crop_pct", "0.25 to 1");
  require(mean.size() == 3, input, "mean", "three numbers");
  require(deviation.size() == 3 && *std::min_element(deviation.begin(), deviation.end()) > 0, input, "std",
          "three numbers above 0");
  return {architecture == "resnet34",
          static_cast<std::int64_t>(classes),
          static_cast<int>(size[1] / crop),
          static_cast<int>(size[1]),
          mean,
          deviation};
} catch (const nlohmann::json::exception& error) {
  fail(path, " is not the config of a timm model: ", error.what());
}

std::vector<std::string> read_labels(const std::filesystem::path& path, std::int64_t classes) {
  const std::string content = bert::read_text(path);
  const auto lines = bert::lines_of(content);
  std::vector<std::string> labels(lines.begin(), lines.end());
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (std::ssize(labels) != classes) {
    fail(path, " has ", labels.size(), " lines, expected one for each of ", classes, " classes.");
  }
  return labels;
}

}  // namespace examples::moco
