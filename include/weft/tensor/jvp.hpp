#pragma once

#include <atomic>
#include <cstdint>
#include <tuple>
#include <utility>
#include <vector>

#include "weft/tensor/grad.hpp"

// Forward mode. A tensor carries a tangent for each jvp that follows it, and the doorway gives each op's outputs
// theirs.
namespace weft {
namespace detail {

struct Tangent : Counted {
  std::uint64_t level = 0;
  AnyTensor value;
  const GradientOps* ops = nullptr;
  Ref<Tangent> next;
};

/// One running jvp. Ops that work out its tangents are themselves followed by the jvps around it.
class JvpScope final : public ForwardLevel {
 public:
  JvpScope() : outer_(std::exchange(modes.forward, this)) {}
  JvpScope(const JvpScope&) = delete;
  JvpScope& operator=(const JvpScope&) = delete;
  ~JvpScope() {
    modes.forward = outer_;
    for (const Ref<Tangent>& tangent : recorded_) tangent->value = {};
  }

  void attach(Body& tensor, const AnyTensor& value, const GradientOps* ops) {
    Ref<Tangent> tangent(new Tangent);
    tangent->level = level_;
    tangent->value = value;
    tangent->ops = ops;
    tangent->next = tensor.tangents;
    // A node may save this tensor, and the tangent's own graph may hold that node. The cycle is cut when the jvp ends.
    if (value.requires_grad()) recorded_.push_back(tangent);
    tensor.tangents = std::move(tangent);
  }

  const Tangent* find(const Body* tensor) const {
    const Tangent* tangent = tensor != nullptr ? tensor->tangents.get() : nullptr;
    while (tangent != nullptr && tangent->level != level_) tangent = tangent->next.get();
    return tangent;
  }

  void propagate(Node& node, const CallTensors& tensors) override {
    if (outer_ != nullptr) outer_->propagate(node, tensors);
    bool followed = false;
    for (Index k = 0; k < tensors.operand_count(); ++k) followed |= find(tensors.body(k)) != nullptr;
    if (!followed) return;

    const ModeScope scope;
    modes.forward = outer_;
    modes.stash = nullptr;
    modes.autocast = node.autocast;
    modes.device = node.device;
    const Array<AnyTensor> values(tensors.size());
    for (Index k = 0; k < tensors.size(); ++k) values[k] = tensors[k];
    const Array<AnyTensor> tangents = node.has_jvp ? by_own_rule(node, values) : by_transposing(node, values);
    for (Index k = 0; k < tangents.size(); ++k) {
      const Slot& slot = node.outputs[k];
      if (slot.ops == nullptr || !tangents[k].defined()) continue;
      attach(*tensors.body(tensors.operand_count() + k), accept_gradient(node.name, "tangent", slot, tangents[k]),
             slot.ops);
    }
  }

 private:
  Array<AnyTensor> by_own_rule(const Node& node, const Array<AnyTensor>& values) const {
    const Array<AnyTensor> tangents(node.edges.size());
    for (Index k = 0; k < tangents.size(); ++k) {
      const Body* operand = handle(values[k]).get();
      if (const Tangent* tangent = find(operand)) {
        tangents[k] = tangent->value;
      } else if (operand != nullptr) {
        tangents[k] = AnyTensor(allocate_zeros(operand->dtype, operand->shape, operand->layout, device_of(*operand)));
      }
    }
    Array<AnyTensor> result(node.outputs.size());
    node.jvp(result.begin(), tangents.begin(), values.begin());
    return result;
  }

  // Backward maps v to J'v, which is linear in v. Its own backward therefore maps a tangent t to Jt, whatever v is.
  Array<AnyTensor> by_transposing(const Node& node, const Array<AnyTensor>& values) const {
    const bool recording = std::exchange(modes.grad_enabled, true);
    const Array<AnyTensor> probes(node.outputs.size());
    std::vector<AnyTensor> inputs, outputs, seeds;
    for (Index k = 0; k < probes.size(); ++k) {
      const Slot& slot = node.outputs[k];
      if (slot.ops == nullptr) continue;
      probes[k] = slot.zeros();
      set_requires_grad(body(probes[k]), true, slot.ops);
      inputs.push_back(probes[k]);
    }

    const Array<Slot> slots(node.edges.size());
    const Array<InputGrads::Entry> entries(slots.size());
    for (Index k = 0; k < slots.size(); ++k) {
      const Tangent* tangent = find(handle(values[k]).get());
      if (tangent == nullptr) continue;
      slots[k] = {body(values[k]), tangent->ops};
      entries[k].slot = &slots[k];
    }
    InputGrads gradients(node.name, entries);
    modes.backward_of = node.name;
    node.backward(gradients, probes.begin(), values.begin());

    for (Index k = 0; k < entries.size(); ++k) {
      if (!entries[k].gradient.defined() || !entries[k].gradient.requires_grad()) continue;
      outputs.push_back(entries[k].gradient);
      seeds.push_back(find(&body(values[k]))->value);
    }
    Array<AnyTensor> result(probes.size());
    if (outputs.empty()) return result;
    const Array<AnyTensor> found = gradients_of(flatten_bundle(outputs), flatten_bundle(inputs), flatten_bundle(seeds),
                                                {.create_graph = recording, .allow_unused = true});
    for (Index k = 0, next = 0; k < probes.size(); ++k) {
      if (probes[k].defined()) result[k] = found[next++];
    }
    return result;
  }

