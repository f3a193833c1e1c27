#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/arithmetic.hpp"
#include "weft/ops/compare.hpp"
#include "weft/ops/math.hpp"
#include "weft/ops/where.hpp"

namespace weft::table {

TEST_CASE("arithmetic, comparisons and choices agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "add", "a + b", [](auto a, auto b) { return a + b; }, real("N C H W"), real("N C H W")),
      row(
          "add broadcast", "a + b", [](auto a, auto b) { return a + b; }, real("N 1 H W"), real("C 1 W")),
      row(
          "sub", "a - b", [](auto a, auto b) { return a - b; }, real("N C L"), real("L")),
      row(
          "mul", "a * b", [](auto a, auto b) { return a * b; }, real("N C H W"), real("N C 1 1")),
      row(
          "mul by itself", "a * a * a", [](auto a) { return a * a * a; }, real("N C L")),
      row(
          "mul scalars", "a * b", [](auto a, auto b) { return a * b; }, real(""), real("")),
      row(
          "div", "a / b", [](auto a, auto b) { return a / b; }, real("N C L"), positive("C 1")),
      row(
          "numbers", "(2 - a) * 3 + 0.5 * -a - 1 + (4 + a) / 3",
          [](auto a) { return (2 - a) * 3 + 0.5 * -a - 1 + (4 + a) / 3; }, real("N C L")),
      row(
          "number over", "2 / a", [](auto a) { return 2 / a; }, positive("N C L")),
      row(
          "arithmetic special", "(a + b, a * b, a / b, -a, a * 2)",
          [](auto a, auto b) { return std::tuple(a + b, a * b, a / b, -a, a * 2); }, special("N L"), special("N L")),
      row(
          "compare", "(a == b, a != b, a < b, a <= b, a > b, a >= b, a > 0, 1 >= a)",
          [](auto a, auto b) { return std::tuple(a == b, a != b, (a < b), a <= b, (a > b), a >= b, a > 0, 1 >= a); },
          whole("N C L"), whole("C L")),
      row(
          "compare special", "(a == b, a != b, a < b, a >= b, a.isnan(), a.isinf(), a.isfinite())",
          [](auto a, auto b) { return std::tuple(a == b, a != b, (a < b), a >= b, isnan(a), isinf(a), isfinite(a)); },
          special("N L"), special("N L")),
      row(
          "logic", "(a & b, a | b, a ^ b, ~a, a < b, a == b)",
          [](auto a, auto b) { return std::tuple(a & b, a | b, a ^ b, ~a, (a < b), a == b); }, mask("N C L"),
          mask("C L")),
      row(
          "logical", "(torch.logical_and(a, b), torch.logical_or(a, b), torch.logical_xor(a, b), torch.logical_not(a))",
          [](auto a, auto b) {
            return std::tuple(logical_and(a, b), logical_or(a, b), logical_xor(a, b), logical_not(a));
          },
          whole("N L"), mask("L")),
      row(
          "integers", "(a + b, a * b - 3, -a, a.abs(), a ** 3, a & b, a.maximum(b))",
          [](auto a, auto b) { return std::tuple(a + b, a * b - 3, -a, abs(a), pow(a, 3), a & b, maximum(a, b)); },
          indices("N C L", "9", -9), indices("L", "9", -9)),
      row(
          "integer division", "(a // (2 * b + 1), a % (2 * b + 1), a.fmod(2 * b + 1))",
          [](auto a, auto b) {
            return std::tuple(floor_divide(a, 2 * b + 1), remainder(a, 2 * b + 1), fmod(a, 2 * b + 1));
          },
          indices("N L", "30", -30), indices("L", "4", -4)),
      row(
          "remainder", "(a % b, a.fmod(-b), (a // b).detach())",
          [](auto a, auto b) { return std::tuple(remainder(a, b), fmod(a, -b), floor_divide(a, b)); }, real("N L"),
          positive("L")),
      row(
          "where", "torch.where(a, b, c)", [](auto a, auto b, auto c) { return where(a, b, c); }, mask("N 1 L"),
          real("N C L"), real("C 1")),
      row(
          "where numbers", "torch.where(a, b, 2.0) * torch.where(a, -1.0, b)",
          [](auto a, auto b) { return where(a, b, 2.0) * where(a, -1, b); }, mask("N C L"), real("N C L")),
      row(
          "masked_fill", "a.masked_fill(b, -3)", [](auto a, auto b) { return masked_fill(a, b, -3); }, real("N C L"),
          mask("N 1 L")),
      row(
          "maximum", "(a.maximum(b), a.minimum(b))",
          [](auto a, auto b) { return std::tuple(maximum(a, b), minimum(a, b)); }, real("N C L"), real("C L")),
      row(
          "maximum ties", "(a.maximum(b), a.minimum(b))",
          [](auto a, auto b) { return std::tuple(maximum(a, b), minimum(a, b)); }, whole("N L"), whole("N L")),
      row(
          "maximum special", "(a.maximum(b), a.minimum(b), a.clamp(-1, 2), a.clamp_min(b))",
          [](auto a, auto b) { return std::tuple(maximum(a, b), minimum(a, b), clamp(a, -1, 2), clamp_min(a, b)); },
          special("N L"), special("N L")),
      row(
          "clamp", "(a.clamp(-1, 0.5), a.clamp(b, c), a.clamp_min(b), a.clamp_max(1))",
          [](auto a, auto b, auto c) {
            return std::tuple(clamp(a, -1, 0.5), clamp(a, b, c), clamp_min(a, b), clamp_max(a, 1));
          },
          real("N C L"), real("L"), real("C 1")),
      row(
          "clamp ties", "(a.clamp(-1, 2), a.clamp_min(0), a.clamp_max(1))",
          [](auto a) { return std::tuple(clamp(a, -1, 2), clamp_min(a, 0), clamp_max(a, 1)); }, whole("N L")),
      row(
          "lerp", "(a.lerp(b, c), a.lerp(b, 0.3))",
          [](auto a, auto b, auto c) { return std::tuple(lerp(a, b, c), lerp(a, b, 0.3)); }, real("N C L"), real("C L"),
          real("N 1 1")),
      row(
          "cast", "(a.long(), a.bool(), (a > 0).long())",
          [](auto a) { return std::tuple(cast<i64>(a), cast<bool>(a), cast<i64>(a > 0)); }, real("N C L", -9, 9)),
  };
  check_table("arithmetic", rows);
}

}  // namespace weft::table
