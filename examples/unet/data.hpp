#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "common/idx.hpp"

namespace examples::unet {

inline constexpr int class_count = 10;

struct Split {
  IdxArray images;  // (count, height, width)
  IdxArray labels;  // (count)
};

struct Data {
  std::string description;
  Split train, test;
};

/// The IDX files in `folder`. With no folder: those in `usual` if there are any, and else drawn shapes.
Data load_data(const std::optional<std::filesystem::path>& folder, const std::filesystem::path& usual);

/// Tells whether a resumed run has the data that it began with.
std::uint32_t fingerprint(const Split& split);

}  // namespace examples::unet
