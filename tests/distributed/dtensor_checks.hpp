#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <string>
#include <vector>
#include <weft/weft.hpp>

#include "distributed/back_end.hpp"
#include "support/catch.hpp"

namespace weft::test {

using Spread = Tensor<float, wrapper<dist::DTensor>>;

inline void on_mesh(const Shape& shape, const std::function<void(const dist::DeviceMesh&)>& body) {
  CHECK_NOTHROW(dist::spawn(static_cast<int>(shape.numel()), [&](dist::Group& world) { body({world, shape}); }));
}

/// Equal to within `tolerance` of the largest expected value.
inline void expect_close(const Tensor<float, strided>& got, const Tensor<float, strided>& want, const std::string& note,
                         double tolerance = 1e-5, int line = __builtin_LINE(), const char* file = __builtin_FILE()) {
  expect(got.shape() == want.shape(), note + ": the shape is " + to_string(got.shape()), line, file);
  const Values a = values(got), b = values(want);
  double scale = 1;
  for (const double value : b) scale = std::max(scale, std::abs(value));
  for (std::size_t k = 0; k < a.size(); ++k) {
    if (std::abs(a[k] - b[k]) <= tolerance * scale) continue;
    expect(false, detail::concat({note, ": element ", k, " is ", a[k], ", expected ", b[k]}), line, file);
  }
}

/// Every way to place a tensor of `rank` axes on `mesh`.
inline std::vector<dist::Placements> all_placements(const dist::DeviceMesh& mesh, int rank) {
  std::vector<dist::Placement> choices{dist::Replicate{}, dist::Partial{}};
  for (Index axis = 0; axis < rank; ++axis) choices.emplace_back(dist::Shard{axis});
  std::vector<dist::Placements> all(1);
  for (int dim = 0; dim < mesh.dim(); ++dim) {
    std::vector<dist::Placements> longer;
    for (const dist::Placements& start : all) {
      for (const dist::Placement& choice : choices) longer.emplace_back(start).push_back(choice);
    }
    all = longer;
  }
  return all;
}

/// distribute_tensor, but no term of a Partial is zero or the whole.
inline Spread spread_out(const Tensor<float>& whole, const dist::DeviceMesh& mesh, const dist::Placements& placements) {
  Spread x = dist::distribute_tensor(whole, mesh, placements);
  const NoGrad unrecorded;
  for (int dim = 0; dim < mesh.dim(); ++dim) {
    if (!placements[dim].is_partial()) continue;
    dist::to_local<any_layout>(x).add_(0.25 * static_cast<double>(mesh.coordinate(dim) == 0 ? 1 - mesh.size(dim) : 1));
  }
  return x;
}

/// The collectives that DTensors run during `action`.
inline dist::CollectiveCounts counts_of(const std::function<void()>& action) {
  dist::take_dtensor_counts();
  action();
  return dist::take_dtensor_counts();
}

}  // namespace weft::test
