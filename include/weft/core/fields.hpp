#pragma once

#include <boost/hana/accessors.hpp>
#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/fwd/pair.hpp>
#include <boost/hana/fwd/string.hpp>
#include <boost/hana/fwd/tuple.hpp>
#include <concepts>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

// clang-format off
/// Lists all the data members of an aggregate, in the order of their declaration, and makes it a Boost.Hana Struct:
/// `WEFT_FIELDS(Block, conv, norm);`. Up to 150 members.
#define WEFT_FIELDS(Name, ...)                                                                        \
  static constexpr auto weft_members() {                                                              \
    return ::boost::hana::make_basic_tuple(WEFT_DETAIL_EACH(WEFT_DETAIL_POINTER, Name, __VA_ARGS__)); \
  }                                                                                                   \
  static constexpr auto weft_offsets() {                                                              \
    _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Winvalid-offsetof\"")           \
    return ::boost::hana::make_basic_tuple(WEFT_DETAIL_EACH(__builtin_offsetof, Name, __VA_ARGS__));  \
    _Pragma("GCC diagnostic pop")                                                                     \
  }                                                                                                   \
  static constexpr ::std::string_view weft_names() { return #__VA_ARGS__; }                           \
  using hana_accessors_impl [[maybe_unused]] = ::weft::detail::HanaAccessors<Name>

/// WEFT_FIELDS for a struct that has constructors. It adds a memberwise one, through which `clone` makes its copy.
#define WEFT_MODULE(Name, ...)                                                                        \
  template <class WeftMake>                                                                           \
  Name(::weft::detail::Memberwise, [[maybe_unused]] const WeftMake& weft_make)                        \
      __VA_OPT__(:) WEFT_DETAIL_EACH(WEFT_DETAIL_INITIALISER, Name, __VA_ARGS__) {}                   \
  WEFT_FIELDS(Name, __VA_ARGS__)
// clang-format on

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define WEFT_DETAIL_POINTER(Name, member) &Name::member
#define WEFT_DETAIL_INITIALISER(Name, member) member(::weft::detail::make_member<Name, &Name::member>(weft_make))
// NOLINTEND(bugprone-macro-parentheses)

// f(Name, a), f(Name, b)... Each rescan of the text takes one more step.
#define WEFT_DETAIL_EACH(f, Name, ...) __VA_OPT__(WEFT_DETAIL_SCAN125(WEFT_DETAIL_STEP(f, Name, __VA_ARGS__)))
#define WEFT_DETAIL_STEP(f, Name, first, ...) \
  f(Name, first) __VA_OPT__(, WEFT_DETAIL_NEXT WEFT_DETAIL_CALL(f, Name, __VA_ARGS__))
#define WEFT_DETAIL_NEXT() WEFT_DETAIL_STEP
#define WEFT_DETAIL_CALL ()
#define WEFT_DETAIL_SCAN125(...) WEFT_DETAIL_FIVE_TIMES(WEFT_DETAIL_SCAN25, __VA_ARGS__)
#define WEFT_DETAIL_SCAN25(...) \
  WEFT_DETAIL_SCAN5(WEFT_DETAIL_SCAN5(WEFT_DETAIL_SCAN5(WEFT_DETAIL_SCAN5(WEFT_DETAIL_SCAN5(__VA_ARGS__)))))
#define WEFT_DETAIL_SCAN5(...) \
  WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(WEFT_DETAIL_SCAN(__VA_ARGS__)))))
#define WEFT_DETAIL_SCAN(...) __VA_ARGS__
#define WEFT_DETAIL_FIVE_TIMES(scan, ...) scan(scan(scan(scan(scan(__VA_ARGS__)))))

