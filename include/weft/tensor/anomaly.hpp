#pragma once

#include <cmath>
#include <exception>
#include <string>
#include <utility>

#include "weft/core/call_stack.hpp"
#include "weft/tensor/node.hpp"

namespace weft {

/// Until the end of the scope, a backward on this thread that makes a NaN or throws is reported with the op's name and
/// the line that ran its forward. The line needs debug information (-g, or the cheaper -g1) and binutils. It slows
/// both passes, so it is for debugging.
class DetectAnomaly final : detail::Inspector {
 public:
  [[nodiscard]] DetectAnomaly() : previous_(std::exchange(detail::modes.inspector, as_inspector())) {}
  DetectAnomaly(const DetectAnomaly&) = delete;
  DetectAnomaly& operator=(const DetectAnomaly&) = delete;
  ~DetectAnomaly() { detail::modes.inspector = previous_; }

 private:
  const Inspector* as_inspector() const { return this; }

  detail::Ref<detail::Counted> trace() const override { return detail::Ref<detail::Counted>(new detail::CallStack); }

  void check(const detail::Node& node, Index operand, const AnyTensor& gradient) const override {
    if (detail::body(gradient).wrapped) return;  // its inner tensors were checked where they were made
    const detail::Ref<detail::Body> rows = detail::rows_on_host(detail::body(gradient));
    const bool has_nan = detail::visit_floating(gradient.dtype(), [&]<class T>(T) {
      const T* const values = reinterpret_cast<const T*>(rows->data());
      bool found = false;
      for (Index k = 0, count = gradient.numel(); k < count; ++k) found |= std::isnan(static_cast<double>(values[k]));
      return found;
    });
    if (has_nan)
      detail::fail(node.name, {"its backward made a NaN in the gradient of operand ", operand, ".", origin(node)});
  }

  [[noreturn]] void rethrow(const detail::Node& node) const override {
    try {
      throw;
    } catch (const std::exception& error) {
      std::throw_with_nested(
          Error(detail::concat({"weft::", node.name, ": its backward threw: ", error.what(), origin(node)})));
    }
  }

  static std::string origin(const detail::Node& node) {
    if (!node.trace) return "\nRun the forward pass under DetectAnomaly too, to see the line that called it.";
    const std::string line = static_cast<const detail::CallStack&>(*node.trace).user_line();
    if (line.empty()) return "\nCompile with -g, and have addr2line installed, to see the line that called it.";
    return detail::concat({"\nIts forward was called at ", line, "."});
  }

  const Inspector* previous_;
};

}  // namespace weft
