#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/attention.hpp"

namespace weft::table {

TEST_CASE("attention agrees with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "attention", "F.scaled_dot_product_attention(a, b, c)",
          [](auto a, auto b, auto c) { return scaled_dot_product_attention(a, b, c); }, real("N 2 L e"),
          real("N 2 S e"), real("N 2 S V")),
      row(
          "causal attention", "F.scaled_dot_product_attention(a, b, c, is_causal=True, scale=0.3)",
          [](auto a, auto b, auto c) {
            return scaled_dot_product_attention(a, b, c, {.is_causal = true, .scale = 0.3});
          },
          real("L E"), real("S E"), real("S 3")),
      row(
          "attention that broadcasts", "F.scaled_dot_product_attention(a, b, c)",
          [](auto a, auto b, auto c) { return scaled_dot_product_attention(a, b, c); }, real("n h l 3"),
          real("n 1 s 3"), real("s 2")),
      row(
          "attention with rows masked out", "F.scaled_dot_product_attention(a, b, c, d)",
          [](auto a, auto b, auto c, auto d) { return scaled_dot_product_attention(a, b, c, d); }, real("N 2 L 3"),
          real("N 2 S 3"), real("N 2 S 3"), mask("N 2 L S", 0.3)),
      row(
          "attention with a bias", "F.scaled_dot_product_attention(a, b, b, c)",
          [](auto a, auto b, auto c) { return scaled_dot_product_attention(a, b, b, c); }, real("n h l 3"),
          real("n h s 3"), real("h l s")),
      row(
          "attention with a bias on one axis",
          "(F.scaled_dot_product_attention(a, a, a, b), F.scaled_dot_product_attention(a, a, a, c))",
          [](auto a, auto b, auto c) {
            return std::tuple(scaled_dot_product_attention(a, a, a, b), scaled_dot_product_attention(a, a, a, c));
          },
          real("n h l 3"), real("n 1 1 l"), constant("l 1")),
      row(
          "attention over several blocks",
          "(F.scaled_dot_product_attention(a, b, b, is_causal=True), F.scaled_dot_product_attention(b, a, a, "
          "is_causal=True), F.scaled_dot_product_attention(a, b, b, c))",
          [](auto a, auto b, auto c) {
            return std::tuple(scaled_dot_product_attention(a, b, b, {.is_causal = true}),
                              scaled_dot_product_attention(b, a, a, {.is_causal = true}),
                              scaled_dot_product_attention(a, b, b, c));
          },
          whole("1 70 3"), whole("1 260 3"), whole("1 260")),
      row(
          "masks over several blocks",
          "(F.scaled_dot_product_attention(a, a, a, b), F.scaled_dot_product_attention(a, a, a, c & torch.ones(150, "
          "150).tril().bool()))",
          [](auto a, auto b, auto c) {
            return std::tuple(scaled_dot_product_attention(a, a, a, b),
                              scaled_dot_product_attention(a, a, a, c, {.is_causal = true}));
          },
          whole("2 150 3"), mask("150 150", 0.01), mask("2 1 150", 0.2)),
  };
  check_table("attention", rows);
}

}  // namespace weft::table
