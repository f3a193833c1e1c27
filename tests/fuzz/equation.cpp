// einsum's equations and rearrange's patterns. An input is tried as both. After the text come the operands' shapes, a
// line for each and a digit for each size.

#include <algorithm>
#include <cctype>
#include <optional>
#include <utility>

#include "fuzz/harness.hpp"
#include "weft/ops/einsum_equation.hpp"
#include "weft/ops/rearrange.hpp"

namespace fuzz::equation {

using namespace weft;
using detail::EinsumEquation, detail::Pattern, detail::PatternFault;

std::vector<std::string> seeds() {
  return {"bij,bjk->bik\n234\n245",     "...ii, j...\n2133\n415",          "Ab,,b -> ...bA\n20\n\n1",
          "abcdefghijkl\n111111111112", "b (h w) c -> b c h w\n263\n1\n2", "(a b c) 1 () -> c (b_2 a)\n811\n01\n22",
          "(a b c) -> c b a\n8\n01\n22"};
}

std::vector<Shape> shapes_in(std::string_view lines) {
  std::vector<Shape> shapes;
  for (const char c : lines) {
    if (c == '\n') shapes.emplace_back();
    if (c != '\n' && shapes.back().rank() < max_rank) shapes.back().push_back(c & 15);
  }
  return shapes;
}

void check_einsum(std::string_view text, const std::vector<Shape>& given) {
  const detail::Array<Shape> shapes(std::ssize(given));
  std::ranges::copy(given, shapes.begin());
  std::optional<EinsumEquation> equation;
  try {
    equation.emplace(text, shapes);
  } catch (const Error& refusal) {
    return require(std::string_view(refusal.what()).starts_with("weft::einsum: "), "a refusal names einsum");
  }
  bool used[EinsumEquation::label_count] = {};
  for (Index operand = 0; operand < shapes.size(); ++operand) {
    const Axes& labels = equation->inputs[operand];
    require(labels.rank() == shapes[operand].rank(), "each axis has a label");
    for (int axis = 0; axis < labels.rank(); ++axis) {
      const Index size = shapes[operand][axis];
      require(size == 1 || size == equation->sizes[labels[axis]], "each axis broadcasts to its label's size");
      used[labels[axis]] = true;
    }
  }
  std::string letters;
  for (const Index label : equation->output) {
    require(std::exchange(used[label], false), "the output has only the operands' labels, each once");
    if (label < EinsumEquation::letters) letters += static_cast<char>(label < 26 ? 'A' + label : 'a' + label - 26);
  }
  const std::size_t arrow = text.find("->");
  std::string expected(arrow == std::string_view::npos ? text : text.substr(arrow + 2));
  std::erase_if(expected, [&](char c) { return c < 'A' || (arrow > text.size() && std::ranges::count(text, c) > 1); });
  if (arrow == std::string_view::npos) std::ranges::sort(expected);
  require(letters == expected, "the output has the letters after the arrow, or else the single ones in order");
}

/// Names and 1, in parentheses that do not nest.
bool is_well_formed(std::string_view side) {
  int depth = 0;
  std::string word;
  for (const char c : std::string(side) + ' ') {
    if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_') {
      word += c;
      continue;
    }
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (depth < 0 || depth > 1 || (c != '(' && c != ')' && c != ' ')) return false;
    if (!word.empty() && word != "1" && word[0] <= '9') return false;
    word.clear();
  }
  return depth == 0;
}

/// The shapes are that of the tensor, the numbers of the parts whose sizes are given, and those sizes.
void check_part_sizes(std::string_view text, const Pattern& pattern, const std::vector<Shape>& shapes) {
  if (shapes.size() != 3 || shapes[1].rank() != shapes[2].rank() || !pattern.sizes_follow(shapes[1])) return;
  if (std::ranges::any_of(shapes[1], [&](Index part) { return part >= pattern.input.name_count; })) return;
  Shape sizes;
  if (!accepts<Error>([&] { sizes = detail::part_sizes(text, pattern.grouping, shapes[0], shapes[1], shapes[2]); }))
    return;
  for (const Index size : sizes) require(size >= 0, "each part gets a size");
  require(sizes.numel() == shapes[0].numel(), "the parts have as many elements as the tensor");
}

void check_rearrange(std::string_view text, const std::vector<Shape>& shapes) {
  const Pattern pattern(text);
  const std::size_t arrow = text.find("->");
  require((pattern.fault == PatternFault::arrow) == (arrow == std::string_view::npos), "a missing arrow is named");
  if (pattern.fault == PatternFault::arrow) return;
  const std::string_view left = text.substr(0, arrow), right = text.substr(arrow + 2);
  const bool well_formed = is_well_formed(left) && is_well_formed(right);
  require(pattern.fault != (well_formed ? PatternFault::syntax : PatternFault::none), "only bad syntax is called so");
  if (pattern.fault != PatternFault::none) return;

  const std::string reversed = std::string(right).append("->").append(left);
  const Pattern back(reversed);
  const auto inverse = pattern.grouping.inverse();
  require(back.fault == PatternFault::none && back.grouping.from == inverse.from &&
              back.grouping.order == inverse.order && back.grouping.to == inverse.to,
          "swapping the sides gives the inverse");
  check_part_sizes(text, pattern, shapes);
}

void check(std::string_view bytes) {
  const std::string_view text = bytes.substr(0, bytes.find('\n'));
  const std::vector<Shape> shapes = shapes_in(bytes.substr(text.size()));
  check_einsum(text, shapes);
  check_rearrange(text, shapes);
}

const Target target(seeds, check);

}  // namespace fuzz::equation
