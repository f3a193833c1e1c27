#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "weft/core/checks.hpp"
#include "weft/distributed/ddp/active.hpp"
#include "weft/distributed/ddp/averaging.hpp"
#include "weft/distributed/ddp/roll_call.hpp"
#include "weft/nn/module.hpp"

namespace weft::detail::ddp {

/// What a module holds at present. It is listed afresh for each forward, since its members can be replaced.
template <class Key = const Identity*, class List = Shipment<>>
struct Contents {
  template <class X>
  void tensor(const Trail& /*trail*/, const X& x) {
    if constexpr (ParameterHandle<X>) {
      parameters.push_back(identity_of(x).get());
    } else {
      buffers.add(handle(x));
    }
  }

  /// A tied one comes once for each name.
  std::vector<Key> parameters;
  List buffers;
};

/// All of DDP that needs no types: it watches the parameters, and decides when what is sent.
template <class Plan = BucketPlan<>, class Listing = Contents<>>
class Reducer final : public Counted {
 public:
  using Contents = Listing;

  Reducer(dist::Group ranks, const dist::DDPOptions& given, Ref<Sender> hook)
      : group(std::move(ranks)), options(given), sender(std::move(hook)) {
    check_at_least("DDP", "bucket_cap_bytes", options.bucket_cap_bytes.value_or(1), 1);
  }
  ~Reducer() override { release_all(); }

  /// False for a clone() of the module that it was started on.
  bool serves(const Listing& now) const {
    const auto is_known = [&](auto parameter) {
      return std::find(known_.begin(), known_.end(), parameter) != known_.end();
    };
    return known_.empty() || std::any_of(now.parameters.begin(), now.parameters.end(), is_known);
  }
  bool has_started_on(const Listing& now) const { return !known_.empty() && known_ == now.parameters; }

  /// Checks that the ranks have the same module, and gives all rank 0's values.
  template <class Parameters, class Buffers>
  void start(const Listing& now, const Parameters& parameters, const Buffers& buffers) {
    if (std::none_of(parameters.begin(), parameters.end(),
                     [](const auto& item) { return item.tensor.requires_grad(); }))
      fail("DDP", {"the module has no parameter that requires grad, expected at least one."});
    std::string lines = concat({"bucket_cap_bytes ", options.bucket_cap_bytes.value_or(0), "\nbroadcast_buffers ",
                                options.broadcast_buffers, "\nfind_unused_parameters ", options.find_unused_parameters,
                                "\ncheck_replicas ", options.check_replicas, "\n"});
    for (const auto& [name, tensor] : parameters)
      lines += describe(tensor.requires_grad() ? "parameter" : "frozen", name, tensor);
    for (const auto& [name, tensor] : buffers) lines += describe("buffer", name, tensor);
    check_same_lines(group.labelled("DDP start-up"), lines);

    release_all();
    known_.clear();
    plan_.members.clear();
    for (const auto& [name, tensor] : parameters) plan_.members.push_back({name, identity_of(tensor)});
    plan_.guess_order();
    stale_ = true;
    copy_from(0, now);
    refresh(true);
    known_ = now.parameters;
  }

  /// Follows conversions and freezing. Of the DDP modules that hold a parameter, the one that was called last averages
  /// its gradient, unless it was called by another: `claims` says that this one is being called.
  void refresh(bool claims) {
    for (Index k = 0; k < std::ssize(plan_.members); ++k) {
      auto& member = plan_.members[k];
      const Ref<Body>& tensor = member.identity->body;
      while (member.leaf_node && member.leaf_node->successor) member.leaf_node = member.leaf_node->successor;
      if (member.leaf_node.get() != leaf_of(*tensor)) release(k);
      if (!member.observer && leaf_of(*tensor) != nullptr) watch(k, *leaf_of(*tensor), claims);
      const Form form{member.observer && tensor->requires_grad, tensor->dtype, device_of(*tensor), tensor->layout,
                      trained_size(tensor)};
      stale_ |= std::exchange(member.form, form) != form;
    }
    if (stale_) plan_.cut(group, options);
    stale_ = false;
  }

  /// Buffers are due at the first forward, and after one that was averaged.
  void before_forward(const Listing& now) {
    if (buffers_due_ && options.broadcast_buffers && !now.buffers.empty()) {
      if (roll_call != nullptr) roll_call->call(Intent::buffers);
      broadcast_buffers(now);
    }
    const bool averaged = is_grad_enabled() && unsynced_scopes == 0;
    if (buffers_due_ != averaged) buffers_due_ = averaged;  // concurrent inference must not write
    if (is_grad_enabled() && request_ != Request::average) request_ = averaged ? Request::average : Request::keep;
  }

  /// Has a backward through `output` count as a step, even if it reaches no parameter on this rank.
  void watch_output(const TensorBase& output) {
    struct Trigger final : Hook {
      explicit Trigger(Reducer* reducer) : owner(Ref<Reducer>::share(reducer)) { typed = false; }
      AnyTensor operator()(const AnyTensor& gradient) override {
        if (BackwardScope::outermost->pass.accumulates()) owner->begin_pass();
        return gradient;
      }

      Ref<Reducer> owner;
    };
    if (output.defined() && !output.is_leaf()) add_hook(output, Ref<Hook>(new Trigger(this)));
  }

