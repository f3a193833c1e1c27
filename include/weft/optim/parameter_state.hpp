#pragma once

#include <string>
#include <utility>

#include "weft/optim/trained_parts.hpp"

// What an optimizer keeps for one parameter, and how that follows the parameter from one body to the next.
namespace weft::detail {

/// The element type of the state that belongs to a parameter.
constexpr DType state_dtype(DType parameter) { return parameter == DType::f64 ? DType::f64 : DType::f32; }

/// State that lies in memory as `values` do, which are packed.
[[gnu::noinline]] inline Ref<Body> zero_state(const Body& values) {
  Ref<Body> state = allocate(state_dtype(values.dtype), values.shape, values.layout, values.strides, device_of(values));
  zero_elements(*state);
  return state;
}

inline bool lies_like(const Body& values, const Body& other) {
  return device_of(values) == device_of(other) && same_addresses(values.shape, values.strides, other.strides);
}

/// A copy of `source` that lies in memory as `values` do, which are packed, and on their device.
[[gnu::noinline]] inline Ref<Body> copy_like(const Body& values, const Body& source) {
  Ref<Body> result = allocate(source.dtype, values.shape, values.layout, values.strides, device_of(values));
  copy_elements(*result, source);
  return result;
}

/// A copy of `state` in `dtype`. Either is f32 or f64.
[[gnu::noinline]] inline Ref<Body> copy_state(const Body& state, DType dtype) {
  if (state.dtype == dtype) return duplicate(state);
  Ref<Body> result = allocate(dtype, state.shape, state.layout, state.strides, device_of(state));
  if (is_on_gpu(state)) {
    convert_on_gpu(*result, state);
    return result;
  }
  for (Index k = 0, size = state.shape.numel(); k < size; ++k) {
    if (dtype == DType::f64) {
      reinterpret_cast<f64*>(result->data())[k] = reinterpret_cast<const f32*>(state.data())[k];
    } else {
      reinterpret_cast<f32*>(result->data())[k] = static_cast<f32>(reinterpret_cast<const f64*>(state.data())[k]);
    }
  }
  return result;
}

struct PartState {
  static constexpr int most_tensors = 3;

  /// "" for a parameter that is one part, or else such as ".a".
  std::string path;
  Shape shape;
  DType dtype = DType::f32;
  /// Null until first used.
  Ref<Body> tensors[most_tensors];
};

struct ParameterState {
  i64 steps = 0;
  /// In the order of for_each_part.
  Array<PartState> parts;

  /// That of a parameter that has never stepped.
  [[gnu::noinline]] static ParameterState fresh(const Ref<Body>& parameter) {
    Index count = 0;
    for_each_part(parameter, {}, [&](const Trail&, const Ref<Body>&, const Ref<Body>&) { ++count; });
    ParameterState state{0, Array<PartState>(count)};
    PartState* next = state.parts.begin();
    for_each_part(parameter, {}, [&](const Trail& trail, const Ref<Body>& part, const Ref<Body>&) {
      if (trail.parent != nullptr) next->path = concat({".", trail});
      next->shape = part->shape;
      next++->dtype = state_dtype(part->dtype);
    });
    return state;
  }

  /// Whether `parameter` is plain, and needs nothing carried over.
  bool fits_plain(const Body& parameter) const {
    return !parameter.wrapped && parts.size() == 1 && parts[0].path.empty() && parts[0].shape == parameter.shape &&
           parts[0].dtype == state_dtype(parameter.dtype);
  }

  /// This state for `parameter` as it is now, sharing what can stay. A part that is new starts from the first old one
  /// of its shape. If there is none, the whole parameter starts afresh.
  [[gnu::noinline]] ParameterState carried_to(const Ref<Body>& parameter) const {
    ParameterState state = fresh(parameter);
    state.steps = steps;
    for (PartState& part : state.parts) {
      const PartState* source = nullptr;
      for (const PartState& old : parts) {
        if (old.shape == part.shape && (source == nullptr || old.path == part.path)) source = &old;
      }
      if (source == nullptr) return fresh(parameter);
      const bool stays = source->path == part.path && source->dtype == part.dtype;
      for (int k = 0; k < PartState::most_tensors; ++k) {
        const Ref<Body>& tensor = source->tensors[k];
        part.tensors[k] = stays || !tensor ? tensor : copy_state(*tensor, part.dtype);
      }
    }
    return state;
  }
};

}  // namespace weft::detail
