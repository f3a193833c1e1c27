#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace examples::bert {

/// A file of at most 1 GB in UTF-8, UTF-16 or UTF-32, as UTF-8 with no byte-order mark and with \n for every line end.
/// For anything else it throws, with the line and the cause.
std::string read_text(const std::filesystem::path& path);

/// Blank ones too. A last \n starts no line.
std::vector<std::string_view> lines_of(std::string_view content);

/// Without the spaces, tabs and line ends around it.
std::string_view trimmed(std::string_view piece);

/// Throws unless `bytes` are UTF-8.
std::u32string code_points(std::string_view bytes);

void append_utf8(std::string& bytes, char32_t point);

}  // namespace examples::bert
