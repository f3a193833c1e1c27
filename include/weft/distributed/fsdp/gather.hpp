#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/engine.hpp"

// The op that makes a sharded tensor whole, in memory that no graph keeps.
namespace weft::detail::fsdp {

/// The memory of another storage, so that each borrower has a stash of its own.
struct Loan final : Storage {
  explicit Loan(Ref<Storage> from) : Storage(from->data(), from->bytes(), from->device()), owner(std::move(from)) {}

  Ref<Storage> owner;
};

/// Notes how a graph sees a gathered tensor, and gathers it again when backward asks.
template <class Engine>
class Lender final : public Stash {
 public:
  struct Source {
    /// Null for a tensor that is gathered on its own.
    Ref<Engine> engine;
    Place place;
    Ref<Body> shard;
  };

  static Ref<Body> lend(const Source& source) {
    Ref<Body> lent =
        detached(*(source.engine ? source.engine->touch(source.place.index) : source.place.gather(*source.shard)));
    if (is_meta(*lent)) return lent;
    lent->storage = Ref<Storage>(new Loan(lent->storage));
    lent->storage->stash = Ref<Stash>(new Lender(Source{source.engine, source.place, detached(*source.shard)}));
    return lent;
  }

  Index put(const AnyTensor& tensor) override {
    views_.push_back({body(tensor).offset, tensor.shape(), tensor.strides(), tensor.layout()});
    return std::ssize(views_) - 1;
  }

  AnyTensor take(Index ticket) override {
    if (!stamp_.fits(source_.engine ? source_.engine->shards[source_.place.index] : *source_.shard)) {
      fail("backward", {"'", source_.place.member().name,
                        "' was changed after the forward pass that used it.\nChange it after backward."});
    }
    Ref<Body> tensor = lend(source_);
    const View& view = views_[ticket];
    tensor->offset = view.offset;
    tensor->shape = view.shape;
    tensor->strides = view.strides;
    tensor->layout = view.layout;
    return AnyTensor(std::move(tensor));
  }

 private:
  struct View {
    Index offset;
    Shape shape;
    Strides strides;
    LayoutKind layout;
  };

  explicit Lender(Source source) : source_(std::move(source)), stamp_(*source_.shard) {}

  Source source_;
  Stamp stamp_;
  std::vector<View> views_;
};

/// From a shard to its whole tensor.
template <class T>
struct Gather {
  static constexpr std::string_view name = "fsdp_gather";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_meta = true;
  static constexpr bool runs_on_gpu = true;
  static constexpr bool recordable = false;

  Place place;
  Device home;
  /// Null for a tensor that is gathered on its own.
  Ref<typename EngineFor<T>::Use> use;

  DynTensor<T> forward(const DynTensor<T>& shard) const {
    return DynTensor<T>(Lender<EngineFor<T>>::lend({use ? use->engine : Ref<EngineFor<T>>(), place, handle(shard)}));
  }

  void backward(InputGrads& result, const DynTensor<T>& grad) const {
    if (is_differentiating()) {
      fail("FSDP", {"the gradient of '", place.member().name, "' would be differentiated, expected no create_graph ",
                    "or jvp for a sharded tensor."});
    }
    run_pending(name, "sends a gradient");
    const ModeScope uncompiled;
    detach_recorder();
    if (use && BackwardScope::outermost->pass.accumulates()) {
      use->engine->add_gradient(place.index, grad, *gradient_ops<T>());
    } else {
      result.set(0, AnyTensor(place.scatter(body(grad), home)));
    }
  }
};

template <class T>
[[gnu::noinline]] DynTensor<T> gathered(const DynTensor<T>& shard, const Place& place) {
  using Use = typename EngineFor<T>::Use;
  const auto engine = EngineFor<T>::serving(place, body(shard));
  const Ref<Use> use(engine ? new Use(engine, place.index) : nullptr);
  DynTensor<T> whole = dispatch<DynTensor<T>>(Gather<T>{place, shard.device(), use}, shard);
  if (use && whole.requires_grad()) use->recorded_as(*body(whole).edge.node);
  return whole;
}

}  // namespace weft::detail::fsdp
