#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/math.hpp"

namespace weft::table {

TEST_CASE("maths functions agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "exp", "torch.exp(a)", [](auto a) { return exp(a); }, real("N C L")),
      row(
          "expm1", "torch.expm1(a)", [](auto a) { return expm1(a); }, real("N C L")),
      row(
          "sinh", "torch.sinh(a)", [](auto a) { return sinh(a); }, real("N C L")),
      row(
          "cosh", "torch.cosh(a)", [](auto a) { return cosh(a); }, real("N C L")),
      row(
          "tanh", "torch.tanh(a)", [](auto a) { return tanh(a); }, real("N C L")),
      row(
          "sigmoid", "torch.sigmoid(a)", [](auto a) { return sigmoid(a); }, real("N C L")),
      row(
          "erf", "torch.erf(a)", [](auto a) { return erf(a); }, real("N C L")),
      row(
          "erfc", "torch.erfc(a)", [](auto a) { return erfc(a); }, real("N C L")),
      row(
          "sin", "torch.sin(a)", [](auto a) { return sin(a); }, real("N C L")),
      row(
          "cos", "torch.cos(a)", [](auto a) { return cos(a); }, real("N C L")),
      row(
          "atan", "torch.atan(a)", [](auto a) { return atan(a); }, real("N C L")),
      row(
          "square", "torch.square(a)", [](auto a) { return square(a); }, real("N C L")),
      row(
          "abs", "torch.abs(a)", [](auto a) { return abs(a); }, real("N C L")),
      row(
          "log", "torch.log(a)", [](auto a) { return log(a); }, positive("N C L")),
      row(
          "log1p", "torch.log1p(a)", [](auto a) { return log1p(a); }, positive("N C L")),
      row(
          "log2", "torch.log2(a)", [](auto a) { return log2(a); }, positive("N C L")),
      row(
          "log10", "torch.log10(a)", [](auto a) { return log10(a); }, positive("N C L")),
      row(
          "sqrt", "torch.sqrt(a)", [](auto a) { return sqrt(a); }, positive("N C L")),
      row(
          "rsqrt", "torch.rsqrt(a)", [](auto a) { return rsqrt(a); }, positive("N C L")),
      row(
          "reciprocal", "torch.reciprocal(a)", [](auto a) { return reciprocal(a); }, positive("N C L")),
      row(
          "tan", "torch.tan(a)", [](auto a) { return tan(a); }, real("N C L", -0.9, 0.9)),
      row(
          "asin", "torch.asin(a)", [](auto a) { return asin(a); }, real("N C L", -0.9, 0.9)),
      row(
          "acos", "torch.acos(a)", [](auto a) { return acos(a); }, real("N C L", -0.9, 0.9)),
      row(
          "rounding", "(torch.floor(a), torch.ceil(a), torch.round(a), torch.trunc(a), torch.sign(a))",
          [](auto a) { return std::tuple(floor(a), ceil(a), round(a), trunc(a), sign(a)); }, real("N C L")),
      row(
          "kinks", "(a.abs(), a.sign(), (a / 2).round(), a ** 0, a ** 1, a ** 2)",
          [](auto a) { return std::tuple(abs(a), sign(a), round(a / 2), pow(a, 0), pow(a, 1), pow(a, 2)); },
          whole("N L")),
      row(
          "special",
          "(torch.exp(a), torch.log(a), torch.log1p(a), torch.sqrt(a), torch.rsqrt(a), torch.tanh(a), "
          "torch.sigmoid(a), torch.erf(a), torch.sin(a), torch.abs(a), torch.sign(a), torch.floor(a))",
          [](auto a) {
            return std::tuple(exp(a), log(a), log1p(a), sqrt(a), rsqrt(a), tanh(a), sigmoid(a), erf(a), sin(a), abs(a),
                              sign(a), floor(a));
          },
          special("N L")),
      row(
          "atan2", "a.atan2(b)", [](auto a, auto b) { return atan2(a, b); }, real("N C L"), positive("L")),
      row(
          "pow", "(a ** b, 2 ** b)", [](auto a, auto b) { return std::tuple(pow(a, b), pow(2, b)); }, positive("N C L"),
          real("L")),
      row(
          "pow of whole numbers", "a ** b", [](auto a, auto b) { return pow(a, b); }, whole("N L", 0, 3),
          whole("N L", 1, 3)),
      row(
          "pow to a number", "(a ** 3, a ** 0.5, a ** -0.5, a ** -2, a ** 1.7, a ** 6)",
          [](auto a) { return std::tuple(pow(a, 3), pow(a, 0.5), pow(a, -0.5), pow(a, -2), pow(a, 1.7), pow(a, 6)); },
          positive("N C L")),
  };
  check_table("math", rows);
}

}  // namespace weft::table
