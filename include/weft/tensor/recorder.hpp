#pragma once

#include <string_view>
#include <utility>

#include "weft/core/array.hpp"
#include "weft/cpu/epilogue.hpp"
#include "weft/tensor/body.hpp"
#include "weft/tensor/modes.hpp"

// What the graph compiler plugs into the doorway and the engine. It works below autograd: a deferred op gives tensors
// whose storage is pending, and is tied into the autograd graph like any other.
namespace weft {
class AnyTensor;
class TensorBase;

namespace detail {

class CallTensors;
struct MapKernels;
struct OpTable;

/// Tensors that the caller holds.
struct HeldTensors {
  const TensorBase* const* first;
  int count;

  const TensorBase* const* begin() const { return first; }
  const TensorBase* const* end() const { return first + count; }
};

class Recorder : public Counted {
 public:
  /// Is shown every op. Gives true, with the `outputs`, if the op's forward need not be called.
  virtual bool defer(const OpTable& table, const void* op, const CallTensors& operands, Device device,
                     Array<AnyTensor>& outputs) = 0;
  /// A pending tensor, or null.
  virtual Ref<Body> defer_map(const MapKernels& formula, const void* function, DType dtype, LayoutKind layout,
                              HeldTensors inputs) = 0;
  /// Gives false if the write is to be done now. With no `formula`, it is a copy.
  virtual bool defer_write(const MapKernels* formula, const void* function, const Body& target, HeldTensors inputs) = 0;
  /// Is shown the autograd node of the op that it saw last.
  virtual void adopt(Node& node) = 0;

  /// Runs what is pending, if that touches `storage`, which `op` is about to write to.
  virtual void before_write(std::string_view op, const Storage& storage) = 0;
  /// Runs what is pending, because of `op`.
  virtual void interrupt(std::string_view op, std::string_view why) = 0;
  /// Runs what is pending, as all has been recorded.
  virtual void finish() = 0;
};

/// Marks the nodes of one compiled graph. Their backward is recorded as one too, and its leaves get their gradients
/// last.
class Segment : public Counted {
 public:
  virtual Ref<Recorder> record_backward() = 0;
};

class EpilogueSource {
 public:
  virtual const kernels::Epilogue* attach(const Body& result) = 0;

 protected:
  ~EpilogueSource() = default;
};

/// For an op that `takes_epilogue`: what its kernel must call on each block of `result`, or null. Ask only if it will.
inline const kernels::Epilogue* epilogue_for(const Body& result) {
  return modes.epilogue != nullptr ? std::exchange(modes.epilogue, nullptr)->attach(result) : nullptr;
}

/// For a write that a recorder cannot put off: the ops that were called before it get to read `target` first.
inline void announce_write(std::string_view op, const Body& target) {
  if (modes.recorder != nullptr) modes.recorder->before_write(op, *target.storage);
}

/// For what has effects that a recorder cannot see, such as a message to another rank.
inline void run_pending(std::string_view op, std::string_view why) {
  if (modes.recorder != nullptr) modes.recorder->interrupt(op, why);
}

}  // namespace detail
}  // namespace weft