  static std::uint64_t new_level() {
    static std::atomic<std::uint64_t> count{0};
    return count.fetch_add(1, std::memory_order_relaxed);
  }

  ForwardLevel* outer_;
  std::uint64_t level_ = new_level();
  std::vector<Ref<Tangent>> recorded_;
};

/// Returns its operand, so that the caller gets a tensor of its own with the same history.
struct Alias {
  static constexpr std::string_view name = "alias";
  static constexpr Saves saves = Saves::nothing;
  static constexpr bool runs_on_gpu = true;
  static constexpr bool only_maps = true;

  template <class T>
  DynTensor<T> forward(const DynTensor<T>& x) const {
    return DynTensor<T>(view_of(body(x), x.shape(), x.strides(), x.layout()));
  }
  void backward(InputGrads& result, const auto& grad) const { result.set(0, grad); }
};

template <class Primals>
typename Bundle<Primals>::Plain with_tangents(JvpScope& scope, const Primals& primals,
                                              const Array<AnyTensor>& tangents) {
  const Array<AnyTensor> duals = flatten_bundle(primals);
  if (duals.size() != tangents.size()) {
    fail("jvp", {"got ", tangents.size(), " 'tangents', expected one for each of the ", duals.size(), " primals."});
  }
  Index k = 0;
  Bundle<Primals>::each(primals, [&]<class T, class L>(const Tensor<T, L>& primal) {
    static_assert(Floating<T>, "weft::jvp: primals must be floating. Capture any other tensor in the function.");
    duals[k] = dispatch<DynTensor<T>>(Alias{}, DynTensor<T>(handle(primal)));
    const Slot slot{body(primal), gradient_ops<T>()};
    scope.attach(body(duals[k]), accept_gradient("jvp", "tangents", slot, tangents[k]), slot.ops);
    ++k;
  });
  return read_bundle<Primals>(duals.begin(), duals.size());
}

template <class X>
inline constexpr bool is_tuple = false;
template <class... X>
inline constexpr bool is_tuple<std::tuple<X...>> = true;

/// `f(bundle)`, with a tuple spread over several arguments.
template <class F, class X>
auto call_on(F&& f, const X& bundle) {
  if constexpr (is_tuple<X>) {
    return std::apply(f, bundle);
  } else {
    return f(bundle);
  }
}

}  // namespace detail

/// Forward mode: `const auto [y, dy] = jvp(f, x, dx)` gives f(x) and its derivative in the direction dx, in one pass
/// that keeps no graph. Each of these is a tensor, a std::vector of tensors, or a std::tuple that is spread over the
/// arguments of `f`. It nests, and mixes with grad in either order.
template <class F, class Primals, class Tangents>
auto jvp(F&& f, const Primals& primals, const Tangents& tangents) {
  using Output = decltype(detail::call_on(f, std::declval<typename detail::Bundle<Primals>::Plain>()));
  Output value;
  detail::Array<AnyTensor> slopes;
  {
    detail::JvpScope scope;
    value = detail::call_on(f, detail::with_tangents(scope, primals, detail::flatten_bundle(tangents)));
    slopes = detail::flatten_bundle(value);
    for (AnyTensor& slope : slopes) {
      const detail::Tangent* tangent = scope.find(&detail::body(slope));
      const detail::GradientOps type{slope.dtype(), nullptr, nullptr};
      slope = tangent != nullptr ? tangent->value : detail::Slot(detail::body(slope), &type).zeros();
    }
  }
  Index k = 0;
  detail::Bundle<Output>::each(value, [&]<class T, class L>(const Tensor<T, L>& output) {
    if constexpr (!WrapperLayout<L>) slopes[k] = to_layout_of(output, slopes[k].template as<T, any_layout>());
    if constexpr (detail::PlainGradient<L>) slopes[k] = to_layout<contiguous>(slopes[k].template as<T, any_layout>());
    ++k;
  });
  using Slopes = typename detail::Bundle<Output>::Gradient;
  return std::pair<Output, Slopes>(value, detail::read_bundle<Slopes>(slopes.begin(), slopes.size()));
}

}  // namespace weft
