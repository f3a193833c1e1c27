#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace examples {

struct Image {
  int height = 0, width = 0;
  /// (3, height, width) in row-major order: all the red, then the green, then the blue.
  std::vector<std::uint8_t> pixels;
};

inline constexpr std::int64_t most_image_pixels = 128'000'000, most_image_file_bytes = 512'000'000;

/// Reads a PNG or JPEG file, whichever its contents are, and turns it upright if its EXIF data says to. Grey becomes
/// colour, 16 bits become 8, and what is transparent is laid over white. Colour profiles are ignored.
Image read_image(const std::filesystem::path& path);

/// Scales `image` until its shorter side is `shorter_side`, with Pillow's bicubic filter, and keeps the middle `side` x
/// `side` of that. It is torchvision's Resize and CenterCrop.
Image resize_and_crop(const Image& image, int shorter_side, int side);

}  // namespace examples
