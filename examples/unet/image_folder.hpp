#pragma once

#include <cstdint>
#include <filesystem>

#include "common/dataset.hpp"

namespace examples::unet {

inline constexpr std::int64_t most_folder_classes = 256, most_folder_bytes = 2'000'000'000;

/// The PNG and JPEG files under `folder`, in colour, each scaled and cropped to `side` x `side`. Each subfolder is a
/// class, in the order of their names, after one for any images that lie in `folder` itself. Every tenth image of a
/// class is kept for the test.
Data load_image_folder(const std::filesystem::path& folder, int side);

}  // namespace examples::unet
