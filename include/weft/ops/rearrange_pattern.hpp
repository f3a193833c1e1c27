#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "weft/core/literal.hpp"
#include "weft/ops/regroup.hpp"

// Reads a pattern such as "b (h w) c -> b c h w" at compile time.
namespace weft::detail {

enum class PatternFault : std::uint8_t { none, arrow, syntax, repeated_name, unmatched_name, too_long };

/// One side of a pattern: "b (h w) 1" has the names b, h and w, in axes of 1, 2 and 0 parts.
struct PatternSide {
  std::string_view names[max_rank] = {};
  int name_count = 0;
  Shape counts;
  PatternFault fault = PatternFault::none;

  constexpr explicit PatternSide(std::string_view text) {
    bool grouping = false;
    for (std::size_t at = 0; at < text.size() && fault == PatternFault::none;) {
      std::size_t end = at;
      while (end < text.size() && is_name_character(text[end])) ++end;
      if (end > at) {
        if (!grouping) open_axis();
        add_name(text.substr(at, end - at));
      } else if (text[at] == (grouping ? ')' : '(')) {
        grouping = !grouping;
        if (grouping) open_axis();
      } else if (text[at] != ' ') {
        fault = PatternFault::syntax;
      }
      at = end > at ? end : at + 1;
    }
    if (grouping && fault == PatternFault::none) fault = PatternFault::syntax;
  }

  /// -1 if there is no such name.
  constexpr int find(std::string_view name) const {
    for (int k = 0; k < name_count; ++k) {
      if (names[k] == name) return k;
    }
    return -1;
  }

 private:
  static constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
  static constexpr bool is_name_character(char c) {
    return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  }

  constexpr void open_axis() {
    if (counts.rank() == max_rank) {
      fault = PatternFault::too_long;
    } else {
      counts.push_back(0);
    }
  }

  constexpr void add_name(std::string_view name) {
    if (name == "1") return;
    if (is_digit(name[0])) {
      fault = PatternFault::syntax;
    } else if (find(name) >= 0) {
      fault = PatternFault::repeated_name;
    } else if (name_count == max_rank) {
      fault = PatternFault::too_long;
    } else {
      names[name_count++] = name;
      ++counts[counts.rank() - 1];
    }
  }
};

struct Pattern {
  PatternSide input;
  Regrouping grouping;
  PatternFault fault = PatternFault::none;

  constexpr explicit Pattern(std::string_view text) : input(text.substr(0, arrow_in(text))) {
    if (arrow_in(text) == text.size()) {
      fault = PatternFault::arrow;
      return;
    }
    const PatternSide output(text.substr(arrow_in(text) + 2));
    fault = input.fault != PatternFault::none ? input.fault : output.fault;
    if (fault != PatternFault::none) return;
    grouping = {input.counts, {}, output.counts};
    for (int k = 0; k < output.name_count; ++k) grouping.order.push_back(input.find(output.names[k]));
    if (output.name_count != input.name_count) fault = PatternFault::unmatched_name;
    for (const Index part : grouping.order) {
      if (part < 0) fault = PatternFault::unmatched_name;
    }
  }

  /// Whether each axis of the input has at most one part that is not among `given`.
  constexpr bool sizes_follow(const Axes& given) const {
    int part = 0;
    for (const Index count : grouping.from) {
      int unknown = 0;
      for (Index k = 0; k < count; ++k, ++part) {
        bool is_given = false;
        for (const Index known : given) is_given |= known == part;
        unknown += is_given ? 0 : 1;
      }
      if (unknown > 1) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t arrow_in(std::string_view text) {
    for (std::size_t at = 0; at + 1 < text.size(); ++at) {
      if (text[at] == '-' && text[at + 1] == '>') return at;
    }
    return text.size();
  }
};

}  // namespace weft::detail
