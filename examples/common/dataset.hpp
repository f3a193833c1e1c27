#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "common/idx.hpp"

// The labelled images that the U-Net and MoCo train on.
namespace examples {

inline constexpr const char* default_data = "/usr/share/datasets/fashion-mnist";
inline constexpr int class_count = 10;

struct Split {
  IdxArray images;  // (count, height, width) if grey, or (count, 3, height, width)
  IdxArray labels;  // (count)
  int classes = class_count;

  std::int64_t channels() const { return images.sizes.size() == 4 ? images.sizes[1] : 1; }
  std::int64_t height() const { return images.sizes.end()[-2]; }
  std::int64_t width() const { return images.sizes.back(); }
};

struct Data {
  std::string description;
  Split train, test;
};

/// Whether `folder` has any of the four files that load_data reads.
bool has_idx_files(const std::filesystem::path& folder);

/// The IDX files in `folder`. With no folder: those in `usual` if there are any, and else drawn shapes.
Data load_data(const std::optional<std::filesystem::path>& folder, const std::filesystem::path& usual);

/// Tells whether a resumed run has the data that it began with.
std::uint32_t fingerprint(const Split& split);

}  // namespace examples
