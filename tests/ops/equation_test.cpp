#include <string>
#include <string_view>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/ops/einsum_equation.hpp"
#include "weft/ops/rearrange_pattern.hpp"

namespace weft::equation_test {

using detail::Pattern, detail::PatternFault;

std::string complaint_about(std::string_view equation, int first_rank, int second_rank) {
  const detail::Array<Shape> shapes(2);
  shapes[0] = Shape::filled(first_rank, 2);
  shapes[1] = Shape::filled(second_rank, 2);
  return test::error_of([&] { return detail::EinsumEquation(equation, shapes).output; });
}

TEST_CASE("an einsum equation with too many axes in a term or in its result is refused by name", "[einsum]") {
  for (const std::string equation :
       {"abcdefghijklm,n", "abcdefg,hijklm", "abcdefg,hijklm->abcdefghijklm", "...,abcdef", "...,abcdef->abc...def"}) {
    CHECK(complaint_about(equation, 7, 6) ==
          "weft::einsum: \"" + equation + "\" gives a tensor more than 12 axes, which is the limit.");
  }
  CHECK(complaint_about("...,abcdef", 6, 6) == "no error");
}

TEST_CASE("a stray character in an einsum equation is shown whole", "[einsum]") {
  CHECK(complaint_about("i,j\u2192ij", 1, 1).find("a stray '\u2192',") != std::string::npos);
}

TEST_CASE("a fault inside a pattern's parentheses is not taken for an unclosed one", "[rearrange]") {
  CHECK(Pattern("(a a) -> a").fault == PatternFault::repeated_name);
  CHECK(Pattern("a -> (a b c d e f g h i j k l m)").fault == PatternFault::too_long);
  CHECK(Pattern("(a b -> a b").fault == PatternFault::syntax);
}

TEST_CASE("a part's size that is given twice does not stand in for another's", "[rearrange]") {
  const Pattern pattern("(a b c) -> a b c");
  CHECK(!pattern.sizes_follow({0, 0}));
  CHECK(pattern.sizes_follow({0, 2}));
}

}  // namespace weft::equation_test
