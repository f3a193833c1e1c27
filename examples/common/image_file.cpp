#include "common/image_file.hpp"

#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>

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

using namespace std::string_view_literals;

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

/// The unsigned number in the `count` bytes at `at`, or 0 if they are not all there.
std::size_t number_at(std::string_view bytes, std::size_t at, std::size_t count, bool big_endian = true) {
  if (at + count > bytes.size()) return 0;
  std::size_t value = 0;
  for (std::size_t k = 0; k < count; ++k) {
    value = value << 8 | static_cast<std::uint8_t>(bytes[at + (big_endian ? k : count - 1 - k)]);
  }
  return value;
}

// stb reads no EXIF data, checks no checksums, and may fill in what a file cut short lacks. So these two walk through
// the file first. Each returns the EXIF data, if there is any.

std::string_view check_png_chunks(const std::filesystem::path& path, std::string_view bytes) {
  std::string_view exif;
  for (std::size_t at = 8;;) {
    const std::size_t length = number_at(bytes, at, 4);
    if (at + length + 12 > bytes.size()) fail(path, " is truncated.");
    const std::string_view chunk = bytes.substr(at + 4, length + 4);
    const bool holds_the_picture = (chunk[0] & 0x20) == 0;  // viewers forgive a fault in the others
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
    if (holds_the_picture && checksum != number_at(bytes, at + length + 8, 4)) {
      fail(path, " is damaged: the chunk at byte ", at, " does not match its checksum.");
    }
    if (chunk.starts_with("eXIf")) exif = chunk.substr(4);
    if (chunk.starts_with("IEND")) return exif;
    at += length + 12;
  }
}

std::string_view check_jpeg_segments(const std::filesystem::path& path, std::string_view bytes) {
  constexpr std::size_t application_1 = 0xe1, start_of_scan = 0xda;
  std::string_view exif;
  for (std::size_t at = 2, marker = 0;;) {
    if (marker == start_of_scan && bytes.find("\xff\xd9", at) != std::string_view::npos) return exif;
    at = bytes.find_first_not_of('\xff', bytes.find('\xff', at));
    if (marker == start_of_scan || at == std::string_view::npos) fail(path, " is truncated.");
    marker = number_at(bytes, at, 1);
    const std::string_view segment = bytes.substr(at + 1, number_at(bytes, at + 1, 2));
    if (marker == application_1 && segment.find("Exif\0\0"sv) == 2 && exif.empty()) exif = segment.substr(8);
    at += 1 + segment.size();
  }
}

/// What has to be done to the stored pixels. The mirrors apply to the stored axes.
struct Orientation {
  bool transposed = false, mirror_columns = false, mirror_rows = false;
};

Orientation orientation_in(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x112, entry_size = 12;
  const auto number = [&](std::size_t at, int count) { return number_at(exif, at, count, exif.starts_with("MM")); };
  const std::size_t directory = number(4, 4);
  for (std::size_t k = 0; k < number(directory, 2); ++k) {
    const std::size_t entry = directory + 2 + k * entry_size, code = number(entry + 8, 2);
    if (number(entry, 2) != orientation_tag || code < 1 || code > 8) continue;
    return {code >= 5, code == 2 || code == 3 || code >= 7, code == 3 || code == 4 || code == 6 || code == 7};
  }
  return {};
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
  if (bytes.empty()) fail(path, " is empty.");
  const bool is_png = bytes.starts_with("\x89PNG\r\n\x1a\n");
  if (!is_png && !bytes.starts_with("\xff\xd8")) fail(path, " is neither a PNG nor a JPEG file, whatever its name.");
  const Orientation turn = orientation_in(is_png ? check_png_chunks(path, bytes) : check_jpeg_segments(path, bytes));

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
