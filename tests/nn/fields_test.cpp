#include "weft/core/fields.hpp"

#include <boost/hana/at_key.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/pair.hpp>
#include <boost/hana/string.hpp>
#include <boost/hana/tuple.hpp>
#include <string>

#include "support/catch.hpp"

namespace weft::fields_test {

struct Point {
  int x = 1;
  double height = 2;
  WEFT_FIELDS(Point, x, height);
};

#define TEN(p) p##0, p##1, p##2, p##3, p##4, p##5, p##6, p##7, p##8, p##9
#define FIFTY(p) TEN(p##a), TEN(p##b), TEN(p##c), TEN(p##d), TEN(p##e)
#define LIST(...) WEFT_FIELDS(Wide, __VA_ARGS__)
struct Wide {
  int FIFTY(a), FIFTY(b), FIFTY(c);
  LIST(FIFTY(a), FIFTY(b), FIFTY(c));
};
#undef LIST
#undef FIFTY
#undef TEN

TEST_CASE("a struct with WEFT_FIELDS is a Boost.Hana Struct") {
  static_assert(boost::hana::Struct<Point>::value && Reflected<const Point> && !Reflected<int>);
  Point point;
  boost::hana::at_key(point, BOOST_HANA_STRING("height")) = 5;
  CHECK(point.height == 5);
  std::string names;
  boost::hana::for_each(point, [&](auto field) { names += boost::hana::first(field).c_str(); });
  CHECK(names == "xheight");
}

TEST_CASE("a list may have 150 fields") {
  Wide wide{};
  int count = 0;
  std::string_view last;
  for_each_field(wide, [&](std::string_view name, int& field) {
    field = ++count;
    last = name;
  });
  CHECK((last == "ce9" && wide.aa0 == 1 && wide.ce9 == 150));
}

TEST_CASE("a local struct can list its fields, and padding is not taken for a missing one") {
  struct Local {
    char first;
    alignas(32) double second;
    char third;
    WEFT_FIELDS(Local, first, second, third);
  };
  const Local local{1, 2, 3};
  double total = 0;
  for_each_field(local, [&](std::string_view /*name*/, auto field) { total += field; });
  CHECK(total == 6);
}

}  // namespace weft::fields_test
