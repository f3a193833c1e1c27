#include <algorithm>

#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::eigen_test {

TEST_CASE("the Eigen example shares memory both ways, and all five of its checks hold", "[eigen]") {
  const test::Outcome outcome = test::run_example("eigen", {});
  CAPTURE(outcome.output);
  CHECK(outcome.status == 0);
  CHECK(std::ranges::count(outcome.output, '\n') == 5);
  CHECK(outcome.output.ends_with("ok: the fit finds the true weights\n"));
}

}  // namespace examples::eigen_test
