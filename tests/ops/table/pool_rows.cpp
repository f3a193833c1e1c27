#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/interpolate.hpp"
#include "weft/ops/pool.hpp"

namespace weft::table {

TEST_CASE("pools and interpolation agree with PyTorch and finite differences", "[table]") {
  using enum Interpolation;
  const std::vector<Row> rows = {
      row(
          "max_pool1d", "(F.max_pool1d(a, 2), *F.max_pool1d(a, 3, 2, 1, 2, True, True))",
          [](auto a) {
            return std::tuple_cat(
                std::tuple(max_pool1d(a, 2)),
                max_pool1d_with_indices(a, 3, {.stride = 2, .padding = 1, .dilation = 2, .ceil_mode = true}));
          },
          real("N C l+3")),
      row(
          "max_pool2d",
          "(F.max_pool2d(a, 2), F.max_pool2d(a, (3, 2), (2, 1), 1, (1, 2)), F.max_pool2d(a, 3, ceil_mode=True))",
          [](auto a) {
            return std::tuple(max_pool2d(a, 2),
                              max_pool2d(a, {3, 2}, {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}}),
                              max_pool2d(a, 3, {.ceil_mode = true}));
          },
          real("N C h+1 w+2")),
      row(
          "max_pool2d with ties", "F.max_pool2d(a, 3, 2, 1, return_indices=True)",
          [](auto a) { return max_pool2d_with_indices(a, 3, {.stride = 2, .padding = 1}); }, whole("N C h w")),
      row(
          "max_pool2d of special values", "F.max_pool2d(a, 2, 1, 1, return_indices=True)",
          [](auto a) { return max_pool2d_with_indices(a, 2, {.stride = 1, .padding = 1}); }, special("N C h w")),
      row(
          "max_pool3d", "F.max_pool3d(a, (2, 3, 2), (1, 2, 2), (1, 1, 0), ceil_mode=True, return_indices=True)",
          [](auto a) {
            return max_pool3d_with_indices(a, {2, 3, 2},
                                           {.stride = {1, 2, 2}, .padding = {1, 1, 0}, .ceil_mode = true});
          },
          real("N C d h w+1")),
      row(
          "avg_pool1d", "(F.avg_pool1d(a, 2), F.avg_pool1d(a, 4, 3, 2, True), F.avg_pool1d(a, 4, 3, 2, True, False))",
          [](auto a) {
            return std::tuple(
                avg_pool1d(a, 2), avg_pool1d(a, 4, {.stride = 3, .padding = 2, .ceil_mode = true}),
                avg_pool1d(a, 4, {.stride = 3, .padding = 2, .ceil_mode = true, .count_include_pad = false}));
          },
          real("N C l+1")),
      row(
          "avg_pool2d",
          "(F.avg_pool2d(a, 2, 3), F.avg_pool2d(a, (3, 2), (2, 1), 1, True), F.avg_pool2d(a, 3, 1, 1, False, False), "
          "F.avg_pool2d(a, 2, divisor_override=3))",
          [](auto a) {
            return std::tuple(avg_pool2d(a, 2, {.stride = 3}),
                              avg_pool2d(a, {3, 2}, {.stride = {2, 1}, .padding = 1, .ceil_mode = true}),
                              avg_pool2d(a, 3, {.stride = 1, .padding = 1, .count_include_pad = false}),
                              avg_pool2d(a, 2, {.divisor_override = 3}));
          },
          real("N C h+1 w+1")),
      row(
          "avg_pool3d", "F.avg_pool3d(a, (2, 3, 2), (1, 2, 2), (1, 1, 0), True)",
          [](auto a) {
            return avg_pool3d(a, {2, 3, 2}, {.stride = {1, 2, 2}, .padding = {1, 1, 0}, .ceil_mode = true});
          },
          real("N C d+1 h+2 w+1")),
      row(
          "adaptive pools in 1d", "(F.adaptive_avg_pool1d(a, 3), F.adaptive_max_pool1d(a, 3))",
          [](auto a) { return std::tuple(adaptive_avg_pool1d(a, 3), adaptive_max_pool1d(a, 3)); }, real("N C l")),
      row(
          "adaptive pools in 2d",
          "(F.adaptive_avg_pool2d(a, 1), F.adaptive_avg_pool2d(a, (3, 7)), *F.adaptive_max_pool2d(a, (3, 2), True))",
          [](auto a) {
            return std::tuple_cat(std::tuple(adaptive_avg_pool2d(a, 1), adaptive_avg_pool2d(a, {3, 7})),
                                  adaptive_max_pool2d_with_indices(a, {3, 2}));
          },
          real("N C h w")),
      row(
          "adaptive pools in 3d", "(F.adaptive_avg_pool3d(a, (3, 1, 2)), F.adaptive_max_pool3d(a, (1, 3, 2)))",
          [](auto a) {
            return std::tuple(adaptive_avg_pool3d(a, {3, 1, 2}), adaptive_max_pool3d(a, {1, 3, 2}));
          },
          real("N C d h w")),
      row(
          "pools without a batch", "(F.avg_pool2d(a, 2, 1), *F.max_pool2d(a, 2, 1, return_indices=True))",
          [](auto a) {
            return std::tuple_cat(std::tuple(avg_pool2d(a, 2, {.stride = 1})),
                                  max_pool2d_with_indices(a, 2, {.stride = 1}));
          },
          real("C h+1 w+1")),
      row(
          "pools of long lines and many channels",
          "(F.avg_pool1d(a, 3, 2), F.max_pool1d(a, 3, 2), F.avg_pool1d(b, 2, 1), F.interpolate(b, scale_factor=2))",
          [](auto a, auto b) {
            return std::tuple(avg_pool1d(a, 3, {.stride = 2}), max_pool1d(a, 3, {.stride = 2}),
                              avg_pool1d(b, 2, {.stride = 1}), interpolate(b, {.scale_factor = 2}));
          },
          whole("1 2 1100", -50, 50), whole("1 339 3")),
      row(
          "nearest",
          "(F.interpolate(a, scale_factor=2), F.interpolate(a, (3, 7)), F.interpolate(a, scale_factor=(3.0, 0.75)))",
          [](auto a) {
            return std::tuple(interpolate(a, {.scale_factor = 2}), interpolate(a, {.size = {3, 7}}),
                              interpolate(a, {.scale_factor = {3, 0.75}}));
          },
          real("N C h w+1")),
      row(
          "nearest in 1d and 3d", "(F.interpolate(a, 3), F.interpolate(a[..., 0, 0], scale_factor=2))",
          [](auto a) {
            return std::tuple(interpolate(a, {.size = 3}),
                              interpolate(select(select(a, -1, 0), -1, 0), {.scale_factor = 2}));
          },
          real("N C d h w")),
      row(
          "nearest_exact and area",
          "(F.interpolate(a, (4, 8), mode='nearest-exact'), F.interpolate(a, (3, 7), mode='area'))",
          [](auto a) {
            return std::tuple(interpolate(a, {.size = {4, 8}, .mode = nearest_exact}),
                              interpolate(a, {.size = {3, 7}, .mode = area}));
          },
          real("N C h w")),
      row(
          "linear interpolation",
          "(F.interpolate(a, scale_factor=2.3, mode='linear'), F.interpolate(a, 6, mode='linear', align_corners=True))",
          [](auto a) {
            return std::tuple(interpolate(a, {.scale_factor = 2.3, .mode = linear}),
                              interpolate(a, {.size = 6, .mode = linear, .align_corners = true}));
          },
          real("N C l")),
      row(
          "bilinear",
          "(F.interpolate(a, (3, 7), mode='bilinear'), F.interpolate(a, scale_factor=2, mode='bilinear', "
          "align_corners=True), F.interpolate(a, 1, mode='bilinear', align_corners=True))",
          [](auto a) {
            return std::tuple(interpolate(a, {.size = {3, 7}, .mode = bilinear}),
                              interpolate(a, {.scale_factor = 2, .mode = bilinear, .align_corners = true}),
                              interpolate(a, {.size = 1, .mode = bilinear, .align_corners = true}));
          },
          real("N C h w")),
      row(
          "trilinear", "F.interpolate(a, (5, 2, 3), mode='trilinear')",
          [](auto a) {
            return interpolate(a, {.size = {5, 2, 3}, .mode = trilinear});
          },
          real("N C d h w")),
      row(
          "bicubic",
          "(F.interpolate(a, (3, 7), mode='bicubic'), F.interpolate(a, scale_factor=2, mode='bicubic', "
          "align_corners=True))",
          [](auto a) {
            return std::tuple(interpolate(a, {.size = {3, 7}, .mode = bicubic}),
                              interpolate(a, {.scale_factor = 2, .mode = bicubic, .align_corners = true}));
          },
          real("N C h w")),
  };
  check_table("pool", rows);
}

}  // namespace weft::table
