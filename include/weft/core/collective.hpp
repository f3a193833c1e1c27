#pragma once

#include <cstdint>
#include <string_view>

namespace weft::dist {

/// How a collective combines the ranks' elements. For bool, sum and max are "or", and product and min are "and".
enum class Reduce : std::uint8_t { sum, avg, product, min, max };

constexpr std::string_view to_string(Reduce op) {
  constexpr const char* names[] = {"sum", "avg", "product", "min", "max"};
  return names[static_cast<int>(op)];
}

}  // namespace weft::dist

namespace weft::detail {

/// All that a group can do. Every call of one goes through start_collective.
enum class Collective : std::uint8_t {
  all_reduce,
  reduce_scatter,
  broadcast,
  all_gather,
  all_to_all,
  send,
  receive,
  barrier,
  split
};

inline constexpr std::string_view collective_names[] = {
    "all_reduce", "reduce_scatter", "broadcast", "all_gather", "all_to_all", "send", "receive", "barrier", "split"};

constexpr std::string_view to_string(Collective kind) { return collective_names[static_cast<int>(kind)]; }

constexpr bool reduces(Collective kind) { return kind <= Collective::reduce_scatter; }
constexpr bool is_pairwise(Collective kind) { return kind == Collective::send || kind == Collective::receive; }

}  // namespace weft::detail
