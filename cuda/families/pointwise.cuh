#pragma once

#include <string_view>

#include "kernels/each_thread.cuh"
#include "kernels/interpreter.cuh"
#include "kernels/number_sink.cuh"
#include "weft/gpu/pointwise.hpp"

namespace weft::detail::gpu {
namespace formulas {

struct RefuseAny {
  const bool* mask;
  Faults faults;

  WEFT_DEVICE void operator()(Index index) const {
    if (mask[index]) faults.report(index);
  }
};

template <class Progression>
struct Tabulate {
  NumberSink out;
  Progression progression;

  WEFT_DEVICE void operator()(Index index) const { out.set(index, progression(index)); }
};

inline int trace_conversion(const void* dtype) {
  return trace(Operation::convert, lane_type_of(*static_cast<const DType*>(dtype)), 0, Tracer::none, Tracer::none);
}

template <class Kernel>
void interpret(const Program& program, const View& out, const View* inputs) {
  const Kernel kernel(program, out, inputs);
  launch_each(out.device, kernel.run_count(), kernel);
}

}  // namespace formulas

struct DevicePointwise final : Pointwise {
  void map(std::string_view op, const formulas::Formula& formula, const View& out, const View* inputs,
           int count) override {
    using namespace formulas;
    const Program program = ProgramWriter(op, inputs, count).write(formula);
    if (out.shape.numel() == 0) return;
    (program.wide ? interpret<WideInterpreter> : interpret<NarrowInterpreter>)(program, out, inputs);
  }

  void convert(const View& out, const View& input) override {
    map("cast", {formulas::trace_conversion, &out.dtype}, out, &input, 1);
  }

  void tabulate(const View& out, const WholeProgression& progression) override {
    for_each_index(out.device, out.shape.numel(), formulas::Tabulate<WholeProgression>{NumberSink(out), progression});
  }
  void tabulate(const View& out, const RealProgression& progression) override {
    for_each_index(out.device, out.shape.numel(), formulas::Tabulate<RealProgression>{NumberSink(out), progression});
  }

  void refuse_any(std::string_view op, std::string_view message, const View& mask) override {
    for_each_index(mask.device, mask.shape.numel(),
                   formulas::RefuseAny{pointer<bool>(mask), Faults(mask.device, op, message)});
  }
};

inline const Install<Pointwise, DevicePointwise> install_pointwise;

}  // namespace weft::detail::gpu