  /// On a rank that has run out of batches: answers the others' collectives until they have too.
  void follow_others(const Listing& now) {
    for (Intent intent{}; (intent = roll_call->call(Intent::none)) != Intent::none;) {
      if (intent == Intent::buffers) {
        broadcast_buffers(now);
      } else {
        refresh(false);
        Averaging<Plan> averaging(plan_, report_group_, options, sender, roll_call->attendance, steps_++);
        averaging.finish();
        stale_ |= averaging.order_changed;
      }
    }
    copy_from(roll_call->attendance.leader, now);
    request_ = Request::none;
  }

  const Plan& plan() const { return plan_; }

  dist::Group group;
  const dist::DDPOptions options;
  Ref<Sender> sender;
  int unsynced_scopes = 0;
  /// Set inside DDP::join.
  RollCall* roll_call = nullptr;

 private:
  /// What the forward passes since the last backward have asked for.
  enum class Request : std::uint8_t { none, keep, average };

  struct Watch final : LeafObserver {
    Watch(Reducer& reducer, Index k) : owner(reducer), member(k) { kind = &id; }
    void accumulated(Leaf& leaf) override { owner.accumulated(member, leaf); }

    static constexpr char id = 0;
    Reducer& owner;
    Index member;
  };

  static std::string describe(const char* kind, const std::string& name, const TensorBase& tensor) {
    check_has_values("DDP", body(tensor), concat({"'", name, "'"}));
    return concat({kind, " '", name, "' (", tensor.dtype(), ", ", tensor.shape(), ", ", tensor.layout(), ")\n"});
  }

  void copy_from(int root, const Listing& now) {
    auto all = now.buffers;
    for (const auto& member : plan_.members) {
      all.add(member.identity->body);
      if (group.rank() != root) member.identity->body->storage->bump_version();
    }
    all.broadcast(group.labelled("DDP weights"), root);
    buffers_due_ = true;
  }

  void broadcast_buffers(const Listing& now) {
    now.buffers.broadcast(buffer_group_, roll_call != nullptr ? roll_call->attendance.leader : 0);
  }

  void watch(Index k, Leaf& leaf, bool claims) {
    for (Ref<LeafObserver> other = leaf.observer_after(nullptr); other; other = leaf.observer_after(other.get())) {
      if (other->kind != &Watch::id) continue;
      const Watch& rival = static_cast<Watch&>(*other);
      if (!claims || ForwardScope::is_inside(&rival.owner)) return;
      plan_.members[k].touched = rival.owner.plan_.members[rival.member].touched;
      rival.owner.release(rival.member);
    }
    plan_.members[k].leaf_node = Ref<Node>::share(&leaf);
    plan_.members[k].observer = Ref<LeafObserver>(new Watch(*this, k));
    leaf.add_observer(plan_.members[k].observer);
  }

  void release(Index k) {
    auto& member = plan_.members[k];
    if (member.observer) member.leaf().remove_observer(*member.observer);
    member.observer = {};
    member.leaf_node = {};
  }

  void release_all() {
    for (Index k = 0; k < std::ssize(plan_.members); ++k) release(k);
  }

  void accumulated(Index k, const Leaf& leaf) {
    if (&leaf != leaf_of(*plan_.members[k].identity->body)) return;  // swap_tensors gave it to another tensor
    plan_.members[k].touched = true;
    begin_pass();
    if (averaging_) averaging_->arrived(k);
  }

  void begin_pass() {
    if (in_pass_) return;
    const Ref<Reducer> self = Ref<Reducer>::share(this);
    at_end_of_backward([self] { self->end_pass(); }, [self] { self->abandon_pass(); });
    in_pass_ = true;
    const Request request = std::exchange(request_, Request::none);
    if (request == Request::keep || (request == Request::none && unsynced_scopes != 0)) return;
    refresh(false);
    if (roll_call != nullptr) roll_call->call(Intent::gradients);
    averaging_.emplace(plan_, report_group_, options, sender,
                       roll_call != nullptr ? roll_call->attendance : Attendance{}, steps_++);
    const BackwardPass& pass = BackwardScope::outermost->pass;
    if (options.find_unused_parameters && pass.accumulates()) averaging_->skip_unreached(pass);
  }

  void end_pass() {
    if (averaging_) averaging_->finish();
    stale_ |= averaging_ && averaging_->order_changed;
    averaging_.reset();
    in_pass_ = false;
    if (stale_) refresh(false);
  }

  void abandon_pass() noexcept {
    if (averaging_) averaging_->abandon();
    averaging_.reset();
    in_pass_ = false;
  }

  Plan plan_;
  decltype(Listing::parameters) known_;
  dist::Group buffer_group_ = group.labelled("DDP buffers"), report_group_ = group.labelled("DDP end of backward");
  std::optional<Averaging<Plan>> averaging_;
  Index steps_ = 0;
  Request request_ = Request::none;
  bool stale_ = false, in_pass_ = false, buffers_due_ = false;
};

}  // namespace weft::detail::ddp
