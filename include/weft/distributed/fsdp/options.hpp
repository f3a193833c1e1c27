#pragma once

#include <optional>

#include "weft/core/type_id.hpp"
#include "weft/tensor/autocast.hpp"
#include "weft/tensor/cast.hpp"

namespace weft {
namespace detail::fsdp {

struct TypeList {
  const void* const* ids = nullptr;
  Index count = 0;
};

/// Functions rather than a choice at run time, so that a program compiles only the precision that it asks for.
struct Precision {
  DType narrow = DType::f32;
  const AutocastKernels* kernels = nullptr;
  /// From float to the narrow type or back, on one device. Null for full precision.
  void (*convert)(const Body& to, const Body& from) = nullptr;
};

template <class Narrow>
void convert_elements(const Body& to, const Body& from) {
  if (to.dtype == DType::f32) {
    map_into(DynTensor<float>(detached(to)), Convert<float, Narrow>{}, DynTensor<Narrow>(detached(from)));
  } else {
    map_into(DynTensor<Narrow>(detached(to)), Convert<Narrow, float>{}, DynTensor<float>(detached(from)));
  }
}

}  // namespace detail::fsdp

namespace dist {

/// `{.unit_types = dist::unit_types<Block<float>>()}`, with the types as they are before the module is sharded.
template <class First, class... Rest>
detail::fsdp::TypeList unit_types() {
  static constexpr const void* ids[] = {&detail::type_id<First>, &detail::type_id<Rest>...};
  return {ids, 1 + Index{sizeof...(Rest)}};
}

/// `{.mixed_precision = dist::mixed_precision<bf16>()}`, or f16.
template <class Narrow>
detail::fsdp::Precision mixed_precision() {
  const Autocast<Narrow> rounding;
  return {dtype_of<Narrow>, detail::modes.autocast, detail::fsdp::convert_elements<Narrow>};
}

struct FSDPOptions {
  /// A sub-module is a unit if this many of its parameters' elements are in no unit inside it.
  std::optional<Index> min_unit_elements = {};
  /// A sub-module of one of these types is a unit too. The root takes what is left.
  detail::fsdp::TypeList unit_types = {};
  /// How many units are gathered ahead, in the order of the previous step.
  Index prefetch = 1;
  /// How many units may be whole at once, with those gathered ahead.
  Index max_resident_units = 3;
  /// Keeps the shards and their gradients, and so the optimizer, on the CPU.
  bool cpu_offload = false;
  /// Weights and gradients travel in a 16-bit type, and the forward runs under Autocast to it. Shards stay float.
  detail::fsdp::Precision mixed_precision = {};
  /// Under mixed precision, gradients travel as float all the same.
  bool reduce_in_float = false;
  /// Where the module computes. Unless set, that is where it is, or the CPU for one on the meta device.
  std::optional<Device> device = {};
  /// Whether a module on the meta device is initialised by reset_parameters. If not, a load must follow.
  bool initialise = true;
};

}  // namespace dist
}  // namespace weft
