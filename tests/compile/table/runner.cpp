// The op table, compiled against uncompiled. It is linked with the rows of tests/ops/table in place of their own
// runner.

#include <functional>
#include <string>

#include "ops/table/evaluate.hpp"
#include "ops/table/pairs.hpp"
#include "support/checks.hpp"
#include "weft/weft.hpp"

namespace weft::table {
namespace compiled_rows {
namespace {

/// The same elements, as the result of a map: so pending in a graph, and the start or the end of a chain.
Tensors through_maps(Tensors tensors) {
  for (AnyTensor& x : tensors) {
    if (x.dtype() == DType::f64) {
      x = -(-x.as<double, any_layout>());
    } else if (x.dtype() == DType::i64) {
      x = -(-x.as<i64, any_layout>());
    } else if (x.dtype() == DType::boolean) {
      x = clone(x.as<bool, any_layout>());
    }
  }
  return tensors;
}

/// The row on Pairs whose halves are the same input.
Tensors on_pairs(const Row& row, Tensors inputs) {
  for (std::size_t k = 0; k < inputs.size(); ++k) {
    if (row.wrapped[k]) inputs[k] = pair_of(inputs[k], inputs[k]);
  }
  Tensors halves;
  for (const AnyTensor& result : row.on_pairs(inputs)) {
    for (const bool second : {false, true}) halves.push_back(half_of(result, second));
  }
  return halves;
}

struct Outcome {
  std::string error;
  Tensors results;
};

std::string difference_between(const Outcome& got, const Outcome& want, double tolerance) {
  if (got.error != want.error) return detail::concat({got.error, " instead of ", want.error});
  for (std::size_t k = 0; k < want.results.size(); ++k) {
    const AnyTensor &a = got.results.at(k), &b = want.results[k];
    const bool alike = a.dtype() == b.dtype() && a.layout() == b.layout() && a.requires_grad() == b.requires_grad();
    const std::string fault = alike ? difference(a, b, tolerance) : "another type or layout";
    if (!fault.empty()) return detail::concat({"result ", k, " (outputs, then gradients): ", fault});
  }
  return {};
}

/// The breaks that docs/compile.md lists.
bool reads_values(const Row& row) {
  const auto calls = [&](std::string_view function) { return row.torch.find(function) != std::string_view::npos; };
  return !row.needs_no_values || calls("binary_cross_entropy(") || calls("one_hot(") || row.name == "integer division";
}

struct Findings {
  std::string first_fault, first_break;
};

Findings compare(const Row& row) {
  const auto fast = compile([](const std::function<Tensors()>& call) { return call(); });
  Findings findings;
  for (const Case& sizes : fixed_cases(row)) {
    Tensors inputs;
    std::size_t mixes = 1;
    for (const Input& input : row.inputs) {
      inputs.push_back(sizes.make(input, inputs.size()));
      mixes *= 3;
    }
    const auto check = [&](const std::function<Tensors(const Tensors&)>& function, DType real, std::size_t mix,
                           bool chained) {
      const auto run = [&](bool compiled) {
        const auto forward = [&](const Tensors& x) {
          const auto call = [&] { return chained ? through_maps(function(through_maps(x))) : function(x); };
          return compiled ? fast(call) : call();
        };
        Outcome outcome;
        const Tensors given = prepared(row, inputs, real, mix);
        outcome.error = test::error_of([&] { outcome.results = evaluate(forward, given, LayoutKind(mix % 2)); });
        return outcome;
      };
      const Outcome want = run(false);
      const std::string fault = difference_between(run(true), want, real == DType::f32 ? row.tolerance : 1e-10);
      if (findings.first_fault.empty() && !fault.empty())
        findings.first_fault = detail::concat({sizes.name, ", mix ", mix, chained ? ", chained: " : ": ", fault});
      if (sizes.name != "small" || reads_values(row) || !findings.first_break.empty() || want.results.empty()) return;
      if (const CompileReport report = fast.report(); !report.breaks.empty())
        findings.first_break = report.breaks[0].reason;
    };
    const std::size_t all_channels_last = (mixes - 1) / 2;
    check(row.on_doubles, DType::f64, all_channels_last, true);
    if (sizes.name == "large") continue;
    check(row.on_doubles, DType::f64, 0, true);
    check(row.on_doubles, DType::f64, mixes - 1, false);
    if (sizes.name != "small") continue;
    check(row.on_contiguous, DType::f32, 0, false);
    check(row.on_channels_last, DType::f32, all_channels_last, false);
    if (row.on_pairs != nullptr) check([&](const Tensors& x) { return on_pairs(row, x); }, DType::f64, 0, true);
  }
  return findings;
}

}  // namespace
}  // namespace compiled_rows

void check_table(std::string_view family, const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    const auto [fault, first_break] = compiled_rows::compare(row);
    INFO(family << " '" << row.name << "': " << fault << " | " << first_break);
    CHECK(fault.empty());
    CHECK(first_break.empty());
  }
}

}  // namespace weft::table
