#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/activations.hpp"

namespace weft::table {

TEST_CASE("activations agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "relu", "F.relu(a)", [](auto a) { return relu(a); }, real("N C L", -5, 5)),
      row(
          "leaky_relu", "F.leaky_relu(a)", [](auto a) { return leaky_relu(a); }, real("N C L", -5, 5)),
      row(
          "elu", "F.elu(a)", [](auto a) { return elu(a); }, real("N C L", -5, 5)),
      row(
          "selu", "F.selu(a)", [](auto a) { return selu(a); }, real("N C L", -5, 5)),
      row(
          "silu", "F.silu(a)", [](auto a) { return silu(a); }, real("N C L", -5, 5)),
      row(
          "gelu", "F.gelu(a)", [](auto a) { return gelu(a); }, real("N C L", -5, 5)),
      row(
          "softplus", "F.softplus(a)", [](auto a) { return softplus(a); }, real("N C L", -5, 5)),
      row(
          "logsigmoid", "F.logsigmoid(a)", [](auto a) { return logsigmoid(a); }, real("N C L", -5, 5)),
      row(
          "mish", "F.mish(a)", [](auto a) { return mish(a); }, real("N C L", -5, 5)),
      row(
          "hardtanh", "F.hardtanh(a)", [](auto a) { return hardtanh(a); }, real("N C L", -5, 5)),
      row(
          "hardswish", "F.hardswish(a)", [](auto a) { return hardswish(a); }, real("N C L", -5, 5)),
      row(
          "hardsigmoid", "F.relu6(a + 3) / 6", [](auto a) { return hardsigmoid(a); }, real("N C L", -5, 5)),
      row(
          "gelu tanh", "F.gelu(a, approximate='tanh')", [](auto a) { return gelu(a, GeluForm::tanh); },
          real("N C L", -5, 5)),
      row(
          "activation options", "(F.leaky_relu(a, 0.25), F.elu(a, 0.5), F.softplus(a, 2, 7), F.relu6(a * 2))",
          [](auto a) { return std::tuple(leaky_relu(a, 0.25), elu(a, 0.5), softplus(a, 2, 7), relu6(a * 2)); },
          real("N C L", -5, 5)),
      row(
          "activation kinks",
          "(F.relu(a), F.leaky_relu(a), F.elu(a), F.hardtanh(a), F.relu6(a), F.hardswish(a), F.logsigmoid(a))",
          [](auto a) {
            return std::tuple(relu(a), leaky_relu(a), elu(a), hardtanh(a), relu6(a), hardswish(a), logsigmoid(a));
          },
          whole("N L")),
      row(
          "activation tails", "(F.silu(a), F.gelu(a), F.softplus(a), F.logsigmoid(a), F.mish(a), F.elu(a))",
          [](auto a) { return std::tuple(silu(a), gelu(a), softplus(a), logsigmoid(a), mish(a), elu(a)); },
          whole("N L", -200, 200)),
      row(
          "activation special", "(F.relu(a), F.leaky_relu(a), F.elu(a), F.softplus(a), F.hardtanh(a))",
          [](auto a) { return std::tuple(relu(a), leaky_relu(a), elu(a), softplus(a), hardtanh(a)); }, special("N L")),
      row(
          "prelu", "F.prelu(a, b)", [](auto a, auto b) { return prelu(a, b); }, real("N k L"), real("k")),
      row(
          "glu", "F.glu(a, 1)", [](auto a) { return glu(a, 1); }, real("N 2C L")),
  };
  check_table("activation", rows);
}

}  // namespace weft::table
