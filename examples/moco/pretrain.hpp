#pragma once

#include <weft/weft.hpp>

#include "common/dataset.hpp"
#include "moco/options.hpp"

namespace examples::moco {

/// One rank's part in a training run. Rank 0 alone prints and saves.
void pretrain(const Options& options, const Data& data, const weft::dist::Group& world);

}  // namespace examples::moco
