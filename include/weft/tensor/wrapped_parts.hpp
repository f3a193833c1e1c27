#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "weft/core/fields.hpp"
#include "weft/core/type_id.hpp"
#include "weft/tensor/wrap_ops.hpp"

// From a wrapper subclass to the Wrapped that code without types sees.
namespace weft {

/// A subclass has a `name` and a reflected struct `Parts<T>` of inner tensors and attributes. It may add `rule`,
/// `to_plain`, `from_plain` and more: see docs/wrappers.md.
template <class S>
concept WrapperSubclass = Reflected<typename S::template Parts<float>> && requires {
  { S::name } -> std::convertible_to<std::string_view>;
};

namespace detail {

template <class S, class T>
using PartsOf = typename S::template Parts<T>;

/// Whether field k of a subclass's Parts is a tensor of the wrapper's own element type.
template <class S, std::size_t k>
concept HoldsValues = TensorLike<FieldType<PartsOf<S, float>, k>> &&
    !std::same_as<FieldType<PartsOf<S, float>, k>, FieldType<PartsOf<S, double>, k>>;

template <class X>
constexpr bool holds_a_tensor() {
  if constexpr (std::derived_from<X, TensorBase>) {
    return true;
  } else if constexpr (Reflected<X>) {
    return []<std::size_t... k>(std::index_sequence<k...>) { return (holds_a_tensor<FieldType<X, k>>() || ...); }
    (FieldPositions<X>{});
  } else if constexpr (requires { std::tuple_size<X>::value; }) {
    return []<std::size_t... k>(std::index_sequence<k...>) {
      return (holds_a_tensor<std::tuple_element_t<k, X>>() || ...);
    }
    (std::make_index_sequence<std::tuple_size_v<X>>{});
  } else if constexpr (requires { requires !std::same_as<typename X::value_type, X>; }) {
    return holds_a_tensor<typename X::value_type>();
  } else {
    return false;
  }
}

template <class S, class T>
concept HasToPlain = requires(const PartsOf<S, T>& parts) {
  S::to_plain(parts);
};
template <class S, class T>
concept HasFromPlain = requires(const DynTensor<T>& plain) {
  S::from_plain(plain);
};

template <class S, class T>
concept HasAlign = requires(const PartsOf<S, T>& parts) {
  S::align(parts, parts);
};
template <class S, class T>
concept HasAcrossRanks = requires(const PartsOf<S, T>& parts) {
  S::across_ranks(parts, 0.0, false);
};

template <class Parts, std::size_t... k>
bool same_attributes(const Parts& a, const Parts& b, std::index_sequence<k...> /*positions*/) {
  const auto same = []<class Field>(const Field& x, const Field& y) {
    if constexpr (TensorLike<Field>) {
      return true;
    } else {
      return x == y;
    }
  };
  return (same(a.*member_pointer<Parts, k>, b.*member_pointer<Parts, k>) && ...);
}

/// The wrapper `x` with the attributes of `like`. Defined in wrapper.hpp.
template <class S, class T>
Ref<Body> aligned_with(const PartsOf<S, T>& like, const Ref<Body>& x);

/// The Parts whose tensor fields are `replace(Position<k>, field)`, with the attributes of `parts`.
template <class To, class From, class Replace>
To map_parts(const From& parts, const Replace& replace) {
  return make_memberwise<To>([&]<std::size_t k>(Position<k> position) -> FieldType<To, k> {
    if constexpr (TensorLike<FieldType<To, k>>) {
      return replace(position, parts.*member_pointer<From, k>);
    } else {
      return parts.*member_pointer<From, k>;
    }
  });
}

template <class T, class S>
class WrappedParts final : public Wrapped {
 public:
  using Parts = PartsOf<S, T>;

  explicit WrappedParts(const Parts& given)
      : parts(
            map_parts<Parts>(given, [](auto, const auto& field) { return field.defined() ? field.detach() : field; })) {
    subclass = S::name;
    subclass_id = &type_id<S>;
    plain_results = PlainGradient<wrapper<S>>;
    aligns = HasAlign<S, T>;
    spread = HasAcrossRanks<S, T>;
    dtype = dtype_of<T>;
    [&]<std::size_t... k>(std::index_sequence<k...>) {
      inner = Array<InnerTensor>((Index{TensorLike<FieldType<Parts, k>>} + ...));
      Index next = 0;
      (list<k>(next), ...);
    }
    (FieldPositions<Parts>{});
    coded_by_attributes = plain_results && inner.size() < Index{FieldPositions<Parts>::size()};
    if constexpr (requires { Shape(parts.shape()); }) {
      shape = parts.shape();
    } else {
      shape = AnyTensor(inner[0].body).shape();
    }
  }

