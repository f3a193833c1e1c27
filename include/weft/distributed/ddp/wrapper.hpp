#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

#include "weft/distributed/ddp/reducer.hpp"
#include "weft/ops/arithmetic.hpp"

namespace weft {
namespace detail::ddp {

/// Calls `f` with the tensors that can be found in `x`. Unlike a walk over a module, it takes any type.
template <class X>
void find_tensors(const X& x, FunctionRef<void(const TensorBase&)> f) {
  if constexpr (TensorHandle<X>) {
    f(x);
  } else if constexpr (Reflected<X>) {
    for_each_field(x, [&](std::string_view /*name*/, const auto& field) { find_tensors(field, f); });
  } else if constexpr (OptionalLike<const X> || OwningPointer<const X>) {
    if (x) find_tensors(*x, f);
  } else if constexpr (TupleLike<X>) {
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      using std::get;
      (find_tensors(get<k>(x), f), ...);
    }
    (std::make_index_sequence<std::tuple_size_v<X>>{});
  } else if constexpr (MapLike<const X> || ListLike<const X>) {
    for (const auto& item : x) find_tensors(item, f);
  }
}

/// Reducer<>, in a way that leaves it uninstantiated until there is an M.
template <class M>
using ReducerFor = Reducer<Once<M, BucketPlan<>>>;

}  // namespace detail::ddp

namespace dist {

/// A module whose gradients are averaged over the ranks of a group while backward runs. It is itself a module, under
/// the names of the one that it wraps, so optimizers, state dicts and conversions take it as they take that one.
///
///     dist::DDP model(Model<float>{}, world);
///     loss(model(x), y).backward();
template <class M>
class DDP final : public AnyDDP {
  using Reducer = detail::ddp::ReducerFor<M>;

  mutable detail::Ref<Reducer> reducer_;
  M module_;

 public:
  WEFT_MODULE(DDP, reducer_, module_);

  /// Collective: checks that all ranks have the same module, and gives it rank 0's values. If it throws, `module` has
  /// not been moved from.
  template <class Given = M>
  DDP(Given&& module, const Group& group, const DDPOptions& options = {})
      : reducer_(started(module, group, options)), module_(static_cast<M&&>(module)) {
    static_assert(std::same_as<Given, M>, "weft: DDP takes a module over, so pass std::move(module) or clone(module).");
  }

