#include "unet/pictures.hpp"

#include <algorithm>
#include <cmath>

#include "common/plot.hpp"

namespace examples::unet {

Picture enlarged_picture(const std::vector<float>& pixels, int width, int channels) {
  constexpr int zoom = 3;
  const int height = static_cast<int>(pixels.size() / width / channels);
  Picture picture(zoom * width, zoom * height, {0, 0, 0});
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      const auto level = [&](int channel) {
        return static_cast<std::uint8_t>(
            std::lround((pixels[(y * width + x) * channels + channel % channels] + 1) * 127.5));
      };
      const Point corner{static_cast<double>(zoom * x), static_cast<double>(zoom * y)};
      picture.fill(corner, {corner.x + zoom, corner.y + zoom}, {level(0), level(1), level(2)});
    }
  }
  return picture;
}

Picture loss_plot(const std::vector<float>& losses) {
  Series each{"each step", {}, {}, {175, 205, 230}}, smooth{"running mean", {}, {}};
  std::vector<double> totals{0};
  for (std::size_t step = 0; step < losses.size(); ++step) {
    totals.push_back(totals.back() + losses[step]);
    const std::size_t window = std::min<std::size_t>(step / 5 + 1, 100);  // short while the loss falls fast
    each.x.push_back(static_cast<double>(step + 1));
    each.y.push_back(losses[step]);
    smooth.y.push_back((totals[step + 1] - totals[step + 1 - window]) / static_cast<double>(window));
  }
  smooth.x = each.x;
  return line_plot({"Training loss", "step", "mean squared error of the noise"}, {each, smooth}, Scale::logarithmic);
}

}  // namespace examples::unet
