#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

#include "weft/core/array.hpp"
#include "weft/core/error.hpp"
#include "weft/core/shape.hpp"

namespace weft::detail {

/// An einsum equation, checked against its operands' shapes. A to Z are labels 0 to 25 and a to z 26 to 51, which is
/// the order of an implicit output. The axes under an ellipsis count down from 63, starting at the last.
class EinsumEquation {
 public:
  static constexpr Index letters = 52, label_count = letters + max_rank;

  [[gnu::noinline]] EinsumEquation(std::string_view equation, const Array<Shape>& shapes)
      : inputs(shapes.size()), equation_(equation) {
    const std::size_t arrow = equation.find("->");
    std::string_view rest = equation.substr(0, arrow);
    Index terms = 1;
    for (const char symbol : rest) terms += symbol == ',' ? 1 : 0;
    if (terms != shapes.size())
      reject({"has ", terms, " terms, expected one for each of the ", shapes.size(), " operands."});
    for (Index operand = 0; operand < terms; ++operand) {
      const std::size_t comma = rest.find(',');
      read_input(rest.substr(0, comma), operand, shapes[operand]);
      rest.remove_prefix(comma + 1);  // nothing after the last term, as npos + 1 is 0
    }
    if (arrow != std::string_view::npos) {
      read_output(equation.substr(arrow + 2));
      return;
    }
    output = with_ellipsis({{}, 0}, ellipsis_rank_);
    for (Index label = 0; label < letters; ++label) {
      if (uses_[label] == 1) output = with_label(output, output.rank(), label);
    }
  }

  Array<Axes> inputs;
  Axes output;
  /// Each label's size, after broadcasting.
  Index sizes[label_count] = {};

 private:
  static constexpr std::string_view names = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

  struct Term {
    Axes letters;
    /// How many letters come before the ellipsis, or -1 without one.
    int ellipsis = -1;
  };

  [[noreturn, gnu::cold, gnu::noinline]] void reject(std::initializer_list<Piece> why) const {
    fail("einsum", {"\"", equation_, "\" ", concat(why)});
  }

  static std::string_view name_of(Index label) {
    return label < letters ? names.substr(static_cast<std::size_t>(label), 1) : "...";
  }

  Axes with_label(const Axes& labels, int place, Index label) const {
    if (labels.rank() == max_rank) reject({"gives a tensor more than ", max_rank, " axes, which is the limit."});
    return labels.inserted(place, label);
  }

  [[gnu::noinline]] Term parse(std::string_view text) const {
    Term term;
    for (; !text.empty(); text.remove_prefix(1)) {
      const char symbol = text.front();
      if (const std::size_t label = names.find(symbol); label != std::string_view::npos) {
        term.letters = with_label(term.letters, term.letters.rank(), static_cast<Index>(label));
      } else if (text.starts_with("...") && term.ellipsis < 0) {
        term.ellipsis = term.letters.rank();
        text.remove_prefix(2);
      } else if (symbol != ' ') {
        std::size_t bytes = 1;  // of a character in UTF-8
        while (bytes < text.size() && (text[bytes] & 0xC0) == 0x80) ++bytes;
        reject({"has a stray '", text.substr(0, bytes), "', expected letters and at most one \"...\" in each term."});
      }
    }
    return term;
  }

  [[gnu::noinline]] Axes with_ellipsis(const Term& term, int rank) const {
    Axes labels = term.letters;
    for (int axis = 0; axis < rank && term.ellipsis >= 0; ++axis) {
      labels = with_label(labels, term.ellipsis, label_count - 1 - axis);
    }
    return labels;
  }

  void read_input(std::string_view text, Index operand, const Shape& shape) {
    const Term term = parse(text);
    const int unnamed = shape.rank() - term.letters.rank();
    if (unnamed < 0 || (unnamed > 0 && term.ellipsis < 0)) {
      reject({"names ", term.letters.rank(), " axes of operand ", operand, ", expected ", shape.rank(), " for shape ",
              shape, "."});
    }
    if (unnamed > ellipsis_rank_) ellipsis_rank_ = unnamed;
    const Axes& labels = inputs[operand] = with_ellipsis(term, unnamed);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const Index label = labels[axis];
      Index& size = sizes[label];
      if (uses_[label]++ == 0 || size == 1) size = shape[axis];
      if (shape[axis] != size && shape[axis] != 1) {
        reject({"gives '", name_of(label), "' size ", shape[axis], " in operand ", operand, ", expected ", size,
                " or 1."});
      }
      for (int before = 0; before < axis; ++before) {
        if (labels[before] != label || shape[before] == shape[axis]) continue;
        reject({"repeats '", name_of(label), "' in operand ", operand, " of shape ", shape, ", expected equal sizes."});
      }
    }
  }

  void read_output(std::string_view text) {
    output = with_ellipsis(parse(text), ellipsis_rank_);
    bool seen[label_count] = {};
    for (const Index label : output) {
      if (uses_[label] == 0) reject({"has '", name_of(label), "' in its output, expected only the operands' letters."});
      if (seen[label]) reject({"repeats '", name_of(label), "' in its output, expected each letter once."});
      seen[label] = true;
    }
  }

  std::string_view equation_;
  Index uses_[label_count] = {};
  int ellipsis_rank_ = 0;
};

}  // namespace weft::detail
