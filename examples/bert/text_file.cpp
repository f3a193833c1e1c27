#include "bert/text_file.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <optional>

#include "common/messages.hpp"

namespace examples::bert {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t most_bytes = 1'000'000'000;

/// Reads pipes too, whose size is not known beforehand.
std::string read_bytes(const std::filesystem::path& path) {
  if (std::filesystem::is_directory(path)) fail(path, " is a folder, expected a file.");
  std::ifstream file(path, std::ios::binary);
  if (!file) fail("cannot read ", path, ": ", std::strerror(errno), ".");
  const auto check_size = [&](std::uintmax_t size) {
    if (size > most_bytes) fail(path, " has more than 1 GB, which is the limit. Split it.");
  };
  if (std::filesystem::is_regular_file(path)) check_size(std::filesystem::file_size(path));
  std::string bytes;
  for (char block[1 << 16]; file.read(block, sizeof block).gcount() > 0;) {
    check_size(bytes.append(block, file.gcount()).size());
  }
  if (file.bad()) fail("cannot read ", path, ": ", std::strerror(errno), ".");
  return bytes;
}

struct Encoding {
  std::size_t unit_bytes;
  bool big_endian;
};

Encoding encoding_of(std::string_view bytes) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv)) return {4, false};
  if (bytes.starts_with("\0\0\xFE\xFF"sv)) return {4, true};
  if (bytes.starts_with("\xFF\xFE")) return {2, false};
  if (bytes.starts_with("\xFE\xFF")) return {2, true};
  // Without a mark, UTF-16 shows in the zero halves of its spaces and Latin letters.
  const std::size_t sample = std::min<std::size_t>(bytes.size(), 4096);
  std::size_t zeros[2] = {};
  for (std::size_t at = 0; at < sample; ++at) zeros[at % 2] += bytes[at] == '\0' ? 1 : 0;
  const auto [few, many] = std::minmax(zeros[0], zeros[1]);
  return {many > 1 && many > sample / 20 && many > 4 * few ? 2U : 1U, zeros[0] > zeros[1]};
}

/// Takes a character off the front of `bytes`, if a valid one is there.
std::optional<char32_t> take_point(std::string_view& bytes, Encoding encoding) {
  if (encoding.unit_bytes == 1) {
    utf8proc_int32_t point = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(bytes.data()), bytes.size(), &point);
    if (size <= 0) return std::nullopt;
    bytes.remove_prefix(size);
    return point;
  }
  const auto take_unit = [&]() -> char32_t {
    if (bytes.size() < encoding.unit_bytes) return UINT32_MAX;
    char32_t unit = 0;
    for (std::size_t k = 0; k < encoding.unit_bytes; ++k) {
      unit = unit << 8 | static_cast<unsigned char>(bytes[encoding.big_endian ? k : encoding.unit_bytes - 1 - k]);
    }
    bytes.remove_prefix(encoding.unit_bytes);
    return unit;
  };
  const char32_t first = take_unit();
  if (first < 0xD800 || (first > 0xDFFF && first <= 0x10FFFF)) return first;
  if (encoding.unit_bytes == 4 || first > 0xDBFF) return std::nullopt;
  const char32_t second = take_unit();
  if (second < 0xDC00 || second > 0xDFFF) return std::nullopt;
  return 0x10000 + ((first - 0xD800) << 10) + (second - 0xDC00);
}

}  // namespace

std::string read_text(const std::filesystem::path& path) {
  const std::string bytes = read_bytes(path);
  if (bytes.starts_with("PK\3\4") || bytes.starts_with("\xD0\xCF\x11\xE0") || bytes.starts_with("\x1F\x8B")) {
    fail(path, " is a spreadsheet, a document or an archive, expected plain text. Export or unpack it first.");
  }
  const Encoding encoding = encoding_of(bytes);
  std::string content;
  content.reserve(bytes.size() / encoding.unit_bytes);
  const auto reject = [&](const auto&... cause) {
    fail(path, ", line ", std::ranges::count(content, '\n') + 1, ": ", cause..., " Save the file as UTF-8 text.");
  };
  char32_t previous = 0;
  for (std::string_view rest = bytes; !rest.empty();) {
    const char32_t point = take_point(rest, encoding).value_or(UINT32_MAX);
    if (point == UINT32_MAX) {
      reject("this is not valid UTF-", 8 * encoding.unit_bytes,
             encoding.unit_bytes == 1 ? ". It may be Windows-1252 or another old encoding." : ". It may be cut short.");
    }
    if (point == 0) reject("there is a zero byte, which no text has.");
    const bool is_mark = point == 0xFEFF && previous == 0;
    if (!is_mark && !(point == '\n' && previous == '\r')) append_utf8(content, point == '\r' ? U'\n' : point);
    previous = point;
  }
  return content;
}

std::vector<std::string_view> lines_of(std::string_view content) {
  std::vector<std::string_view> lines;
  for (std::size_t at = 0; at < content.size(); at += lines.back().size() + 1) {
    lines.push_back(content.substr(at, content.find('\n', at) - at));
  }
  return lines;
}

std::string_view trimmed(std::string_view piece) {
  const std::size_t first = piece.find_first_not_of(" \t\n");
  return first == std::string_view::npos ? "" : piece.substr(first, piece.find_last_not_of(" \t\n") + 1 - first);
}

std::u32string code_points(std::string_view bytes) {
  std::u32string points;
  for (std::string_view rest = bytes; !rest.empty();) {
    const auto point = take_point(rest, {1, false});
    if (!point) fail("byte ", bytes.size() - rest.size() + 1, " of the text is not valid UTF-8.");
    points += *point;
  }
  return points;
}

void append_utf8(std::string& bytes, char32_t point) {
  char encoded[4];
  bytes.append(encoded, utf8proc_encode_char(point, reinterpret_cast<utf8proc_uint8_t*>(encoded)));
}

}  // namespace examples::bert