namespace weft {
namespace detail {

struct Memberwise {
  explicit Memberwise() = default;
};

template <class S>
struct HanaAccessors;

template <std::size_t k>
using Position = std::integral_constant<std::size_t, k>;

}  // namespace detail

/// A struct whose members are listed by WEFT_FIELDS or WEFT_MODULE.
template <class S>
concept Reflected = std::same_as<typename S::hana_accessors_impl, detail::HanaAccessors<std::remove_cv_t<S>>>;

namespace detail {

template <class S>
inline constexpr auto members_of = S::weft_members();
template <class S>
inline constexpr std::size_t field_count =
    decltype(boost::hana::length_impl<boost::hana::basic_tuple_tag>::apply(members_of<S>))::value;
template <class S, std::size_t k>
inline constexpr auto member_pointer = boost::hana::at_c<k>(members_of<S>);

template <class Member, class S>
std::type_identity<std::remove_cv_t<Member>> pointee(Member S::*);
template <class S, std::size_t k>
using FieldType = typename decltype(pointee(member_pointer<S, k>))::type;

/// Item `position` of "a, b, c".
constexpr std::string_view list_item(std::string_view list, std::size_t position) {
  std::size_t begin = 0;
  for (; position > 0 || list[begin] == ' '; ++begin) position -= list[begin] == ',' ? 1 : 0;
  std::size_t end = begin;
  while (end < list.size() && list[end] != ',' && list[end] != ' ') ++end;
  return {list.data() + begin, end - begin};
}

template <class S, std::size_t k>
inline constexpr std::string_view field_name = list_item(S::weft_names(), k);

template <auto>
struct Constant {};

/// `make(Position<k>{})`, where `pointer` is that of field k.
template <class S, auto pointer, std::size_t k = 0, class Make>
auto make_member(const Make& make) {
  if constexpr (std::same_as<Constant<pointer>, Constant<member_pointer<S, k>>>) {
    return make(Position<k>{});
  } else {
    return make_member<S, pointer, k + 1>(make);
  }
}

template <class T>
T declared_value();

struct AnyValue {
  template <class T>
  operator T() const;
};

template <class S, class... Fields>
concept InitialisedBy = requires {
  S{declared_value<Fields>()...};
};

/// False if S has room for a member beyond `Fields`, or is an aggregate that takes other initialisers.
template <class S, class... Fields>
constexpr bool lists_every_member() {
  std::size_t size = 0;
  ((size = (size + alignof(Fields) - 1) / alignof(Fields) * alignof(Fields) + sizeof(Fields)), ...);
  const bool plainly_laid_out = !std::is_polymorphic_v<S> && !std::is_empty_v<S> && alignof(S) <= alignof(void*);
  if (plainly_laid_out && sizeof(S) >= size + alignof(S)) return false;
  if constexpr (std::is_aggregate_v<S>) {
    return InitialisedBy<S, Fields...> && !InitialisedBy<S, Fields..., AnyValue>;
  }
  return true;
}

template <class S, std::size_t... k>
constexpr bool lists_in_order() {
  const std::size_t offsets[] = {boost::hana::at_c<k>(S::weft_offsets())..., 0};
  const bool takes_room[] = {!std::is_empty_v<FieldType<S, k>>..., false};
  std::size_t least = 0;
  for (std::size_t next = 0; next != sizeof...(k); ++next) {
    if (!takes_room[next]) continue;
    if (offsets[next] < least) return false;
    least = offsets[next] + 1;
  }
  return true;
}

template <class S, std::size_t... k>
constexpr auto checked_positions(std::index_sequence<k...> positions) {
  constexpr bool in_order = lists_in_order<S, k...>();
  static_assert(in_order, "weft: WEFT_FIELDS must list the members once each, in the order of their declaration.");
  static_assert(!in_order || lists_every_member<S, FieldType<S, k>...>(),
                "weft: a member is missing from WEFT_FIELDS or WEFT_MODULE. List every data member.");
  return positions;
}

/// 0, 1... for the fields of S. Whatever walks over fields goes through this, and so has the list checked.
template <class S>
using FieldPositions = decltype(checked_positions<S>(std::make_index_sequence<field_count<S>>{}));

/// The S whose field k is `make(Position<k>{})`.
template <Reflected S, class Make>
S make_memberwise(const Make& make) {
  if constexpr (std::is_aggregate_v<S>) {
    return [&]<std::size_t... k>(std::index_sequence<k...>) { return S{make(Position<k>{})...}; }
    (FieldPositions<S>{});
  } else {
    static_assert(std::is_constructible_v<S, Memberwise, const Make&>,
                  "weft: a struct with constructors or private members needs WEFT_MODULE in place of WEFT_FIELDS.");
    if constexpr (std::is_constructible_v<S, Memberwise, const Make&>) return S(Memberwise{}, make);
    __builtin_unreachable();
  }
}

/// Only a program that calls Hana's algorithms instantiates this, and it has included their headers.
template <class S>
struct HanaAccessors {
  template <std::size_t k>
  struct Get {
    template <class Object>
    constexpr decltype(auto) operator()(Object&& object) const {
      return std::forward<Object>(object).*member_pointer<S, k>;
    }
  };

  template <std::size_t k, std::size_t... letter>
  static boost::hana::string<field_name<S, k>[letter]...> key(std::index_sequence<letter...>);
  template <std::size_t k>
  using Accessor = boost::hana::pair<decltype(key<k>(std::make_index_sequence<field_name<S, k>.size()>{})), Get<k>>;

  static constexpr auto apply() {
    return []<std::size_t... k>(std::index_sequence<k...>) { return boost::hana::tuple<Accessor<k>...>{}; }
    (FieldPositions<S>{});
  }
};

}  // namespace detail

/// Calls `f(name, member)` for each listed member of `object`.
template <Reflected S, class F>
constexpr void for_each_field(S& object, F&& f) {
  using Plain = std::remove_cv_t<S>;
  [&]<std::size_t... k>(std::index_sequence<k...>) {
    (f(detail::field_name<Plain, k>, object.*detail::member_pointer<Plain, k>), ...);
  }
  (detail::FieldPositions<Plain>{});
}

}  // namespace weft
