#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/scan.hpp"
#include "weft/ops/sort.hpp"
#include "weft/ops/statistics.hpp"
#include "weft/ops/truth.hpp"

namespace weft::table {

TEST_CASE("reductions, scans and sorts agree with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "amax", "(a.amax(1), a.amin((0, 2), True), a.max(), a.min())",
          [](auto a) {
            return std::tuple(amax(a, 1), amin(a, {0, 2}, true), max(a), min(a));
          },
          real("N C L")),
      row(
          "amax ties", "(a.amax(-1), a.min(), *a.max(1), *a.min(-1, True), a.argmax(), a.argmin(0))",
          [](auto a) {
            return std::tuple(amax(a, -1), min(a), max(a, 1).values, max(a, 1).indices, min(a, -1, true).values,
                              min(a, -1, true).indices, argmax(a), argmin(a, 0));
          },
          whole("N C L")),
      row(
          "amax special", "(a.amax(1), a.amin(0), a.argmax(1), a.argmin(0))",
          [](auto a) { return std::tuple(amax(a, 1), amin(a, 0), argmax(a, 1), argmin(a, 0)); }, special("N L")),
      row(
          "amax of integers", "(a.amax(1), a.argmin(1), a.cumsum(0), a.sort(1)[0])",
          [](auto a) { return std::tuple(amax(a, 1), argmin(a, 1), cumsum(a, 0), sort(a, 1).values); },
          indices("N L", "50", -50)),
      row(
          "max along an axis", "a.max(1)[0]", [](auto a) { return max(a, 1).values; }, real("N C L")),
      row(
          "any", "(a.any(), a.any(1), (~a).all(), (~a).all(-1, True), a.count_nonzero(0))",
          [](auto a) { return std::tuple(any(a), any(a, 1), all(~a), all(~a, -1, true), count_nonzero(a, 0)); },
          mask("N C L", 0.1)),
      row(
          "isclose", "a.isclose(b, 0.5, 0.25)", [](auto a, auto b) { return isclose(a, b, 0.5, 0.25); }, special("N L"),
          special("N L")),
      row(
          "var", "(a.var(), a.var((0, 2), correction=0, keepdim=True), a.std(1))",
          [](auto a) {
            return std::tuple(var(a), var(a, {0, 2}, {.correction = 0, .keepdim = true}), stddev(a, 1));
          },
          real("n c+3 l")),
      row(
          "norm", "(a.norm(), a.norm(1, 1), a.norm(3, (0, 2), True), a.norm(0, 0).detach())",
          [](auto a) {
            return std::tuple(norm(a), norm(a, 1, 1), norm(a, 3, {0, 2}, true), norm(a, 0, 0));
          },
          positive("N C L")),
      row(
          "norm at infinity", "(a.norm(torch.inf, 1), a.norm(-torch.inf, 1))",
          [](auto a) { return std::tuple(norm(a, INFINITY, 1), norm(a, -INFINITY, 1)); }, real("N c L")),
      row(
          "norm at zero", "(a.norm(2, 1), a.norm(3, 1), a.norm(1, 1), a.std(1), F.normalize(a, eps=0.5))",
          [](auto a) {
            return std::tuple(norm(a, 2, 1), norm(a, 3, 1), norm(a, 1, 1), stddev(a, 1), normalize(a, {.eps = 0.5}));
          },
          whole("N 2", -1, 1)),
      row(
          "normalize", "(F.normalize(a), F.normalize(a, 1, -1), F.cosine_similarity(a, b))",
          [](auto a, auto b) {
            return std::tuple(normalize(a), normalize(a, {.p = 1, .dim = -1}), cosine_similarity(a, b));
          },
          positive("N C L"), positive("C 1")),
      row(
          "logsumexp", "(a.logsumexp(1), (a * 60).logsumexp((0, 2), True))",
          [](auto a) {
            return std::tuple(logsumexp(a, 1), logsumexp(a * 60, {0, 2}, true));
          },
          real("N C L"))
          .within(1e-4),
      row(
          "logsumexp special", "a.logsumexp(1)", [](auto a) { return logsumexp(a, 1); }, special("N 2")),
      row(
          "cumsum", "(a.cumsum(0), a.cumsum(1), a.cumsum(-1))",
          [](auto a) { return std::tuple(cumsum(a, 0), cumsum(a, 1), cumsum(a, -1)); }, real("N C L")),
      row(
          "cumprod", "(a.cumprod(1), a.cumprod(-1), a.prod(0), a.prod(1, True))",
          [](auto a) { return std::tuple(cumprod(a, 1), cumprod(a, -1), prod(a, 0), prod(a, 1, true)); },
          real("N C L", 0.5, 1.5)),
      row(
          "cumprod with zeros", "(a.cumprod(1), a.prod(1), a.prod())",
          [](auto a) { return std::tuple(cumprod(a, 1), prod(a, 1), prod(a)); }, whole("N L", -1.4, 1.4)),
      row(
          "reductions of a scalar",
          "(a.sum(0), a.cumsum(0), a.cumprod(0), a.prod(), a.amax(0), a.argmax(0), *a.sort())",
          [](auto a) {
            return std::tuple(sum(a, 0), cumsum(a, 0), cumprod(a, 0), prod(a), amax(a, 0), argmax(a, 0), sort(a).values,
                              sort(a).indices);
          },
          real("")),
      row(
          "sort", "(a.sort(stable=True)[0], a.sort(dim=1, descending=True, stable=True)[0])",
          [](auto a) { return std::tuple(sort(a).values, sort(a, 1, true).values); }, real("N C L")),
      row(
          "sort ties", "(a.argsort(dim=0, stable=True), a.argsort(dim=1, descending=True, stable=True))",
          [](auto a) { return std::tuple(argsort(a, 0), argsort(a, 1, true)); }, special("N L")),
      row(
          "topk", "(*a.topk(2), *a.topk(1, 1, False))",
          [](auto a) {
            const auto most = topk(a, 2), least = topk(a, 1, 1, false);
            return std::tuple(most.values, most.indices, least.values, least.indices);
          },
          real("N c L+2")),
  };
  check_table("reduction", rows);
}

}  // namespace weft::table
