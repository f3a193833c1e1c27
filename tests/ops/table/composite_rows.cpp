#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/addmm.hpp"
#include "weft/ops/diagonal.hpp"
#include "weft/ops/nan_to_num.hpp"
#include "weft/ops/patches.hpp"
#include "weft/ops/reorder.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/searchsorted.hpp"
#include "weft/ops/sort.hpp"
#include "weft/ops/statistics.hpp"

namespace weft::table {

// clang-format off
TEST_CASE("diagonals, patches, medians, searches and distances agree with PyTorch and finite differences", "[table]") {
  const auto picked = [](auto a) {
    const auto middle = median(a, 1), last = median(a, -1, true), most = cummax(a, 1), least = cummin(a, -1);
    return std::tuple(middle.values, middle.indices, last.values, most.values, most.indices,
                      least.values, least.indices);
  };
  constexpr auto picked_in_torch = "(*a.median(1), a.median(-1, True)[0], *a.cummax(1), *a.cummin(-1))";
  const auto pointwise = [](auto a, auto b) { return std::tuple(nan_to_num(a, {0.5, 40, -50}), logaddexp(a, b)); };
  constexpr auto pointwise_in_torch = "(a.nan_to_num(0.5, 40, -50), a.logaddexp(b))";
  const std::vector<Row> rows = {
      row("logaddexp", pointwise_in_torch, pointwise, real("N C L"), real("C 1")),
      row("nan_to_num", pointwise_in_torch, pointwise, special("N C L"), special("N C L")),
      row("median", picked_in_torch, picked, real("N C L")),
      row("median of ties", picked_in_torch, picked, whole("N C L")),
      row("median of NaN", picked_in_torch, picked, special("N C L")),
      row("diagonal",
          "(a.diagonal(), a.diagonal(1, -1, 0), a.diagonal(-2, 1, 2), a.diag_embed(), a.diag_embed(-1, 2, 0))",
          [](auto a) {
            return std::tuple(diagonal(a), diagonal(a, 1, -1, 0), diagonal(a, -2, 1, 2), diag_embed(a),
                              diag_embed(a, -1, 2, 0));
          },
          real("N C L")),
      row("diff", "(a.diff(), a.diff(2, 1), a.tile(2, 1), a.flatten().reshape_as(a))",
          [](auto a) { return std::tuple(diff(a), diff(a, 2, 1), tile(a, {2, 1}), view_as(flatten(a), a)); },
          real("N C L")),
      row("patches",
          "(F.pixel_shuffle(a, 2), F.pixel_unshuffle(a, 2), F.unfold(a, 2), F.unfold(a[0], (2, 3), (1, 2), (1, 2), (2, 1)))",
          [](auto a) {
            return std::tuple(pixel_shuffle(a, 2), pixel_unshuffle(a, 2), unfold(a, 2),
                              unfold(a[0], {2, 3}, {.dilation = {1, 2}, .padding = {1, 2}, .stride = {2, 1}}));
          },
          real("n 4c 2h 2w")),
      row("take_along_dim", "(a.take_along_dim(b, 1), a.repeat_interleave(c, 1))",
          [](auto a, auto b, auto c) { return std::tuple(take_along_dim(a, b, 1), repeat_interleave(a, c, 1)); },
          real("1 c L"), indices("N K 1", "c"), indices("c", "3")).sized_by_values(),
      row("addmm", "(a.addmm(b[0], c[0]), a.baddbmm(b, c, beta=0.5, alpha=-2), a.baddbmm(b, c, beta=0))",
          [](auto a, auto b, auto c) {
            return std::tuple(addmm(a, b[0], c[0]), baddbmm(a, b, c, {.beta = 0.5, .alpha = -2}),
                              baddbmm(a, b, c, {.beta = 0}));
          },
          real("N"), real("2 M K"), real("2 K N")),
      row("cdist", "[torch.cdist(a, b, p, 'donot_use_mm_for_euclid_dist') for p in (2, 1)]",
          [](auto a, auto b) { return std::tuple(cdist(a, b), cdist(a, b, 1)); },
          real("B P M", 0, 2), real("R M", -2, -0.5)),
      row("searchsorted", "(torch.searchsorted(a.sort()[0], b), torch.bucketize(b, a.sort()[0][0], right=True))",
          [](auto a, auto b) {
            const auto sorted = sort(a).values;
            return std::tuple(searchsorted(sorted, b), bucketize(b, sorted[0], {.right = true}));
          },
          whole("n L"), whole("n K")),
  };
  check_table("composite", rows);
}
// clang-format on

}  // namespace weft::table
