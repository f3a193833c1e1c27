#pragma once

#include <exception>
#include <map>
#include <optional>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/distributed/fsdp/residents.hpp"
#include "weft/distributed/fsdp/scatterer.hpp"

namespace weft::detail::fsdp {

/// Runs one copy of a sharded module. The module and its graphs own it.
template <class List = std::vector<Index>>
class Engine final : public EngineLink {
 public:
  explicit Engine(Shards given) : shards(std::move(given)), residents_(shards) {
    next_engine = std::exchange(shards.sharding->engines, this);
  }
  ~Engine() override {
    EngineLink** link = &shards.sharding->engines;
    while (*link != this) link = &(*link)->next_engine;
    *link = next_engine;
  }

  /// The engine that `shard` is a parameter of, if it is being computed with. Anything else, such as a gradient, a cast
  /// of a parameter, or a parameter that is read between steps, is gathered on its own.
  static Ref<Engine> serving(const Place& place, const Body& shard) {
    for (EngineLink* link = place.sharding->engines; link != nullptr; link = link->next_engine) {
      auto& engine = static_cast<Engine&>(*link);
      if (!engine.shards.parameter(place.index).wrapped || is_meta(shard)) continue;
      if (engine.shards[place.index].storage.get() != shard.storage.get()) continue;
      if (shard.requires_grad ? engine.is_unwrapped_parameter(place.index, shard) : engine.is_running())
        return Ref<Engine>::share(&engine);
    }
    return {};
  }

  /// All the values of a member.
  Ref<Body> touch(Index member) {
    if (BackwardScope::outermost != nullptr) join_backward();
    return residents_.touch(member);
  }

  /// A node of a graph that will bring a gradient for a member.
  struct Use final : Counted {
    Use(Ref<Engine> owner, Index index) : engine(std::move(owner)), member(index) {}
    ~Use() override { engine->uses_.erase(node); }

    void recorded_as(const Node& given) { engine->uses_[node = &given] = member; }

    Ref<Engine> engine;
    Index member;
    const Node* node = nullptr;
  };

  void add_gradient(Index member, const AnyTensor& term, const GradientOps& ops) {
    join_backward();
    if (!scatterer_) {
      scatterer_.emplace(shards, residents_.first_order());
      for (const auto& [node, used] : uses_) {
        if (BackwardScope::outermost->pass.reaches(*node)) scatterer_->expect(used);
      }
    }
    scatterer_->add(member, term, ops);
  }

  /// Lasts for one call of the module.
  class Forward {
   public:
    explicit Forward(Ref<Engine> engine) : engine_(std::move(engine)) {
      if (!engine_->is_running()) {
        engine_->residents_.drop_all();
        engine_->residents_.begin_pass(engine_->forward_script_);
        outermost_ = true;
      }
      ++engine_->forward_depth_;
      if (const auto* kernels = engine_->shards.sharding->options.mixed_precision.kernels) modes.autocast = kernels;
    }
    Forward(const Forward&) = delete;
    Forward& operator=(const Forward&) = delete;
    ~Forward() {
      --engine_->forward_depth_;
      if (!outermost_) return;
      engine_->residents_.end_pass(std::uncaught_exceptions() == exceptions_);
      if (!is_grad_enabled()) engine_->residents_.drop_all();  // or else backward starts with them
    }

   private:
    Ref<Engine> engine_;
    ModeScope modes_;
    int exceptions_ = std::uncaught_exceptions();
    bool outermost_ = false;
  };

  const Shards shards;

 private:
  bool is_running() const { return forward_depth_ > 0 || BackwardScope::outermost != nullptr; }

  bool is_unwrapped_parameter(Index member, const Body& shard) const {
    const Array<Edge>& edges = shard.edge.node->edges;
    return edges.size() == 1 && edges[0].node.get() == leaf_of(shards.parameter(member));
  }

  void join_backward() {
    if (in_backward_) return;
    const Ref<Engine> self = Ref<Engine>::share(this);
    const auto finish = [self] {
      if (self->scatterer_) self->scatterer_->finish();
      self->leave_backward(true);
    };
    at_end_of_backward(finish, [self] { self->leave_backward(false); });
    in_backward_ = true;
    if (forward_depth_ == 0) residents_.begin_pass(backward_script_);
  }

  void leave_backward(bool complete) noexcept {
    in_backward_ = false;
    scatterer_.reset();
    if (forward_depth_ != 0) return;
    residents_.end_pass(complete);
    residents_.drop_all();
  }

  Residents<List> residents_;
  std::optional<Scatterer<List>> scatterer_;
  std::map<const Node*, typename List::value_type> uses_;
  List forward_script_, backward_script_;
  int forward_depth_ = 0;
  bool in_backward_ = false;
};

/// Engine<>, in a way that leaves it uninstantiated until there is an X.
template <class X>
using EngineFor = Engine<std::vector<Once<X, Index>>>;

}  // namespace weft::detail::fsdp
