#pragma once

#include <filesystem>
#include <string_view>

namespace examples {

/// What has to be done to the stored pixels. The mirrors apply to the stored axes.
struct Orientation {
  bool transposed = false, mirror_columns = false, mirror_rows = false;

  bool operator==(const Orientation&) const = default;
};

/// Throws unless `bytes` are a whole PNG or JPEG file, and gives what its EXIF data asks for. `path` is for messages.
Orientation check_image_structure(const std::filesystem::path& path, std::string_view bytes);

}  // namespace examples
