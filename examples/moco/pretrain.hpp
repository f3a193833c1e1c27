#pragma once

#include <weft/weft.hpp>

#include "moco/options.hpp"
#include "unet/data.hpp"

namespace examples::moco {

/// One rank's part in a training run. Rank 0 alone prints and saves.
void pretrain(const Options& options, const unet::Data& data, const weft::dist::Group& world);

}  // namespace examples::moco
