#include <filesystem>
#include <string>

#include "examples/program.hpp"
#include "support/catch.hpp"

namespace examples::pinn_test {

TEST_CASE("the PINN comes close to the exact solution, and plots its error", "[pinn]") {
  const test::Scratch scratch;
  const test::Outcome outcome = test::run_example("pinn", {"--steps", "240", "--out", scratch / "out"});
  CAPTURE(outcome.output);
  REQUIRE(outcome.status == 0);
  const std::string label = "relative error ";
  CHECK(std::stod(outcome.output.substr(outcome.output.find(label) + label.size())) < 0.01);
  CHECK(test::contents(scratch / "out/error.png").starts_with("\x89PNG"));
}

}  // namespace examples::pinn_test
