#pragma once

#include <vector>

#include "common/picture.hpp"

namespace examples::unet {

/// An enlarged grey picture of `pixels`, which are in row-major order, from -1 for black to 1 for white.
Picture grey_picture(const std::vector<float>& pixels, int width);

Picture loss_plot(const std::vector<float>& losses);

}  // namespace examples::unet
