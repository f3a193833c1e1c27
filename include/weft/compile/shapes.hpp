#pragma once

#include "weft/tensor/op.hpp"

namespace weft::detail::graphs {

/// What an op would give, found by running it on the meta device. So no op has a second rule for its shapes.
class Foreseen {
 public:
  [[gnu::noinline]] Foreseen(const OpTable& table, const void* op, const CallTensors& operands)
      : operands_(operands), stand_ins_(operands.size()) {
    for (Index k = 0; k < operands.size(); ++k) {
      if (operands.body(k) == nullptr) continue;
      const Ref<Body> stand_in = detached(*operands.body(k));
      stand_in->storage = Ref(new Storage(stand_in->storage->bytes(), Device::meta()));
      stand_ins_[k] = AnyTensor(stand_in);
    }
    const BelowDoorway below(table.autocasts, Device::meta());
    modes.recorder = nullptr;
    const Untraced unseen;
    results_ = table.call(table, op, stand_ins_);
  }

  const Body& result(Index k) const { return body(results_[k]); }

  /// Whether result k has memory of its own.
  bool is_made(Index k) const { return results_[k].defined() && viewed_by(k) == nullptr; }

  bool makes_anything() const {
    for (Index k = 0; k < results_.size(); ++k) {
      if (is_made(k)) return true;
    }
    return false;
  }

  Index first_on_storage_of(Index k) const {
    Index first = 0;
    while (!results_[first].defined() || result(first).storage.get() != result(k).storage.get()) ++first;
    return first;
  }

  /// The results that are views of the operands, which need nothing to run. The others are undefined.
  Array<AnyTensor> views() const {
    Array<AnyTensor> tensors(results_.size());
    for (Index k = 0; k < tensors.size(); ++k) {
      Body* const source = results_[k].defined() ? viewed_by(k) : nullptr;
      if (source == nullptr) continue;
      const Ref<Body> view = view_of(*source, result(k).shape, result(k).strides, result(k).layout);
      view->offset = result(k).offset;
      tensors[k] = AnyTensor(view);
    }
    return tensors;
  }

 private:
  struct Untraced {
    Untraced() = default;
    Untraced(const Untraced&) = delete;
    Untraced& operator=(const Untraced&) = delete;
    ~Untraced() { tracer = previous; }

    Tracer* previous = std::exchange(tracer, nullptr);
  };

  Body* viewed_by(Index k) const {
    for (Index operand = 0; operand < stand_ins_.size(); ++operand) {
      if (stand_ins_[operand].defined() && body(stand_ins_[operand]).storage.get() == result(k).storage.get()) {
        return operands_.body(operand);
      }
    }
    return nullptr;
  }

  const CallTensors& operands_;
  Array<AnyTensor> stand_ins_, results_;
};

}  // namespace weft::detail::graphs
