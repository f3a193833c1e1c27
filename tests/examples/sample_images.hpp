#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <weft/weft.hpp>

namespace examples::test {

/// From tools/make_image_values.py.
inline const weft::StateDict& image_values() {
  static const weft::StateDict stored = weft::load_safetensors(WEFT_TEST_DATA "/images.safetensors");
  return stored;
}

inline std::string sample_image(const std::string& name) {
  const auto bytes = image_values().at("file." + name).as<weft::u8>().to_vector();
  return {bytes.begin(), bytes.end()};
}

/// Makes the file's folder too, and returns `path`.
inline std::string put_file(const std::string& path, const std::string& bytes) {
  std::filesystem::create_directories(std::filesystem::path(path).parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

}  // namespace examples::test
