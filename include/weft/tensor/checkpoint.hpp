#pragma once

#include <cstdint>
#include <mutex>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/generator.hpp"
#include "weft/tensor/op.hpp"

namespace weft {
namespace detail {

/// Notes what the ops of one call save, and runs the call again when backward first asks for any of it.
class Recomputation : public Stash {
 public:
  Index put(const AnyTensor& tensor) override {
    if (!replaying_) {
      entries_.push_back({tensor.shape(), tensor.dtype(), body(tensor).storage->version(), tensor});
      return static_cast<Index>(entries_.size()) - 1;
    }
    if (next_ == entries_.size() || entries_[next_].shape != tensor.shape() ||
        entries_[next_].dtype != tensor.dtype()) {
      fail_different();
    }
    if (entries_[next_].version != body(tensor).storage->version()) fail_changed();
    entries_[next_].value = tensor;
    return static_cast<Index>(next_++);
  }

  AnyTensor take(Index ticket) override {
    const std::lock_guard lock(mutex_);
    if (running_) return entries_[ticket].value;  // the function is itself taking a gradient
    Entry& entry = entries_[ticket];
    if (!entry.value.defined()) replay();
    if (body(entry.value).storage->version() != entry.version) fail_changed();
    return std::move(entry.value);
  }

 protected:
  virtual void run_again() = 0;

  /// Ops may not save an argument, so a later write to one would go unnoticed.
  template <class X>
  void watch(X& argument) {
    if constexpr (std::is_base_of_v<TensorBase, X>) {
      if (argument.defined()) watched_.push_back({body(argument).storage, body(argument).storage->version()});
    }
    if constexpr (std::is_base_of_v<TensorBase, X> && std::is_copy_assignable_v<X> &&
                  std::is_constructible_v<X, Ref<Body>>) {
      if (argument.defined()) argument = X(in_graph_alone(body(argument)));
    }
  }

  /// While the function runs, what it saves stays at hand. After the first run, that is dropped.
  struct Running {
    explicit Running(Recomputation& call) : owner(call) { owner.running_ = true; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() {
      owner.running_ = false;
      for (std::size_t k = 0; k < owner.entries_.size() && !owner.replaying_; ++k) owner.entries_[k].value = {};
    }

    Recomputation& owner;
  };

 private:
  struct Entry {
    Shape shape;
    DType dtype;
    std::uint64_t version;
    AnyTensor value;
  };
  struct Watched {
    Ref<Storage> storage;
    std::uint64_t version;
  };

  /// A leaf itself would keep its gradient alive, and a recorded gradient would then keep this alive.
  static Ref<Body> in_graph_alone(const Body& tensor) {
    Ref<Body> alias = detached(tensor);
    alias->requires_grad = tensor.requires_grad;
    alias->tangents = tensor.tangents;
    if (tensor.requires_grad) alias->edge = tensor.edge;
    return alias;
  }

  void replay() {
    for (const Watched& watched : watched_) {
      if (watched.storage->version() != watched.version) fail_changed();
    }
    const GeneratorScope generator(generator_);  // so that dropout repeats itself
    const ModeScope scope;
    modes = {.device = device_,
             .autocast = autocast_,
             .inspector = modes.inspector,
             .stash = this,
             .recorder = modes.recorder,
             .backward_of = {}};
    replaying_ = true;
    next_ = 0;
    run_again();
    if (next_ != entries_.size()) fail_different();
  }

  [[noreturn]] static void fail_different() {
    fail("checkpoint",
         {"the function saved other tensors when it ran again, expected the same ops on the same shapes."});
  }
  [[noreturn]] static void fail_changed() {
    fail("checkpoint",
         {"a tensor that the function uses was changed in place before backward.\nChange a clone() of it, "
          "or change it after backward."});
  }

  Generator generator_ = default_generator();
  Device device_ = modes.device;
  const AutocastKernels* autocast_ = modes.autocast;
  std::vector<Entry> entries_;
  std::vector<Watched> watched_;
  std::recursive_mutex mutex_;
  bool running_ = false, replaying_ = false;
  std::size_t next_ = 0;
};

/// A copy, or for what cannot be copied, such as a module, a reference.
template <class X>
using Kept = std::conditional_t<std::is_lvalue_reference_v<X> && !std::is_copy_constructible_v<std::decay_t<X>>, X,
                                std::decay_t<X>>;

template <class F, class... Arguments>
class RecomputationOf final : public Recomputation {
 public:
  explicit RecomputationOf(F&& f, Arguments&&... arguments)
      : f_(std::forward<F>(f)), arguments_(std::forward<Arguments>(arguments)...) {
    std::apply([&](auto&... kept) { (watch(kept), ...); }, arguments_);
  }

  auto run() {
    const Running running(*this);
    return std::apply(f_, std::as_const(arguments_));
  }

 private:
  void run_again() override { run(); }

  Kept<F> f_;
  std::tuple<Kept<Arguments>...> arguments_;
};

}  // namespace detail

/// `f(arguments...)`, trading time for memory: the graph keeps none of its intermediate tensors, and backward calls `f`
/// again with the default generator as it was. `f` and the arguments are copied. Modules, and whatever `f` captures by
/// reference, must live until then.
template <class F, class... Arguments>
auto checkpoint(F&& f, Arguments&&... arguments) {
  using Call = detail::RecomputationOf<F, Arguments...>;
  const detail::Ref<Call> call(new Call(std::forward<F>(f), std::forward<Arguments>(arguments)...));
  const detail::ModeScope scope;
  // A second run would not have the tangents of a jvp that has ended.
  if (detail::modes.forward == nullptr && is_grad_enabled()) detail::modes.stash = call.get();
  return call->run();
}

}  // namespace weft
