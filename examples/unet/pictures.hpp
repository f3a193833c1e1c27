#pragma once

#include <vector>

#include "common/picture.hpp"

namespace examples::unet {

/// `pixels` are (height, width, channels) in row-major order, from -1 for black to 1 for white, with 1 or 3 channels.
Picture enlarged_picture(const std::vector<float>& pixels, int width, int channels);

Picture loss_plot(const std::vector<float>& losses);

}  // namespace examples::unet
