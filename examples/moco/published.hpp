#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace examples::moco {

/// What timm's config.json says of a ResNet, and of the pictures that it takes.
struct Published {
  bool is_resnet34 = false;
  std::int64_t classes = 0;
  /// A picture is scaled until its shorter side is `shorter_side`, and cropped to a square of `side`.
  int shorter_side = 0, side = 0;
  /// Of red, green and blue, from 0 to 1.
  std::vector<float> mean, deviation;
};

Published read_config(const std::filesystem::path& path);

/// The lines of a UTF-8 file, which must have one for each class.
std::vector<std::string> read_labels(const std::filesystem::path& path, std::int64_t classes);

}  // namespace examples::moco
