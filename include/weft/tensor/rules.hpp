#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "weft/core/literal.hpp"
#include "weft/tensor/op.hpp"

// What a wrapper subclass writes its `rule` with.
namespace weft {

/// `requires OpNamed<O, "matmul">`.
template <class O, detail::Literal name>
concept OpNamed = Op<O> && O::name == name.view();

/// An op whose operands have one shape, and which treats each element on its own.
template <class O>
concept PointwiseOp = Op<O> && detail::IsPointwise<O>;

namespace detail {

/// What forward gives for these operands, with run-time layouts.
template <class O, class First, class... Rest>
struct NaturalOutput {
  template <class X>
  using Plain = Seen<O, typename Bundle<X>::template In<any_layout>>;
  using Lead = std::conditional_t<LayoutSensitive<O>, typename Bundle<First>::template In<contiguous>, Plain<First>>;
  using type = typename Bundle<OutputOf<O, Lead, Plain<Rest>...>>::template In<any_layout>;
};

}  // namespace detail

/// Calls the op that a rule was given on other operands, such as inner tensors. Plain results are DynTensors.
template <Op O, class First, class... Rest>
auto redispatch(const O& op, const First& first, const Rest&... rest) {
  using Result = typename detail::NaturalOutput<O, First, Rest...>::type;
  if constexpr (detail::LayoutSensitive<O>) {
    return visit_dense(first, [&](const auto& dense) { return dispatch<Result>(op, dense, rest...); });
  } else {
    return dispatch<Result>(op, first, rest...);
  }
}

namespace detail {

/// `f(x)` for an operand that is a wrapper of subclass S, or for each in a vector of them. Other operands pass.
template <class S, class X, class F>
auto on_wrappers(const X& operand, const F& f) {
  if constexpr (!std::same_as<typename Bundle<X>::Layout, wrapper<S>>) {
    return operand;
  } else if constexpr (TensorLike<X>) {
    return f(operand);
  } else {
    std::vector<decltype(f(operand[0]))> results;
    results.reserve(operand.size());
    for (const auto& item : operand) results.push_back(f(item));
    return results;
  }
}

/// Field k of what on_wrappers(unwrap) made of an operand.
template <std::size_t k, class X>
auto field_of(const X& unwrapped) {
  if constexpr (Reflected<X>) {
    return unwrapped.*member_pointer<X, k>;
  } else if constexpr (Reflected<typename X::value_type>) {
    std::vector<FieldType<typename X::value_type, k>> fields;
    fields.reserve(unwrapped.size());
    for (const auto& parts : unwrapped) fields.push_back(field_of<k>(parts));
    return fields;
  } else {
    return unwrapped;
  }
}

template <class S, std::size_t k = 0>
constexpr std::size_t first_values_field() {
  if constexpr (HoldsValues<S, k>) {
    return k;
  } else {
    return first_values_field<S, k + 1>();
  }
}

/// map_parts of the first unwrapped operand that was defined, or of default Parts if all wrappers were left out.
template <class S, class To, class Replace>
To map_first_parts(const Replace& replace) {
  return map_parts<To>(To{}, replace);
}
template <class S, class To, class Replace, class First, class... Rest>
To map_first_parts(const Replace& replace, const First& first, const Rest&... rest) {
  if constexpr (Reflected<First>) {
    if (field_of<first_values_field<S>()>(first).defined()) return map_parts<To>(first, replace);
  } else if constexpr (Reflected<typename First::value_type>) {
    if (!first.empty()) return map_parts<To>(first.front(), replace);
  }
  return map_first_parts<S, To>(replace, rest...);
}

template <class S, class O, class... Unwrapped>
auto run_on_each_part(const O& op, const Unwrapped&... operands) {
  const auto run = [&]<std::size_t k>(Position<k>) {
    if constexpr (HoldsValues<S, k>) {
      return redispatch(op, field_of<k>(operands)...);
    } else {
      return std::tuple();
    }
  };
  return [&]<std::size_t... k>(std::index_sequence<k...>) {
    const std::tuple<decltype(run(Position<k>{}))...> results{run(Position<k>{})...};
    const Array<AnyTensor> lists[] = {flatten_bundle(std::get<k>(results))...};
    using Output = std::tuple_element_t<first_values_field<S>(), std::remove_const_t<decltype(results)>>;
    const Array<AnyTensor> wrappers(lists[first_values_field<S>()].size());
    Index next = 0;
    Bundle<Output>::each(std::get<first_values_field<S>()>(results), [&]<class U, class L>(const Tensor<U, L>& output) {
      using Parts = PartsOf<S, U>;
      using Inner = typename FieldType<Parts, first_values_field<S>()>::layout_type;
      static_assert(!WrappedResults<L> || std::same_as<L, Inner>,
                    "weft: the operands are wrappers of different subclasses. Convert one with to_layout.");
      const auto pick = [&]<std::size_t j>(Position<j>, const auto& field) -> FieldType<Parts, j> {
        if constexpr (HoldsValues<S, j>) {
          using Layout = typename FieldType<Parts, j>::layout_type;
          return to_layout<Layout>(lists[j][next].template as<U, WrapperOr<any_layout, Layout>>());
        } else {
          return field;
        }
      };
      if (output.defined()) wrappers[next] = wrap<S>(map_first_parts<S, Parts>(pick, operands...));
      ++next;
    });
    return read_bundle<typename Bundle<Output>::template In<wrapper<S>>>(wrappers.begin(), wrappers.size());
  }
  (FieldPositions<PartsOf<S, float>>{});
}

}  // namespace detail

/// A rule that runs the op once for each inner tensor that holds values, with plain operands shared, and wraps the
/// results. Attributes come from the first wrapper that is defined.
template <WrapperSubclass Subclass, Op O, class... Operands>
auto on_each_part(const O& op, const Operands&... operands) {
  const auto open = [](const auto& x) { return unwrap(x); };
  return detail::run_on_each_part<Subclass>(op, detail::on_wrappers<Subclass>(operands, open)...);
}

/// A rule that runs the op on the plain values of this subclass's wrappers, for a subclass with `plain_results`.
template <WrapperSubclass Subclass, Op O, class... Operands>
auto on_plain_values(const O& op, const Operands&... operands) {
  const auto decode = []<class T>(const Tensor<T, wrapper<Subclass>>& x) {
    return x.defined() ? DynTensor<T>(to_layout<contiguous>(x)) : DynTensor<T>();
  };
  return redispatch(op, detail::on_wrappers<Subclass>(operands, decode)...);
}

}  // namespace weft
