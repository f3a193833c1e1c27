#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/conv.hpp"
#include "weft/ops/einsum.hpp"
#include "weft/ops/linear.hpp"
#include "weft/ops/matmul.hpp"

namespace weft::table {

// clang-format off
TEST_CASE("matrix products agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row("mm", "a.mm(b)", [](auto a, auto b) { return mm(a, b); }, real("M K"), real("K N")),
      row("mv", "a.mv(b)", [](auto a, auto b) { return mv(a, b); }, real("M K"), real("K")),
      row("bmm", "a.bmm(b)", [](auto a, auto b) { return bmm(a, b); }, real("B M K"), real("B K N")),
      row("dot", "a.dot(b)", [](auto a, auto b) { return dot(a, b); }, positive("K"), positive("K")),
      row("outer", "a.outer(b)", [](auto a, auto b) { return outer(a, b); }, real("M"), real("N")),
      row("matmul_broadcast", "a @ b", [](auto a, auto b) { return matmul(a, b); }, real("B 1 M K"), real("H K N")),
      row("matmul_folded", "a @ b", [](auto a, auto b) { return matmul(a, b); }, real("B M K"), real("K N")),
      row("matmul_row", "a @ b", [](auto a, auto b) { return matmul(a, b); }, real("K"), real("B K N")),
      row("linear", "F.linear(a, b, c)", [](auto a, auto b, auto c) { return linear(a, b, c); },
          real("B L K"), real("N K"), real("N")),
      row("linear_one_bias", "F.linear(a, b, c)", [](auto a, auto b, auto c) { return linear(a, b, c); },
          real("B K"), real("N K"), real("1")),
      row("linear_vector", "F.linear(a, b)", [](auto a, auto b) { return linear(a, b); }, real("B L K"), real("K")),
      row("einsum_heads", "torch.einsum('bihd,bjhd->bhij', a, b)",
          [](auto a, auto b) { return einsum("bihd,bjhd->bhij", a, b); }, real("B I 2 D"), real("B J 2 D")),
      row("einsum_implicit", "torch.einsum('...ji,jk,k...', a, b, c)",
          [](auto a, auto b, auto c) { return einsum("...ji,jk,k...", a, b, c); },
          real("B J I"), real("J K"), real("K 2 1")),
      row("einsum_diagonal", "torch.einsum('ijik->ki', a)", [](auto a) { return einsum("ijik->ki", a); },
          real("I J I K")),
  };
  check_table("product", rows);
}

TEST_CASE("convolutions agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row("conv1d", "F.conv1d(a, b, c, stride=2, padding=3, dilation=3)",
          [](auto a, auto b, auto c) { return conv1d(a, b, c, {.stride = 2, .padding = 3, .dilation = 3}); },
          real("N i l"), real("o i 3"), real("o")),
      row("conv2d", "F.conv2d(a, b, c, padding=1)",
          [](auto a, auto b, auto c) { return conv2d(a, b, c, {.padding = 1}); },
          real("N i h w"), real("o i 3 3"), real("o")),
      row("conv2d_grouped", "F.conv2d(a, b, None, (2, 1), (1, 2), (1, 2), 2)",
          [](auto a, auto b) {
            return conv2d(a, b, {.stride = {2, 1}, .padding = {1, 2}, .dilation = {1, 2}, .groups = 2});
          },
          real("2 2i h w"), real("2o i 3 2")),
      row("conv2d_depthwise", "F.conv2d(a, b, c, padding=1, groups=g)",
          [](auto a, auto b, auto c) { return conv2d(a, b, c, {.padding = 1, .groups = a.size(1)}); },
          real("N g h w"), real("g 1 3 3"), real("g")),
      row("conv2d_unbatched", "F.conv2d(a, b)", [](auto a, auto b) { return conv2d(a, b); },
          real("i h w"), real("o i 1 1")),
      row("conv2d_same", "[F.conv2d(a, b, padding='same', dilation=step) for step in (1, (3, 2))]",
          [](auto a, auto b) {
            return std::tuple(conv2d(a, b, {.padding = same_padding}),
                              conv2d(a, b, {.padding = same_padding, .dilation = {3, 2}}));
          },
          real("N i h w"), real("o i 4 2")),
      row("conv2d_same_depthwise", "F.conv2d(a, b, padding='same', groups=g)",
          [](auto a, auto b) { return conv2d(a, b, {.padding = same_padding, .groups = a.size(1)}); },
          real("N g h w"), real("g 1 2 3")),
      row("conv3d", "F.conv3d(a, b, c, (1, 2, 1), (1, 0, 0))",
          [](auto a, auto b, auto c) { return conv3d(a, b, c, {.stride = {1, 2, 1}, .padding = {1, 0, 0}}); },
          real("1 i d h+1 3"), real("o i 3 2 2"), real("o")),
      row("conv_transpose1d", "F.conv_transpose1d(a, b, c, 2, 1, 2, 1, 3)",
          [](auto a, auto b, auto c) {
            return conv_transpose1d(a, b, c, {.stride = 2, .padding = 1, .output_padding = 2, .dilation = 3});
          },
          real("N i l"), real("i o 2"), real("o")),
      row("conv_transpose2d", "F.conv_transpose2d(a, b, c, (2, 3), (1, 0), (0, 1), 2)",
          [](auto a, auto b, auto c) {
            return conv_transpose2d(a, b, c,
                                    {.stride = {2, 3}, .padding = {1, 0}, .output_padding = {0, 1}, .groups = 2});
          },
          real("1 2i h w"), real("2i o 4 2"), real("2o")),
      row("conv_transpose3d", "F.conv_transpose3d(a, b, stride=2)",
          [](auto a, auto b) { return conv_transpose3d(a, b, {.stride = 2}); }, real("N i d 2 w"), real("i o 2 1 3")),
  };
  check_table("conv", rows);
}
// clang-format on

}  // namespace weft::table
