// The walk through a PNG or JPEG file and its EXIF data. The decoders that come after it are stb's.
// build: examples/common/image_structure.cpp -lz

#include <zlib.h>

#include <optional>

#include "common/image_structure.hpp"
#include "fuzz/harness.hpp"

namespace fuzz::image {

using namespace std::string_literals;
using examples::Orientation;

std::string big_endian(std::size_t number, int count) {
  std::string bytes;
  while (count-- > 0) bytes += static_cast<char>(number >> 8 * count);
  return bytes;
}

std::string png_with(const std::string& exif) {
  std::string file = "\x89PNG\r\n\x1a\n";
  for (const std::string& chunk : {"IHDR" + std::string(13, '\1'), "eXIf" + exif, "IDATdata"s, "IEND"s}) {
    const auto checksum = crc32_z(0, reinterpret_cast<const Bytef*>(chunk.data()), chunk.size());
    file.append(big_endian(chunk.size() - 4, 4)).append(chunk).append(big_endian(checksum, 4));
  }
  return file;
}

std::string jpeg_with(const std::string& exif) {
  return "\xff\xd8\xff\xe0\0\6JFIF\xff\xe1"s + big_endian(exif.size() + 8, 2) + "Exif\0\0"s + exif +
         "\xff\xda\0\2scan\xff\xd9"s;
}

std::vector<std::string> seeds() {
  const std::string big = "MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0"s;
  const std::string little = "II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0\3\0\0\0\0\0\0\0"s;
  return {big, little, png_with(big), png_with(little), jpeg_with(big), jpeg_with(little)};
}

std::optional<Orientation> orientation_of(std::string_view file) {
  std::optional<Orientation> turn;
  accepts<std::runtime_error>([&] { turn = examples::check_image_structure("image", file); });
  return turn;
}

void check(std::string_view bytes) {
  const std::string input(bytes);
  if (const auto turn = orientation_of(bytes)) {
    require(orientation_of(input + "trailer") == turn, "data after the end of an image changes nothing");
    const auto of_half = orientation_of(bytes.substr(0, bytes.size() / 2));
    require(!of_half || of_half == turn, "a file that is cut short is refused, unless only its trailer is cut");
  }
  if (input.size() > 65'000) return;  // too long for a JPEG segment
  const auto in_png = orientation_of(png_with(input));
  require(in_png.has_value(), "damaged EXIF data does not stop an image from being read");
  require(orientation_of(jpeg_with(input)) == in_png, "EXIF data means the same in either format");
}

const Target target(seeds, check);

}  // namespace fuzz::image
