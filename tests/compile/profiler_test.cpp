#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::test::profiling {
namespace {

using X = Tensor<double>;

ProfileRow named(const std::vector<ProfileRow>& rows, const std::string& name) {
  const auto found = std::find_if(rows.begin(), rows.end(), [&](const ProfileRow& row) { return row.name == name; });
  return found != rows.end() ? *found : ProfileRow{};
}

TEST_CASE("the profiler counts calls and bytes for each op, forward and backward, and for each scope") {
  const X x = randn<double>({8, 4}).requires_grad_(), w = randn<double>({4, 2});
  Profiler profiler;
  {
    const ProfileScope scope("model");
    sum(sin(sin(matmul(x, w)))).backward();
  }
  profiler.stop();
  sin(x);
  const ProfileRow sine = named(profiler.ops(), "sin"), product = named(profiler.ops(), "matmul");
  CHECK(sine.forward.calls == 2);
  CHECK(sine.backward.calls == 2);
  CHECK(sine.forward.bytes == 2 * 16 * sizeof(double));
  CHECK(product.backward.calls == 1);
  CHECK(product.backward.bytes == 32 * sizeof(double));
  CHECK(named(profiler.scopes(), "model").forward.calls == 1);
  CHECK(profiler.table().find("  matmul\n") != std::string::npos);
}

TEST_CASE("layout copies are listed with the line that caused them") {
  const auto x = randn<double, channels_last>({2, 3, 4, 5});
  const Profiler profiler;
  constexpr int line = __LINE__ + 1;
  for (int k = 0; k < 3; ++k) reshape(x, {-1});
  const auto copies = profiler.layout_copies();
  REQUIRE(copies.size() == 1);
  CHECK(copies[0].op == "reshape");
  CHECK(copies[0].count == 3);
  CHECK(copies[0].bytes == 3 * 120 * sizeof(double));
  CHECK(copies[0].where.ends_with("profiler_test.cpp:" + std::to_string(line)));
  CHECK(fails_naming("being profiled already", [] { const Profiler second; }));
}

TEST_CASE("a profiler scope in a compiled function breaks nothing, and fused steps have rows") {
  const auto fast = compile(allow_in_graph("inner",
                                           [](const X& t) {
                                             const ProfileScope scope("inside");
                                             return exp(sin(t));
                                           }),
                            {.fullgraph = true});
  const Profiler profiler;
  CHECK(fast(zeros<double>({1})).item() == 1);
  CHECK(fast.report().graphs == 1);
  CHECK(named(profiler.ops(), "sin + exp").forward.calls == 1);
  CHECK(named(profiler.ops(), "sin").forward.calls == 0);
  CHECK(named(profiler.scopes(), "inside").forward.calls == 1);
}

TEST_CASE("the trace is JSON whatever a scope is called, with a lane for communication") {
  const std::string awkward = "a \"quoted\" \\ line\nbreak \xC3\xA9";
  std::string text;
  dist::spawn(2, [&](dist::Group& world) {
    const Profiler profiler;
    { const ProfileScope quoted(awkward), broken("bad \xFF byte"); }
    world.all_reduce_async(ones<double>({5})).wait();
    if (world.rank() == 0) text = profiler.chrome_trace();
  });
  std::vector<std::string> compute, communication;
  const auto trace = nlohmann::json::parse(text);
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    (event.at("tid") == 0 ? compute : communication).push_back(event.at("name"));
    if (event.at("tid") == 1) CHECK(event.at("args").at("bytes") == 40);
  }
  CHECK(compute == std::vector<std::string>{"bad ? byte", awkward});
  CHECK(communication == std::vector<std::string>{"all_reduce"});
}

}  // namespace
}  // namespace weft::test::profiling