  /// Calling it directly is no collective, so one rank can evaluate alone.
  M& module() { return module_; }
  const M& module() const { return module_; }
  const Group& group() const { return reducer().group; }

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    return forward(module_, std::forward<Arguments>(arguments)...);
  }
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return forward(module_, std::forward<Arguments>(arguments)...);
  }

  class NoSync {
   public:
    explicit NoSync(detail::Ref<Reducer> reducer) : reducer_(std::move(reducer)) { ++reducer_->unsynced_scopes; }
    NoSync(const NoSync&) = delete;
    NoSync& operator=(const NoSync&) = delete;
    ~NoSync() { --reducer_->unsynced_scopes; }

   private:
    detail::Ref<Reducer> reducer_;
  };

  /// `const auto local = ddp.no_sync();`. The gradients of a forward in that scope stay on their rank. The next
  /// backward of a forward outside it averages all that has added up.
  [[nodiscard]] NoSync no_sync() const {
    own_reducer(contents_of(module_));
    return NoSync(reducer_);
  }

  /// `hook(group, bucket)` takes the place of the all-reduce. It returns a Work, or a function for the end of backward
  /// to call, or nothing if `bucket.values` holds the average already.
  template <std::invocable<Group&, const GradientBucket&> F>
  void set_communication_hook(F hook) {
    own_reducer(contents_of(module_)).sender = sender_for(std::move(hook));
  }

  /// Calls `loop()`, in which the ranks may take different numbers of steps. Those that are done stand in with zero
  /// gradients. Then all get the weights of one that went furthest, and the state of its `optimizers`.
  template <std::invocable Loop, class... Optimizers>
  void join(const JoinOptions& options, Loop&& loop, Optimizers&... optimizers) const {
    prepare(contents_of(module_));
    const detail::Ref<Reducer> reducer = reducer_;
    if (reducer->roll_call != nullptr)
      detail::fail("DDP::join", {"it was called inside join, expected one at a time."});
    detail::ddp::RollCall roll_call(reducer->group, options, [](const AnyTensor& bucket, double factor) {
      detail::visit_floating(bucket.dtype(), [&]<class T>(T) { bucket.as<T>().mul_(factor); });
    });
    struct Scope {
      ~Scope() { slot = nullptr; }
      detail::ddp::RollCall*& slot;
    } const scope{reducer->roll_call = &roll_call};
    std::forward<Loop>(loop)();
    reducer->follow_others(contents_of(module_));
    [[maybe_unused]] const Group sharing = reducer->group.labelled("DDP optimizer state");
    (optimizers.load_state_dict(
         detail::ddp::broadcast_state(sharing, optimizers.state_dict(), roll_call.attendance.leader)),
     ...);
  }
  template <std::invocable Loop, class... Optimizers>
  void join(Loop&& loop, Optimizers&... optimizers) const {
    join(JoinOptions{}, std::forward<Loop>(loop), optimizers...);
  }

  Index bucket_cap_bytes() const override {
    return reducer().options.bucket_cap_bytes.value_or(detail::ddp::default_bucket_bytes);
  }
  Index bucket_count() const override { return std::ssize(reducer().plan().buckets); }
  Index bucket_of(const TensorBase& parameter) const override {
    const detail::Leaf* const leaf = parameter.defined() ? detail::leaf_of(detail::body(parameter)) : nullptr;
    for (const auto& member : reducer().plan().members) {
      if (leaf != nullptr && detail::leaf_of(*member.identity->body) == leaf) return member.bucket;
    }
    return -1;
  }

  // Traversal finds these in place of its own, which would put the member's name before those of the parameters.
  template <class Visitor>
  friend void walk(DDP& ddp, const detail::Trail& trail, Visitor& visitor) {
    walk(ddp.module_, trail, visitor);
  }
  template <class Visitor>
  friend void walk(const DDP& ddp, const detail::Trail& trail, Visitor& visitor) {
    walk(ddp.module_, trail, visitor);
  }

 private:
  using Contents = typename Reducer::Contents;

  static Contents contents_of(const M& module) {
    Contents contents;
    detail::walk_module(module, contents);
    return contents;
  }

  template <class F>
  static detail::Ref<detail::ddp::Sender> sender_for(F hook) {
    return detail::Ref<detail::ddp::Sender>(new detail::ddp::SenderOf<F>(std::move(hook)));
  }

  static detail::Ref<Reducer> started(const M& module, const Group& group, const DDPOptions& options) {
    detail::Ref<Reducer> reducer(new Reducer(group, options, sender_for(detail::ddp::PlainAverage{})));
    reducer->start(contents_of(module), named_parameters(module), named_buffers(module));
    return reducer;
  }

  Reducer& reducer() const {
    if (!reducer_) detail::fail("DDP", {"the module has been moved from."});
    return *reducer_;
  }

  /// A cast goes on with the reducer that it had, since it keeps the parameters. A clone needs another.
  Reducer& own_reducer(const Contents& now) const {
    if (!reducer().serves(now))
      reducer_ = detail::Ref(new Reducer(reducer_->group, reducer_->options, reducer_->sender));
    return *reducer_;
  }

  void prepare(const Contents& now) const {
    if (own_reducer(now).has_started_on(now)) return reducer_->refresh(true);
    reducer_->start(now, named_parameters(module_), named_buffers(module_));
  }

  [[gnu::noinline]] void before_forward() const {
    if (detail::BackwardScope::outermost != nullptr) return;  // checkpoint() is repeating an earlier forward
    const Contents now = contents_of(module_);
    if (is_grad_enabled()) prepare(now);
    if (reducer().has_started_on(now)) reducer_->before_forward(now);
  }

  template <class Module, class... Arguments>
  decltype(auto) forward(Module& module, Arguments&&... arguments) const {
    before_forward();
    const detail::ddp::ForwardScope scope(*this, reducer_.get());
    using Result = decltype(module(std::forward<Arguments>(arguments)...));
    if constexpr (std::is_class_v<Result> && std::is_move_constructible_v<Result>) {
      Result result = module(std::forward<Arguments>(arguments)...);
      if (reducer().options.find_unused_parameters && is_grad_enabled())
        detail::ddp::find_tensors(result, [&](const TensorBase& output) { reducer_->watch_output(output); });
      return result;
    } else {
      return module(std::forward<Arguments>(arguments)...);
    }
  }
};

template <class M>
DDP(M&&, const Group&, const DDPOptions& = {}) -> DDP<std::remove_cvref_t<M>>;

}  // namespace dist
}  // namespace weft
