#pragma once

#include <concepts>
#include <cstddef>

#include "weft/nn/module.hpp"
#include "weft/nn/state_reader.hpp"
#include "weft/optim/trained_parts.hpp"
#include "weft/tensor/cast.hpp"
#include "weft/tensor/placement.hpp"

namespace weft {
namespace detail {

struct MoveTowards {
  double weight;
  /// Exact at both ends, and where the two agree.
  template <class V>
  V operator()(V from, auto to) const {
    const V target = convert<typename V::Lane>(to);
    return weight < 0.5 ? fma(V(weight), target - from, from) : fma(V(weight - 1), target - from, target);
  }
};

/// Calls `update(to, from)` with the plain values of each part of `target` and of `source`, to change the former.
[[gnu::noinline]] inline void update_parts(const TensorBase& target, const TensorBase& source,
                                           FunctionRef<void(const Ref<Body>&, const Ref<Body>&)> update) {
  constexpr const char* op = "update_average";
  for_each_part(handle(target), handle(source), [&](const Trail& trail, const Ref<Body>& to, const Ref<Body>& from) {
    if (!from) fail(op, {"only one of the wrappers has '", trail, "'."});
    const Ref<Body> values = packed_values(op, to);
    Ref<Body> current = packed_values(op, from);
    if (device_of(*current) != device_of(*values)) current = placed_on(*current, device_of(*values), true);
    update(values, current);
    write_back(op, *to, *values);
  });
  body(target).storage->bump_version();
}

template <class Named>
[[gnu::noinline]] void check_parts_writable(const Named& tensors) {
  for (const auto& item : tensors) {
    for_each_part(handle(item.tensor), {},
                  [](const Trail&, const Ref<Body>& part, const Ref<Body>&) { part->storage->check_writable(); });
  }
}

template <class T, class U>
[[gnu::noinline]] void move_towards(const TensorBase& average, const TensorBase& current, double weight) {
  update_parts(average, current, [&](const Ref<Body>& to, const Ref<Body>& from) {
    const DynTensor<T> slow(to);
    map_into(slow, MoveTowards{weight}, slow, DynTensor<U>(from));
  });
}

template <class T, class U>
[[gnu::noinline]] void copy_converted(const TensorBase& target, const TensorBase& source) {
  update_parts(target, source, [](const Ref<Body>& to, const Ref<Body>& from) {
    map_into(DynTensor<T>(to), Convert<T, U>{}, DynTensor<U>(from));
  });
}

}  // namespace detail

namespace optim {

struct AverageOptions {
  /// Whether buffers, such as running statistics, are copied from the model. Otherwise they are left alone.
  bool copy_buffers = true;
};

/// average = decay * average + (1 - decay) * model for each parameter, where `average` began as `clone(model)`. A fixed
/// decay gives the exponential moving average, and n / (n + 1.0) at update n = 0, 1... the plain mean. The parameters
/// of `average` may have another floating type, layout, device or wrapper, so it can go on following a model that is
/// converted.
template <class Average, class M>
void update_average(const Average& average, const M& model, double decay, const AverageOptions& options = {}) {
  constexpr const char* op = "update_average";
  if (!(decay >= 0 && decay <= 1)) detail::fail(op, {"'decay' is ", decay, ", expected 0 to 1."});
  const auto averaged = named_parameters(average), current = named_parameters(model);
  detail::check_same_structure(op, averaged, current);
  detail::check_parts_writable(averaged);
  const auto targets = named_buffers(average), sources = named_buffers(model);
  if (options.copy_buffers) {
    detail::check_same_structure(op, targets, sources);
    detail::check_parts_writable(targets);
    for (std::size_t k = 0; k < targets.size(); ++k) {
      const AnyTensor& target = targets[k].tensor;
      if (is_floating(target.dtype()) && is_floating(sources[k].tensor.dtype())) continue;
      detail::check_stored(op, targets[k].name, sources[k].tensor, target.dtype(), target.shape());
    }
  }

  const NoGrad unrecorded;
  for (std::size_t k = 0; options.copy_buffers && k < targets.size(); ++k) {
    const AnyTensor &target = targets[k].tensor, &source = sources[k].tensor;
    if (std::same_as<Average, M> || target.dtype() == source.dtype()) {
      target.copy_(source);
    } else if constexpr (!std::same_as<Average, M>) {
      detail::visit_floating(target.dtype(), [&]<class T>(T) {
        detail::visit_floating(source.dtype(), [&]<class U>(U) { detail::copy_converted<T, U>(target, source); });
      });
    }
  }
  auto next = current.begin();
  detail::walk_parameters(average, [&]<class X>(const detail::Trail& /*trail*/, const X& parameter) {
    const AnyTensor& source = next++->tensor;
    detail::visit_element_of(parameter, [&]<class T>(T) {
      if constexpr (std::same_as<Average, M> && TensorLike<X>) {
        detail::move_towards<T, T>(parameter, source, 1 - decay);
      } else {
        detail::visit_element_of(source, [&]<class U>(U) { detail::move_towards<T, U>(parameter, source, 1 - decay); });
      }
    });
  });
}

}  // namespace optim
}  // namespace weft
