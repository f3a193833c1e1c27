#include <cstdint>

#include "kernels/program.cuh"
#include "kernels/runs.cuh"
#include "support/catch.hpp"
#include "weft/nn/recurrent_steps.hpp"
#include "weft/ops/activations.hpp"
#include "weft/ops/binary_cross_entropy.hpp"

namespace weft::test::gpu_formulas {
using namespace detail;
using namespace detail::gpu;

TEST_CASE("a Divisor divides as the operator does, on both sides of 2^31", "[gpu][pointwise]") {
  for (const Index largest : {Index{INT32_MAX}, Index{1} << 40}) {
    for (const Index by : {Index{1}, Index{3}, Index{64}, Index{641}, (Index{1} << 30) + 1, largest - 1, largest}) {
      for (const Index dividend : {Index{0}, by - 1, by, largest / by * by - 1, largest / by * by, largest}) {
        CAPTURE(dividend, by);
        Index quotient = dividend;
        CHECK(runs::Divisor(by, largest).divide(quotient) == dividend % by);
        CHECK(quotient == dividend / by);
      }
    }
  }
}

TEST_CASE("runs reach the last element of a tensor with more than 2^32", "[gpu][pointwise]") {
  constexpr Index rows = 3'000'000'001, columns = 13;
  View dense, row;
  dense.strides = {columns, 1};
  row.strides = {0, 1};
  const runs::Runs<2, 8> plan(runs::Loop<2>({rows, columns}, {&dense, &row}));
  REQUIRE(plan.count() == 2 * rows);
  const runs::Run<2> last = plan[plan.count() - 1];
  CHECK(last.offset[0] + last.count == rows * columns);
  CHECK(last.offset[1] == 8);
}

template <class F, class... In>
formulas::Program program_of() {
  const F formula{};
  const View inputs[sizeof...(In)];
  return formulas::ProgramWriter("test", inputs, sizeof...(In)).write({formulas::trace_of<F, float, In...>, &formula});
}

TEST_CASE("the longest formulas on floats fit the interpreter's 32-bit registers", "[gpu][pointwise]") {
  CHECK(!program_of<BackwardFormula<GeluTanh, -1>, float, float>().wide);
  CHECK(!program_of<BackwardFormula<Mish, -1>, float, float>().wide);
  CHECK(!program_of<BackwardFormula<GruCandidate, 0>, float, float, float, float>().wide);
  CHECK(!program_of<BackwardFormula<BinaryCrossEntropyWithLogits, 0>, float, float, float, float>().wide);
  CHECK(!program_of<ForwardFormula<BinaryCrossEntropyWithLogits>, float, float, float>().wide);
  CHECK(!program_of<ForwardFormula<FloorDivide>, float, float>().wide);
}

TEST_CASE("a program loads only the inputs that its formula reads", "[gpu][pointwise]") {
  const auto program = program_of<BackwardFormula<Mul, 0>, float, float, float>();
  CHECK(program.length == 1);
  CHECK((program.input_count == 2 && program.inputs[0] == 0 && program.inputs[1] == 2));
}

}  // namespace weft::test::gpu_formulas