  Ref<Wrapped> around(const Array<Ref<Body>>& bodies) const override {
    Index next = 0;
    const auto replace = [&]<class Field>(auto, const Field&) {
      const AnyTensor tensor(bodies[next++]);
      if (!tensor.defined()) return Field();
      if constexpr (PackedLayout<typename Field::layout_type>) {
        // A hollow tensor, or a gradient, need not lie as the field's type says.
        return to_layout<typename Field::layout_type>(tensor.as<typename Field::value_type, any_layout>());
      } else {
        return Field(handle(tensor));
      }
    };
    return Ref<Wrapped>(new WrappedParts(map_parts<Parts>(parts, replace)));
  }

  Ref<Body> to_plain() const override {
    if constexpr (HasToPlain<S, T>) {
      const BelowDoorway unrecorded(false, device_of(*this));
      return handle(to_layout<any_layout>(S::to_plain(parts)));
    } else {
      fail(S::name, {"the subclass has no to_plain, so it has no plain value."});
    }
  }

  Ref<Body> from_plain([[maybe_unused]] const Ref<Body>& plain) const override {
    if constexpr (HasFromPlain<S, T>) {
      const BelowDoorway unrecorded(false, device_of(*plain));
      return wrapper_body(Ref<Wrapped>(new WrappedParts(S::from_plain(DynTensor<T>(plain)))));
    } else {
      fail(S::name, {"the subclass has no from_plain, so it cannot take the value of a plain tensor."});
    }
  }

  Ref<Body> add([[maybe_unused]] const TensorBase& a, [[maybe_unused]] const TensorBase* b) const override {
    if constexpr (Floating<T> && !PlainGradient<wrapper<S>>) {
      Opaque<T> totals = values_inside<T>(a);
      const Opaque<T> terms = b != nullptr ? values_inside<T>(*b) : Opaque<T>();
      if (b != nullptr) check_same_inner("backward", *body(a).wrapped, *body(*b).wrapped, true);
      for (std::size_t k = 0; k < totals.size(); ++k) {
        AnyTensor total = totals[k];
        const LayoutKind layout = dense_kind(total.layout());
        if (b == nullptr)
          total = gradient_ops<T>()->to_layout(total, layout, dense_strides(layout, total.shape()), true);
        if (b != nullptr) gradient_ops<T>()->accumulate(total, terms[k], false);
        totals[k] = DynTensor<T>(handle(total));
      }
      return wrap_values<T>(body(a), totals);
    } else {
      fail(S::name, {"the wrapper is no gradient, so the engine cannot add it."});
    }
  }

  void exchange(Wrapped& other) noexcept override {
    std::swap(parts, static_cast<WrappedParts&>(other).parts);
    std::swap(inner, other.inner);
  }

  Ref<Wrapped> for_gradient() const override {
    if constexpr (requires { S::for_gradient(parts); }) {
      const Parts dual = S::for_gradient(parts);
      if (!same_attributes(dual, parts, FieldPositions<Parts>{})) return Ref<Wrapped>(new WrappedParts(dual));
    }
    return {};
  }

  Ref<Body> align(const Ref<Body>& x) const override {
    if constexpr (HasAlign<S, T>) {
      const Parts& given = static_cast<const WrappedParts&>(*x->wrapped).parts;
      if (!same_attributes(given, parts, FieldPositions<Parts>{})) return aligned_with<S, T>(parts, x);
    }
    return x;
  }

  double across_ranks(double measure, [[maybe_unused]] bool largest) const override {
    if constexpr (HasAcrossRanks<S, T>) {
      return S::across_ranks(parts, measure, largest);
    } else {
      return measure;
    }
  }

  std::string describe() const override {
    if constexpr (requires { S::describe(parts); }) {
      return S::describe(parts);
    } else {
      return {};
    }
  }

  Parts parts;

 private:
  template <std::size_t k>
  void list([[maybe_unused]] Index& next) {
    using Field = FieldType<Parts, k>;
    static_assert(TensorLike<Field> || !holds_a_tensor<Field>(),
                  "weft: each inner tensor of a wrapper must be a field of Parts itself, in no container or struct.");
    if constexpr (TensorLike<Field>) {
      static_assert(!HoldsValues<S, k> || std::same_as<typename Field::value_type, T>,
                    "weft: an inner tensor of Parts<T> holds either T, or one fixed type for every T.");
      inner[next++] = {field_name<Parts, k>, handle(parts.*member_pointer<Parts, k>), HoldsValues<S, k>};
    }
  }
};

}  // namespace detail
}  // namespace weft
