#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/binary_cross_entropy.hpp"
#include "weft/ops/cross_entropy.hpp"
#include "weft/ops/loss.hpp"

namespace weft::table {

/// The options that take a weight of type W, which may be a wrapper.
template <template <Element, LayoutPolicy> class Options, class W, class Layout = typename W::layout_type>
using Weighted = Options<typename W::value_type, std::conditional_t<WrapperLayout<Layout>, Layout, strided>>;

TEST_CASE("losses agree with PyTorch and finite differences", "[table]") {
  using enum Reduction;
  const std::vector<Row> rows = {
      row(
          "mse_loss", "[F.mse_loss(a, b, reduction=r) for r in ('mean', 'none', 'sum')]",
          [](auto a, auto b) { return std::tuple(mse_loss(a, b), mse_loss(a, b, {none}), mse_loss(a, b, {sum})); },
          real("N C L"), real("N C L")),
      row(
          "l1_loss", "F.l1_loss(a, b)", [](auto a, auto b) { return l1_loss(a, b); }, real("N C L"), real("N C L")),
      row(
          "huber_loss", "(F.huber_loss(a, b), F.huber_loss(a, b, 'none', 1.5))",
          [](auto a, auto b) {
            return std::tuple(huber_loss(a, b), huber_loss(a, b, {.reduction = none, .delta = 1.5}));
          },
          real("N C L"), real("N C L")),
      row(
          "smooth_l1_loss", "(F.smooth_l1_loss(a, b), F.smooth_l1_loss(a, b, reduction='none', beta=1.5))",
          [](auto a, auto b) {
            return std::tuple(smooth_l1_loss(a, b), smooth_l1_loss(a, b, {.reduction = none, .beta = 1.5}));
          },
          real("N C L"), real("N C L")),
      row(
          "distances at their kinks",
          "(F.l1_loss(a, b), F.huber_loss(a, b, delta=2.0), F.smooth_l1_loss(a, b, beta=0.0))",
          [](auto a, auto b) {
            return std::tuple(l1_loss(a, b), huber_loss(a, b, {.delta = 2}), smooth_l1_loss(a, b, {.beta = 0}));
          },
          whole("N L"), whole("N L")),
      row(
          "kl_div", "(F.kl_div(a, b, reduction='batchmean'), F.kl_div(a, b, reduction='none', log_target=True))",
          [](auto a, auto b) {
            return std::tuple(kl_div(a, b, {batchmean}), kl_div(a, b, {.reduction = none, .log_target = true}));
          },
          real("N C L", -3, 0), real("N C L", 0.125, 1)),
      row(
          "kl_div where the target is 0", "F.kl_div(a, b.double(), reduction='none')",
          [](auto a, auto b) { return kl_div(a, cast<typename decltype(a)::value_type>(b), {none}); }, real("N C"),
          mask("N C")),
      row(
          "nll_loss", "[F.nll_loss(a, b, reduction=r) for r in ('mean', 'none', 'sum')]",
          [](auto a, auto b) {
            return std::tuple(nll_loss(a, b), nll_loss(a, b, {.reduction = none}), nll_loss(a, b, {.reduction = sum}));
          },
          real("N c", -3, 0), indices("N", "c")),
      row(
          "nll_loss with weights", "F.nll_loss(a, b, c, ignore_index=-1)",
          [](auto a, auto b, auto c) {
            using Options = Weighted<NllLossOptions, decltype(c)>;
            return nll_loss(a, b, Options{.weight = c, .ignore_index = -1});
          },
          real("N k H W+5", -3, 0), indices("N H W+5", "k", -1), constant("k", 0.5, 2)),
      row(
          "cross_entropy", "(F.cross_entropy(a, b), F.cross_entropy(a, b, ignore_index=1, reduction='none'))",
          [](auto a, auto b) {
            return std::tuple(cross_entropy(a, b), cross_entropy(a, b, {.ignore_index = 1, .reduction = none}));
          },
          real("N k L"), indices("N L", "k")),
      row(
          "cross_entropy of many classes",
          "(F.cross_entropy(a, b, ignore_index=1), F.cross_entropy(a[..., 0], b[:, 0], c, reduction='none'))",
          [](auto a, auto b, auto c) {
            using Options = Weighted<CrossEntropyOptions, decltype(c)>;
            return std::tuple(cross_entropy(a, b, {.ignore_index = 1}),
                              cross_entropy(select(a, 2, 0), select(b, 1, 0), Options{.weight = c, .reduction = none}));
          },
          real("N k+255 2", -5, 5), indices("N 2", "k+255"), constant("k+255", 0.5, 2)),
      row(
          "cross_entropy of one sample", "F.cross_entropy(a, b, c, label_smoothing=0.2)",
          [](auto a, auto b, auto c) {
            using Options = Weighted<CrossEntropyOptions, decltype(c)>;
            return cross_entropy(a, b, Options{.weight = c, .label_smoothing = 0.2});
          },
          real("k"), indices("", "k"), constant("k", 0.5, 2)),
      row(
          "cross_entropy with smoothing",
          "(F.cross_entropy(a, b, c, ignore_index=-1, label_smoothing=0.2), F.cross_entropy(a, b, ignore_index=-1, "
          "label_smoothing=0.1), F.cross_entropy(a, b, c, ignore_index=-1, reduction='none', label_smoothing=1.0))",
          [](auto a, auto b, auto c) {
            using Options = Weighted<CrossEntropyOptions, decltype(c)>;
            return std::tuple(
                cross_entropy(a, b, Options{.weight = c, .ignore_index = -1, .label_smoothing = 0.2}),
                cross_entropy(a, b, {.ignore_index = -1, .label_smoothing = 0.1}),
                cross_entropy(a, b, Options{.weight = c, .ignore_index = -1, .reduction = none, .label_smoothing = 1}));
          },
          real("N k H 2 W+3"), indices("N H 2 W+3", "k", -1), constant("k", 0.5, 2)),
      row(
          "cross_entropy of probabilities",
          "(F.cross_entropy(a, b), F.cross_entropy(a, b, c, reduction='none', label_smoothing=0.2), F.cross_entropy(a, "
          "b, c))",
          [](auto a, auto b, auto c) {
            using Options = Weighted<CrossEntropyOptions, decltype(c)>;
            return std::tuple(cross_entropy(a, b),
                              cross_entropy(a, b, Options{.weight = c, .reduction = none, .label_smoothing = 0.2}),
                              cross_entropy(a, b, Options{.weight = c}));
          },
          real("N k L"), real("N k L", 0, 1), positive("k")),
      row(
          "binary_cross_entropy", "(F.binary_cross_entropy(a, b), F.binary_cross_entropy(a, b, c, reduction='none'))",
          [](auto a, auto b, auto c) {
            using Options = Weighted<BinaryCrossEntropyOptions, decltype(c)>;
            return std::tuple(binary_cross_entropy(a, b),
                              binary_cross_entropy(a, b, Options{.weight = c, .reduction = none}));
          },
          real("N C L", 0.0625, 0.9375), real("N C L", 0.0625, 0.9375), constant("C 1")),
      row(
          "binary_cross_entropy_with_logits",
          "(F.binary_cross_entropy_with_logits(a, b), F.binary_cross_entropy_with_logits(a, b, c, reduction='none', "
          "pos_weight=d))",
          [](auto a, auto b, auto c, auto d) {
            using Options = Weighted<BinaryCrossEntropyWithLogitsOptions, decltype(c)>;
            return std::tuple(
                binary_cross_entropy_with_logits(a, b),
                binary_cross_entropy_with_logits(a, b, Options{.weight = c, .reduction = none, .pos_weight = d}));
          },
          real("N C L", -9, 9), real("N C L", 0, 1), constant("L"), constant("C 1", 0.5, 3)),
      row(
          "pos_weight's own gradient", "-(c * b * F.logsigmoid(a) + (1 - b) * F.logsigmoid(-a))",
          [](auto a, auto b, auto c) {
            using Options = Weighted<BinaryCrossEntropyWithLogitsOptions, decltype(c)>;
            return binary_cross_entropy_with_logits(a, b, Options{.reduction = none, .pos_weight = c});
          },
          real("N C", -900, 900), real("N C", 0, 1), positive("C")),
  };
  check_table("loss", rows);
}

}  // namespace weft::table
