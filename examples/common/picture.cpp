#include "common/picture.hpp"

#include <algorithm>
#include <cmath>

#include "common/files.hpp"
#include "common/messages.hpp"

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb_easy_font.h>
#include <stb_image_write.h>

namespace examples {
namespace {

int nearest_pixel(double position, int size) { return std::lround(std::clamp<double>(position, 0, size)); }

}  // namespace

Picture::Picture(int width, int height, Colour background)
    : width_(width), height_(height), pixels_(static_cast<std::size_t>(width) * height, background) {}

void Picture::fill(Point top_left, Point bottom_right, Colour colour) {
  const int left = nearest_pixel(top_left.x, width_), right = nearest_pixel(bottom_right.x, width_);
  for (int y = nearest_pixel(top_left.y, height_); y < nearest_pixel(bottom_right.y, height_); ++y) {
    for (int x = left; x < right; ++x) pixels_[y * width_ + x] = colour;
  }
}

void Picture::line(Point from, Point to, double thickness, Colour colour) {
  const double dx = to.x - from.x, dy = to.y - from.y, reach = thickness / 2 + 1;
  const auto [left, right] = std::minmax(from.x, to.x);
  const auto [top, bottom] = std::minmax(from.y, to.y);
  for (int y = nearest_pixel(top - reach, height_); y < nearest_pixel(bottom + reach, height_); ++y) {
    for (int x = nearest_pixel(left - reach, width_); x < nearest_pixel(right + reach, width_); ++x) {
      // A pixel is covered as far as its centre is near the segment.
      const double px = x + 0.5 - from.x, py = y + 0.5 - from.y;
      const double along = std::clamp((px * dx + py * dy) / (dx * dx + dy * dy + 1e-12), 0.0, 1.0);
      const double cover = std::clamp(reach - 0.5 - std::hypot(px - along * dx, py - along * dy), 0.0, 1.0);
      Colour& pixel = pixels_[y * width_ + x];
      for (const auto channel : {&Colour::red, &Colour::green, &Colour::blue}) {
        pixel.*channel = std::lround(pixel.*channel + cover * (colour.*channel - pixel.*channel));
      }
    }
  }
}

void Picture::write(Point at, const std::string& words, double anchor, Colour colour, bool upwards) {
  struct Vertex {
    float x, y, z;
    std::uint8_t colour[4];
  };
  // stb turns the text into rectangles of four vertices, at half the size that is drawn here.
  std::string letters = words;
  std::vector<Vertex> vertices(64 * letters.size());
  const int rectangles = stb_easy_font_print(0, 0, letters.data(), nullptr, vertices.data(),
                                             static_cast<int>(vertices.size() * sizeof(Vertex)));
  const double shift = 2 * anchor * stb_easy_font_width(letters.data());
  for (int k = 0; k < rectangles; ++k) {
    const Vertex &first = vertices[4 * k], &opposite = vertices[4 * k + 2];
    const double start = 2 * first.x - shift, end = 2 * opposite.x - shift;
    const double top = 2 * first.y - text_height / 2.0, bottom = 2 * opposite.y - text_height / 2.0;
    if (upwards) {
      fill({at.x + top, at.y - end}, {at.x + bottom, at.y - start}, colour);
    } else {
      fill({at.x + start, at.y + top}, {at.x + end, at.y + bottom}, colour);
    }
  }
}

void Picture::save_png(const std::filesystem::path& path) const {
  static_assert(sizeof(Colour) == 3);
  std::string bytes;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  if (stbi_write_png_to_func(append, &bytes, width_, height_, 3, pixels_.data(), 0) == 0)
    fail("cannot encode ", path, ".");
  write_file(path, bytes);
}

}  // namespace examples
