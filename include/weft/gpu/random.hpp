#pragma once

#include "weft/core/generator.hpp"
#include "weft/gpu/view.hpp"

namespace weft::detail::gpu {

/// Each overwrites the contiguous `out` with the numbers that the CPU would, and advances the generator as far.
struct Random {
  virtual void uniform(Generator& generator, const View& out, double low, double high) = 0;
  virtual void normal(Generator& generator, const View& out, double mean, double deviation) = 0;
  virtual void bernoulli(Generator& generator, const View& out, double probability) = 0;
  virtual void integers(Generator& generator, const View& out, Index low, Index high) = 0;
  virtual void permutation(Generator& generator, const View& out) = 0;

  /// Picks from each row of the contiguous `weights`, by `uniform` doubles: one for each pick with replacement, and
  /// else one for each weight.
  virtual void multinomial(const View& weights, const View& uniform, const View& out, bool replacement) = 0;

 protected:
  ~Random() = default;
};

}  // namespace weft::detail::gpu
