#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/batch_norm.hpp"
#include "weft/ops/group_norm.hpp"
#include "weft/ops/instance_norm.hpp"
#include "weft/ops/layer_norm.hpp"
#include "weft/ops/softmax.hpp"

namespace weft::table {

TEST_CASE("norms and softmax agree with PyTorch and finite differences", "[table]") {
  // Sets have a few elements at least: with two, the input's gradient is all cancellation.
  const std::vector<Row> rows = {
      row(
          "group_norm", "F.group_norm(a, 2, b, c)", [](auto a, auto b, auto c) { return group_norm(a, 2, b, c); },
          real("N 2c h+1 3"), real("2c"), real("2c")),
      row(
          "group_norm_rank_2", "F.group_norm(a, 1, eps=0.1)", [](auto a) { return group_norm(a, 1, 0.1); },
          real("N c+3")),
      row(
          "layer_norm", "F.layer_norm(a, b.shape, b, c)",
          [](auto a, auto b, auto c) { return layer_norm(a, b.shape(), b, c); }, real("N C l+4"), real("l+4"),
          real("l+4")),
      row(
          "layer_norm_two_axes", "F.layer_norm(a, a.shape[1:], eps=0.1)",
          [](auto a) {
            return layer_norm(a, {a.size(1), a.size(2)}, 0.1);
          },
          real("N c l+3")),
      row(
          "rms_norm", "F.rms_norm(a, b.shape, b)", [](auto a, auto b) { return rms_norm(a, b.shape(), b); },
          real("N C l+3"), real("l+3")),
      row(
          "batch_norm_training", "F.batch_norm(a, None, None, b, c, True)",
          [](auto a, auto b, auto c) { return batch_norm(a, {}, {}, b, c, {.training = true}); }, real("n c l+4"),
          real("c"), real("c")),
      row(
          "batch_norm_eval", "F.batch_norm(a, b, c, d, e)",
          [](auto a, auto b, auto c, auto d, auto e) { return batch_norm(a, b, c, d, e); }, real("n c l"),
          constant("c"), constant("c", 0.5, 2), real("c"), real("c")),
      row(
          "instance_norm", "F.instance_norm(a, weight=b, bias=c)",
          [](auto a, auto b, auto c) { return instance_norm(a, {}, {}, b, c); }, real("n c l+4"), real("c"), real("c")),
      row(
          "softmax", "a.softmax(-1)", [](auto a) { return softmax(a, -1); }, real("N C L")),
      row(
          "softmax_special", "a.softmax(1)", [](auto a) { return softmax(a, 1); }, special("N C L")),
      row(
          "log_softmax", "a.log_softmax(1)", [](auto a) { return log_softmax(a, 1); }, real("N C L")),
      row(
          "log_softmax_special", "a.log_softmax(0)", [](auto a) { return log_softmax(a, 0); }, special("N C L")),
  };
  check_table("norm", rows);
}

}  // namespace weft::table
