#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/cat.hpp"
#include "weft/ops/permute.hpp"
#include "weft/ops/ranges.hpp"
#include "weft/ops/rearrange.hpp"
#include "weft/ops/reshape.hpp"
#include "weft/ops/split.hpp"

namespace weft::table {

TEST_CASE("views, joins and sums agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "to_layout", "(a * 1, a * 2, a.clone())",
          []<class T, class L>(Tensor<T, L> a) {
            // A plain layout is the way out of a wrapper, so a wrapper is asked for its own.
            using detail::WrapperOr;
            return std::tuple(to_layout<WrapperOr<channels_last, L>>(a), to_layout<WrapperOr<contiguous, L>>(a) * 2,
                              clone(a));
          },
          real("N C H W")),
      row(
          "reshape", "a.reshape(-1, 2)",
          [](auto a) {
            return reshape(a, {-1, 2});
          },
          real("N 2C L")),
      row(
          "flatten", "(a.flatten(), a.flatten(1, 2), a.unflatten(1, (2, -1)))",
          [](auto a) {
            return std::tuple(flatten(a), flatten(a, 1, 2), unflatten(a, 1, {2, -1}));
          },
          real("N 2k H W")),
      row(
          "permute", "(a.permute(0, 2, 3, 1), a.permute(0, 3, 1, 2), a.permute(3, 1, 0, 2))",
          [](auto a) {
            return std::tuple(permute<0, 2, 3, 1>(a), permute<0, 3, 1, 2>(a), permute(a, {-1, 1, 0, 2}));
          },
          real("N C H W")),
      row(
          "transpose", "(a.transpose(1, -1), a.movedim(0, 2))",
          [](auto a) { return std::tuple(transpose(a, 1, -1), movedim(a, 0, 2)); }, real("N C H W")),
      row(
          "squeeze", "(a.squeeze(), a.squeeze(1), a.squeeze(0), a.unsqueeze(1), a.unsqueeze(-1))",
          [](auto a) {
            return std::tuple(squeeze(a), squeeze(a, 1), squeeze(a, 0), unsqueeze(a, 1), unsqueeze(a, -1));
          },
          real("N 1 H 1")),
      row(
          "rearrange to tokens", "a.flatten(2).transpose(1, 2)",
          [](auto a) { return rearrange<"b c h w -> b (h w) c">(a); }, real("N C H W")),
      row(
          "rearrange from tokens", "a.transpose(1, 2).unflatten(2, (3, W))",
          [](auto a) { return rearrange<"b (h w) c -> b c h w">(a, axis<"h">(3)); }, real("N 3W C")),
      row(
          "rearrange heads", "a.view(N, L, 3, 2, D).permute(2, 0, 3, 1, 4)",
          [](auto a) { return rearrange<"b n (k h d) -> k b h n d">(a, axis<"k">(3), axis<"h">(2)); }, real("N L 6D")),
      row(
          "rearrange by copy", "a.permute(3, 0, 2, 1).reshape(W * N, 1, H * C)",
          [](auto a) { return rearrange<"b c h w -> (w b) 1 (h c)">(a); }, real("N C H W")),
      row(
          "expand", "a.expand(2, -1, 3, -1)",
          [](auto a) {
            return expand(a, {2, -1, 3, -1});
          },
          real("N 1 L")),
      row(
          "meshgrid", "torch.meshgrid(a, b, indexing='ij')", [](auto a, auto b) { return meshgrid(a, b); }, real("N"),
          real("L")),
      row(
          "slice", "(a[:, 1:], a[..., -3:100:2], a[1:0], a.narrow(2, 1, 2))",
          [](auto a) {
            return std::tuple(slice(a, 1, 1), slice(a, -1, -3, 100, 2), slice(a, 0, 1, 0), narrow(a, 2, 1, 2));
          },
          real("N C L+3")),
      row(
          "index", "(a[-1], a[1:3], a[0, :, 1], a.select(2, -2))",
          [](auto a) {
            return std::tuple(a[-1], a[{1, 3}], index(a, 0, Slice{}, 1), select(a, 2, -2));
          },
          real("n C L+2")),
      row(
          "cat", "torch.cat([a, b, a], 1)",
          [](auto a, auto b) {
            return cat({a, b, a}, 1);
          },
          real("N C H W"), real("N D H W")),
      row(
          "cat along the last axis", "torch.cat([a, b], -1)", [](auto a, auto b) { return cat(std::tie(a, b), -1); },
          real("N C L"), real("N C M")),
      row(
          "stack", "(torch.stack([a, b]), torch.stack([a, b], -1))",
          [](auto a, auto b) {
            return std::tuple(stack({a, b}), stack(std::vector{a, b}, -1));
          },
          real("N C L"), real("N C L")),
      row(
          "split", "a.split(2, 1)", [](auto a) { return split(a, 2, 1); }, real("N C L")),
      row(
          "split by sizes", "a.split([1, 0, C + 1], 1)",
          [](auto a) {
            return split(a, {1, 0, a.size(1) - 1}, 1);
          },
          real("N C+2 L")),
      row(
          "chunk", "a.chunk(4, -1)", [](auto a) { return chunk(a, 4, -1); }, real("N C L")),
      row(
          "chunk with one piece used", "a.chunk(2, 1)[1]", [](auto a) { return chunk<2>(a, 1)[1]; }, real("N 2C L")),
      row(
          "unbind", "a.unbind(1)", [](auto a) { return unbind(a, 1); }, real("N k L")),
      row(
          "sum", "(a.sum(), a.sum(1), a.sum((0, 2)), a.sum((2, 3), True), a.sum((0, -1)))",
          [](auto a) {
            return std::tuple(sum(a), sum(a, 1), sum(a, {0, 2}), sum(a, {2, 3}, true), sum(a, {0, -1}));
          },
          real("N C H W", -1, 2) /* off centre, or the total would be mostly cancellation */),
      row(
          "sum of integers", "(a.sum(1), b.sum(), b.sum(0))",
          [](auto a, auto b) { return std::tuple(sum(a, 1), sum(b), sum(b, 0)); }, indices("N C L", "100", -100),
          mask("N L")),
      row(
          "mean", "(a.mean(), a.mean(0), a.mean((2, 3)), a.mean(1, True))",
          [](auto a) {
            return std::tuple(mean(a), mean(a, 0), mean(a, {2, 3}), mean(a, 1, true));
          },
          real("N C H W")),
      row(
          "sum_to_size", "a.sum_to_size(C, 1)",
          [](auto a) {
            return sum_to_size(a, {a.size(1), 1});
          },
          real("N C L")),
  };
  check_table("shape", rows);
}

}  // namespace weft::table
