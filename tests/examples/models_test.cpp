#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "examples/program.hpp"
#include "models/agreement.hpp"
#include "models/breaks.hpp"
#include "support/catch.hpp"

namespace examples::models::models_test {

void expect(std::vector<std::string> arguments, int status, const std::string& words) {
  arguments.insert(arguments.end(), {"--size", "small"});
  const test::Outcome outcome = test::run_example("models", arguments);
  INFO("expected '" << words << "' in:\n" << outcome.output);
  CHECK(outcome.status == status);
  CHECK(outcome.output.find(words) != std::string::npos);
}

TEST_CASE("every model agrees with eager f64 in every mode, and breaks only where it may", "[models]") {
  expect({}, 0, "\n84 of 84 runs passed.");
  expect({"--ranks", "3", "ddp", "fsdp", "f32", "contiguous", "compiled"}, 0, "\n10 of 10 runs passed.");
}

TEST_CASE("compiled BERT and MoCo are one graph, which DDP cuts at its buckets and nowhere else", "[models]") {
  for (const char* model : {"bert", "moco"}) {
    expect({model, "alone", "f32", "contiguous", "compiled"}, 0, "  none       ok\n1 of 1 runs");
    expect({model, "ddp", "f32", "contiguous", "compiled"}, 0, " bucket   ok\n1 of 1 runs");
  }
}

TEST_CASE("a run that is out of tolerance fails the runner, and so does a bad option", "[models]") {
  expect({"lstm", "alone", "f32", "eager", "--tolerance", "1e-6"}, 1, "FAILED\n    the output '");
  expect({"lstm", "channels_last"}, 1, "no row has all of those words");
  expect({"resnet"}, 2, "resnet");
  expect({"--ranks", "1"}, 2, "--ranks");
  expect({"--tolerance", "nan"}, 2, "--tolerance");
}

TEST_CASE("a fault in one small tensor is not hidden by the others, and noise around 0 is no fault", "[models]") {
  const Values expected{{"large", {300, -400}}, {"small", {3, -4}}, {"usual", {3, 4}}, {"zero", {0, 1e-17}}};
  const auto with = [&](const std::string& name, const std::vector<double>& values) {
    Values got = expected;
    got[name] = values;
    return gap_between(got, expected);
  };
  CHECK(gap_between(expected, expected).error == 0);
  CHECK(with("small", {6, -8}).name == "small");
  CHECK(std::abs(with("small", {6, -8}).error - 1 / 1.01) < 1e-12);
  CHECK(with("zero", {1e-7, -1e-7}).error < 1e-5);
  CHECK(std::isinf(with("small", {3, std::numeric_limits<double>::quiet_NaN()}).error));
  CHECK(std::isinf(with("small", {3}).error));
  CHECK(std::isinf(with("stray", {1}).error));
  CHECK(std::isinf(gap_between({}, expected).error));

  // A step that was never taken, although it is a hundredth of the weight.
  CHECK(gap_between_changes({{"w", {1}}}, {{"w", {1.01}}}, {{"w", {1}}}).error > 0.4);
}

TEST_CASE("a break is a fault unless its kind is allowed, and so is a graph that DDP did not cut", "[models]") {
  const Break cut{"a DDP bucket ends"}, gather{"'fsdp_gather' cannot be recorded"};
  const Break collective{"'broadcast' is a collective that works in place"}, read{"a value was read", "net.cpp:7"};
  CHECK(count_by_kind({}) == "none");
  CHECK(count_by_kind({cut, read, gather, cut, collective}) == "2 bucket, 1 gather, 2 other");
  CHECK(fault_in_breaks({}, {}).empty());
  CHECK(fault_in_breaks({cut, cut, gather}, {3, true}).empty());
  CHECK(fault_in_breaks({cut, read}, {3, true}) == "the graph breaks at net.cpp:7, as a value was read");
  for (const Break& found : {cut, gather, collective}) CHECK(!fault_in_breaks({found}, {}).empty());
  CHECK(!fault_in_breaks({}, {.buckets = 3}).empty());
  CHECK(!fault_in_breaks({cut, cut, cut}, {.buckets = 3}).empty());
}

}  // namespace examples::models::models_test
