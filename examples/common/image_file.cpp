#include "common/image_file.hpp"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <memory>
#include <string>

#include "common/image_structure.hpp"
#include "common/messages.hpp"

#define STB_IMAGE_IMPLEMENTATION
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_FAILURE_USERMSG
#include <stb_image.h>

namespace examples {
namespace {

std::string image_file_bytes(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read ", path, ": ", error.message(), ".");
  if (size > most_image_file_bytes) fail(path, " has ", size, " bytes, expected at most ", most_image_file_bytes, ".");
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), std::ssize(bytes))) fail("cannot read ", path, ": ", std::strerror(errno), ".");
  return bytes;
}

Image upright_over_white(const std::uint8_t* rgba, int height, int width, Orientation turn) {
  const std::size_t plane = static_cast<std::size_t>(height) * width;
  Image image{turn.transposed ? width : height, turn.transposed ? height : width, std::vector<std::uint8_t>(3 * plane)};
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x, rgba += 4) {
      const std::size_t row = turn.mirror_rows ? height - 1 - y : y, column = turn.mirror_columns ? width - 1 - x : x;
      const std::size_t to = turn.transposed ? column * height + row : row * width + column;
      for (int c = 0; c < 3; ++c) image.pixels[c * plane + to] = 255 - ((255 - rgba[c]) * rgba[3] + 127) / 255;
    }
  }
  return image;
}

double bicubic(double distance) {
  const double x = std::abs(distance);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// (outer, length, inner) -> (outer, kept, inner): scales the middle axis to `scaled`, and keeps the middle of that.
std::vector<std::uint8_t> resample_axis(const std::vector<std::uint8_t>& pixels, std::int64_t length,
                                        std::int64_t inner, std::int64_t scaled, std::int64_t kept) {
  const std::int64_t outer = std::ssize(pixels) / (length * inner);
  const double step = static_cast<double>(length) / static_cast<double>(scaled), spread = std::max(step, 1.0);
  const double margin = std::nearbyint(static_cast<double>(scaled - kept) / 2);
  std::vector<std::uint8_t> result(outer * kept * inner);
  for (std::int64_t to = 0; to < kept; ++to) {
    const double centre = (margin + static_cast<double>(to) + 0.5) * step;
    const auto first = std::max<std::int64_t>(std::llround(centre - 2 * spread), 0);
    std::vector<double> weights;
    double total = 0;
    for (auto from = first; from < std::min<std::int64_t>(std::llround(centre + 2 * spread), length); ++from) {
      total += weights.emplace_back(bicubic((static_cast<double>(from) + 0.5 - centre) / spread));
    }
    constexpr double unit = 1 << 22;  // Pillow's weights are fixed-point, which decides how a near tie rounds
    for (double& weight : weights) weight = std::round(weight / total * unit) / unit;
    for (std::int64_t line = 0; line < outer; ++line) {
      for (std::int64_t across = 0; across < inner; ++across) {
        const std::uint8_t* source = &pixels[(line * length + first) * inner + across];
        double sum = 0;
        for (std::size_t k = 0; k < weights.size(); ++k) sum += weights[k] * source[k * inner];
        result[(line * kept + to) * inner + across] = std::lround(std::clamp(sum, 0.0, 255.0));
      }
    }
  }
  return result;
}

}  // namespace

Image read_image(const std::filesystem::path& path) {
  const std::string bytes = image_file_bytes(path);
  const Orientation turn = check_image_structure(path, bytes);

  const auto* data = reinterpret_cast<const stbi_uc*>(bytes.data());
  const int size = static_cast<int>(bytes.size());
  int width = 0, height = 0, channels = 0;
  if (stbi_info_from_memory(data, size, &width, &height, &channels) != 0 &&
      static_cast<std::int64_t>(width) * height > most_image_pixels) {
    fail(path, " has ", width, " x ", height, " pixels, expected at most ", most_image_pixels, " in all.");
  }
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> rgba(
      stbi_load_from_memory(data, size, &width, &height, &channels, 4), stbi_image_free);
  if (!rgba) {
    const char* reason = stbi_failure_reason();
    fail(path, " is damaged, or of a kind that cannot be read: ", reason != nullptr ? reason : "no reason given", ".");
  }
  return upright_over_white(rgba.get(), height, width, turn);
}

Image resize_and_crop(const Image& image, int shorter_side, int side) {
  const std::int64_t height = image.height, width = image.width, shorter = std::min(height, width);
  if (shorter < 1 || std::ssize(image.pixels) != 3 * height * width) {
    fail("resize_and_crop: 'image' is ", width, " x ", height, " with ", image.pixels.size(),
         " values, expected at least one pixel, and three values for each.");
  }
  if (side < 1 || side > shorter_side) fail("resize_and_crop: 'side' is ", side, ", expected 1 to ", shorter_side, ".");
  const auto narrowed = resample_axis(image.pixels, width, 1, width * shorter_side / shorter, side);
  return {side, side, resample_axis(narrowed, height, side, height * shorter_side / shorter, side)};
}

}  // namespace examples
