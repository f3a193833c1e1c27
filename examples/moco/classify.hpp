#pragma once

#include "moco/options.hpp"

namespace examples::moco {

/// Prints the likeliest classes of a picture, by a ResNet with published weights.
void classify(const ClassifyOptions& options);

}  // namespace examples::moco
