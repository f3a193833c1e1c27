#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace examples {

struct Colour {
  std::uint8_t red, green, blue;
};

/// In pixels, from the top left.
struct Point {
  double x, y;
};

/// An RGB picture to draw on. What falls outside it is clipped.
class Picture {
 public:
  static constexpr int text_height = 16;

  Picture(int width, int height, Colour background);

  /// The rectangle between two corners.
  void fill(Point top_left, Point bottom_right, Colour colour);
  void line(Point from, Point to, double thickness, Colour colour);
  /// `anchor` says which part of the text lies at `at`: 0 its start, 0.5 its middle, 1 its end.
  void write(Point at, const std::string& words, double anchor, Colour colour, bool upwards = false);

  void save_png(const std::filesystem::path& path) const;

 private:
  int width_, height_;
  std::vector<Colour> pixels_;
};

}  // namespace examples
