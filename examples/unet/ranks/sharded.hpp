#pragma once

#include <memory>
#include <weft/weft.hpp>

#include "unet/learner.hpp"

namespace examples::unet {

/// A learner of which each rank holds a share, by FSDP.
std::unique_ptr<Learner> make_sharded_learner(const Architecture& architecture, const dist::Group& world);

}  // namespace examples::unet
