#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace examples {

/// An array of bytes in row-major order.
struct IdxArray {
  std::vector<std::int64_t> sizes;
  std::vector<std::uint8_t> bytes;
};

inline constexpr std::int64_t most_idx_bytes = 64'000'000'000;

/// Reads a file in MNIST's IDX format, gzipped or plain, which must hold unsigned bytes along `rank` axes.
IdxArray read_idx(const std::filesystem::path& path, int rank);

}  // namespace examples
