#pragma once

#include <cstdint>
#include <string_view>

#include "weft/core/attributes.hpp"
#include "weft/tensor/op_node.hpp"

// An op on operands of given types, as data. The doorway works from this, so ops of one signature share its code.
namespace weft::detail {

/// How the graph compiler treats an op.
enum class Deferral : std::uint8_t {
  /// What is pending runs first, and then the op.
  never,
  /// Its forward is called at once, and only the maps in it are deferred.
  through_maps,
  as_op,
  as_copy,
  /// As an op that is neither dropped nor moved.
  collective,
};

template <class O>
constexpr Deferral deferral_of() {
  static_assert(!Communicates<O> || SaysIfRecordable<O>,
                "weft: an op that communicates must say whether a graph may defer it, with 'recordable'.");
  if (NotRecordable<O> || (Communicates<O> && !Recordable<O>)) return Deferral::never;
  if (Communicates<O>) return Deferral::collective;
  if (OnlyMaps<O>) return Deferral::through_maps;
  return OnlyCopies<O> ? Deferral::as_copy : Recordable<O> ? Deferral::as_op : Deferral::never;
}

struct OpTable {
  std::string_view name;
  bool runs_on_meta, runs_on_gpu, autocasts, takes_epilogue;
  Deferral deferral;
  Saves saves;
  AttributeType attributes;
  /// The op's forward on a flat list of operands.
  Array<AnyTensor> (*call)(const OpTable& table, const void* op, const Array<AnyTensor>& operands);
  Node* (*make_node)(const void* op);
};

template <class Output, class... Operands>
struct TypedOpTable : OpTable {
  Output (*forward)(const void* op, const Operands&... operands);

  [[gnu::cold]] static Array<AnyTensor> call_on_list(const OpTable& table, const void* op,
                                                     const Array<AnyTensor>& list) {
    Array<AnyTensor> outputs;
    call_with<Operands...>({list.begin(), list.end()}, [&](const Operands&... operands) {
      outputs = flatten_bundle(static_cast<const TypedOpTable&>(table).forward(op, operands...));
    });
    return outputs;
  }
};

template <class O, class Output, class... Operands>
inline constexpr bool is_recorded_by_autograd =
    !NotDifferentiable<O> && Bundle<Output>::floating && (Bundle<Operands>::floating || ...);

template <class O, class Output, class... Operands>
struct OpFunctions {
  static Output forward(const void* op, const Operands&... operands) {
    return static_cast<const O*>(op)->forward(operands...);
  }

  static Node* make_node([[maybe_unused]] const void* op) {
    if constexpr (is_recorded_by_autograd<O, Output, Operands...>) {
      return new OpNode<O, Output, Operands...>(*static_cast<const O*>(op));
    } else {
      return nullptr;
    }
  }
};

/// An op whose maps are recorded is itself never kept.
template <class O>
constexpr AttributeType kept_attributes() {
  if constexpr (deferral_of<O>() == Deferral::as_op || deferral_of<O>() == Deferral::collective) {
    return attribute_type<O>();
  } else {
    return {};
  }
}

/// Its address tells an op on these types from all others.
template <class O, class Output, class... Operands>
inline constexpr TypedOpTable<Output, Operands...> op_table{
    {O::name, RunsOnMeta<O>, RunsOnGpu<O>, Autocasts<O>, TakesEpilogue<O>, deferral_of<O>(),
     HasBackward<O> ? saves_of<O> : Saves::nothing, kept_attributes<O>(),
     TypedOpTable<Output, Operands...>::call_on_list, OpFunctions<O, Output, Operands...>::make_node},
    OpFunctions<O, Output, Operands...>::forward};

}  // namespace weft::detail
