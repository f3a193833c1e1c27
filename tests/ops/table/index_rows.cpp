#include "ops/table/table.hpp"
#include "support/catch.hpp"
#include "weft/ops/embedding.hpp"
#include "weft/ops/gather.hpp"
#include "weft/ops/index.hpp"

namespace weft::table {

TEST_CASE("indexing by tensors agrees with PyTorch and finite differences", "[table]") {
  const std::vector<Row> rows = {
      row(
          "embedding", "F.embedding(a, b)", [](auto a, auto b) { return embedding(a, b); }, indices("N L 2", "v"),
          real("v E")),
      row(
          "embedding with padding", "F.embedding(a, b, padding_idx=-1)",
          [](auto a, auto b) { return embedding(a, b, {.padding_idx = -1}); }, indices("N L", "v"), whole("v E")),
      row(
          "one_hot", "(F.one_hot(a, 7), F.one_hot(a))", [](auto a) { return std::tuple(one_hot(a, 7), one_hot(a)); },
          indices("N C L", "7"))
          .sized_by_values(),
      row(
          "index_select", "[a.index_select(d, b) for d in (0, 1, -1)]",
          [](auto a, auto b) {
            return std::tuple(index_select(a, 0, b), index_select(a, 1, b), index_select(a, -1, b));
          },
          real("k k+1 H k+2"), indices("M", "k")),
      row(
          "index_select of a scalar", "a.index_select(0, b)", [](auto a, auto b) { return index_select(a, 0, b); },
          real(""), indices("1", "1")),
      row(
          "index_add", "a.index_add(1, b, c)", [](auto a, auto b, auto c) { return index_add(a, 1, b, c); },
          real("N k L"), indices("M", "k"), real("N M L")),
      row(
          "index_add with alpha", "a.index_add(-1, b, c, alpha=-0.5)",
          [](auto a, auto b, auto c) { return index_add(a, -1, b, c, {.alpha = -0.5}); }, real("N C k"),
          indices("M", "k"), real("N C M")),
      row(
          "gather", "[a.gather(d, b) for d in (0, 1, -1)]",
          [](auto a, auto b) { return std::tuple(gather(a, 0, b), gather(a, 1, b), gather(a, -1, b)); },
          real("k+1 k+2 H k"), indices("k k+1 H k", "k")),
      row(
          "gather more than there is", "a.gather(1, b)", [](auto a, auto b) { return gather(a, 1, b); }, real("N k L"),
          indices("N M L", "k")),
      row(
          "gather of a scalar", "a.gather(0, b)", [](auto a, auto b) { return gather(a, 0, b); }, real(""),
          indices("", "1")),
      row(
          "scatter", "a.scatter(1, b, c)", [](auto a, auto b, auto c) { return scatter(a, 1, b, c); }, real("N k L+1"),
          indices("N 1 L", "k"), real("N 1 L")),
      row(
          "scatter with repeats", "(a.scatter(2, b, c), a.scatter(2, b, 1.5))",
          [](auto a, auto b, auto c) { return std::tuple(scatter(a, 2, b, c), scatter(a, 2, b, 1.5)); }, real("N C k"),
          indices("N C M", "k"), constant("N C+1 M+1")),
      row(
          "scatter_add", "a.scatter_add(1, b, c)", [](auto a, auto b, auto c) { return scatter_add(a, 1, b, c); },
          real("N k L"), indices("N M L", "k"), real("N M L")),
      row(
          "scatter_add from a larger source", "a.scatter_add(0, b, c[:M, :C])",
          [](auto a, auto b, auto c) { return scatter_add(a, 0, b, c); }, real("k C+1 L"), indices("M C L", "k"),
          real("M+1 C+2 L")),
      row(
          "index ops on integers", "(a.gather(1, b), a.scatter_add(1, b, b), a.index_add(0, c, a[c], alpha=3))",
          [](auto a, auto b, auto c) {
            return std::tuple(gather(a, 1, b), scatter_add(a, 1, b, b), index_add(a, 0, c, a[c], {.alpha = 3}));
          },
          indices("n k", "50", -50), indices("n M", "k"), indices("M", "n")),
      row(
          "index by ids", "a[b]", [](auto a, auto b) { return a[b]; }, real("k+2 C L"), indices("M 2", "k+2", -3)),
      row(
          "index by a mask", "(a[b], a[c])", [](auto a, auto b, auto c) { return std::tuple(a[b], a[c]); },
          real("N C L"), plain(mask("N C")), plain(mask("N C L")))
          .sized_by_values(),
      row(
          "masked_select", "a.masked_select(b)", [](auto a, auto b) { return masked_select(a, b); }, real("N 1 L"),
          plain(mask("C L")))
          .sized_by_values(),
      row(
          "nonzero", "(a.nonzero(), b.nonzero(), c.nonzero())",
          [](auto a, auto b, auto c) { return std::tuple(nonzero(a), nonzero(b), nonzero(c)); },
          plain(special("N C L")), plain(mask("N", 0.1)), plain(mask("", 1)))
          .sized_by_values(),
  };
  check_table("index", rows);
}

}  // namespace weft::table
