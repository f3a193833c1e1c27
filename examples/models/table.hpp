#pragma once

#include "models/options.hpp"

namespace examples::models {

/// Runs the rows that `options` select, and prints each as it ends. Returns whether all passed.
bool run_table(const Options& options);

}  // namespace examples::models
