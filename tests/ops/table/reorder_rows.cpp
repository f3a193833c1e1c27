#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/pad.hpp"
#include "weft/ops/reorder.hpp"
#include "weft/ops/triangle.hpp"

namespace weft::table {

TEST_CASE("flips, repeats, padding and triangles agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "flip", "(a.flip(1), a.flip(0, -1))",
          [](auto a) {
            return std::tuple(flip(a, 1), flip(a, {0, -1}));
          },
          real("N C H W")),
      row(
          "roll", "(a.roll(2, 1), a.roll((-1, 7), (0, 2)), a.roll(-4))",
          [](auto a) {
            return std::tuple(roll(a, 2, 1), roll(a, {-1, 7}, {0, 2}), roll(a, -4));
          },
          real("N C L")),
      row(
          "repeat", "(a.repeat(2, 1, 3), a.repeat(1, 1, 1, 1), a.repeat(2, 1, 0, 1), a.repeat_interleave(2, 1))",
          [](auto a) {
            return std::tuple(repeat(a, {2, 1, 3}), repeat(a, {1, 1, 1, 1}), repeat(a, {2, 1, 0, 1}),
                              repeat_interleave(a, 2, 1));
          },
          real("N C L")),
      row(
          "pad", "(F.pad(a, (1, 2)), F.pad(a, (-1, 2, 3, -1, 0, 1), value=1.5))",
          [](auto a) {
            return std::tuple(pad(a, {1, 2}), pad(a, {-1, 2, 3, -1, 0, 1}, {.value = 1.5}));
          },
          real("N C h w")),
      row(
          "pad by repeating", "[F.pad(a, (2, 1, 0, 2), mode) for mode in ('reflect', 'replicate', 'circular')]",
          [](auto a) {
            return std::tuple(pad(a, {2, 1, 0, 2}, {PadMode::reflect}), pad(a, {2, 1, 0, 2}, {PadMode::replicate}),
                              pad(a, {2, 1, 0, 2}, {PadMode::circular}));
          },
          real("N C H+3 W+3")),
      row(
          "tril", "(a.tril(), a.tril(-1), a.triu(), a.triu(2), a.triu(-100))",
          [](auto a) { return std::tuple(tril(a), tril(a, -1), triu(a), triu(a, 2), triu(a, -100)); }, real("N C L")),
      row(
          "tril of a mask", "a.tril()", [](auto a) { return tril(a); }, mask("N L")),
      row(
          "diag", "(a.diag(), a.trace(), b.diag())",
          [](auto a, auto b) { return std::tuple(diag(a), trace(a), diag(b)); }, real("N L"), real("L")),
  };
  check_table("reorder", rows);
}

}  // namespace weft::table
