#include "common/shapes.hpp"

#include <algorithm>
#include <cmath>
#include <random>

namespace examples {
namespace {

/// Roughly how far (x, y) is outside a shape that fills [-1, 1] x [-1, 1]. Negative inside it.
double distance(int shape, double x, double y) {
  const double across = std::abs(x), along = std::abs(y);
  const double disc = std::hypot(x, y) - 1, square = std::max(across, along) - 1;
  const double by_class[class_count] = {
      disc,
      square,
      std::max(2 * across - y - 1, y - 1) / 2,            // triangle
      (across + along - 1) / 1.4,                         // diamond
      std::abs(disc + 0.2) - 0.2,                         // ring
      std::abs(square + 0.2) - 0.2,                       // frame
      std::max(square, std::min(across, along) - 0.3),    // plus
      std::max(square, std::abs(across - along) - 0.35),  // cross
      std::max(square, std::abs(along - 0.7) - 0.3),      // two bars
      std::max(disc, 0.8 - std::hypot(x - 0.5, y)),       // crescent
  };
  return by_class[shape];
}

}  // namespace

Split draw_shapes(int count, unsigned seed) {
  constexpr int side = 28;
  std::mt19937 bits(seed);
  const auto between = [&](double low, double high) {
    return std::lerp(low, high, static_cast<double>(bits()) * 0x1p-32);
  };
  Split split{{{count, side, side}, {}}, {{count}, {}}};
  for (int k = 0; k < count; ++k) {
    const int shape = k % class_count;
    const double radius = between(7, 11), brightness = between(130, 255);
    const double centre_x = between(11.5, 15.5), centre_y = between(11.5, 15.5);
    split.labels.bytes.push_back(shape);
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) {
        const double pixels_outside = radius * distance(shape, (x - centre_x) / radius, (y - centre_y) / radius);
        split.images.bytes.push_back(std::lround(brightness * std::clamp(0.5 - pixels_outside, 0.0, 1.0)));
      }
    }
  }
  return split;
}

}  // namespace examples
