#include "common/image_structure.hpp"

#include <zlib.h>

#include <algorithm>
#include <cstdint>

#include "common/messages.hpp"

namespace examples {
namespace {

using namespace std::string_view_literals;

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

Orientation orientation_in(std::string_view exif) {
  constexpr std::size_t orientation_tag = 0x112, entry_size = 12;
  const auto number = [&](std::size_t at, int count) { return number_at(exif, at, count, exif.starts_with("MM")); };
  const std::size_t directory = number(4, 4);
  const std::size_t entries = std::min(number(directory, 2), exif.size() / entry_size + 1);
  for (std::size_t k = 0; k < entries; ++k) {
    const std::size_t entry = directory + 2 + k * entry_size, code = number(entry + 8, 2);
    if (number(entry, 2) != orientation_tag || code < 1 || code > 8) continue;
    return {code >= 5, code == 2 || code == 3 || code >= 7, code == 3 || code == 4 || code == 6 || code == 7};
  }
  return {};
}

}  // namespace

Orientation check_image_structure(const std::filesystem::path& path, std::string_view bytes) {
  if (bytes.empty()) fail(path, " is empty.");
  const bool is_png = bytes.starts_with("\x89PNG\r\n\x1a\n");
  if (!is_png && !bytes.starts_with("\xff\xd8")) fail(path, " is neither a PNG nor a JPEG file, whatever its name.");
  return orientation_in(is_png ? check_png_chunks(path, bytes) : check_jpeg_segments(path, bytes));
}

}  // namespace examples
